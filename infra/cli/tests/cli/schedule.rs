//! `pause`, `resume`, `limit set workers`, and what `status` shows of them.

use serde_json::json;
use tidegate_tests::eventually;
use tidegate_tests::fixtures::mention;
use tidegate_tests::rig::Rig;

use crate::on;

#[tokio::test]
async fn a_pause_says_when_events_will_expire_and_shows_until_it_is_resumed() {
    for shares in ["off", "on"] {
        let rig = Rig::ingress_only(&[("BACKLOG_SHARES", shares)]).await;
        let url = rig.stack.url();
        rig.admit(&mention("T1")).await;
        for words in ["pause", "pause slack:T1"] {
            let said = on(url, words).await.stderr;
            assert!(
                said.contains("once it has waited 5h 55m") && said.contains("that in 5h 54m"),
                "{said}"
            );
        }
        let shown = on(url, "status").await.stdout;
        assert!(shown.contains("Every run is paused. The oldest event expires into"), "{shown}");
        assert!(on(url, "resume").await.stderr.contains("another pause still holds"));
        let status = on(url, "status --json").await.json();
        assert_eq!(
            json!([status["paused"], status["paused_tenants"]]),
            json!([false, ["slack:T1"]])
        );
        assert!(status["oldest_expires_in_ms"].is_u64());
        assert_eq!(on(url, "resume SLACK:t1 --json").await.json()["paused_tenants"], json!([]));
        rig.work().await;
        assert_eq!(rig.logs.outcomes(), ["handled"]);
    }
}

#[tokio::test]
async fn status_shows_who_runs_and_who_waits_and_workers_can_be_set() {
    let rig = Rig::start(&[("WORKER_CONCURRENCY", "1")]).await;
    let url = rig.stack.url();
    rig.probe.hold();
    for _ in 0..3 {
        rig.admit(&mention("T1")).await;
    }
    let shows = async |running: u32| {
        let status = on(url, "status --json").await.json();
        let counts = |of: &serde_json::Value| json!([of["running"], of["waiting"]]);
        [counts(&status), counts(&status["tenants"][0])]
            == [0; 2].map(|_| json!([running, 3 - running]))
    };
    eventually("one running", async || shows(1).await).await;
    let limits = on(url, "limit set workers 2 --json").await.json()["limits"].clone();
    assert_eq!(limits[2], json!({ "subject": "workers", "limit": 2, "source": "override" }));
    eventually("two running", async || shows(2).await).await;
    assert!(on(url, "status").await.stdout.contains("fleet     2 of 2   1"));
    on(url, "limit set workers 5001").await.assert_fails_saying("at most 5000 workers");
    on(url, "limit set workers 0").await.assert_fails_saying("tidegate pause");
}
