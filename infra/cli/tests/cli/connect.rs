//! `tidegate connect` before an app that has no helper. tests/helpers has the frameworks.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tidegate_tests::app::{App, Reply, closed_port};
use tidegate_tests::eventually;
use tidegate_tests::fixtures::{fixture, mention};
use tidegate_tests::platforms::{command_answered_at, success};
use tidegate_tests::process::Process;
use tidegate_tests::rig::Rig;
use tokio::sync::Notify;

use crate::{Ran, on, spawn, tidegate};

pub const TOKEN: (&str, &str) = ("CONNECT_TOKEN", "a-long-token");
pub const CONNECT: [(&str, &str); 2] = [("SLACK_TARGET", "connect"), TOKEN];

pub async fn connect(gate: &str, app: &str, more: &[&str]) -> Process {
    let to = format!("slack={app}/slack/events");
    let mut process = spawn(&[&["connect", "--url", gate, "--to", &to], more].concat(), &[TOKEN]);
    process.says("Connected to").await;
    process
}

async fn rig_with(more: &[(&str, &str)]) -> Rig {
    // An apology would be one more request to the app.
    Rig::start(&[&CONNECT, more, &[("NOTICES", "off")]].concat()).await
}

#[tokio::test]
async fn a_run_outlasts_its_lease_and_the_workers_timeout_and_is_printed_with_no_text() {
    let app = App::replying([Reply::status(200).after(Duration::from_secs(7))]).await;
    let rig = rig_with(&[
        ("HEARTBEAT_TIMEOUT", "3s"),
        ("WORKER_TIMEOUT", "3"),
        ("COMPLETION", "response"),
    ])
    .await;
    let (mut connector, event) = (connect(rig.stack.url(), &app.url, &[]).await, mention("T1"));
    rig.admit(&event).await;
    let line = connector.says("the app answered 200").await;
    rig.settle().await;
    assert!(
        line.contains(&format!("{} (app_mention, attempt 1)", rig.summary(&event).id)),
        "{line}"
    );
    assert!(["hello", TOKEN.1, "callback"].iter().all(|it| !connector.output().contains(it)));
    let [seen] = &app.seen.all()[..] else { panic!("it ran twice") };
    assert_eq!((&*seen.path, &seen.body), ("/slack/events", &event.body));
    assert_eq!(rig.logs.outcomes(), ["handled"]);
}

#[tokio::test]
async fn answers_mean_what_they_would_to_a_worker() {
    let replies = [404, 503, 500, 400].map(Reply::status);
    let (app, rig) = (App::like_bolt(replies).await, rig_with(&[]).await);
    let _connector = connect(rig.stack.url(), &app.url, &[]).await;
    for _ in 0..2 {
        rig.admit(&mention("T1")).await;
        rig.settle().await;
    }
    assert_eq!(app.attempts(), [1, 1, 1, 2]);
    assert_eq!(rig.logs.outcomes(), ["dead-lettered", "unhandled"]);
}

#[tokio::test]
async fn a_wrong_path_fails_its_events_and_doctor_names_the_flag() {
    let (app, rig) =
        (App::replying([Reply::status(404)]).await, rig_with(&[("MAX_ATTEMPTS", "1")]).await);
    let _connector = connect(rig.stack.url(), &app.url, &[]).await;
    rig.admit(&mention("T1")).await;
    rig.settle().await;
    assert!(
        rig.logs.named("dead_letter")[0]["error"]
            .as_str()
            .unwrap()
            .contains("the connector's --to")
    );
    assert!(
        on(rig.stack.url(), "doctor")
            .await
            .stdout
            .contains("check the path in the connector's --to")
    );
}

#[tokio::test]
async fn a_full_connector_still_serves_a_command_and_a_modal() {
    let (cue, slack) = (Arc::new(Notify::new()), App::replying([success()]).await);
    let errors = json!({ "response_action": "errors", "errors": { "name": "Too long" } });
    let replies = [
        Reply::status(200).on_cue(cue.clone()),
        Reply::status(200).body("Deployed"),
        Reply::json(errors.clone()),
        Reply::status(200),
    ];
    let (app, rig) =
        (App::replying(replies).await, rig_with(&[("SLACK_API_URL", &slack.url)]).await);
    let mut connector = connect(rig.stack.url(), &app.url, &["--concurrency", "1"]).await;
    for tenant in ["T1", "T2"] {
        rig.admit(&mention(tenant)).await;
    }
    eventually("the first run", async || app.seen.count() == 1).await;
    rig.admit(&command_answered_at(&format!("{}/response", slack.url))).await;
    connector.says("the app answered 200").await;
    assert_eq!(slack.seen.all()[0].json(), json!({ "text": "Deployed" }));
    let answer = rig.post(&fixture("slack-view-submission.form")).await;
    assert_eq!(serde_json::from_slice::<Value>(answer.body()).unwrap(), errors);
    assert_eq!(
        (answer.headers()["content-type"].to_str().unwrap(), app.seen.count()),
        ("application/json", 3)
    );
    cue.notify_one();
    rig.settle().await;
    assert_eq!((app.seen.count(), rig.items("bodies").len()), (4, 0));
}

#[tokio::test]
async fn a_connector_whose_app_is_down_takes_nothing_and_the_commands_say_so() {
    let (rig, (socket, down)) = (rig_with(&[]).await, closed_port());
    let (url, event) = (rig.stack.url(), mention("T1"));
    assert!(on(url, "doctor").await.stdout.contains("no connector for slack is running"));
    let mut waiting = connect(url, &down, &["--name", "laptop", "--concurrency", "3"]).await;
    waiting.says("refuses connections").await;
    rig.admit(&event).await;
    let explain = format!("explain {}", rig.summary(&event).id);
    eventually("the wait", async || {
        on(url, &explain).await.stdout.contains("a connector whose app is up")
    })
    .await;
    assert!(on(url, "status").await.stdout.contains("no connector can take slack's runs"));

    let app = App::like_bolt([Reply::status(200)]).await;
    let mut other = connect(url, &app.url, &["--name", "server"]).await;
    rig.settle().await;
    assert_eq!((app.attempts(), rig.logs.named("put_off").len()), (vec![1], 0));
    assert!(
        on(url, "doctor").await.stdout.contains("handshake from the worker, through a connector")
    );
    other.signal("TERM");
    assert!(other.exit().await.success());

    let _listener = socket.listen(16).unwrap();
    waiting.says("accepts connections").await;
    let listed = async || on(url, "status --json").await.json()["connectors"].take();
    eventually("the app", async || listed().await[0]["state"] == "connected").await;
    let listed = listed().await;
    let row = |at: usize| ["name", "state", "room", "concurrency"].map(|it| listed[at][it].clone());
    assert_eq!(
        json!([row(0), row(1)]),
        json!([["laptop", "connected", 3, 3], ["server", "stopped", 0, 10]])
    );
    assert!(
        listed[1]["last_seen_ms"].is_u64() && on(url, "status").await.stdout.contains("3 of 3")
    );
}

#[tokio::test]
async fn at_sigterm_a_short_run_finishes_and_a_long_one_is_handed_back() {
    let [short, long] = [2, 600].map(|it| Reply::status(200).after(Duration::from_secs(it)));
    let app = App::replying([long, short, Reply::status(200)]).await;
    let rig = rig_with(&[("MAX_ATTEMPTS", "1"), ("HEARTBEAT_TIMEOUT", "3s")]).await;
    let mut first = connect(rig.stack.url(), &app.url, &["--grace", "4s"]).await;
    for runs in 1..=2 {
        rig.admit(&mention("T1")).await;
        eventually("the run", async || app.seen.count() == runs).await;
    }
    first.signal("TERM");
    first.says("Draining").await;
    rig.admit(&mention("T1")).await;
    assert!(first.exit().await.success() && first.output().contains("handed back,"));
    assert_eq!(app.seen.count(), 2);
    let _second = connect(rig.stack.url(), &app.url, &[]).await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert!(!app.attempts().contains(&2), "the app may still be working");
    rig.settle().await;
    assert_eq!(rig.logs.outcomes(), ["handled"; 3]);
}

#[tokio::test]
async fn a_run_that_needs_more_than_its_time_is_dead_lettered_and_not_tried_again() {
    let app = App::replying([Reply::status(200).after(Duration::from_secs(600))]).await;
    let rig = rig_with(&[("HANDLER_TIMEOUT", "2s"), ("HEARTBEAT_TIMEOUT", "6s")]).await;
    let mut connector = connect(rig.stack.url(), &app.url, &[]).await;
    rig.admit(&mention("T1")).await;
    connector.says("given up (timed_out)").await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(rig.in_flight().await, 1, "the app may still be working");
    rig.settle().await;
    assert_eq!(
        (app.seen.count(), &rig.logs.named("dead_letter")[0]["reason"]),
        (1, &json!("timed_out"))
    );
}

#[tokio::test]
async fn a_late_404_keeps_its_slot_past_a_lease_since_bolt_works_on() {
    let app = App::like_bolt([Reply::status(404).after(Duration::from_secs(3))]).await;
    let rig =
        rig_with(&[("HEARTBEAT_TIMEOUT", "3s"), ("MAX_ATTEMPTS", "1"), ("WORKER_TIMEOUT", "9")])
            .await;
    let mut connector = connect(rig.stack.url(), &app.url, &[]).await;
    rig.admit(&mention("T1")).await;
    connector.says("the app answered 404").await;
    tokio::time::sleep(Duration::from_secs(7)).await;
    assert_eq!(rig.in_flight().await, 1);
    rig.settle().await;
    assert!(rig.logs.named("dead_letter")[0]["error"].as_str().unwrap().contains("may still be"));
}

#[tokio::test]
async fn a_mistake_ends_it_with_the_cause() {
    let (rig, closed) = (rig_with(&[]).await, Rig::ingress_only(&[]).await);
    let run = async |gate: &str, token: &str, more: &[&str]| -> Ran {
        let words =
            [&["connect", "--url", gate, "--to", "Slack = http://127.0.0.1:1"], more].concat();
        tidegate(&words, &[("CONNECT_TOKEN", token)]).await
    };
    let (url, token) = (rig.stack.url(), TOKEN.1);
    let wrong = run(url, "not-the-token", &[]).await;
    wrong.assert_fails_saying("the gate refused CONNECT_TOKEN");
    assert!(!wrong.stderr.contains("not-the-token"));
    run(url, "", &[]).await.assert_fails_saying("set CONNECT_TOKEN");
    run(closed.stack.url(), token, &[]).await.assert_fails_saying("that it has a CONNECT_TOKEN");
    run(url, token, &["--concurrency", "0"]).await.assert_fails_saying("from 1 to 5000");
    run(url, "a,b,c,d,e", &[]).await.assert_fails_saying("4 tokens at most");
    let listed =
        run(url, token, &["--to", "linear=http://u:private@127.0.0.1:2, slack=http://127.0.0.1:2"])
            .await;
    listed.assert_fails_saying("once for each platform");
    assert!(!listed.stderr.contains("private"));
    run(url, token, &["--name", " "]).await.assert_fails_saying("name must be");
    run(url, token, &["--to", "slack=http://127.0.0.1:2"]).await.assert_fails_saying("slack twice");
    run(url, token, &["--to", "teams=http://127.0.0.1:2"])
        .await
        .assert_fails_saying("write slack, linear");
}
