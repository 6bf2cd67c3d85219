//! What CloudWatch Logs does and no emulator will: empty pages, throttling, late lines, no end.

use serde_json::{Value, json};
use tidegate_runtime::model::Timestamp;
use tidegate_runtime::ports::{Clock, SystemClock};
use tidegate_tests::app::{App, Reply};
use tidegate_tests::rig::Rig;

use crate::Ran;
use crate::on_aws::{KEYS, describing, run, start};

const ENDPOINT: &str = "AWS_ENDPOINT_URL_CLOUDWATCH_LOGS";

fn entry(event: &str, at: Timestamp) -> Value {
    let line = json!({
        "timestamp": at.to_string(), "message": "ended", "outcome": "handled", "tenant": "slack:T1", "event": event,
    });
    json!({ "eventId": event, "timestamp": at, "message": line.to_string() })
}

fn refusal(code: &str) -> Reply {
    Reply::json(json!({ "__type": code, "message": "no" })).with_status(400)
}

async fn against(logs: &App, words: &str) -> Ran {
    let rig = Rig::ingress_only(&[("BACKLOG_SHARES", "off")]).await;
    run(&rig, &describing(&rig, &[]).await, words, &[KEYS[0], KEYS[1], (ENDPOINT, &logs.url)]).await
}

#[tokio::test]
async fn a_read_goes_on_past_throttling_empty_pages_and_lines_that_are_not_ours() {
    let now = SystemClock.now();
    let others = ["START RequestId: 1", r#"{"message":7}"#]
        .map(|it| json!({ "timestamp": now, "message": it }));
    let logs = App::replying([
        refusal("ThrottlingException"),
        Reply::json(json!({ "events": [entry("new", now)], "nextToken": "a" })),
        Reply::json(json!({ "events": [], "nextToken": "b" })),
        refusal("ThrottlingException"),
        Reply::json(
            json!({ "events": [others[0], others[1], entry("old", Timestamp(now.0 - 1))] }),
        ),
    ])
    .await;
    let listed = against(&logs, "events --tenant slack:t1 --since 10m --json").await;
    assert_eq!(listed.column("event"), ["old", "new"]);

    let requests = Vec::from_iter(logs.seen.all().iter().map(|it| it.json()));
    assert_eq!(
        json!(Vec::from_iter(requests.iter().map(|it| &it["nextToken"]))),
        json!([null, null, "a", "b", "b"])
    );
    let [start, end] = ["startTime", "endTime"].map(|it| requests[4][it].as_u64().unwrap());
    assert_eq!(((end - start) / 1000, &requests[4]["startFromHead"]), (600, &json!(false)));
    assert!(requests[4]["filterPattern"].as_str().unwrap().contains(r#"$.tenant = "slack:T1""#));
}

#[tokio::test]
async fn logs_with_no_end_are_read_only_so_far_and_the_answer_says_how_far() {
    let logs = App::start(|seen| {
        let page = seen.json()["nextToken"].as_str().map_or(0, |it| it.parse().unwrap()) + 1u64;
        let at = Timestamp(seen.json()["endTime"].as_u64().unwrap() - page * 1000);
        Reply::json(
            json!({ "events": [entry(&page.to_string(), at)], "nextToken": page.to_string() }),
        )
    })
    .await;
    let seconds =
        against(&logs, "status --json").await.json()["recent"]["seconds"].as_u64().unwrap();
    let pages = logs.seen.take().len() as u64;
    // On a busy machine, the time for the read can run out while a page is on its way.
    assert!(pages <= 10 && (pages - 1..=pages).contains(&seconds), "{pages} pages, {seconds} s");

    assert_eq!(against(&logs, "events --limit 2 --json").await.column("event"), ["2", "1"]);
    assert_eq!(logs.seen.take().len(), 3);
    let wide = against(&logs, "events --since 30d --outcome parked").await;
    assert!(wide.stderr.contains("nothing before") && logs.seen.count() <= 60, "{}", wide.stderr);
}

#[tokio::test]
async fn a_line_that_is_taken_in_late_is_still_followed_and_printed_once() {
    let written = SystemClock.now();
    let logs = App::start(move |seen| {
        let [start, end] = ["startTime", "endTime"].map(|it| seen.json()[it].as_u64().unwrap());
        let is_taken_in = SystemClock.now().since(written).as_secs() >= 10;
        let entries = [Some(entry("prompt", written)), is_taken_in.then(|| entry("late", written))];
        let entries = entries.into_iter().flatten().filter(|_| (start..=end).contains(&written.0));
        Reply::json(json!({ "events": Vec::from_iter(entries) }))
    })
    .await;
    let rig = Rig::ingress_only(&[]).await;
    let aws = describing(&rig, &[]).await;
    let mut follower =
        start(&rig, &aws, "events --follow --json", &[KEYS[0], KEYS[1], (ENDPOINT, &logs.url)]);
    follower.says(r#""event":"late""#).await;
    assert_eq!(follower.stdout.count(), 2);
}

#[tokio::test]
async fn without_permission_to_read_the_logs_status_and_explain_work_as_they_did() {
    let logs = App::replying([refusal("AccessDeniedException")]).await;
    let status = against(&logs, "status --json").await;
    assert!(status.json()["recent"].is_null() && status.stderr.contains("logs:FilterLogEvents"));
    assert!(against(&logs, "status").await.stdout.contains("stats count()"));
    let explained = against(&logs, "explain Ev0NOTHING --json").await.json();
    assert!(explained["caveat"].as_str().unwrap().contains("AccessDenied"));
    against(&logs, "events").await.assert_fails_saying("logs:FilterLogEvents");
}

#[tokio::test]
async fn a_clock_that_is_out_is_warned_of_and_a_late_failure_keeps_what_was_read() {
    let page =
        Reply::json(json!({ "events": [entry("read", SystemClock.now())], "nextToken": "a" }));
    let logs = App::replying([
        page.header("date", "Mon, 01 Jan 2024 00:00:00 GMT"),
        refusal("InvalidParameterException"),
    ])
    .await;
    let listed = against(&logs, "events --json").await;
    assert_eq!(listed.column("event"), ["read"]);
    assert!(
        listed.stderr.contains("clock is") && listed.stderr.contains("nothing before"),
        "{}",
        listed.stderr
    );
}

#[tokio::test]
async fn a_poll_that_is_cut_short_forgets_nothing_that_was_read_before() {
    let admitted = json!({ "timestamp": SystemClock.now().to_string(), "message": "admitted", "tenant": "slack:T1" });
    let first =
        json!({ "events": [{ "timestamp": SystemClock.now(), "message": admitted.to_string() }] });
    let logs =
        App::replying([first, json!({ "events": [], "nextToken": "a" })].map(Reply::json)).await;
    let rig = Rig::ingress_only(&[]).await;
    let aws = describing(&rig, &[]).await;
    let watch =
        start(&rig, &aws, "status --watch --json", &[KEYS[0], KEYS[1], (ENDPOINT, &logs.url)]);
    let frames = watch.stdout.reaches(2).await;
    let recent = |at: usize| serde_json::from_str::<Value>(&frames[at]).unwrap()["recent"].take();
    let told = [0, 1].map(recent).map(|it| json!([it["admitted"], it["complete"]]));
    assert_eq!(told, [json!([1, true]), json!([1, false])]);
}
