use serde_json::{Value, json};
use tidegate::{Event, Failure, Kind};
use tidegate_cli::local::faults::Fault;
use tidegate_cli::ops::Webhook;
use tidegate_runtime::store::Change;
use tidegate_tests::app::{App, Reply};
use tidegate_tests::eventually;
use tidegate_tests::fixtures::{deletion_of, draft, edited, fixture, line};
use tidegate_tests::rig::{Rig, Settings};
use tidegate_tests::samples::{Draft, Sample};

const BURST: [(&str, &str); 2] = [("STRATEGY", "burst"), ("DEBOUNCE_INTERVAL", "1ms")];

fn saying(text: &str, sample: Sample) -> Webhook {
    Draft { text: text.into(), ..draft("T1").in_conversation(1) }.build(sample)
}

fn text_of(event: &Event) -> String {
    match event.kind() {
        Kind::Mention(it) | Kind::Message(it) => it.text.replace("<@U0TIDEGATE> ", "@"),
        Kind::AgentSession(it) => it.prompt,
        other => format!("{other:?}"),
    }
}

/// What each run saw, as one string.
fn runs(rig: &Rig) -> Vec<String> {
    let seen = |run: &Event| Vec::from_iter(run.burst().iter().map(text_of)).join(" ");
    rig.probe.started.all().iter().map(seen).collect()
}

/// Nothing runs until `drain`, so what is admitted before that is one burst however slow the test.
async fn admitted(settings: Settings<'_>, events: &[Webhook]) -> Rig {
    let rig = Rig::ingress_only(&[&BURST, settings].concat()).await;
    admit_while_paused(&rig, events).await;
    rig
}

async fn admit_while_paused(rig: &Rig, events: &[Webhook]) {
    rig.change(Change::Pause(None, true)).await;
    for event in events {
        rig.admit(event).await;
    }
    rig.work().await;
}

async fn drain(rig: &Rig) {
    rig.resume().await;
    eventually("every end", async || {
        rig.work().await;
        rig.in_flight().await == 0
    })
    .await;
}

#[tokio::test]
async fn three_lines_are_one_run_whose_body_is_the_newest_mention_and_none_is_kept() {
    let events = [line("ferns"), saying("water", Sample::SlackMention), line("please")];
    let rig = admitted(&[], &events).await;
    assert_eq!(rig.items("bodies").len(), 3);
    drain(&rig).await;
    let run = &rig.probe.started.all()[0];
    assert_eq!(runs(&rig), ["ferns @water please"]);
    assert_eq!((run.body(), run.id()), (&*events[1].body, rig.summary(&events[0]).id.as_str()));
    assert_eq!(rig.logs.outcomes(), ["batched", "batched", "handled"]);
    assert!(
        rig.items("bodies").is_empty()
            && !json!(["events", "schedule"].map(|it| rig.items(it))).to_string().contains("ferns")
    );
}

#[tokio::test]
async fn a_linear_sessions_prompts_are_a_burst_and_its_opening_runs_alone() {
    let events = [
        ("context", Sample::LinearSession),
        ("a", Sample::LinearPrompt),
        ("b", Sample::LinearPrompt),
    ];
    let rig = admitted(&[], &events.map(|(text, sample)| saying(text, sample))).await;
    drain(&rig).await;
    assert_eq!(runs(&rig), ["context", "a b"]);
    assert_eq!(text_of(&rig.probe.started.all()[1]), "b");
}

#[tokio::test]
async fn a_target_gets_every_body_under_the_signature_and_other_events_unchanged() {
    let app = App::replying([Reply::status(200)]).await;
    let reaction = fixture("slack-reaction-added.json");
    let events = [line("a"), line("b")];
    let rig = admitted(&[("SLACK_TARGET", &app.url), ("COMPLETION", "response")], &events).await;
    drain(&rig).await;
    rig.admit(&reaction).await;
    drain(&rig).await;

    let (seen, bodies) =
        (app.seen.all(), events.map(|it| serde_json::from_slice::<Value>(&it.body).unwrap()));
    let mut expected = bodies[1].clone();
    expected["tidegate"] = json!({ "burst": bodies });
    assert_eq!((seen.len(), seen[0].json(), &seen[1].body), (2, expected, &reaction.body));
    let secrets = rig.deployment().client.secrets(tidegate::Adapter::Slack).unwrap();
    let verified = tidegate_runtime::platform::verify(
        tidegate::Adapter::Slack,
        &seen[0].headers,
        seen[0].body.clone(),
        &secrets,
        rig.now(),
    );
    assert!(verified.is_ok());
}

#[tokio::test]
async fn twins_count_once_in_either_order_as_the_mention_or_if_merged_as_the_first() {
    let twins = ["slack-app-mention.json", "slack-message-mention-twin.json"];
    for (merged, files) in
        ["true", "false"].map(|it| [(it, twins), (it, [twins[1], twins[0]])]).concat()
    {
        let rig = admitted(&[("MERGE_TWINS", merged)], &files.map(fixture)).await;
        drain(&rig).await;
        let runs = rig.probe.started.all();
        assert_eq!((runs.len(), runs[0].burst().len()), (1, 1), "{merged} {files:?}");
        assert_eq!(
            runs[0].body(),
            fixture(if merged == "true" { files[0] } else { twins[0] }).body,
            "{merged} {files:?}"
        );
    }
}

#[tokio::test]
async fn a_retry_or_a_twin_that_comes_after_its_burst_is_in_no_other() {
    let (mention, second) =
        (fixture("slack-app-mention.json"), fixture("slack-message-thread-reply.json"));
    let rig = admitted(&[], &[mention.clone(), second.clone()]).await;
    drain(&rig).await;
    let twin = fixture("slack-message-mention-twin.json");
    admit_while_paused(
        &rig,
        &[twin.clone(), fixture("slack-message-thread-broadcast.json"), mention, second, twin],
    )
    .await;
    drain(&rig).await;
    let sizes = Vec::from_iter(rig.probe.started.all().iter().map(|it| it.burst().len()));
    assert_eq!(sizes, [2, 1]);
}

#[tokio::test]
async fn a_retried_run_keeps_its_key_gains_no_message_and_loses_a_deleted_one() {
    let events = [line("a"), line("b"), line("c")];
    let rig = admitted(&[], &events).await;
    rig.probe.fail([Failure::retry("once")]);
    rig.resume().await;
    eventually("a run", async || {
        rig.work().await;
        rig.probe.returned.count() == 1
    })
    .await;
    admit_while_paused(&rig, &[deletion_of(&events[1]), line("d")]).await;
    drain(&rig).await;
    assert_eq!(runs(&rig), ["a b c", "a c", "Other", "d"]);
    let started = rig.probe.started.all();
    assert_eq!(started[0].id(), started[1].id());
}

#[tokio::test]
async fn a_stop_takes_out_what_came_before_it() {
    let events = [line("a"), line("b"), saying("", Sample::SlackStop), line("c"), line("d")];
    // Slack promises no order, so the first to have its turn need not be the oldest.
    let rig = admitted(&[], &[3, 0, 1, 2, 4].map(|at| events[at].clone())).await;
    drain(&rig).await;
    assert_eq!(runs(&rig), ["Stop", "c d"]);
    assert_eq!(rig.logs.outcomes(), ["batched", "cancelled", "cancelled", "handled", "handled"]);
}

#[tokio::test]
async fn the_rest_of_a_burst_that_fails_for_good_still_runs() {
    let rig = admitted(&[], &[line("a"), line("b"), line("c")]).await;
    rig.probe.fail([Failure::permanent("no")]);
    drain(&rig).await;
    assert_eq!(runs(&rig), ["a b c", "b c"]);
    assert_eq!(rig.logs.outcomes(), ["batched", "dead-lettered", "handled"]);
}

#[tokio::test]
async fn twins_that_fail_for_good_run_once_and_are_both_kept() {
    let twins = ["slack-message-mention-twin.json", "slack-app-mention.json"].map(fixture);
    let rig = admitted(&[], &twins).await;
    rig.probe.fail([Failure::permanent("no")]);
    drain(&rig).await;
    assert_eq!((rig.probe.started.count(), rig.dead_letters().await.len()), (1, 2));
}

#[tokio::test]
async fn a_rejected_line_is_in_no_burst_though_it_was_queued() {
    let rig = admitted(&[], &[line("a")]).await;
    rig.wire.always(&["SendMessage"], Fault::LoseReply);
    assert_eq!(rig.status(&line("rejected")).await, 503);
    rig.wire.heal();
    admit_while_paused(&rig, &[line("b")]).await;
    drain(&rig).await;
    assert_eq!(runs(&rig), ["a b"]);
}
#[tokio::test]
async fn a_burst_holds_twenty_messages_and_256_kib() {
    let long = |kib: usize| line(&"x".repeat(kib << 10));
    for (events, expected) in [
        (Vec::from_iter((0..23).map(|_| line("a"))), vec![20, 3]),
        (vec![long(100), long(100), long(100), line("a")], vec![2, 2]),
        (vec![long(300), line("a"), line("b")], vec![1, 2]),
    ] {
        let rig = admitted(&[], &events).await;
        drain(&rig).await;
        assert_eq!(
            Vec::from_iter(rig.probe.started.all().iter().map(|it| it.burst().len())),
            expected
        );
    }
}

#[tokio::test]
async fn a_run_never_has_two_peoples_words() {
    let by_an_admin = |event| edited(&event, |it| it["event"]["user"] = "UADMIN".into());
    let in_a_session = |text, user: &str| {
        edited(&saying(text, Sample::LinearPrompt), |it| {
            it["agentActivity"]["userId"] = user.into()
        })
    };
    let on_slack = || [line("a"), line("b"), by_an_admin(line("c")), line("d")];
    let on_linear = [("a", "guest"), ("b", "admin"), ("c", "admin")]
        .map(|(text, user)| in_a_session(text, user));
    for (strategy, events, expected) in [
        ("burst", &on_slack()[..], &["a b", "c", "d"][..]),
        ("queue", &on_slack(), &["b", "c", "d"]),
        ("burst", &on_linear, &["a", "b c"]),
    ] {
        let rig = admitted(&[("STRATEGY", strategy)], events).await;
        drain(&rig).await;
        assert_eq!(runs(&rig), expected, "{strategy}");
    }
}
