use std::collections::BTreeSet;

use serde_json::{Value, json};
use tidegate::{Adapter, Failure};
use tidegate_cli::local::faults::Fault;
use tidegate_cli::ops::Webhook;
use tidegate_runtime::model::{Admission, Timestamp};
use tidegate_runtime::platform::profiles;
use tidegate_runtime::ports::Queue;
use tidegate_runtime::store::{Change, SHARD_SLOTS};
use tidegate_tests::app::{App, Reply};
use tidegate_tests::fixtures::{draft, fixture, from_a_bot, in_thread, mention, path};
use tidegate_tests::function::{Function, sqs_event};
use tidegate_tests::rig::Rig;
use tidegate_tests::samples::Sample;
use tidegate_tests::template::template;

/// A metric's name, then its dimensions' names and values, as a dashboard writes them.
type Metric = Vec<String>;

fn emitted(line: &Value) -> Vec<Metric> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let metric = |directive: &Value| {
        let name = text(&directive["Metrics"][0]["Name"]);
        assert!(
            directive["Namespace"] == "Tidegate"
                && line[&name].is_u64()
                && line["_aws"]["Timestamp"].is_u64()
        );
        let dimensions = directive["Dimensions"][0].as_array().unwrap().iter().map(text);
        [name].into_iter().chain(dimensions.flat_map(|it| [it.clone(), text(&line[&it])])).collect()
    };
    line["_aws"]["CloudWatchMetrics"].as_array().into_iter().flatten().map(metric).collect()
}

/// Every metric of ours that an alarm or the dashboard names.
fn named(value: &Value) -> Vec<Metric> {
    let text =
        |value: &Value| value.as_str().unwrap_or("local").replace("${AWS::StackName}", "local");
    match value {
        Value::Object(metric) if value["Namespace"] == "Tidegate" => {
            let dimensions = metric["Dimensions"].as_array().unwrap().iter();
            vec![
                [text(&metric["MetricName"])]
                    .into_iter()
                    .chain(dimensions.flat_map(|it| [text(&it["Name"]), text(&it["Value"])]))
                    .collect(),
            ]
        }
        Value::Array(rows) if value[0][0] == "Tidegate" => {
            let mut whole = Vec::<Metric>::new();
            for row in rows.iter().filter_map(Value::as_array) {
                let cells = row[1..].iter().filter(|it| it.is_string()).map(text);
                match row[0].as_str() {
                    Some("Tidegate") => whole.push(cells.collect()),
                    Some("...") => {
                        let (_, start) = whole.last().unwrap().split_last().unwrap();
                        whole.push(start.iter().cloned().chain(cells).collect());
                    }
                    _ => {}
                }
            }
            whole
        }
        Value::String(body) if body.contains("\"widgets\"") => {
            named(&serde_json::from_str(body).unwrap())
        }
        Value::Object(fields) => fields.values().flat_map(named).collect(),
        Value::Array(items) => items.iter().flat_map(named).collect(),
        _ => Vec::new(),
    }
}

async fn conversations(strategy: &str) -> Rig {
    let rig = Rig::start(&[("STRATEGY", strategy)]).await;
    rig.probe.hold();
    rig.probe.fail([Failure::permanent("no")]);
    let first = in_thread("T1");
    for event in
        [&first, &first, &in_thread("T1"), &in_thread("T1"), &fixture("slack-message-own-bot.json")]
    {
        rig.admit(event).await;
        rig.probe.started.reaches(1).await;
    }
    rig.settle().await;
    rig.admit(&fixture("linear-agent-prompted-stop.json")).await;
    rig.admit(&fixture("linear-agent-created.json")).await;
    rig.settle().await;
    rig
}

async fn bursts_and_budgets() -> Rig {
    let rig =
        Rig::start(&[("STRATEGY", "burst"), ("TENANT_RATE", "1/h"), ("MAX_BOT_TURNS", "1")]).await;
    for event in [
        in_thread("T1"),
        in_thread("T1"),
        from_a_bot(&in_thread("T1")),
        from_a_bot(&in_thread("T1")),
    ] {
        rig.admit(&event).await;
    }
    rig.settle().await;
    rig
}

async fn targets() -> Rig {
    let app = App::like_bolt([Reply::status(200), Reply::status(302), Reply::status(404)]).await;
    let rig = Rig::start(&[("SLACK_TARGET", &app.url)]).await;
    for webhook in [fixture("slack-shortcut.form"), fixture("slack-shortcut.form"), mention("T1")] {
        rig.post(&webhook).await;
    }
    rig.settle().await;
    rig
}

async fn refusals() -> Rig {
    let brief = [("DETACH_TIMEOUT", "1s"), ("HANDLER_TIMEOUT", "1s"), ("EXPIRY_GRACE", "1ms")];
    let rig = Rig::ingress_only(
        &[&brief[..], &[("MAX_DETACHED", "1"), ("MAX_DETACHED_PER_TENANT", "1")]].concat(),
    )
    .await;
    for broken in [&["acquire"][..], &["SendMessage"], &["SendMessage", "revoke"], &[]] {
        rig.wire.always(broken, Fault::Throttle);
        rig.post(&mention("T1")).await;
    }
    rig.post(&mention("T2")).await;
    rig.post(&mention("T2").retried(3)).await;
    for _ in 0..=SHARD_SLOTS {
        rig.post(&draft("T1").build(Sample::SlackStop)).await;
    }
    rig.send(rig.signed(&mention("T1"), Timestamp(0))).await;
    for body in [vec![b'{'], vec![b' '; (4 << 20) + 1]] {
        rig.post(&Webhook::new(Adapter::Slack, body)).await;
    }
    rig.change(Change::Admission(Some(Admission::Closed))).await;
    rig.change(Change::Block("slack:T3".parse().unwrap(), true)).await;
    for tenant in ["T1", "T3"] {
        rig.ask_afresh(&mention(tenant)).await;
    }
    rig.invoke_worker(Queue::Parked).await;
    rig.sweep().await;
    rig
}

async fn scheduler() -> Rig {
    let rig = Rig::ingress_only(&[("BACKLOG_SHARES", "on"), ("MAX_DETACHED", "2")]).await;
    rig.probe.fail([Failure::retry_after(std::time::Duration::from_secs(60), "no")]);
    for _ in 0..2 {
        rig.post(&mention("T1")).await;
    }
    rig.work().await;
    rig.sweep().await;
    rig
}

async fn every_platform() -> Rig {
    let rig =
        Rig::ingress_only(&Vec::from_iter(profiles().map(|it| (it.variables.secret, "c2VjcmV0"))))
            .await;
    for profile in profiles() {
        rig.admit(&draft(profile.sample_tenant).build(profile.samples[0].name)).await;
    }
    rig
}

/// The pause ends with no word to the workers.
async fn a_rescue() -> Rig {
    let rig = Rig::ingress_only(&[]).await;
    rig.change(Change::Pause(None, true)).await;
    rig.admit(&mention("T1")).await;
    rig.work().await;
    rig.change(Change::Pause(None, false)).await;
    assert_eq!(rig.sweep().await.rescued, 1);
    rig.work().await;
    assert_eq!(rig.logs.outcomes(), ["handled"]);
    rig
}

#[tokio::test]
async fn every_metric_that_the_alarms_and_the_dashboard_name_is_emitted() {
    let mut seen = BTreeSet::new();
    for logs in [
        conversations("queue").await.logs,
        conversations("drop").await.logs,
        bursts_and_budgets().await.logs,
        targets().await.logs,
        refusals().await.logs,
        scheduler().await.logs,
        a_rescue().await.logs,
        every_platform().await.logs,
    ] {
        seen.extend(logs.0.all().iter().flat_map(emitted));
    }
    let named = BTreeSet::from_iter(named(&template()));
    assert!(named.len() >= 28, "{named:?}");
    assert_eq!(Vec::from_iter(named.difference(&seen)), Vec::<&Metric>::new());
    assert!(seen.iter().all(|metric| !metric.contains(&"tenant".into())));
}

#[tokio::test]
async fn only_an_events_failure_counts_as_a_failed_answer() {
    let rig = Rig::ingress_only(&[("MAX_DETACHED", "1")]).await;
    for webhook in [
        mention("T1"),
        mention("T1"),
        mention("T1").retried(3),
        draft("T1").build(Sample::SlackClick),
    ] {
        rig.post(&webhook).await;
    }
    let values = rig.logs.0.all().into_iter().map(|line| line["FailedAnswers"].clone());
    assert_eq!(Value::from_iter(values), json!([0, 1, 0, null]));
}

#[tokio::test]
async fn a_bot_with_its_own_subscriber_still_emits_them() {
    let rig = Rig::ingress_only(&[]).await;
    rig.admit(&mention("T1")).await;
    let mut worker =
        Function::start(env!("CARGO_BIN_EXE_own-subscriber"), &rig.deployment().variables).await;
    for queue in [Queue::Main, Queue::Runs] {
        worker.invoke(sqs_event(queue, &rig.receive(queue).await)).await;
    }
    worker.process.says("Outcomes").await;
    let lines = worker.process.stdout.all();
    let metrics = lines.iter().flat_map(|line| emitted(&serde_json::from_str(line).unwrap()));
    assert_eq!(
        Vec::from_iter(metrics.map(|it| it.join(" "))),
        ["WaitTime stack local", "RunTime stack local", "Outcomes stack local outcome handled"]
    );
}

#[test]
fn the_runbook_has_an_entry_for_each_alarm() {
    let (template, runbook) =
        (template(), std::fs::read_to_string(path("docs/runbook.md")).unwrap());
    let resources = template["Resources"].as_object().unwrap();
    let alarms = resources
        .iter()
        .filter(|(_, it)| it["Type"] == "AWS::CloudWatch::Alarm")
        .map(|(name, _)| name.as_str());
    let entries = runbook
        .lines()
        .filter_map(|line| line.strip_prefix("## "))
        .flat_map(|names| names.split(", "));
    assert_eq!(BTreeSet::from_iter(alarms), BTreeSet::from_iter(entries));
}

#[tokio::test]
async fn the_oldest_wait_counts_only_time_in_line() {
    let rig = Rig::start(&[("WORKER_CONCURRENCY", "1")]).await;
    rig.probe.hold();
    for _ in 0..2 {
        rig.admit(&tidegate_tests::fixtures::in_thread("T1")).await;
    }
    tidegate_tests::eventually("a long run", async || rig.sweep().await.oldest_seconds >= 2).await;
    assert_eq!(rig.sweep().await.longest_in_line_seconds, 0);
    rig.admit(&mention("T1")).await;
    tidegate_tests::eventually("a wait", async || rig.sweep().await.longest_in_line_seconds > 0)
        .await;
}
