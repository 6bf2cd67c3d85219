//! `golden/v1.9`: a customer's run that has a cost and has been given a message, an event in its
//! person's line that is marked as cancelled, and the usage of a run that is over. In `golden/v1.12`,
//! an event's total names its event. `formats.rs` has the rules.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tidegate_runtime::admission::Gate;
use tidegate_runtime::model::{Account, Budget, Day, Money, Plan, Timestamp};
use tidegate_runtime::ports::{Queue, Start};
use tidegate_runtime::store::{Change, Events, Schedule, StepMessage, Totals, Usage};
use tidegate_tests::app::{App, Reply};
use tidegate_tests::eventually;
use tidegate_tests::fixtures::{line, mention};
use tidegate_tests::rig::Rig;

use crate::callbacks::{post, split};
use crate::formats::{golden, layout, states_in, store};
use crate::messages::wait_for;
use crate::spend::report;

const TABLES: [&str; 5] = ["counters", "events", "bodies", "schedule", "usage"];

fn stored(name: &str) -> Vec<Value> {
    serde_json::from_str(&golden(&format!("v1.9/{name}.json"))).unwrap()
}

#[tokio::test]
async fn what_was_stored_opens_whole() {
    let rig = Rig::ingress_only(&[]).await;
    TABLES.iter().for_each(|table| store(&rig, table, &format!("v1.9/{table}.json")));
    let (backend, deadline) = (rig.backend(), rig.deployment().deadline());
    let states = states_in(&stored("events"));
    let (event, run) =
        states.iter().find_map(|it| Some((&it.envelope.event, it.life.run()?))).unwrap();
    assert_eq!((run.given.len(), run.customer.as_deref()), (1, Some("Heron")));

    let day = Day::of(run.started_at);
    let runs = Usage::of(backend, deadline).page(day, None, None).await.unwrap().runs;
    let runs =
        BTreeSet::from_iter(runs.iter().map(|it| (it.cost, it.ms.is_some(), it.person.as_deref())));
    assert_eq!(
        runs,
        [(Money(250_000), true, Some("U0SAMPLE")), (Money(8_000_000), false, Some("U0SAMPLE"))]
            .into()
    );

    let gate = Gate::new(backend.clone(), rig.deployment().settings.clone());
    let (_, terms) = gate.limits.for_tenant(&event.tenant, deadline).await.unwrap();
    let (account, mut left) = (Account::of(event, Some("Heron"), run.started_at), Vec::new());
    for (whose, _) in &terms.budgets {
        let total = Totals::of(backend, deadline).read(&account, *whose).await.unwrap().unwrap();
        let balance = total.balance(&terms, day).unwrap();
        left.push((balance.limit - balance.spent).to_string());
    }
    left.sort();
    assert_eq!(
        (left, terms.person_cap),
        (["1", "1.75", "91.75"].map(String::from).into(), Some(1))
    );

    let line =
        Schedule::of(backend, Queue::Main, deadline).line(&event.tenant, Start::First, 9).await;
    let [waiter] = line.unwrap().try_into().unwrap();
    assert!(Events::of(backend, deadline).load(waiter.ticket).await.unwrap().unwrap().is_cancelled);
    for step in stored("steps") {
        assert_eq!(json!(StepMessage::decode(&step.to_string()).unwrap()), step);
    }
}

#[tokio::test]
async fn an_events_total_opens_whether_or_not_it_names_its_event() {
    for (version, is_named) in [("v1.9", false), ("v1.12", true)] {
        let rig = Rig::ingress_only(&[]).await;
        store(&rig, "usage", &format!("{version}/usage.json"));
        let (tenant, day) = ("slack:T1".parse().unwrap(), Day::of(Timestamp(1_799_000_000_000)));
        let totals = Totals::of(rig.backend(), rig.deployment().deadline()).within(&tenant, day);
        let totals = totals.await.unwrap();
        let found =
            totals.iter().map(|it| (it.by_day().into_iter().sum::<Money>().0, it.id().is_some()));
        let expected = [(250_000, is_named), (8_000_000, is_named), (8_250_000, true)];
        assert_eq!(BTreeSet::from_iter(found), expected.into(), "{version}");
    }
}

#[tokio::test]
async fn the_items_written_today_have_the_golden_layout() {
    let app = App::replying([Reply::status(200)]).await;
    let rig = Rig::ingress_only(&[("COMPLETION", "callback"), ("SLACK_TARGET", &app.url)]).await;
    let plan = Plan {
        spend: Budget::parse_renewing("100/month").ok(),
        person_spend: Budget::parse_renewing("10/day").ok(),
        event_spend: Budget::parse_for_an_event("9").ok(),
        person_rate: "30/h".parse().ok(),
        person_running: Some(1),
        ..Plan::default()
    };
    rig.change(Change::Plan("default".parse().unwrap(), Some(plan))).await;
    rig.name_customer("slack:T1", "Heron").await;
    let url_of =
        |run: usize| split(&app.seen.all()[run]).0["callback"].as_str().unwrap().to_owned();
    rig.admit(&mention("T1")).await;
    rig.work().await;
    assert_eq!(report(&rig, &url_of(0), "done", "0.25").await.0, 200);
    for event in [line("first"), line("second"), mention("T1")] {
        rig.admit(&event).await;
        rig.work().await;
    }
    wait_for(&rig, &url_of(1), &["second"]).await;
    assert_eq!(post(&rig, format!("{}/checkpoint", url_of(1)), "1").await.0, 200);
    eventually("the plan", async || {
        report(&rig, &url_of(1), "alive", "8").await == (200, "1".into())
    })
    .await;
    let waiter = states_in(&rig.items("events")).into_iter().find(|it| it.life.place().is_some());
    let events = Events::of(rig.backend(), rig.deployment().deadline());
    events.cancel(waiter.unwrap().ticket()).await.unwrap();

    // A permit, a run's amount, a count of moves and a day's spend each have a name of their own.
    let fixed = |items: &[Value]| {
        let hide = |it: String| match it.split_once(':') {
            Some((name, kind)) if name[1..].bytes().all(|it| it.is_ascii_hexdigit()) => kind.into(),
            _ => it,
        };
        BTreeSet::from_iter(layout(items).into_iter().map(hide))
    };
    for table in TABLES {
        let newest = if table == "usage" { "v1.12" } else { "v1.9" };
        let sample: Vec<Value> =
            serde_json::from_str(&golden(&format!("{newest}/{table}.json"))).unwrap();
        assert_eq!(fixed(&rig.items(table)), fixed(&sample), "{table}");
    }
}
