//! `pause`, `resume`, `limit set workers`, `plan`, and what `status` shows of them.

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

#[tokio::test]
async fn plans_are_set_listed_assigned_and_removed() {
    let rig = Rig::ingress_only(&[("MAX_RUNNING_PER_TENANT", "2")]).await;
    let url = rig.stack.url();
    on(url, "plan set Gold --weight 4 --backlog 9").await;
    let expected = json!([
        { "name": "default", "weight": 1, "running": 2, "backlog": null, "rate": null },
        { "name": "gold", "weight": 4, "running": null, "backlog": 9, "rate": null },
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
async fn a_file_is_checked_whole_before_anything_is_assigned() {
    let rig = Rig::ingress_only(&[]).await;
    let (url, file) = (rig.stack.url(), concat!(env!("CARGO_TARGET_TMPDIR"), "/tenants.csv"));
    let assign = async |text: String| {
        std::fs::write(file, text).unwrap();
        let port = tidegate_tests::port_of(url);
        crate::tidegate(&["plan", "assign", "gold", "--file", file, "--local", port], &[]).await
    };
    on(url, "plan set gold").await;
    let rows = String::from_iter((1..=300).map(|it| format!("\"Heron, {it}\",slack:T{it}\r\n")));
    let list = format!("\u{feff}Customer,Tenant\r\n{rows}");
    assign(format!("{list}Late,T301\r\n")).await.assert_fails_saying("line 302");
    assert!(on(url, "plan of slack:T1").await.stdout.contains("default"));
    assert_eq!(assign(list).await.stdout, "300 tenants are now on the plan gold.");
    assert!(on(url, "plan of slack:T300").await.stdout.contains("gold"));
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
