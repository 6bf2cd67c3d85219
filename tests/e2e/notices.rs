//! The notices that Tidegate posts itself.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::json;
use tidegate::{Bot, Event, Failure};
use tidegate_cli::ops::Webhook;
use tidegate_runtime::store::Change;
use tidegate_tests::app::{App, Reply};
use tidegate_tests::fixtures::{draft, edited, fixture, from_a_bot, in_thread, line, mention};
use tidegate_tests::platforms::{
    activities, calls, command_answered_at, methods, replying_to, success,
};
use tidegate_tests::rig::{Rig, Settings};
use tidegate_tests::samples::Sample;
use tidegate_tests::{Journal, eventually};

pub const WAITING: [(&str, &str); 2] = [("WORKER_CONCURRENCY", "1"), ("WAIT_NOTICE_AFTER", "1s")];

async fn failing(settings: Settings<'_>) -> (App, Rig) {
    let api = App::replying([success()]).await;
    let bot = Bot::new(async |_: Event| Err::<(), _>(Failure::permanent("the secret cause")));
    let rig = replying_to(&api, Some(bot), settings).await;
    (api, rig)
}

async fn told_of_waits(settings: Settings<'_>) -> (App, Rig) {
    let api = App::replying([success()]).await;
    let rig = replying_to(&api, None, &[&WAITING, settings, &[("NOTICES", "all")]].concat()).await;
    (api, rig)
}

fn command(api: &App) -> Webhook {
    command_answered_at(&format!("{}/response", api.url))
}

#[tokio::test]
async fn each_mode_tells_its_own_people_of_a_failure_with_neither_the_error_nor_their_text() {
    for (mode, expected) in [
        ("", vec!["response", "graphql", "graphql", "graphql", "chat.postMessage"]),
        (
            "ALL",
            vec![
                "response",
                "graphql",
                "graphql",
                "graphql",
                "chat.postMessage",
                "chat.postEphemeral",
            ],
        ),
        ("off", vec![]),
    ] {
        let (api, rig) = failing(&[("NOTICES", mode)]).await;
        let [session, prompt, comment, click] = [
            Sample::LinearSession,
            Sample::LinearPrompt,
            Sample::LinearComment,
            Sample::SlackClick,
        ]
        .map(|it| draft("T1").build(it));
        let events = [
            command(&api),
            session,
            prompt,
            mention("T1"),
            line("hello"),
            comment,
            click,
            from_a_bot(&mention("T1")),
        ];
        for event in &events {
            rig.admit(event).await;
            rig.settle().await;
        }
        assert_eq!(methods(&api), expected, "{mode}");
        let posted = json!(calls(&api)).to_string();
        assert!(!posted.contains("secret cause") && !posted.contains("hello"), "{posted}");
        assert_eq!(rig.logs.outcomes(), ["dead-lettered"; 8]);
    }
}

#[tokio::test]
async fn a_dead_sessions_last_activity_is_an_error() {
    let (api, rig) = failing(&[]).await;
    rig.admit(&draft("org").build(Sample::LinearSession)).await;
    rig.settle().await;
    assert_eq!(activities(&api), ["thought", "error"]);
}

#[tokio::test]
async fn a_command_that_has_no_listener_is_told_and_such_a_message_is_not() {
    let (api, app) = (App::replying([success()]).await, App::like_bolt([Reply::status(404)]).await);
    let rig = replying_to(&api, None, &[("SLACK_TARGET", &app.url), ("NOTICES", "all")]).await;
    rig.admit(&command(&api)).await;
    rig.admit(&mention("T1")).await;
    rig.settle().await;
    assert_eq!((methods(&api), rig.logs.outcomes().len()), (vec!["response".into()], 2));
}

#[tokio::test]
async fn twins_and_a_burst_that_fail_are_told_once_in_their_thread() {
    let (api, rig) = failing(&[("NOTICES", "all")]).await;
    for file in ["slack-app-mention.json", "slack-message-mention-twin.json"] {
        rig.admit(&fixture(file)).await;
    }
    rig.settle().await;
    let [(_, message)] = &calls(&api)[..] else { panic!("{:?}", calls(&api)) };
    assert_eq!(
        json!([message["channel"], message["thread_ts"]]),
        json!(["C0GARDEN01", "1790000000.000100"])
    );

    let (api, rig) = failing(&[("NOTICES", "all"), ("STRATEGY", "burst")]).await;
    for _ in 0..6 {
        rig.admit(&in_thread("T1")).await;
    }
    rig.settle().await;
    // It is tried twice, and the minute may turn meanwhile.
    assert!((1..=2).contains(&api.seen.count()), "{:?}", methods(&api));
}

#[tokio::test]
async fn a_notice_that_cannot_be_posted_changes_nothing() {
    let refused = Reply::json(json!({ "ok": false, "error": "missing_scope" }));
    for reply in [refused, Reply::status(500), success().after(Duration::from_secs(600))] {
        let api = App::replying([reply]).await;
        let rig = replying_to(&api, None, &[("NOTICES", "all")]).await;
        rig.probe.fail([Failure::permanent("no")]);
        rig.admit(&mention("T1")).await;
        rig.settle().await;
        assert_eq!(rig.logs.outcomes(), ["dead-lettered"]);
        assert_eq!((rig.logs.named("notice_failed").len(), rig.dead_letters().await.len()), (1, 1));
    }
}

#[tokio::test]
async fn a_message_that_waits_for_a_worker_shows_it_until_its_run_starts() {
    let (api, rig) = told_of_waits(&[]).await;
    rig.probe.hold();
    rig.admit(&in_thread("T1")).await;
    rig.probe.started.reaches(1).await;
    // The first waits only for its own conversation, and the second is a bot's.
    for event in [in_thread("T1"), from_a_bot(&mention("T1")), fixture("slack-app-mention.json")] {
        rig.admit(&event).await;
    }
    api.seen.reaches(1).await;
    rig.change(Change::Workers(Some(3))).await;
    eventually("its run", async || {
        rig.sweep().await;
        api.seen.count() == 2
    })
    .await;
    assert_eq!((rig.probe.returned.count(), rig.probe.started.count()), (0, 3));
    rig.settle().await;
    let reaction = json!({ "channel": "C0GARDEN01", "timestamp": "1790000000.000100", "name": "hourglass_flowing_sand" });
    assert_eq!(
        json!(calls(&api)),
        json!([["reactions.add", reaction], ["reactions.remove", reaction]])
    );
}

#[tokio::test]
async fn a_paused_message_shows_it_once_and_no_longer_when_it_has_expired() {
    let times = [("DETACH_TIMEOUT", "6s"), ("HANDLER_TIMEOUT", "3s"), ("WAIT_NOTICE_AFTER", "1s")];
    let api = App::replying([success()]).await;
    let rig = replying_to(&api, None, &[&times[..], &[("NOTICES", "all")]].concat()).await;
    rig.change(Change::Pause(None, true)).await;
    rig.admit(&mention("T1")).await;
    rig.settle().await;
    let mut methods = methods(&api);
    methods[1..].sort();
    assert_eq!(methods, ["reactions.add", "chat.postMessage", "reactions.remove"]);
}

#[tokio::test]
async fn a_message_shows_that_it_waits_between_refusals_and_never_during_a_run() {
    let api = App::replying([success()]).await;
    let (calls, seen_by_runs) = (api.seen.clone(), Journal::default());
    let journal = seen_by_runs.clone();
    let bot = Bot::new(move |_: Event| {
        journal.push(calls.all().last().map(|call| call.path.clone()));
        let is_up = journal.count() > 2;
        async move { is_up.then_some(()).ok_or(Failure::retry_after(Duration::from_secs(3), "busy")) }
    });
    let rig = replying_to(&api, Some(bot), &[WAITING[1], ("NOTICES", "all")]).await;
    rig.admit(&mention("T1")).await;
    rig.settle().await;
    assert_eq!(methods(&api), ["reactions.add", "reactions.remove"].repeat(2));
    let removed = Some("/api/reactions.remove".to_owned());
    assert_eq!(seen_by_runs.all(), [None, removed.clone(), removed]);
}

#[tokio::test]
async fn a_message_to_a_colleague_gets_no_reaction() {
    let (api, rig) = told_of_waits(&[]).await;
    rig.probe.hold();
    let direct = draft("T1").build(Sample::SlackDirectMessage);
    for event in [mention("T1"), line("lunch?"), direct] {
        rig.admit(&event).await;
        rig.probe.started.reaches(1).await;
    }
    api.seen.reaches(1).await;
    rig.settle().await;
    let channels = Vec::from_iter(calls(&api).into_iter().map(|(_, it)| it["channel"].clone()));
    assert_eq!(channels, ["D0SAMPLE"; 2]);
}

#[tokio::test]
async fn an_hourglass_that_slack_will_not_take_back_goes_later() {
    let limited = Reply::status(429).header("retry-after", "6");
    let api = App::replying([success(), limited, success()]).await;
    let rig = replying_to(&api, None, &[&WAITING[..], &[("NOTICES", "all")]].concat()).await;
    rig.probe.hold();
    rig.admit(&mention("T1")).await;
    rig.probe.started.reaches(1).await;
    rig.admit(&fixture("slack-app-mention.json")).await;
    api.seen.reaches(1).await;
    rig.settle().await;
    assert_eq!(rig.logs.outcomes(), ["handled"; 2]);
    api.seen.reaches(3).await;
    assert_eq!(methods(&api), ["reactions.add", "reactions.remove", "reactions.remove"]);
    assert_eq!(calls(&api)[2].1, calls(&api)[0].1);
}

#[tokio::test]
async fn a_session_whose_stop_came_first_is_not_greeted() {
    let api = App::replying([success()]).await;
    let rig = replying_to(&api, None, &[]).await;
    rig.admit(&fixture("linear-agent-prompted-stop.json")).await;
    rig.admit(&fixture("linear-agent-created.json")).await;
    rig.settle().await;
    assert_eq!(
        (activities(&api), rig.logs.outcomes()),
        (vec![], vec!["cancelled".into(), "handled".into()])
    );
}

#[tokio::test]
async fn in_a_flood_everyone_who_wrote_to_the_bot_is_told_and_only_a_few_others() {
    let (api, rig) = failing(&[("NOTICES", "all")]).await;
    for tenant in ["TFLOOD"; 40].into_iter().chain(["TQUIET"]) {
        rig.admit(&draft(tenant).build(Sample::SlackMessage)).await;
    }
    rig.settle().await;
    let told = rig.logs.named("notice");
    assert!(told.iter().any(|it| it["tenant"] == "slack:TQUIET"));
    // The minute may turn meanwhile.
    assert!((11..=21).contains(&api.seen.take().len()));
    for _ in 0..40 {
        rig.admit(&mention("TFLOOD")).await;
    }
    rig.settle().await;
    assert_eq!(methods(&api), ["chat.postMessage"; 40]);

    let (api, rig) = failing(&[("ADMISSION", "closed")]).await;
    for _ in 0..70 {
        assert_eq!(rig.status(&draft("org").build(Sample::LinearPrompt)).await, 503);
    }
    assert!((30..=60).contains(&calls(&api).len()), "{}", api.seen.count());
}

#[tokio::test]
async fn each_person_and_each_session_is_told_once_that_the_rate_is_used_up() {
    let api = App::replying([success()]).await;
    let rig = replying_to(&api, None, &[("NOTICES", "all"), ("TENANT_RATE", "1/h")]).await;
    let another = edited(&mention("T1"), |it| it["event"]["user"] = "U2".into());
    let prompt = |session| draft("org").in_conversation(session).build(Sample::LinearPrompt);
    let slack = [
        mention("T1"),
        line("chatter"),
        line("chatter"),
        mention("T1"),
        mention("T1"),
        command(&api),
        another,
    ];
    for event in slack.into_iter().chain([1, 1, 1, 2].map(prompt)) {
        rig.admit(&event).await;
        rig.settle().await;
    }
    assert_eq!(
        methods(&api),
        ["chat.postEphemeral", "chat.postMessage", "chat.postMessage", "graphql", "graphql"]
    );
    assert!(calls(&api)[0].1["text"].as_str().unwrap().ends_with("try again in 60 minutes."));
}

#[tokio::test]
async fn a_greeting_and_a_refusal_each_look_their_token_up_once() {
    let (api, lookups) = (App::replying([success()]).await, Arc::new(AtomicUsize::new(0)));
    let counted = lookups.clone();
    let bot = Bot::new(async |_: Event| std::future::pending::<Result<(), Failure>>().await)
        .tokens(move |_| {
            counted.fetch_add(1, Ordering::SeqCst);
            async { Ok(Some("token".into())) }
        });
    let rig = replying_to(&api, Some(bot), &[("MAX_DETACHED", "1")]).await;
    for status in [200, 503] {
        assert_eq!(rig.status(&draft("T1").build(Sample::LinearSession)).await, status);
    }
    assert_eq!(activities(&api), ["thought", "error"]);
    assert_eq!(lookups.load(Ordering::SeqCst), 2);
}
