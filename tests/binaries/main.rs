//! The three Lambda binaries, as processes behind a Runtime API, on the embedded engines.

mod gateways;

use std::time::Duration;

use serde_json::{Value, json};
use tidegate_cli::ops::Webhook;
use tidegate_runtime::ports::{Queue, Variables};
use tidegate_tests::app::{App, Reply};
use tidegate_tests::fixtures::{draft, mention};
use tidegate_tests::function::{Function, http_event, sqs_event};
use tidegate_tests::rig::Rig;
use tidegate_tests::samples::Sample;
use tidegate_tests::{PATIENCE, SLACK_SECRET, eventually};

const INGRESS: &str = env!("CARGO_BIN_EXE_ingress");
const WORKER: &str = env!("CARGO_BIN_EXE_worker");
const SWEEPER: &str = env!("CARGO_BIN_EXE_sweeper");

async fn start(binary: &str, rig: &Rig) -> Function {
    Function::start(binary, &rig.deployment().variables).await
}

async fn status(ingress: &Function, rig: &Rig, webhook: &Webhook) -> u64 {
    ingress.invoke(http_event(&rig.signed(webhook, rig.now()))).await["statusCode"]
        .as_u64()
        .unwrap()
}

async fn next_batch(rig: &Rig, queue: Queue) -> Value {
    let mut received = Vec::new();
    eventually("a message", async || {
        received = rig.backend().queues.receive(queue, 1, PATIENCE).await.unwrap();
        !received.is_empty()
    })
    .await;
    sqs_event(queue, &received)
}

async fn take(worker: &Function, batch: &Value) {
    assert_eq!(worker.invoke(batch.clone()).await, json!({ "batchItemFailures": [] }));
}

#[tokio::test]
async fn an_event_whose_worker_is_killed_runs_again_and_its_late_release_frees_no_other_slot() {
    let app =
        App::replying([Reply::status(200).after(Duration::from_secs(600)), Reply::status(200)])
            .await;
    let rig = Rig::ingress_only(&[("MAX_DETACHED", "1"), ("SLACK_TARGET", &app.url)]).await;
    let ingress = start(INGRESS, &rig).await;
    assert_eq!(status(&ingress, &rig, &mention("T1")).await, 200);
    let (mut doomed, worker) = (start(WORKER, &rig).await, start(WORKER, &rig).await);
    let intake = next_batch(&rig, Queue::Main).await;
    take(&worker, &intake).await;
    let batch = next_batch(&rig, Queue::Runs).await;
    let _invocation = doomed.begin(batch.clone(), Duration::from_secs(5));
    app.seen.reaches(1).await;
    doomed.process.signal("KILL");
    doomed.process.exit().await;
    assert_eq!(status(&ingress, &rig, &mention("T1")).await, 503);

    // The dead run's lease still stands, so a second offer starts nothing until its timer has come.
    take(&worker, &batch).await;
    assert_eq!(app.seen.count(), 1);
    while rig.depth(Queue::Runs).await == 1 {
        take(&worker, &next_batch(&rig, Queue::Steps).await).await;
    }
    take(&worker, &next_batch(&rig, Queue::Runs).await).await;
    assert_eq!(app.seen.all()[1].headers["x-tidegate-attempt"], "2");

    assert_eq!(status(&ingress, &rig, &mention("T1")).await, 200);
    for again in [intake, batch] {
        take(&worker, &again).await;
    }
    assert_eq!((app.seen.count(), rig.in_flight().await), (2, 1));
}

#[tokio::test]
async fn the_worker_backs_off_on_the_queue_that_the_message_came_from() {
    let rig = Rig::ingress_only(&[]).await;
    rig.admit(&draft("T1").build(Sample::SlackCommand)).await;
    let mut variables = rig.deployment().variables.clone();
    variables.set("BODIES_TABLE", "missing");
    let batch = next_batch(&rig, Queue::Express).await;
    let reply = Function::start(WORKER, &variables).await.invoke(batch.clone()).await;
    assert_eq!(reply["batchItemFailures"][0]["itemIdentifier"], batch["Records"][0]["messageId"]);
    eventually("it shows again", async || {
        rig.deployment().depth(Queue::Express).await.unwrap().waiting == 1
    })
    .await;
}

#[tokio::test]
async fn a_worker_that_is_given_two_messages_runs_neither_and_says_why() {
    let app = App::replying([Reply::status(200)]).await;
    let rig = Rig::ingress_only(&[("SLACK_TARGET", &app.url)]).await;
    for _ in 0..2 {
        rig.admit(&mention("T1")).await;
    }
    let batch = sqs_event(Queue::Main, &rig.receive(Queue::Main).await);
    let worker = start(WORKER, &rig).await;
    let error = worker.begin(batch, PATIENCE).await.unwrap().unwrap_err();
    assert!(error.to_string().contains("2 messages: set its trigger's BatchSize to 1"), "{error}");
    assert_eq!((app.seen.count(), rig.depth(Queue::Main).await, rig.in_flight().await), (0, 2, 2));
}

#[tokio::test]
async fn each_function_logs_its_release_as_it_starts() {
    let rig = Rig::ingress_only(&[]).await;
    for (binary, name) in [(INGRESS, "ingress"), (WORKER, "worker"), (SWEEPER, "sweeper")] {
        let line = start(binary, &rig).await.process.says("started").await;
        let line: serde_json::Value = serde_json::from_str(&line).unwrap();
        assert_eq!([&line["function"], &line["release"]], [name, env!("CARGO_PKG_VERSION")]);
    }
}

#[tokio::test]
async fn the_sweeper_frees_expired_slots_and_only_those() {
    let brief = [
        ("DETACH_TIMEOUT", "1s"),
        ("HANDLER_TIMEOUT", "1s"),
        ("EXPIRY_GRACE", "1ms"),
        ("MAX_DETACHED_PER_TENANT", "5"),
    ];
    let rig = Rig::ingress_only(&brief).await;
    rig.admit(&mention("T1")).await;
    let mut lasting = rig.deployment().variables.clone();
    lasting.set("DETACH_TIMEOUT", "1h");
    assert_eq!(status(&Function::start(INGRESS, &lasting).await, &rig, &mention("T2")).await, 200);
    let sweeper = start(SWEEPER, &rig).await;
    eventually("a slot swept", async || sweeper.invoke(json!({})).await["in_flight"] == 1).await;
    assert_eq!(rig.tenants().await, [("slack:T2".to_owned(), 1)]);
}

#[tokio::test]
async fn secrets_come_from_the_secret_store() {
    // As Windows saves a file, with a byte order mark.
    let secret = format!("\u{feff}{}", json!({ "slack_signing_secret": SLACK_SECRET, "other": 1 }));
    let store =
        App::replying([Reply::status(500), Reply::json(json!({ "SecretString": secret }))]).await;
    let rig = Rig::ingress_only(&[]).await;
    let mut variables = rig.stack.engines().variables.clone();
    variables.set("SECRET_ID", "bot");
    variables.set("AWS_ENDPOINT_URL_SECRETS_MANAGER", &store.url);
    let ingress = Function::start(INGRESS, &variables).await;
    assert_eq!(status(&ingress, &rig, &mention("T1")).await, 200);
    assert_eq!(status(&ingress, &rig, &draft("org").build(Sample::LinearComment)).await, 404);
    assert_eq!((store.seen.count(), &store.seen.all()[0].json()["SecretId"]), (2, &"bot".into()));
    assert!(!ingress.process.output().contains(SLACK_SECRET));
}

#[tokio::test]
async fn each_binary_refuses_to_start_on_bad_settings_and_names_them_all() {
    for binary in [INGRESS, WORKER, SWEEPER] {
        let variables = Variables::from_iter([("MAX_DETACHED", "0"), ("MAX_ATTEMPTS", "none")]);
        let mut function = Function::start(binary, &variables).await;
        assert!(!function.process.exit().await.success());
        let output = function.process.output();
        assert!(
            ["MAX_DETACHED:", "MAX_ATTEMPTS:", "COUNTERS_TABLE:"]
                .iter()
                .all(|it| output.contains(it)),
            "{output}"
        );
    }
}

#[tokio::test]
async fn a_query_or_a_header_that_makes_no_url_gets_an_ordinary_answer() {
    let rig = Rig::ingress_only(&[("SLACK_EVENTS", "app_mention,mesage")]).await;
    let mut ingress = start(INGRESS, &rig).await;
    for (host, scheme, query, path) in [
        ("gate.localhost", "https", r#"a="b" <c>"#, "/slack"),
        ("gate.localhost", "https,http", "", "/slack"),
        ("a b:c", "https", "", "/slack"),
        ("gate.localhost", "https", "", r#"/slack/a "b" <é>^|`{}"#),
    ] {
        let mut event = http_event(&rig.signed(&mention("T1"), rig.now()));
        (event["headers"]["host"], event["headers"]["x-forwarded-proto"]) =
            (host.into(), scheme.into());
        (event["rawQueryString"], event["rawPath"]) = (query.into(), path.into());
        assert_eq!(ingress.invoke(event).await["statusCode"], 200);
    }
    assert!(ingress.process.says("doubtful_setting").await.contains("the nearest is message"));
}
