//! Callbacks over the wire. The simulation has their races, and `tests/helpers` the real frameworks.

use bytes::Bytes;
use http::Request;
use serde_json::{Value, json};
use tidegate_cli::local::faults::Fault;
use tidegate_cli::ops::{Deployment, Hosting};
use tidegate_runtime::config::{Purpose, Settings};
use tidegate_runtime::ingress::Ingress;
use tidegate_runtime::model::{Admission, Finding};
use tidegate_runtime::ports::{Queue, Variables};
use tidegate_runtime::store::Change;
use tidegate_runtime::worker::Disposition;
use tidegate_tests::app::{App, Reply, Seen};
use tidegate_tests::fixtures::{edited, fixture, mention};
use tidegate_tests::platforms::posted;
use tidegate_tests::rig::{Rig, instance};
use tidegate_tests::{SLACK_SECRET, eventually};

use crate::formats::{enqueue, golden, layout, store};
use crate::settings::parse;

async fn behind_the_gate(app: &App, more: &[(&str, &str)]) -> Rig {
    let own =
        [("COMPLETION", "callback"), ("SLACK_TARGET", &*app.url), ("LINEAR_TARGET", &app.url)];
    Rig::start(&[&own, more].concat()).await
}

/// The `tidegate` member, and the rest of the body.
pub fn split(seen: &Seen) -> (Value, Value) {
    let mut body = parsed(&seen.body);
    let member = body.as_object_mut().unwrap().remove("tidegate").unwrap();
    (member.as_str().map_or(member.clone(), |it| serde_json::from_str(it).unwrap()), body)
}

fn parsed(body: &[u8]) -> Value {
    let body = posted(body);
    body["payload"].as_str().map_or(body.clone(), |it| serde_json::from_str(it).unwrap())
}

/// The URL of the app's `number`th run, once its worker has ended.
async fn callback(rig: &Rig, app: &App, number: usize) -> String {
    eventually("the hand-over", async || rig.logs.named("run_started").len() >= number).await;
    eventually("its worker's end", async || rig.depth(Queue::Runs).await == 0).await;
    split(&app.seen.all()[number - 1]).0["callback"].as_str().unwrap().to_owned()
}

pub async fn post(rig: &Rig, url: String, body: impl Into<Bytes>) -> (u16, String) {
    let response = rig.send(Request::post(url).body(body.into()).unwrap()).await;
    (response.status().as_u16(), String::from_utf8_lossy(response.body()).into())
}

#[tokio::test]
async fn every_shape_of_body_gains_the_member_and_keeps_the_rest() {
    let app = App::replying([Reply::status(200)]).await;
    let rig = behind_the_gate(&app, &[("HEARTBEAT_TIMEOUT", "1m 30s")]).await;
    let planted = edited(&mention("T1"), |it| it["tidegate"] = json!({ "callback": "planted" }));
    let files = [
        "slack-app-mention.json",
        "slack-command-text-looks-like-fields.form",
        "slack-block-actions-thread.form",
    ];
    for (number, webhook) in (1..).zip(files.map(fixture).into_iter().chain([planted])) {
        rig.admit(&webhook).await;
        let url = callback(&rig, &app, number).await;
        let (member, rest) = split(&app.seen.all()[number - 1]);
        let mut original = parsed(&webhook.body);
        original.as_object_mut().unwrap().remove("tidegate");
        assert_eq!(
            (&member["lease_seconds"], &member["is_retry"], rest),
            (&json!(90), &json!(false), original)
        );
        assert_eq!(rig.in_flight().await, 1);
        assert_eq!(post(&rig, format!("{url}/done"), "").await.0, 200);
        rig.settle().await;
        assert!(!rig.logs.text().contains(&url[url.len() - 40..]));
    }
    assert_eq!(rig.logs.outcomes(), ["handled"; 4]);
}

#[tokio::test]
async fn what_is_passed_through_gains_nothing() {
    let app = App::replying([Reply::status(200)]).await;
    let (rig, modal) = (behind_the_gate(&app, &[]).await, fixture("slack-view-submission.form"));
    rig.admit(&modal).await;
    assert_eq!(app.seen.all()[0].body, modal.body);
}

#[tokio::test]
async fn a_forged_or_oversized_callback_costs_no_call_and_changes_nothing() {
    let app = App::replying([Reply::status(200)]).await;
    let rig = behind_the_gate(&app, &[]).await;
    let mut urls = Vec::new();
    for number in [1, 2] {
        rig.admit(&mention("T1")).await;
        urls.push(callback(&rig, &app, number).await);
    }
    let [(run, _), (_, seal)] = [0, 1].map(|at| urls[at].rsplit_once('.').unwrap());
    let (url, route) = (&urls[0], format!("{}/callback", rig.stack.url()));
    rig.wire.calls.take();
    for forged in [
        format!("{run}.{seal}/done"),
        format!("{run}./done"),
        format!("{run}/done"),
        format!("{route}/{}/done", "a.".repeat(9000)),
        route,
        url.clone(),
        format!("{url}/finished"),
        format!("{url}/done/done"),
    ] {
        assert_eq!(post(&rig, forged, "").await.0, 404);
    }
    let (status, why) = post(&rig, format!("{url}/fail"), vec![b'x'; (64 << 10) + 1]).await;
    assert!(status == 413 && why.contains("64 KiB"));
    let calls = rig.wire.calls.take();
    assert!(calls.iter().all(|it| it.request["TableName"] != "events"), "{calls:?}");
    for url in urls {
        assert_eq!(post(&rig, format!("{url}/Done/"), "").await.0, 200);
    }
    rig.settle().await;
    assert_eq!(rig.logs.outcomes(), ["handled"; 2]);
}

#[tokio::test]
async fn a_full_closed_gate_takes_callbacks_and_the_first_end_wins() {
    let app = App::replying([Reply::status(202)]).await;
    let rig = behind_the_gate(
        &app,
        &[("MAX_DETACHED", "1"), ("NOTICES", "off"), ("KEEP_ERROR_BODY", "true")],
    )
    .await;
    rig.admit(&mention("T1")).await;
    let first = callback(&rig, &app, 1).await;
    rig.change(Change::Admission(Some(Admission::Closed))).await;
    rig.stack.ingress().shut_down();
    assert_eq!(post(&rig, format!("{first}/alive"), "").await.0, 200);
    assert_eq!(post(&rig, format!("{first}/retry"), &b"bad \xff\x1b[2J"[..]).await.0, 200);
    assert_eq!(post(&rig, format!("{first}/done"), "").await, (410, "ended".into()));

    let second = callback(&rig, &app, 2).await;
    assert_eq!(split(&app.seen.all()[1]).0["is_retry"], true);
    assert_eq!(post(&rig, format!("{first}/done"), "").await, (410, "taken_over".into()));
    assert_eq!(post(&rig, format!("{second}/fail"), "é".repeat(9000)).await.0, 200);
    rig.settle().await;
    assert_eq!(post(&rig, format!("{second}/fail"), "").await.0, 200);
    assert_eq!(rig.logs.named("run_failed")[0]["error"], "the app reported: bad \u{fffd}\u{1b}[2J");
    let death = rig.dead_letters().await.remove(0).death.unwrap();
    assert_eq!((death.attempts, death.error.unwrap().len()), (2, 250));
}

#[tokio::test]
async fn an_app_with_no_helper_is_told_what_it_lacks() {
    let app = App::replying([Reply::status(200)]).await;
    let rig = behind_the_gate(&app, &[("HEARTBEAT_TIMEOUT", "1s"), ("MAX_ATTEMPTS", "1")]).await;
    rig.admit(&mention("T1")).await;
    rig.settle().await;
    let error = rig.dead_letters().await.remove(0).death.unwrap().error.unwrap();
    assert!(error.contains("helper") && error.ends_with("CALLBACK_URL"), "{error}");
}

#[tokio::test]
async fn a_callback_that_cannot_be_recorded_is_asked_for_again() {
    let app = App::replying([Reply::status(200)]).await;
    let rig = behind_the_gate(&app, &[]).await;
    rig.admit(&mention("T1")).await;
    let done = format!("{}/done", callback(&rig, &app, 1).await);
    rig.wire.disturb(|call| (call.step == "save").then_some(Fault::Throttle));
    assert_eq!(post(&rig, done.clone(), "").await.0, 503);
    rig.wire.disturb(|_| None);
    assert_eq!(post(&rig, done, "").await.0, 200);
    rig.settle().await;
}

#[tokio::test]
async fn a_url_lasts_as_long_as_the_secret_that_it_was_made_with() {
    let app = App::replying([Reply::status(200)]).await;
    let rig = behind_the_gate(&app, &[]).await;
    rig.admit(&mention("T1")).await;
    let alive = format!("{}/alive", callback(&rig, &app, 1).await);
    for (secrets, status) in [(format!("new,{SLACK_SECRET}"), 200), ("new".into(), 404)] {
        let settings = parse(&[("SLACK_SIGNING_SECRET", &secrets)]).unwrap().into();
        let ingress = instance(
            rig.deployment(),
            Default::default(),
            |it| it,
            |backend, _, dispatcher| Ingress::new(backend, settings, dispatcher),
        );
        let request = Request::post(&alive).body(Bytes::new()).unwrap();
        assert_eq!(ingress.answer(request, rig.now()).await.status(), status);
    }
}

#[tokio::test]
async fn a_rust_handler_and_a_function_still_answer_last() {
    let function = App::replying([Reply::json(json!({ "statusCode": 200 }))]).await;
    let arn = "arn:aws:lambda:us-east-1:000000000000:function:app";
    let settings = [
        ("COMPLETION", "callback"),
        ("SLACK_TARGET", arn),
        ("AWS_ENDPOINT_URL_LAMBDA", &function.url),
    ];
    let rig = Rig::start(&settings).await;
    rig.admit(&mention("T1")).await;
    rig.admit(&fixture("linear-comment-create.json")).await;
    rig.settle().await;
    assert_eq!(
        (rig.logs.outcomes(), rig.probe.started.count()),
        (vec!["handled".to_owned(); 2], 1)
    );
    assert!(!function.seen.all()[0].json()["body"].as_str().unwrap().contains("callback\":"));
}

#[tokio::test]
async fn doctor_fails_a_callback_url_that_is_not_the_gates() {
    let app = App::like_bolt([Reply::status(200)]).await;
    for (url, is_good) in [("", true), (&*app.url, false)] {
        let rig = behind_the_gate(&app, &[("CALLBACK_URL", url)]).await;
        let Deployment { url, variables, aws, .. } = rig.deployment();
        let mut own =
            Deployment::new(url.clone(), Hosting::Local, variables.clone(), aws.clone()).unwrap();
        let checks = own.doctor(&Variables::default(), None).await;
        match checks.into_iter().find(|it| it.name == "slack target").unwrap().finding {
            Finding::Failed(why) => assert!(!is_good && why.contains("CALLBACK_URL"), "{why}"),
            _ => assert!(is_good),
        }
    }
}

#[test]
fn what_callbacks_need_is_asked_for_by_name() {
    let on = [("COMPLETION", " Callback"), ("CALLBACK_URL", "https://gate.invalid/prod/")];
    let hours = [("HANDLER_TIMEOUT", "3h"), ("DETACH_TIMEOUT", "6h"), ("WORKER_TIMEOUT", "330")];
    assert!(parse(&[&on[..], &hours].concat()).is_ok());
    assert!(parse(&[("CALLBACK_URL", "the bot's own"), ("HEARTBEAT_TIMEOUT", "none")]).is_ok());
    for (variables, mistake) in [
        (&hours[..], "HANDLER_TIMEOUT: 3h exceeds WORKER_TIMEOUT"),
        (
            &[on[0], on[1], ("HANDLER_TIMEOUT", "7h"), hours[1]],
            "HANDLER_TIMEOUT: 7h exceeds DETACH_TIMEOUT",
        ),
        (&on[..1], "CALLBACK_URL: must be set for COMPLETION=callback"),
        (&[on[0], ("CALLBACK_URL", "https://gate.invalid/?a=b")], "no query"),
        (&[on[0], ("HEARTBEAT_TIMEOUT", "500ms")], "is not from 1s to 1h"),
    ] {
        let loaded = Settings::load(&Variables::from_iter(variables.to_vec()), Purpose::Worker);
        let found = loaded.err().unwrap().to_string();
        assert!(found.contains(mistake), "{found}");
    }
}

/// Callbacks are off here, as after a deploy that has switched them off.
#[tokio::test]
async fn a_stored_run_and_its_url_still_end_as_the_app_reports() {
    let rig = Rig::ingress_only(&[]).await;
    store(&rig, "events", "v1.3/events.json");
    store(&rig, "schedule", "v1.3/schedule.json");
    enqueue(&rig, Queue::Main, "queued.json").await;
    let url = format!("{}{}", rig.stack.url(), golden("v1.3/callback.txt"));
    rig.sweep().await;
    let message = rig.receive(Queue::Main).await.remove(0);
    let take_in =
        async || rig.worker().invoke(Queue::Main, &message, rig.deployment().deadline()).await;
    assert_eq!(take_in().await, Disposition::Keep);
    assert_eq!(rig.deployment().status().await.unwrap().activity.running, 1);
    assert_eq!(post(&rig, format!("{url}/done"), "").await.0, 200);
    let stored: Vec<Value> = serde_json::from_str(&golden("v1.3/events.json")).unwrap();
    assert!(layout(&rig.items("events")).is_subset(&layout(&stored)));
    assert_eq!(
        (take_in().await, rig.logs.outcomes()),
        (Disposition::Delete, vec!["handled".to_owned()])
    );
    assert_eq!(layout(&rig.items("schedule")).len(), 3, "only the keys and `v` are left");
    assert_eq!(rig.probe.started.count(), 0);
}
