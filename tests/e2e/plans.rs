//! Plans and tenants' rules, and the overrides that were stored before there were any.

use serde_json::{Map, json};
use tidegate::Tenant;
use tidegate_cli::ops::Caveat;
use tidegate_runtime::model::{Admission, Plan};
use tidegate_runtime::store::Change;
use tidegate_tests::fixtures::{fixture, mention, mention_by};
use tidegate_tests::meter::Meter;
use tidegate_tests::rig::Rig;

use crate::formats::store;

fn tenant(id: &str) -> Tenant {
    format!("slack:{id}").parse().unwrap()
}

async fn set_plan(rig: &Rig, name: &str, backlog: u32, tenants: &[&str]) {
    let plan = Plan { backlog: Some(backlog), ..Plan::default() };
    rig.change(Change::Plan(name.parse().unwrap(), Some(plan))).await;
    let tenants = Vec::from_iter(tenants.iter().map(|it| tenant(it)));
    rig.deployment().assign(name.parse().unwrap(), &tenants, || {}).await.unwrap();
}

async fn admitted_of_six(rig: &Rig, tenant: &str) -> usize {
    let mut admitted = 0;
    for person in 0..6 {
        admitted += usize::from(
            rig.ask_afresh(&mention_by(tenant, &format!("U{person}"))).await.status() == 200,
        );
    }
    admitted
}

#[tokio::test]
async fn an_override_beats_a_plan_which_beats_the_default_plan_which_beats_the_setting() {
    let rig =
        Rig::ingress_only(&[("MAX_DETACHED_PER_TENANT", "1"), ("TENANT_LIMITS", "slack:T4=5")])
            .await;
    assert_eq!(admitted_of_six(&rig, "T0").await, 1);
    set_plan(&rig, "default", 2, &[]).await;
    set_plan(&rig, "Gold", 3, &["t2", "T3", "T4"]).await;
    rig.change(Change::Tenant(tenant("T3"), Some(4))).await;
    for (tenant, ceiling) in [("T1", 2), ("T2", 3), ("T3", 4), ("T4", 5)] {
        assert_eq!(admitted_of_six(&rig, tenant).await, ceiling, "{tenant}");
    }
}

#[tokio::test]
async fn a_rule_costs_half_a_read_unit_in_each_function_and_nothing_until_there_is_one() {
    let meter = Meter::default();
    let tap = meter.clone();
    let rig = Rig::build(None, &[], |builder| builder.interpose(move |it| tap.around(it))).await;
    let read_units = async |tenant| {
        rig.admit(&mention(tenant)).await;
        rig.settle().await;
        let rules = meter.take_by_key().into_iter().filter(|(key, _)| key.starts_with("rule#"));
        rules.map(|(_, usage)| usage.read_units).sum::<f64>()
    };
    assert_eq!(read_units("T1").await, 0.0);
    set_plan(&rig, "gold", 3, &["T2"]).await;
    // By then both functions have read the overrides again.
    tokio::time::sleep(std::time::Duration::from_millis(3100)).await;
    assert_eq!(read_units("T2").await, 1.0);
}

#[tokio::test]
async fn a_few_old_overrides_stay_where_they_are_and_can_be_undone() {
    let rig = Rig::ingress_only(&[]).await;
    store(&rig, "counters", "overrides.json");
    assert_eq!(rig.deployment().set_admission(Admission::Open).await.unwrap().rules_moved, 0);
    assert_eq!((admitted_of_six(&rig, "T1").await, rig.in_flight().await), (5, 5));
    for change in [Change::Tenant(tenant("t1"), Some(7)), Change::Block(tenant("tbad"), false)] {
        assert!(rig.deployment().change(change).await.unwrap().had_effect);
    }
    assert_eq!((admitted_of_six(&rig, "T1").await, admitted_of_six(&rig, "TBAD").await), (2, 6));
    assert_eq!(rig.in_flight().await, 13);
}

#[tokio::test]
async fn close_and_block_work_when_old_overrides_have_filled_their_item_and_those_keep_their_effect()
 {
    for change in [Change::Admission(Some(Admission::Closed)), Change::Block(tenant("TNEW"), true)]
    {
        let rig = Rig::ingress_only(&[]).await;
        let mut item = Map::from_iter([
            ("pk".into(), json!({ "S": "control" })),
            ("block#slack:tbad".into(), json!({ "S": "slack:TBAD" })),
        ]);
        for number in 0..250 {
            item.insert(
                format!("limit#slack:t{number}"),
                json!({ "S": format!("slack:T{number}=2") }),
            );
        }
        // It stands for the thousands more that it takes.
        let used: usize =
            item.iter().map(|(name, it)| name.len() + it["S"].as_str().unwrap().len()).sum();
        item.insert("x".into(), json!({ "S": "x".repeat(400 * 1024 - used - 2) }));
        let request =
            serde_json::from_value(json!({ "TableName": "counters", "Item": item })).unwrap();
        rig.stack.engines().database.put_item(request).unwrap();
        assert!(change.apply(rig.backend(), rig.deployment().deadline()).await.is_err());

        let changed = rig.deployment().change(change).await.unwrap();
        assert_eq!(
            (changed.had_effect, changed.rules_moved, changed.in_force.limits.len()),
            (true, 251, 253)
        );
        assert!(rig.backend().counters.get("control").await.unwrap().0.len() <= 5);
        rig.ask_afresh(&mention("TNEW")).await;
        rig.deployment().set_admission(Admission::Open).await.unwrap();
        rig.ask_afresh(&mention("TBAD")).await;
        assert_eq!((admitted_of_six(&rig, "T249").await, rig.in_flight().await), (2, 2));
    }
}

#[tokio::test]
async fn close_and_block_work_while_the_schedule_table_does_not() {
    let rig = Rig::ingress_only(&[]).await;
    rig.change(Change::Tenant(tenant("T9"), Some(1))).await;
    rig.deployment().aws.dynamodb().delete_table().table_name("schedule").send().await.unwrap();
    for change in [Change::Admission(Some(Admission::Closed)), Change::Block(tenant("T1"), true)] {
        assert_eq!(
            rig.deployment().change(change).await.unwrap().caveat,
            Some(Caveat::RulesUnread)
        );
    }
    // What is passed through goes ahead without its tenant's rule, but not past a closed gate.
    assert_eq!(rig.ask_afresh(&fixture("slack-shortcut.form")).await.status(), 503);
    assert_eq!(rig.ask_afresh(&mention("T1")).await.status(), 200);
    assert_eq!(rig.logs.outcomes(), ["admission-rejected", "blocked"]);
}
