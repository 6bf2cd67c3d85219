use serde_json::{Value, json};
use tidegate::Failure;
use tidegate_runtime::ports::{Outgoing, Queue};
use tidegate_runtime::store::Change;
use tidegate_tests::app::{App, Reply};
use tidegate_tests::eventually;
use tidegate_tests::fixtures::{fixture, mention, path};
use tidegate_tests::rig::Rig;

use crate::on;

const LINK: &str = "https://heron.slack.com/archives/C0GARDEN01/p1790000000000100";

async fn explain(rig: &Rig, id: &str) -> Value {
    on(rig.stack.url(), &format!("explain {id} --json")).await.json()["records"][0].take()
}

async fn send(rig: &Rig, flags: &str) -> String {
    let sent = on(rig.stack.url(), &format!("send {flags} --json")).await;
    serde_json::from_str::<Value>(&sent.stdout).unwrap()["event"].as_str().unwrap().into()
}

fn steps(history: &Value) -> String {
    let steps = history["timeline"].as_array().unwrap().iter();
    Vec::from_iter(steps.map(|it| it["step"].as_str().unwrap())).join(" ")
}

async fn assert_waits_for(rig: &Rig, id: &str, what: &str) {
    let history = explain(rig, id).await;
    assert!(
        history["waiting_for"].as_str().is_some_and(|it| it.contains(what)),
        "{what}: {history}"
    );
}

#[tokio::test]
async fn explain_finds_an_event_by_any_of_its_names() {
    let rig = Rig::start(&[("KEEP_ERROR_BODY", "true")]).await;
    rig.probe.fail([Failure::retry("first"), Failure::permanent("second\x1b[2J")]);
    rig.admit(&fixture("slack-app-mention.json")).await;
    rig.settle().await;
    let id = rig.probe.started.all()[0].id().to_owned();
    for name in [
        &*id,
        "Ev0SAMPLE001",
        "<https://heron.slack.com/archives/C0GARDEN01/p1790000000000100?thread_ts=1.2>",
    ] {
        let record = on(rig.stack.url(), &format!("explain {name} --json")).await.json()["records"]
            [0]
        .clone();
        let told =
            json!([record["event"], record["outcome"], record["attempts"], record["last_error"]]);
        assert_eq!(told, json!([id, "dead-lettered", 2, "second\x1b[2J"]), "{name}");
    }
    assert!(on(rig.stack.url(), "explain Ev0SAMPLE001").await.stdout.contains(r"second\u{1b}[2J"));
    let unknown = on(rig.stack.url(), "explain Ev\"NOTHING").await.stdout;
    assert!(
        unknown.contains("There is no record")
            && unknown.contains(r#"source_id in ["Ev\"NOTHING", "Ev%22NOTHING"]"#),
        "{unknown}"
    );
    on(rig.stack.url(), "explain https://heron.slack.com/team/U1")
        .await
        .assert_fails_saying("Copy link");
}

#[tokio::test]
async fn one_timeline_follows_an_event_from_a_rejection_through_its_replay() {
    let rig = Rig::ingress_only(&[("MAX_DETACHED", "1")]).await;
    let (event, url) = (fixture("slack-app-mention.json"), rig.stack.url());
    rig.admit(&mention("T1")).await;
    rig.post(&event).await;
    assert_waits_for(&rig, LINK, "the platform's next retry").await;
    rig.admit(&event.retried(3)).await;
    assert_waits_for(&rig, "Ev0SAMPLE0", "room").await;
    rig.work().await;
    rig.sweep().await;
    assert_waits_for(&rig, LINK, "a free worker").await;
    rig.probe.fail([Failure::permanent("no")]);
    rig.work().await;

    let letter = on(url, "dlq list --json").await.json()[0]["id"].as_str().unwrap().to_owned();
    assert_eq!(explain(&rig, &letter[..15]).await["outcome"], "dead-lettered");
    assert_eq!(on(url, &format!("dlq replay {LINK}")).await.stdout, "1 replayed.");
    let waiting = explain(&rig, &letter).await;
    assert_eq!(json!([waiting["outcome"], waiting["waiting_for"]]), json!([null, "a free worker"]));

    rig.work().await;
    let ended = explain(&rig, &letter).await;
    assert_eq!(
        steps(&ended),
        "admission_rejected parked unparked run_started run_failed dead_letter not_told ended \
         replayed run_started run_ended ended"
    );
    assert_eq!(ended["outcome"], "handled");
    assert!(
        on(url, &format!("explain {LINK}"))
            .await
            .stdout
            .contains("Delivered as retry 3, and parked")
    );
}

#[tokio::test]
async fn it_says_what_holds_each_event_back() {
    let rig = Rig::start(&[("MAX_RUNNING_PER_TENANT", "1")]).await;
    rig.probe.hold();
    let running = send(&rig, "--conversation 1").await;
    rig.probe.started.reaches(1).await;
    assert_eq!(rig.probe.started.all()[0].id(), running);
    let (behind, in_line) =
        (send(&rig, "--conversation 1").await, send(&rig, "--conversation 2").await);
    eventually("a waiter", async || rig.wire.count("join line") > 0).await;
    assert_waits_for(&rig, &running, "the app to finish").await;
    assert_waits_for(&rig, &behind, &running).await;
    assert_waits_for(&rig, &in_line, "cap of 1 running, with 0 ahead").await;
    on(rig.stack.url(), "pause slack:T0SAMPLE").await;
    assert_waits_for(&rig, &in_line, "resume slack:T0SAMPLE").await;

    let all = on(rig.stack.url(), "explain slack:T0SAMPLE/A0 --json").await.json();
    assert_eq!(all["records"].as_array().unwrap().len(), 3);
}

#[tokio::test]
async fn a_line_waits_for_quiet_and_a_later_one_for_its_bursts_run() {
    let rig = Rig::start(&[("STRATEGY", "burst"), ("DEBOUNCE_INTERVAL", "10m")]).await;
    let first = send(&rig, "--conversation 1").await;
    eventually("its timer", async || {
        !rig.wire.timers().is_empty() && rig.depth(Queue::Main).await == 0
    })
    .await;
    assert_waits_for(&rig, &first, "to go quiet").await;

    let rig = Rig::ingress_only(&[("STRATEGY", "burst"), ("DEBOUNCE_INTERVAL", "1ms")]).await;
    rig.probe.hold();
    rig.change(Change::Pause(None, true)).await;
    send(&rig, "--conversation 1").await;
    let second = send(&rig, "--conversation 1").await;
    rig.work().await;
    on(rig.stack.url(), "resume").await;
    tokio::select! {
        () = async { loop { rig.work().await } } => {}
        _ = rig.probe.started.reaches(1) => {}
    }
    assert_waits_for(&rig, &second, "has it in its burst").await;
}
#[tokio::test]
async fn it_tells_a_back_off_from_an_outage() {
    let failures =
        [Failure::retry("500"), Failure::retry_after(tidegate_tests::PATIENCE * 2, "429")];
    for (failure, what) in failures.into_iter().zip(["its back-off", "the app to recover"]) {
        let rig = Rig::ingress_only(&[("RETRY_BACKOFF", "5m")]).await;
        rig.probe.fail([failure]);
        let event = send(&rig, "slack-mention").await;
        rig.work().await;
        assert_waits_for(&rig, &event, what).await;
    }
}

#[tokio::test]
async fn a_letter_with_no_record_and_no_log_is_found_on_its_queue() {
    let rig = Rig::ingress_only(&[]).await;
    let body = std::fs::read_to_string(path("tests/golden/v1/queued.json")).unwrap();
    let letter = Outgoing { group: "g".into(), deduplication_id: "d".into(), body };
    rig.backend().queues.send(Queue::DeadLetters, &letter).await.unwrap();
    let id = on(rig.stack.url(), "dlq list --json").await.json()[0]["id"].take();
    let found = on(rig.stack.url(), &format!("explain {} --json", id.as_str().unwrap())).await;
    assert_eq!(found.json()["letters"][0]["id"], id);
    assert!(
        on(rig.stack.url(), &format!("explain {LINK}")).await.stdout.contains("tidegate dlq show")
    );
}

#[tokio::test]
async fn the_start_of_a_failing_answer_is_kept_only_on_request() {
    let answer = format!("no such\nmodel at https://hooks.example/secret {}", "x".repeat(5000));
    for keeps in ["false", "true"] {
        let app = App::replying([Reply::status(400).body(answer.clone())]).await;
        let rig = Rig::start(&[("SLACK_TARGET", &app.url), ("KEEP_ERROR_BODY", keeps)]).await;
        let event = send(&rig, "slack-mention").await;
        rig.settle().await;
        let error = explain(&rig, &event).await["last_error"].as_str().unwrap().to_owned();
        assert_eq!(error.contains("400 Bad Request: no such model at (URL) xxx"), keeps == "true");
        assert_eq!(rig.logs.text().contains("no such"), keeps == "true");
        assert!(error.len() <= 250 && !rig.logs.text().contains("secret"));
    }
}
