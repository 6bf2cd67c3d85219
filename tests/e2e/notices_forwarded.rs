//! Notices that go through the app: under `NOTICES=forward`, or for want of a token. `tests/clients`
//! and `tests/helpers` have them with the real frameworks.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::{Value, json};
use tidegate::{Bot, Event, Failure, Kind};
use tidegate_cli::local::faults::Fault;
use tidegate_cli::ops::Webhook;
use tidegate_runtime::store::{Scope, Shelf};
use tidegate_tests::app::{App, Reply};
use tidegate_tests::eventually;
use tidegate_tests::fixtures::{draft, fixture, mention};
use tidegate_tests::platforms::{calls, command_answered_at, inputs, replying_to, success};
use tidegate_tests::rig::Rig;
use tidegate_tests::samples::Sample;

use crate::notices::WAITING;

const FORWARD: (&str, &str) = ("NOTICES", "forward");

fn notices(rig: &Rig) -> Vec<String> {
    let runs = rig.probe.started.all();
    let named = runs.iter().filter_map(|run| match run.kind() {
        Kind::Notice(it) => Some(format!("{} {} {}", it.kind, it.reason, it.renews_at.is_some())),
        _ => None,
    });
    named.collect()
}

#[tokio::test]
async fn a_target_gets_a_notice_for_the_same_installation_with_none_of_the_text() {
    let app = App::replying([Reply::status(400), Reply::status(200)]).await;
    let rig = Rig::start(&[FORWARD, ("SLACK_TARGET", &app.url), ("COMPLETION", "callback")]).await;
    let event = fixture("slack-event-org-install.json");
    rig.admit(&event).await;
    eventually("the notice's end", async || !rig.logs.named("notice_ended").is_empty()).await;
    rig.settle().await;

    let [original, mut notice] = [0, 1].map(|at| app.seen.all()[at].json());
    for field in ["type", "authorizations", "team_id", "api_app_id"] {
        assert_eq!(notice[field], original[field], "{field}");
    }
    assert!(
        notice["event"]["event_ts"].take().is_string() && notice["tidegate"]["offer"].is_string()
    );
    let said = &original["event"];
    let expected = json!({
        "type": "tidegate_notice",
        "notice": "failed",
        "reason": "permanent_failure",
        "apology": "Sorry, your message could not be handled. Please try again.",
        "error": "the target answered 400 Bad Request",
        "event_id": rig.summary(&event).id,
        "user": said["user"],
        "channel": said["channel"],
        "thread_ts": said["ts"],
        "message_ts": said["ts"],
        "event_ts": null,
    });
    assert_eq!(notice["event"], expected);
    assert_eq!((app.seen.count(), rig.logs.outcomes()), (2, vec!["dead-lettered".into()]));
    assert_eq!(rig.dead_letters().await.len(), 1);
}

#[tokio::test]
async fn a_rust_bots_reply_to_a_notice_reaches_the_person_and_tidegate_posts_nothing() {
    let bot = Bot::new(async |event: Event| match event.kind() {
        Kind::Notice(notice) => event.reply(notice.error.unwrap()).await,
        _ => Err(Failure::permanent("no")),
    });
    let api = App::replying([success()]).await;
    let rig = replying_to(
        &api,
        Some(bot),
        &[FORWARD, ("DM_CONVERSATION", "channel"), ("KEEP_ERROR_BODY", "true")],
    )
    .await;
    let events: [Webhook; 5] = [
        fixture("slack-app-mention.json"),
        fixture("slack-message-dm.json"),
        command_answered_at(&format!("{}/response", api.url)),
        fixture("linear-agent-created.json"),
        fixture("linear-comment-reply.json"),
    ];
    for (count, event) in (1..).zip(&events) {
        rig.admit(event).await;
        eventually("its notice", async || calls(&api).len() == count).await;
    }
    rig.settle().await;
    let slack = calls(&api)
        .into_iter()
        .take(3)
        .map(|(method, it)| json!([method, it["channel"], it["thread_ts"], it["text"]]));
    assert_eq!(
        Value::from_iter(slack),
        json!([
            ["chat.postMessage", "C0GARDEN01", "1790000000.000100", "no"],
            ["chat.postMessage", "D0MIRA0001", null, "no"],
            ["response", null, null, "no"],
        ])
    );
    let [session, comment] =
        [3, 4].map(|at| serde_json::from_slice::<Value>(&events[at].body).unwrap());
    assert_eq!(
        json!(inputs(&api)[3..]),
        json!([
            { "agentSessionId": session["agentSession"]["id"], "content": { "type": "response", "body": "no" } },
            { "issueId": comment["data"]["issueId"], "parentId": comment["data"]["parentId"], "body": "no" },
        ])
    );
}

#[tokio::test]
async fn waits_refusals_and_rates_are_forwarded_past_a_full_gate_and_busy_workers() {
    let rig = Rig::start(
        &[&WAITING[..], &[FORWARD, ("MAX_DETACHED_PER_TENANT", "2"), ("TENANT_RATE", "1/h")]]
            .concat(),
    )
    .await;
    rig.probe.hold();
    rig.admit(&mention("T1")).await;
    rig.probe.started.reaches(1).await;
    rig.admit(&mention("T1")).await;
    rig.probe.started.reaches(2).await;
    let command = draft("T1").build(Sample::SlackCommand);
    for refused in [&mention("T1"), &command, &command] {
        assert!(String::from_utf8_lossy(rig.post(refused).await.body()).contains("not run"));
    }
    rig.probe.started.reaches(3).await;
    rig.probe.let_go();
    rig.probe.started.reaches(4).await;
    rig.settle().await;
    assert_eq!(
        notices(&rig),
        ["waiting busy false", "refused tenant_limit false", "over_rate tenant_rate true"]
    );
}

#[tokio::test]
async fn notices_are_left_out_when_their_pool_is_full_and_a_stop_still_runs() {
    let rig = Rig::start(&[FORWARD, ("ADMISSION", "closed")]).await;
    rig.probe.hold();
    for tenant in ["a", "b", "c", "d", "e"] {
        for _ in 0..10 {
            assert_eq!(rig.status(&draft(tenant).build(Sample::LinearSession)).await, 503);
        }
    }
    rig.admit(&draft("a").build(Sample::LinearStop)).await;
    rig.probe.started.reaches(33).await;
    let held =
        rig.shards().await.into_iter().filter(|it| matches!(it.scope, Scope::TenantNotices(_)));
    assert_eq!(Vec::from_iter(held.map(|it| it.in_flight)), [8; 4]);
    assert_eq!(rig.logs.named("notice_left_out").len(), 18);
    rig.settle().await;
}

#[tokio::test]
async fn an_event_that_was_parked_too_long_is_forwarded_as_failed() {
    let rig = Rig::start(&[FORWARD, ("ADMISSION", "closed"), ("PARK_TIMEOUT", "1ms")]).await;
    rig.admit(&mention("T1").retried(3)).await;
    rig.probe.started.reaches(1).await;
    assert_eq!(notices(&rig), ["failed parked_too_long false"]);
}

#[tokio::test]
async fn a_notice_that_was_left_out_is_given_when_it_is_next_due() {
    let rig = Rig::start(&[FORWARD, ("TENANT_RATE", "1/h")]).await;
    rig.admit(&mention("T1")).await;
    rig.settle().await;
    rig.wire.disturb(|call| call.request["Key"]["pk"]["S"].eq("notices#0").then_some(Fault::Fail));
    rig.admit(&mention("T1")).await;
    eventually("its end", async || rig.logs.outcomes().contains(&"over-rate".into())).await;
    rig.wire.heal();
    assert_eq!(rig.logs.named("notice_left_out").len(), 1);
    rig.admit(&mention("T1")).await;
    rig.probe.started.reaches(2).await;
    assert_eq!(notices(&rig), ["over_rate tenant_rate true"]);
}

/// An app that has no helper, fails every event for good, and gives notices these replies in turn.
async fn app_that_gives_up(replies: impl IntoIterator<Item = Reply>) -> App {
    let (replies, next) = (Vec::from_iter(replies), AtomicUsize::new(0));
    App::start(move |seen| match seen.json()["event"]["apology"].is_string() {
        true => replies[next.fetch_add(1, Ordering::SeqCst).min(replies.len() - 1)].clone(),
        false => Reply::status(400),
    })
    .await
}

#[tokio::test]
async fn with_no_token_an_apology_goes_through_the_app_and_waits_out_its_outage() {
    let app = app_that_gives_up([503, 502, 500, 200].map(Reply::status)).await;
    let rig = Rig::start(&[("SLACK_TARGET", &app.url)]).await;
    for event in [draft("T1").build(Sample::SlackMessage), mention("T1")] {
        rig.admit(&event).await;
    }
    eventually("its end", async || !rig.logs.named("notice_ended").is_empty()).await;
    assert_eq!(
        (app.seen.count(), &rig.logs.named("notice_ended")[0]["result"]),
        (6, &json!("handled"))
    );
    // Its answer ended the run, so it has no helper, and nothing shows that it posted anything.
    assert_eq!(rig.logs.named("not_told").len(), 1);
}

#[tokio::test]
async fn an_apology_that_is_given_up_is_logged_as_not_told() {
    for last in [Reply::status(400), Reply::status(200).after(Duration::from_secs(60))] {
        let app = app_that_gives_up([last]).await;
        let rig = Rig::start(&[("SLACK_TARGET", &app.url), ("DETACH_TIMEOUT", "6s")]).await;
        rig.admit(&mention("T1")).await;
        eventually("the line", async || rig.logs.named("not_told").len() == 1).await;
        assert_eq!(rig.logs.named("notice_ended")[0]["result"], "dropped");
    }
}

#[tokio::test]
async fn apologies_that_find_their_slots_taken_are_parked_and_all_arrive() {
    let is_up = Arc::new(AtomicBool::new(false));
    let answers = is_up.clone();
    let app = App::start(move |seen| match seen.json()["event"]["apology"].is_string() {
        true => Reply::status(if answers.load(Ordering::SeqCst) { 200 } else { 503 }),
        false => Reply::status(400),
    })
    .await;
    let rig = Rig::start(&[("SLACK_TARGET", &app.url)]).await;
    for _ in 0..12 {
        rig.admit(&mention("T1")).await;
    }
    eventually("their ends", async || rig.logs.outcomes().len() == 12).await;
    assert_eq!(rig.shelved(Shelf::Parked).await.len(), 4);
    is_up.store(true, Ordering::SeqCst);
    eventually("every notice", async || rig.logs.named("notice_ended").len() == 12).await;
    assert!(rig.logs.named("notice_ended").iter().all(|it| it["result"] == "handled"));
}

#[tokio::test]
async fn an_apology_that_slack_refuses_the_gates_token_for_goes_through_the_app() {
    let api =
        App::replying([Reply::json(json!({ "ok": false, "error": "channel_not_found" }))]).await;
    let app = app_that_gives_up([Reply::status(200)]).await;
    let rig = replying_to(&api, None, &[("SLACK_TARGET", &app.url)]).await;
    rig.admit(&mention("T1")).await;
    assert_eq!(app.seen.reaches(2).await[1].json()["event"]["notice"], "failed");
}

#[tokio::test]
async fn with_no_token_and_no_way_to_a_helper_it_is_logged_that_nobody_was_told() {
    let app = app_that_gives_up([Reply::status(200)]).await;
    let rig = Rig::start(&[("SLACK_TARGET", &app.url), ("COMPLETION", "response")]).await;
    rig.admit(&mention("T1")).await;
    rig.settle().await;
    let [line] = &rig.logs.named("not_told")[..] else { panic!("{}", rig.logs.text()) };
    assert_eq!(
        (app.seen.count(), &line["error"]),
        (1, &json!("the gate has no SLACK_BOT_TOKEN for this tenant"))
    );
}
