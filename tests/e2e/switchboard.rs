//! The gate's side of `docs/connectors.md`, spoken by hand as someone's own connector would.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::{Request, Response};
use serde_json::{Value, json};
use tidegate_runtime::ports::Write;
use tidegate_tests::app::App;
use tidegate_tests::eventually;
use tidegate_tests::fixtures::{draft, edited, fixture, mention, mention_by};
use tidegate_tests::platforms::{command_answered_at, success};
use tidegate_tests::rig::Rig;
use tidegate_tests::samples::Sample;

pub const CONNECT: [(&str, &str); 2] =
    [("SLACK_TARGET", "connect"), ("CONNECT_TOKEN", "new-one, old-one")];

fn presence(id: &str, platform: &str, room: u32) -> Value {
    json!({
        "id": id, "name": id, "concurrency": 1, "room": { "events": room, "commands": room },
        "apps": { platform: { "is_up": true, "relay": "http://127.0.0.1:1" } },
    })
}

fn request(rig: &Rig, path: &str, token: &str, body: &Value) -> Request<Bytes> {
    let request = Request::post(format!("{}/connect/{path}", rig.stack.url()));
    request
        .header("authorization", format!("Bearer {token}"))
        .body(body.to_string().into())
        .unwrap()
}

async fn call(rig: &Rig, path: &str, body: &Value) -> Value {
    let response = rig.send(request(rig, path, "new-one", body)).await;
    assert_eq!(response.status(), 200, "{:?}", response.body());
    serde_json::from_slice(response.body()).unwrap()
}

pub async fn next_job(rig: &Rig, id: &str) -> Value {
    let job = std::cell::RefCell::new(Value::Null);
    eventually("a job", async || {
        job.replace(call(rig, "take", &presence(id, "slack", 1)).await["job"].take());
        !job.borrow().is_null()
    })
    .await;
    job.into_inner()
}

pub async fn report(
    rig: &Rig,
    job: &Value,
    verb: &str,
    headers: &[(&str, &str)],
    body: &str,
) -> Response<Bytes> {
    let url =
        format!("{}/callback/{}/{verb}", rig.stack.url(), job["run"]["token"].as_str().unwrap());
    let request =
        headers.iter().fold(Request::post(url), |it, (name, value)| it.header(*name, *value));
    rig.send(request.body(body.to_owned().into()).unwrap()).await
}

async fn waits_in_line(rig: &Rig, count: usize) {
    let is_in_line = |it: &&Value| it["pk"]["S"].as_str().unwrap().starts_with("line#");
    eventually("the line", async || {
        rig.items("schedule").iter().filter(is_in_line).count() == count
    })
    .await;
}

#[tokio::test]
async fn with_no_token_the_routes_are_not_there_and_a_wrong_one_costs_no_call() {
    let take = presence("one", "slack", 1);
    let closed = Rig::ingress_only(&CONNECT[..1]).await;
    let rig = Rig::ingress_only(&CONNECT).await;
    for path in ["take", "wait", "answer/0", "other"] {
        assert_eq!(closed.send(request(&closed, path, "", &take)).await.status(), 404);
        for wrong in ["", "new-on", "new-one-", "NEW-ONE", "a,b,c,d,new-one"] {
            assert_eq!(rig.send(request(&rig, path, wrong, &take)).await.status(), 401, "{wrong}");
        }
    }
    assert_eq!(rig.wire.steps(), [""; 0]);
    for right in ["new-one", "old-one", "newer-one,new-one"] {
        assert_eq!(rig.send(request(&rig, "take", right, &take)).await.status(), 200);
    }
    assert!(rig.logs.text().contains("bad_connector") && !rig.logs.text().contains("-one"));
}

#[tokio::test]
async fn a_bad_request_is_told_its_cause() {
    let rig = Rig::ingress_only(&CONNECT).await;
    let with = |edit: fn(&mut Value)| {
        let mut take = presence("one", "slack", 1);
        edit(&mut take);
        take
    };
    for (take, cause) in [
        (with(|it| it["name"] = "a\u{1b}[2J".into()), "name must be"),
        (with(|it| it["room"]["events"] = (-1).into()), "-1"),
        (with(|it| it["apps"]["slack"]["relay"] = "file:///".into()), "relay"),
        (json!({}), "missing field"),
    ] {
        let response = rig.send(request(&rig, "take", "new-one", &take)).await;
        let said = String::from_utf8_lossy(response.body());
        assert!(response.status() == 400 && said.contains(cause), "{said}");
    }
    let taken =
        call(&rig, "take", &with(|it| it["apps"]["later"] = json!({ "is_up": true, "new": 1 })))
            .await;
    assert_eq!(taken["not_served"], json!(["later"]));
}

#[tokio::test]
async fn events_wait_with_no_permit_until_their_own_platforms_connector_has_room() {
    let rig = Rig::start(&[CONNECT[0], CONNECT[1], ("LINEAR_TARGET", "Connect")]).await;
    rig.admit(&mention("T1")).await;
    waits_in_line(&rig, 1).await;
    let mut app_is_down = presence("down", "slack", 1);
    app_is_down["apps"]["slack"]["is_up"] = false.into();
    assert_eq!(rig.sweep().await.without_a_connector, 1);
    for unable in [app_is_down, presence("other", "linear", 1), presence("full", "slack", 0)] {
        assert_eq!(call(&rig, "take", &unable).await["job"], Value::Null);
    }
    let sweep = rig.sweep().await;
    assert_eq!((sweep.schedule.running, sweep.without_a_connector, sweep.rescued), (0, 0, 0));

    let job = next_job(&rig, "one").await;
    let body = BASE64_STANDARD.decode(job["request"]["body"].as_str().unwrap()).unwrap();
    let offer = format!("http://127.0.0.1:1/callback/{}", job["run"]["token"].as_str().unwrap());
    assert_eq!(serde_json::from_slice::<Value>(&body).unwrap()["tidegate"]["offer"], offer);
    assert_eq!((&job["platform"], &job["run"]["timeout_seconds"]), (&json!("slack"), &json!(3600)));
    assert_eq!(report(&rig, &job, "alive", &[], "").await.status(), 200);
    for _ in 0..2 {
        let answer = [("x-tidegate-status", "200"), ("x-tidegate-cost", "0.5")];
        assert_eq!(report(&rig, &job, "answer", &answer, "").await.status(), 200);
    }
    rig.settle().await;
    assert_eq!(rig.logs.outcomes(), ["handled"]);
    assert_eq!(rig.logs.named("run_started")[0]["connector"], "one");
}

#[tokio::test]
async fn the_scheduler_chooses_as_a_connector_asks_so_a_late_quiet_person_goes_first() {
    let rig = Rig::start(&CONNECT).await;
    for _ in 0..4 {
        rig.admit(&mention_by("T1", "UBUSY")).await;
    }
    next_job(&rig, "one").await;
    let quiet = mention_by("T1", "UQUIET");
    rig.admit(&quiet).await;
    waits_in_line(&rig, 4).await;
    let event = &next_job(&rig, "one").await["request"]["headers"]["x-tidegate-event"];
    assert_eq!(event, rig.summary(&quiet).id.as_str());
}

#[tokio::test]
async fn a_run_that_ends_unconfirmed_spends_nothing_and_its_token_is_then_useless() {
    let rig = Rig::start(&[CONNECT[0], CONNECT[1], ("MAX_ATTEMPTS", "1")]).await;
    rig.admit(&mention("T1")).await;
    let first = next_job(&rig, "one").await;
    report(&rig, &first, "fail", &[], "").await;
    let second = next_job(&rig, "two").await;
    assert_eq!(second["request"]["headers"]["x-tidegate-attempt"], "1");
    assert_eq!(report(&rig, &first, "alive", &[], "").await.status(), 410);
    assert_eq!(report(&rig, &second, "alive", &[], "").await.status(), 200);
    assert!(rig.logs.named("run_failed").is_empty() && rig.dead_letters().await.is_empty());
}

#[tokio::test]
async fn a_run_that_is_declined_spends_nothing_though_its_heartbeat_was_recorded() {
    let rig = Rig::start(&[CONNECT[0], CONNECT[1], ("MAX_ATTEMPTS", "1")]).await;
    for webhook in [mention("T1"), draft("T2").build(Sample::SlackStop)] {
        rig.admit(&webhook).await;
        let first = next_job(&rig, "one").await;
        for verb in ["alive", "decline", "decline"] {
            assert_eq!(report(&rig, &first, verb, &[], "").await.status(), 200);
        }
        assert_eq!(next_job(&rig, "two").await["request"]["headers"]["x-tidegate-attempt"], "1");
    }
    assert!(rig.logs.named("put_off").is_empty());
}

#[tokio::test]
async fn an_event_that_cannot_start_does_not_keep_those_behind_it_waiting() {
    let rig = Rig::start(&CONNECT).await;
    rig.admit(&mention("T1")).await;
    waits_in_line(&rig, 1).await;
    let lose = Write::delete(rig.items("bodies")[0]["pk"]["S"].as_str().unwrap());
    rig.backend().bodies.write(&lose).await.unwrap();
    let healthy = mention("T1");
    rig.admit(&healthy).await;
    waits_in_line(&rig, 2).await;
    let job = call(&rig, "take", &presence("one", "slack", 1)).await["job"].take();
    assert_eq!(job["request"]["headers"]["x-tidegate-event"], rig.summary(&healthy).id.as_str());
}

#[tokio::test]
async fn an_answer_that_is_posted_again_after_its_sender_has_had_it_is_not_kept() {
    let (rig, modal) = (Rig::start(&CONNECT).await, fixture("slack-view-submission.form"));
    call(&rig, "take", &presence("one", "slack", 0)).await;
    let post = async |job: &Value| {
        let path = format!("answer/{}", job["question"]["id"].as_str().unwrap());
        let mut answer = request(&rig, &path, "new-one", &json!({ "response_action": "clear" }));
        answer.headers_mut().insert("x-tidegate-status", 200.into());
        rig.send(answer).await.status().as_u16()
    };
    let connector = async {
        let job = next_job(&rig, "one").await;
        assert_eq!(post(&job).await, 200);
        job
    };
    let (status, job) = tokio::join!(rig.status(&modal), connector);
    assert_eq!((status, post(&job).await, rig.items("bodies").len()), (200, 410, 0));
}

#[tokio::test]
async fn a_bell_passes_polls_that_cannot_use_it_and_rings_again_if_it_is_not_answered() {
    let rig = Rig::start(&CONNECT).await;
    for connector in
        [presence("full", "slack", 0), presence("gone", "slack", 1), presence("idle", "slack", 1)]
    {
        call(&rig, "take", &connector).await;
    }
    let wait = async |id: &str| call(&rig, "wait", &json!({ "id": id })).await["bells"].take();
    let others = async {
        rig.admit(&mention("T1")).await;
        tokio::time::sleep(Duration::from_millis(300)).await;
        [wait("gone").await, wait("idle").await]
    };
    tokio::select! {
        bells = wait("full") => panic!("a full connector was woken: {bells}"),
        woken = others => assert!(woken.iter().all(|bells| bells[0].is_string()), "{woken:?}"),
    }
}

#[tokio::test]
async fn a_commands_text_is_posted_once_even_if_its_run_has_ended_and_its_body_has_gone() {
    let slack = App::replying([success()]).await;
    let rig = Rig::start(&[CONNECT[0], CONNECT[1], ("SLACK_API_URL", &slack.url)]).await;
    rig.admit(&command_answered_at(&format!("{}/response", slack.url))).await;
    let job = next_job(&rig, "one").await;
    for verb in ["alive", "done"] {
        assert_eq!(report(&rig, &job, verb, &[], "").await.status(), 200);
    }
    rig.settle().await;
    for _ in 0..2 {
        let headers = [("x-tidegate-status", "200"), ("x-tidegate-reports-back", "true")];
        assert_eq!(report(&rig, &job, "answer", &headers, "On it").await.status(), 200);
    }
    assert_eq!(
        Vec::from_iter(slack.seen.all().iter().map(|it| it.json())),
        [json!({ "text": "On it" })]
    );
}

#[tokio::test]
async fn a_refusal_is_timed_by_the_connectors_own_clock() {
    let rig = Rig::start(&CONNECT).await;
    let mut attempts = Vec::new();
    for elapsed in ["10", "2500"] {
        let event = mention("T1");
        rig.admit(&event).await;
        let job = next_job(&rig, "one").await;
        report(&rig, &job, "alive", &[], "").await;
        if elapsed == "10" {
            tokio::time::sleep(Duration::from_millis(2100)).await;
        }
        report(
            &rig,
            &job,
            "answer",
            &[("x-tidegate-status", "503"), ("x-tidegate-elapsed", elapsed)],
            "",
        )
        .await;
        let again = next_job(&rig, "one").await;
        attempts.push(again["request"]["headers"]["x-tidegate-attempt"].clone());
        report(&rig, &again, "alive", &[], "").await;
    }
    assert_eq!(attempts, ["1", "2"]);
}

#[tokio::test]
async fn a_modal_fails_at_once_with_no_connector_and_leaves_no_text_if_none_comes_for_it() {
    let rig = Rig::start(&CONNECT).await;
    let modal = fixture("slack-view-submission.form");
    assert_eq!(rig.status(&modal).await, 503);
    assert!(
        rig.logs.named("unanswered")[0].to_string().contains("no connector for slack is running")
    );
    call(&rig, "take", &presence("gone", "slack", 0)).await;
    assert_eq!(rig.status(&modal).await, 503);
    assert_eq!(rig.items("bodies"), [] as [Value; 0]);
    assert_eq!(call(&rig, "take", &presence("gone", "slack", 0)).await["job"], Value::Null);
}

#[tokio::test]
async fn a_stop_needs_no_room() {
    let rig = Rig::start(&CONNECT).await;
    rig.admit(&draft("T1").build(Sample::SlackStop)).await;
    let is_given = async || {
        call(&rig, "take", &presence("full", "slack", 0)).await["job"]["run"]["is_stop"] == true
    };
    eventually("the stop", is_given).await;
}

#[tokio::test]
async fn the_largest_body_fits_a_functions_answer() {
    let rig = Rig::start(&CONNECT).await;
    let quotes = "\"".repeat((2 << 20) - 2000);
    rig.admit(&edited(&mention("T1"), |it| it["event"]["text"] = quotes.into())).await;
    waits_in_line(&rig, 1).await;
    let taken = rig
        .switchboard()
        .answer(request(&rig, "take", "new-one", &presence("one", "slack", 1)))
        .await;
    let as_lambda_sends_it = json!({ "body": str::from_utf8(taken.body()).unwrap() }).to_string();
    assert!((5 << 20..6 << 20).contains(&as_lambda_sends_it.len()), "{}", as_lambda_sends_it.len());
}
