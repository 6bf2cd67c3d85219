use std::time::Duration;

use serde_json::{Value, json};
use tidegate::{Bot, Event, Failure, Text};
use tidegate_runtime::model::Outcome;
use tidegate_runtime::ports::{Clock, SystemClock};
use tidegate_runtime::store::StoredEvent;
use tidegate_tests::app::{App, Reply};
use tidegate_tests::fixtures::{draft, fixture, mention};
use tidegate_tests::platforms::{
    activities, api_replying, asks_whose_token_it_is, calls, command_answered_at, inputs,
    replying_to, success,
};
use tidegate_tests::rig::Rig;
use tidegate_tests::samples::Sample;
use tidegate_tests::{PATIENCE, eventually};

pub fn saying(text: impl Into<Text>) -> Option<Bot> {
    let text = text.into();
    Some(Bot::new(move |event: Event| {
        let text = text.clone();
        async move { event.reply(text).await }
    }))
}

fn errors(rig: &Rig) -> Vec<Value> {
    rig.logs.named("run_failed").iter().map(|line| line["error"].clone()).collect()
}

#[tokio::test]
async fn a_slack_reply_goes_to_the_thread_and_plain_text_stays_plain() {
    let words = "<!channel> & *co*";
    for (text, posted) in [
        (words.into(), json!(["&lt;!channel&gt; &amp; *co*", false])),
        (Text::markup(words), json!([words, null])),
    ] {
        let api = App::replying([success()]).await;
        let rig = replying_to(&api, saying(text), &[]).await;
        rig.admit(&fixture("slack-message-thread-reply.json")).await;
        rig.settle().await;
        let [seen] = api.seen.all().try_into().unwrap();
        let body = seen.json();
        assert_eq!(
            (&*seen.path, seen.headers["authorization"].to_str().unwrap()),
            ("/api/chat.postMessage", "Bearer xoxb-1")
        );
        assert_eq!(
            json!([body["channel"], body["thread_ts"]]),
            json!(["C0GARDEN01", "1790000000.000100"])
        );
        assert_eq!(json!([body["text"], body["mrkdwn"]]), posted);
    }
}

#[tokio::test]
async fn a_linear_reply_is_a_response_in_a_session_and_otherwise_a_comment() {
    let api = App::replying([success()]).await;
    let rig =
        replying_to(&api, saying("[a](b) \"}"), &[("LINEAR_ACCESS_TOKEN", "lin_api_1")]).await;
    for file in
        ["linear-agent-prompted.json", "linear-comment-reply.json", "linear-issue-create.json"]
    {
        rig.admit(&fixture(file)).await;
        rig.settle().await;
    }
    let (id, body) =
        (|number| format!("00000000-0000-4000-8000-00000000000{number}"), r#"\[a\](b) "}"#);
    let expected = [
        json!({ "agentSessionId": id(7), "content": { "type": "response", "body": body } }),
        json!({ "issueId": id(3), "parentId": id(8), "body": body }),
        json!({ "issueId": id(3), "body": body }),
    ];
    assert_eq!(inputs(&api), expected);
    assert_eq!(api.seen.all()[0].headers["authorization"], "lin_api_1");
}

#[tokio::test]
async fn errors_inside_a_200_are_failures() {
    let graphql = |code: &str| {
        Reply::json(
            json!({ "data": null, "errors": [{ "message": "hello", "extensions": { "code": code } }] }),
        )
    };
    let slack = |error: &str| Reply::json(json!({ "ok": false, "error": error }));
    for (sample, replies, expected) in [
        (
            Sample::SlackMention,
            [slack("internal_error"), slack("not_in_channel")],
            ["slack refused: internal_error", "slack refused: not_in_channel"],
        ),
        (
            Sample::LinearPrompt,
            [graphql("INTERNAL_SERVER_ERROR"), graphql("FORBIDDEN")],
            ["linear refused: INTERNAL_SERVER_ERROR", "linear refused: FORBIDDEN"],
        ),
    ] {
        let api = api_replying(replies).await;
        let rig = replying_to(&api, saying("hi"), &[]).await;
        rig.admit(&draft("T1").build(sample)).await;
        rig.settle().await;
        assert_eq!(errors(&rig), expected);
        assert_eq!(rig.logs.outcomes(), ["dead-lettered"]);
    }
}

#[tokio::test]
async fn a_rate_limit_is_waited_out_within_the_deadline_and_otherwise_becomes_the_back_off() {
    let linear = Reply::json(json!({ "errors": [{ "extensions": { "code": "RATELIMITED" } }] }))
        .with_status(400);
    for (sample, limited) in
        [(Sample::SlackMention, Reply::status(429)), (Sample::LinearPrompt, linear)]
    {
        let api = api_replying([
            limited.clone().header("retry-after", "1"),
            limited.header("retry-after", "900"),
        ])
        .await;
        let rig = replying_to(&api, saying("hi"), &[]).await;
        rig.admit(&draft("T1").build(sample)).await;
        assert_eq!(rig.back_off().await.as_secs(), 900);
        eventually("its log line", async || errors(&rig).len() == 1).await;
        assert_eq!(calls(&api).len(), 2);
    }
}

#[tokio::test]
async fn linears_rate_limit_is_waited_out_until_the_quota_that_is_used_up_renews() {
    let in_minutes = |minutes: u64| (SystemClock.now().0 + minutes * 60_000 + 30_000).to_string();
    let limited = Reply::json(json!({ "errors": [{ "extensions": { "code": "RATELIMITED" } }] }))
        .with_status(400)
        .header("X-RateLimit-Requests-Reset", in_minutes(20));
    let for_complexity = limited
        .clone()
        .header("X-RateLimit-Requests-Remaining", "7")
        .header("X-RateLimit-Complexity-Remaining", "0")
        .header("X-RateLimit-Complexity-Reset", in_minutes(40));
    for (reply, minutes) in [(limited, 20), (for_complexity, 40)] {
        let api = api_replying([reply]).await;
        let rig = replying_to(&api, saying("hi"), &[]).await;
        rig.admit(&draft("T1").build(Sample::LinearPrompt)).await;
        assert_eq!((rig.back_off().await.as_secs() / 60, inputs(&api).len()), (minutes, 1));
    }
}

#[tokio::test]
async fn linears_token_is_used_only_for_its_own_organisation() {
    let owner = Reply::json(json!({ "data": { "viewer": { "organization": { "id": "ours" } } } }));
    let api = App::start(
        move |seen| if asks_whose_token_it_is(seen) { owner.clone() } else { success() },
    )
    .await;
    let rig = replying_to(&api, saying("hi"), &[]).await;
    for tenant in ["theirs", "ours"] {
        rig.admit(&draft(tenant).build(Sample::LinearSession)).await;
        rig.settle().await;
    }
    assert_eq!(
        (activities(&api), api.seen.count()),
        (vec!["thought".into(), "response".into()], 3)
    );
    assert_eq!(
        errors(&rig),
        ["linear:theirs has no token: set LINEAR_ACCESS_TOKEN to its own, or use Bot::tokens"]
    );
}

#[tokio::test]
async fn tokens_come_from_the_users_lookup() {
    let api = App::replying([success()]).await;
    let bot = saying("hi")
        .unwrap()
        .tokens(async |tenant| Ok((tenant.id() == "T1").then(|| format!("for-{tenant}"))));
    let rig = replying_to(&api, Some(bot), &[]).await;
    rig.admit(&mention("T1")).await;
    rig.admit(&mention("T2")).await;
    rig.settle().await;
    let [seen] = api.seen.all().try_into().unwrap();
    assert_eq!(seen.headers["authorization"], "Bearer for-slack:T1");
    assert!(errors(&rig)[0].as_str().unwrap().starts_with("slack:T2 has no token"));
}

#[tokio::test]
async fn what_a_deferred_command_acknowledges_with_reaches_its_user() {
    let in_channel = json!({ "response_type": "in_channel", "text": "all" });
    for (ack, relayed) in [
        (Reply::status(200).body("plain"), vec![json!({ "text": "plain" })]),
        (Reply::json(in_channel.clone()), vec![in_channel.clone()]),
        (Reply::status(200), vec![]),
        (Reply::json(json!({ "response_type": "in_channel" })), vec![]),
        (Reply::json(json!({ "text": " ", "blocks": [] })), vec![]),
        (Reply::json(Value::Null), vec![]),
        (Reply::json(json!({ "blocks": [1] })), vec![json!({ "blocks": [1] })]),
        (Reply::status(200).body(vec![b'x'; 2 << 20]), vec![]),
    ] {
        let (app, api) =
            (App::replying([ack]).await, App::replying([Reply::status(200).body("ok")]).await);
        let rig = replying_to(&api, None, &[("SLACK_TARGET", &app.url)]).await;
        rig.admit(&command_answered_at(&format!("{}/commands/private", api.url))).await;
        rig.settle().await;
        assert_eq!(Vec::from_iter(api.seen.all().iter().map(|seen| seen.json())), relayed);
        assert!(api.seen.all().iter().all(|seen| !seen.headers.contains_key("authorization")));
        assert_eq!((app.seen.count(), rig.logs.outcomes()), (1, vec!["handled".to_owned()]));
    }
}

#[tokio::test]
async fn a_relay_goes_to_no_other_host_and_its_failure_repeats_no_work() {
    let (app, elsewhere) =
        (App::replying([Reply::status(200).body("hi")]).await, App::replying([success()]).await);
    let api = App::replying([Reply::status(500)]).await;
    let rig = replying_to(&api, None, &[("SLACK_TARGET", &app.url)]).await;
    for host in [&elsewhere.url, &api.url] {
        rig.admit(&command_answered_at(&format!("{host}/private"))).await;
    }
    rig.settle().await;
    assert_eq!((elsewhere.seen.count(), api.seen.count(), app.seen.count()), (0, 3, 2));
    assert_eq!((rig.logs.named("answer_lost").len(), rig.dead_letter_count().await), (2, 0));
    assert!(!rig.logs.text().contains("private"));
}

/// A worker that died during the relay would otherwise have the command run again.
#[tokio::test]
async fn a_success_is_stored_before_its_answer_is_relayed() {
    let app = App::replying([Reply::status(200).body("hi")]).await;
    let api = App::replying([Reply::status(200).after(PATIENCE)]).await;
    let rig = replying_to(&api, None, &[("SLACK_TARGET", &app.url)]).await;
    rig.admit(&command_answered_at(&format!("{}/commands/private", api.url))).await;
    api.seen.reaches(1).await;
    let items = rig.items("events");
    let state = items.iter().find_map(|it| it[StoredEvent::ATTRIBUTE]["S"].as_str()).unwrap();
    let event: StoredEvent = serde_json::from_str(state).unwrap();
    assert_eq!(event.life.outcome(), Some(Outcome::Handled));
}

#[tokio::test]
async fn a_new_session_hears_at_once_that_it_waits_or_that_it_was_rejected() {
    let api = App::replying([502, 200, 502, 200].map(|it| success().with_status(it))).await;
    let rig = replying_to(&api, None, &[("WORKER_CONCURRENCY", "1"), ("MAX_DETACHED", "2")]).await;
    rig.probe.hold();
    rig.admit(&draft("org").build(Sample::LinearPrompt)).await;
    rig.probe.started.reaches(1).await;
    rig.admit(&draft("org").build(Sample::LinearSession)).await;
    assert_eq!(rig.status(&draft("org").build(Sample::LinearSession)).await, 503);
    assert_eq!(
        (activities(&api), rig.probe.started.count()),
        (vec!["thought".to_owned(), "thought".into(), "error".into()], 1)
    );
    assert_eq!(inputs(&api)[0]["id"], inputs(&api)[1]["id"]);
}

#[tokio::test]
async fn a_rejected_copy_of_a_running_session_is_not_told_that_it_has_not_started() {
    let api = App::replying([success()]).await;
    let rig = replying_to(&api, None, &[("MAX_DETACHED", "1")]).await;
    let session = draft("org").build(Sample::LinearSession);
    rig.probe.hold();
    rig.admit(&session).await;
    rig.probe.started.reaches(1).await;
    assert_eq!((rig.status(&session).await, activities(&api)), (503, vec!["thought".to_owned()]));
}

#[tokio::test]
async fn a_notice_that_fails_never_changes_the_answer() {
    let panicking =
        Bot::default().tokens(async |_| -> Result<_, Failure> { panic!("the lookup is broken") });
    for (reply, bot) in [
        (Reply::status(401), None),
        (success().after(Duration::from_secs(600)), None),
        (success(), Some(panicking)),
    ] {
        let api = App::replying([reply]).await;
        let rig = replying_to(&api, bot, &[]).await;
        rig.admit(&draft("org").build(Sample::LinearSession)).await;
        rig.settle().await;
        assert_eq!(
            (rig.logs.named("notice_failed").len(), rig.logs.outcomes()),
            (1, vec!["handled".to_owned()])
        );
    }
}
