use serde_json::{Value, json};
use tidegate::Failure;
use tidegate_tests::fixtures::{line, mention};
use tidegate_tests::port_of;
use tidegate_tests::rig::Rig;

use crate::{on, spawn};

/// T1 has one event that is handled, one that dies and three that are rejected. T2's one waits.
async fn after_a_flood() -> Rig {
    let rig = Rig::ingress_only(&[("MAX_DETACHED", "2"), ("KEEP_ERROR_BODY", "true")]).await;
    rig.probe.fail([Failure::permanent("broken\x1b[2J")]);
    for _ in 0..5 {
        rig.post(&mention("T1")).await;
    }
    rig.work().await;
    rig.admit(&mention("T2")).await;
    rig
}

#[tokio::test]
async fn each_delivery_is_listed_once_and_the_filters_narrow_the_list() {
    let rig = after_a_flood().await;
    let calls = rig.wire.calls.count();
    let rejected = "admission-rejected";
    for (filters, expected) in [
        ("--since 1m", vec![rejected, rejected, rejected, "admitted", "dead-lettered", "handled"]),
        ("--tenant Slack:t2", vec!["admitted"]),
        ("--outcome Rejected --limit 2", vec![rejected; 2]),
        ("--outcome admitted --tenant slack:T1", vec!["admitted"; 2]),
        ("--outcome handled,dead_lettered", vec!["dead-lettered", "handled"]),
        ("--outcome run-failed", vec!["run-failed"]),
        ("--limit 1", vec!["admitted"]),
        ("--since 1ms", vec![]),
    ] {
        let mut outcomes =
            on(rig.stack.url(), &format!("events {filters} --json")).await.column("outcome");
        outcomes.sort_by_key(Value::to_string);
        assert_eq!(outcomes, expected, "{filters}");
    }
    assert_eq!(rig.wire.calls.count(), calls);

    let dead = on(rig.stack.url(), "events --outcome dead-lettered --json").await.json();
    assert_eq!(
        json!([dead["reason"], dead["attempts"], dead["tenant"]]),
        json!(["permanent_failure", 1, "slack:T1"])
    );
    assert!(dead["wait_ms"].is_u64() && dead["run_ms"].is_u64());
    let printed = on(rig.stack.url(), "events").await.stdout;
    assert!(printed.contains(r"broken\u{1b}[2J") && !printed.contains("hello"), "{printed}");
    on(rig.stack.url(), "events --outcome happy").await.assert_fails_saying("handled, ");
}

#[tokio::test]
async fn following_prints_each_new_row_once() {
    let rig = Rig::start(&[]).await;
    rig.admit(&line("before")).await;
    rig.settle().await;
    let port = port_of(rig.stack.url());
    let follower =
        spawn(&["events", "--follow", "--outcome", "handled", "--json", "--local", port], &[]);
    for count in 1..4 {
        follower.stdout.reaches(count).await;
        rig.admit(&line("after")).await;
    }
    let rows = follower.stdout.reaches(4).await;
    let events = rows.iter().map(|it| serde_json::from_str::<Value>(it).unwrap()["event"].take());
    assert_eq!(
        Vec::from_iter(events),
        Vec::from_iter(rig.probe.started.all().iter().map(|it| it.id()))
    );
}

#[tokio::test]
async fn status_tells_a_rejected_tenant_from_a_quiet_one_with_no_ceiling() {
    let rig = after_a_flood().await;
    let recent = on(rig.stack.url(), "status --json").await.json()["recent"].take();
    let told = |it: &Value| {
        json!([it["tenant"], it["admitted"], it["rejected"], it["median_wait_ms"].is_u64()])
    };
    assert_eq!(
        [&recent, &recent["tenants"][0], &recent["tenants"][1]].map(told),
        [
            json!([null, 3, 3, true]),
            json!(["slack:T1", 2, 3, true]),
            json!(["slack:T2", 1, 0, false])
        ]
    );
    let printed = on(rig.stack.url(), "status").await.stdout;
    assert!(
        printed.lines().any(|it| it.split_whitespace().take(3).eq(["slack:T1", "2", "3"])),
        "{printed}"
    );
}
