use serde_json::json;
use tidegate::{Bot, Event};
use tidegate_core::RunId;
use tidegate_runtime::model::{Account, Day, EventId, Money};
use tidegate_runtime::store::Usage;
use tidegate_tests::rig::Rig;

use crate::{mention_by, on};

/// A tenant, a person and a customer, of which the last two may be empty.
type Whose<'a> = [&'a str; 3];

async fn add_run(rig: &Rig, day: Day, whose: Whose<'_>, ms: Option<u64>, millionths: u64) {
    let [tenant, person, customer] = whose;
    let account = Account {
        event: EventId::existing("any"),
        person: (!person.is_empty()).then(|| person.into()),
        tenant: tenant.parse().unwrap(),
        customer: customer.parse().ok(),
        day,
    };
    let (usage, run) =
        (Usage::of(rig.backend(), rig.deployment().deadline()), RunId(fastrand::u64(..)));
    usage.raise_cost(&account, run, Money(millionths)).await.unwrap();
    usage.note_end(&account, run, ms).await.unwrap();
}

#[tokio::test]
async fn what_runs_report_is_added_up_with_no_drift() {
    let rig = Rig::with_bot(Bot::new(async |event: Event| event.add_cost(0.1).await), &[]).await;
    for person in ["U1", "U2", "U2"] {
        rig.admit(&mention_by("T1", person)).await;
    }
    rig.settle().await;
    let printed = on(rig.stack.url(), "usage --since 1d --json").await.stdout;
    assert!(
        printed.starts_with(r#"{"rows":[{"tenant":"slack:T1","runs":3,"seconds":"#),
        "{printed}"
    );
    assert!(printed.ends_with(r#","cost":0.3}]}"#), "{printed}");
}

#[tokio::test]
async fn each_grouping_has_its_rows_in_each_format() {
    let rig = Rig::ingress_only(&[]).await;
    let (url, day) = (rig.stack.url(), Day::of(rig.now()).plus(-2));
    let next = day.plus(1);
    add_run(&rig, day, ["slack:T1", "U1", "=sum(a1)"], Some(1000), 9_007_199_254_740_993).await;
    add_run(&rig, next, ["slack:T2", "U1", "=SUM(A1)"], Some(500), 2_000_000).await;
    add_run(&rig, next, ["slack:T2", "U1", "=SUM(A1)"], None, 1).await;
    add_run(&rig, next, ["slack:T3", "", ""], Some(1), 0).await;
    add_run(&rig, next, ["slack:T4", "U4", ""], None, 0).await;
    add_run(&rig, next, ["slack:T10", "@\x1b[2J", ""], Some(0), 5).await;
    for (flags, expected) in [
        (
            "--by tenant",
            "tenant,runs,seconds,cost slack:T1,1,1,9007199254.740993 slack:T2,1,0.5,2.000001 \
             slack:T10,1,0,0.000005 slack:T3,1,0.001,0",
        ),
        (
            "--by customer",
            "customer,runs,seconds,cost '=SUM(A1),2,1.5,9007199256.740994 slack:T10,1,0,0.000005 \
             slack:T3,1,0.001,0",
        ),
        (
            "--by person",
            "person,tenant,runs,seconds,cost U1,slack:T1,1,1,9007199254.740993 \
             U1,slack:T2,1,0.5,2.000001 '@\x1b[2J,slack:T10,1,0,0.000005 ,slack:T3,1,0.001,0",
        ),
        (
            "--by Day",
            &format!("day,runs,seconds,cost {day},1,1,9007199254.740993 {next},3,0.501,2.000006"),
        ),
        ("--tenant slack:t1", "tenant,runs,seconds,cost slack:T1,1,1,9007199254.740993"),
    ] {
        let printed = on(url, &format!("usage --since 3d --csv {flags}")).await.stdout;
        assert_eq!(printed.replace('\n', " "), expected, "{flags}");
    }
    assert_eq!(
        on(url, "usage --since 3d --by person --tenant slack:T1 --json").await.stdout,
        r#"{"rows":[{"person":"U1","tenant":"slack:T1","runs":1,"seconds":1,"cost":9007199254.740993}]}"#
    );
    let shown = on(url, "usage --since 3d --by person").await.stdout;
    assert!(shown.ends_with("1.501    9007199256.740999") && !shown.contains('\x1b'), "{shown}");
}

#[tokio::test]
async fn the_days_are_this_month_unless_they_are_given() {
    let rig = Rig::ingress_only(&[]).await;
    let (url, first) = (rig.stack.url(), Day::of(rig.now()).first_of_its_month());
    let [earlier, last_month] = [-40, -1].map(|days| first.plus(days));
    for (day, millionths) in [(earlier, 1), (last_month, 2), (first, 4)] {
        add_run(&rig, day, ["slack:T1", "", ""], Some(1), millionths * 1_000_000).await;
    }
    for (flags, cost) in [
        ("--json".into(), 4),
        (format!("--json --until {last_month}"), 2),
        (format!("--json --since {last_month}"), 6),
        (format!("--json --since {earlier} --until {last_month}"), 3),
        ("--json --since 99999years --until 9999-12-31".into(), 7),
    ] {
        let rows = on(url, &format!("usage {flags}")).await.json()["rows"].take();
        assert_eq!(rows[0]["cost"], cost, "{flags}");
    }
    assert_eq!(on(url, "usage --tenant slack:T2 --json").await.json(), json!({ "rows": [] }));
    for (flags, said) in [
        ("--since 20270131", "is not a date such as"),
        ("--until 2027-02-30", "is not a date such as"),
        ("--since 2027-02-02 --until 2027-02-01", "after the last day"),
        ("--csv --json", "not both"),
    ] {
        on(url, &format!("usage {flags}")).await.assert_fails_saying(said);
    }
}

#[tokio::test]
async fn a_day_is_read_past_its_first_page() {
    let rig = Rig::ingress_only(&[]).await;
    for _ in 0..101 {
        add_run(&rig, Day::of(rig.now()), ["slack:T1", "", ""], Some(1), 1).await;
    }
    let report = on(rig.stack.url(), "usage --since 1d --tenant slack:T1 --json").await.json();
    assert_eq!(report["rows"][0]["runs"], 101);
}
