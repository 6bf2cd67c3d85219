use serde_json::json;
use tidegate_tests::fixtures::mention;
use tidegate_tests::rig::Rig;
use tidegate_tests::{eventually, port_of};

use crate::{on, spawn, tidegate};

#[tokio::test]
async fn status_shows_the_stacks_limits_and_not_the_callers() {
    let rig = Rig::ingress_only(&[("MAX_DETACHED", "4"), ("MAX_DETACHED_PER_TENANT", "2")]).await;
    for webhook in [mention("T1"), mention("T2"), mention("T2"), mention("T2").retried(3)] {
        rig.admit(&webhook).await;
    }
    let port = port_of(rig.stack.url());
    let status =
        tidegate(&["status", "--local", port, "--json"], &[("MAX_DETACHED", "0")]).await.json();
    let tenants =
        [0, 1].map(|at| ["tenant", "in_flight", "limit"].map(|it| &status["tenants"][at][it]));
    assert_eq!(
        json!([status["limit"], status["in_flight"], tenants]),
        json!([4, 3, [["slack:T2", 2, 2], ["slack:T1", 1, 2]]])
    );
    assert_eq!(
        json!([status["queues"]["main"]["waiting"], status["queues"]["parked"]["waiting"]]),
        json!([3, 1])
    );
    assert!(status["oldest_ticket_ms"].is_u64() && status["log_query"].is_null());

    let watch = spawn(&["status", "--watch", "--local", port], &[]);
    let bar = format!("3 of 4     {}{}", "█".repeat(18), "░".repeat(6));
    eventually("two frames", async || watch.output().matches(&bar).count() == 2).await;
}

#[tokio::test]
async fn each_control_changes_what_the_gate_answers() {
    let rig = Rig::ingress_only(&[("MAX_DETACHED", "40")]).await;
    for (words, status) in [
        ("limit set Slack:T1 1", 200),
        ("limit list", 503),
        ("limit unset slack:t1", 200),
        ("limit set fleet 2", 503),
        ("limit unset fleet", 200),
        ("close", 503),
        ("open", 200),
        ("limit set per-tenant 1", 503),
        ("observe", 200),
        ("open", 503),
        ("block slack:T1", 200),
        ("unblock slack:T1", 503),
    ] {
        assert!(on(rig.stack.url(), words).await.success, "{words}");
        assert_eq!(rig.ask_afresh(&mention("T1")).await.status(), status, "after {words}");
    }
    let limits = on(rig.stack.url(), "limit list --json").await.json()["limits"].clone();
    let expected = json!([{ "subject": "fleet", "limit": 40, "source": "deployed" }, { "subject": "per-tenant", "limit": 1, "source": "override" }, { "subject": "workers", "limit": 50, "source": "deployed" }]);
    assert_eq!(limits, expected);
    assert_eq!(rig.deployment().overrides().await.unwrap().admission, None);
    for (words, mend) in [
        ("limit set slack:T1 0", "tidegate block"),
        ("limit set fleet -1", "not in 0"),
        ("block T1", "write slack:"),
    ] {
        on(rig.stack.url(), words).await.assert_fails_saying(mend);
    }
}

#[tokio::test]
async fn a_change_that_may_not_do_what_was_meant_says_so() {
    let rig = Rig::start(&[("BACKLOG_SHARES", "off")]).await;
    rig.admit(&mention("T1")).await;
    rig.settle().await;
    for (words, said) in [
        ("limit set per-tenant 0", "The ceiling is now off"),
        ("block slack:U0MIRA", "warning: slack:U0MIRA does not look like a tenant"),
        ("block linear:heron", "is a UUID"),
        ("limit set slack:T11 5", "warning: no event of slack:T11 is on record"),
    ] {
        let ran = on(rig.stack.url(), words).await;
        assert!(ran.success && ran.stderr.contains(said), "{words}: {}", ran.stderr);
    }
    assert!(!on(rig.stack.url(), "block slack:t1").await.stderr.contains("warning"));
}

#[tokio::test]
async fn load_counts_what_the_gate_took() {
    let rig = Rig::ingress_only(&[("MAX_DETACHED_PER_TENANT", "4")]).await;
    let report = on(rig.stack.url(), "load --events 30 --tenants 3 --json").await.json();
    assert_eq!(
        (json!([report["accepted"], report["rejected"]]), rig.in_flight().await),
        (json!([12, 18]), 12)
    );
    assert!(report["p50_ms"].as_f64() <= report["p99_ms"].as_f64());
    tidegate(&["load", "--stack", "real"], &[]).await.assert_fails_saying("local stack");
}
