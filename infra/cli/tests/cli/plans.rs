//! `plan`, apart from its files, and what `status` and `explain` show of rates and budgets.

use serde_json::json;
use tidegate::{Bot, Event};
use tidegate_tests::fixtures::mention;
use tidegate_tests::rig::Rig;

use crate::{mention_by, on};

#[tokio::test]
async fn plans_are_set_listed_assigned_and_removed() {
    let rig = Rig::ingress_only(&[("MAX_RUNNING_PER_TENANT", "2")]).await;
    let url = rig.stack.url();
    on(url, "plan set Gold --weight 4 --backlog 9 --spend $20/d --person-rate 5/m").await;
    let expected = json!([
        {
            "name": "default", "weight": 1, "running": 2, "backlog": null, "rate": null, "spend": null,
            "event_spend": null, "person_spend": null, "person_rate": null, "person_running": null,
        },
        {
            "name": "gold", "weight": 4, "running": null, "backlog": 9, "rate": null, "spend": "20/day",
            "event_spend": null, "person_spend": null, "person_rate": "5/m", "person_running": null,
        },
    ]);
    assert_eq!(on(url, "plan set gold --running 0 --json").await.json()["plans"], expected);
    assert_eq!(on(url, "plan list --json").await.json()["plans"], expected);
    assert_eq!(
        on(url, "plan assign gold slack:T1 slack:T2 --json").await.json(),
        json!({ "plan": "gold", "tenants": 2 })
    );
    on(url, "plan assign default slack:t2").await;
    for (tenant, plan) in [("slack:t1", "gold"), ("slack:T2", "default")] {
        assert_eq!(on(url, &format!("plan of {tenant} --json")).await.json()["plan"], plan);
    }
    for (words, said) in [
        ("plan assign glod slack:T1", "there is no plan named glod, only default, gold"),
        ("plan assign gold slack:U1", "does not look like a tenant"),
        ("plan set a/b", "not a plan's name"),
        ("plan set gold --weight 0", "not in 1..=1000"),
    ] {
        on(url, words).await.assert_fails_saying(said);
    }
    assert_eq!(on(url, "plan remove gold --json").await.json()["plans"], json!([expected[0]]));
    assert!(on(url, "plan of slack:T1").await.stdout.contains("gold, which has been removed"));
}

#[tokio::test]
async fn status_and_explain_show_a_plans_rate_its_use_and_its_renewal() {
    let rig = Rig::ingress_only(&[]).await;
    let (url, event) = (rig.stack.url(), mention("T1"));
    on(url, "plan set default --rate 5").await.assert_fails_saying("such as 500/d");
    assert_eq!(
        on(url, "plan set default --rate 1/Hour --json").await.json()["plans"][0]["rate"],
        "1/h"
    );
    for event in [&mention("T1"), &event] {
        rig.admit(event).await;
        rig.work().await;
    }
    for words in ["status".into(), format!("explain {}", rig.summary(&event).id)] {
        let shown = on(url, &words).await.stdout;
        assert!(shown.contains("1 of 1/h, used up, and renews in 59m"), "{shown}");
        let rate = on(url, &format!("{words} --json")).await.json()["rates"][0].clone();
        assert_eq!(
            json!([rate["tenant"], rate["rate"], rate["used"], rate["limit"]]),
            json!(["slack:T1", "1/h", 1, 1])
        );
        assert!(rate["renews_at"].is_string() && rate["renews_in_ms"].is_u64());
    }
    assert!(on(url, "plan set default --rate 0 --json").await.json()["plans"][0]["rate"].is_null());
}

#[tokio::test]
async fn a_customer_stays_until_it_is_changed_or_cleared_and_a_stranger_is_warned_of() {
    let rig = Rig::ingress_only(&[]).await;
    let url = rig.stack.url();
    rig.admit(&mention("E1")).await;
    rig.work().await;
    on(url, "plan set gold --person-running 2").await;
    let said = on(url, "plan assign gold slack:e1 slack:T1 --customer Heron").await.stderr;
    assert!(said.contains("event of slack:T1 is on record") && said.contains("slack:E…"), "{said}");
    let shown = on(url, "plan of slack:E1").await.stdout;
    assert!(shown.contains(r#"Its customer is "Heron"."#) && shown.ends_with(" 2"), "{shown}");
    for (flag, customer) in [("--json", json!("Heron")), ("--no-customer", json!(null))] {
        assert_eq!(on(url, &format!("plan assign default slack:E1 {flag}")).await.stderr, "");
        assert_eq!(on(url, "plan of slack:E1 --json").await.json()["customer"], customer);
    }
    let long = format!("plan assign gold slack:T2 slack:T{}", "1".repeat(3000));
    on(url, &long).await.assert_fails_saying("too long for a tenant");
    assert_eq!(on(url, "plan of slack:T2 --json").await.json()["plan"], "default");
}

#[tokio::test]
async fn status_and_explain_show_budgets_and_rates_under_the_customers_name() {
    let rig = Rig::with_bot(Bot::new(async |event: Event| event.add_cost(0.4).await), &[]).await;
    let (url, event) = (rig.stack.url(), mention_by("T2", "U7"));
    on(url, "plan set default --spend 1/month --event-spend 5 --person-spend 2/month --rate 9/d")
        .await;
    on(url, "plan assign default slack:T1 slack:T2 --customer Heron").await;
    // The stack's workers may have read the overrides already.
    tokio::time::sleep(tidegate_runtime::admission::FRESH_FOR).await;
    for event in [&mention("T3"), &mention("T1"), &event] {
        rig.admit(event).await;
        rig.settle().await;
    }
    let status = on(url, "status --json").await.json();
    let told =
        |it: &serde_json::Value| json!([it["customer"], it["spent"], it["limit"], it["state"]]);
    assert_eq!(
        Vec::from_iter(status["budgets"].as_array().unwrap().iter().map(told)),
        [json!(["Heron", 0.8, 1, "low"]), json!([null, 0.4, 1, "ok"])]
    );
    assert_eq!(
        json!([status["rates"][0]["customer"], status["rates"][0]["used"]]),
        json!(["Heron", 2])
    );

    on(url, "plan set default --spend 0.8/month").await;
    let shown = on(url, "status").await.stdout;
    assert!(shown.contains("Heron     0.8 of 0.8, gone, and renews in"), "{shown}");
    let shown = on(url, &format!("explain {}", rig.summary(&event).id)).await.stdout;
    for said in
        ["the event: 0.4 of 5\n", "its person: 0.4 of 2, and", "Heron: 0.8 of 0.8, gone", "to 80%"]
    {
        assert!(shown.contains(said), "{said}: {shown}");
    }
}
