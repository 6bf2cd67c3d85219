use serde_json::{Value, json};
use tidegate::{Bot, Event, Failure, Kind};
use tidegate_cli::ops::Webhook;
use tidegate_tests::app::App;
use tidegate_tests::eventually;
use tidegate_tests::fixtures::{deletion_of, draft, edited, fixture, in_thread, line, mention};
use tidegate_tests::platforms::{replying_to, success};
use tidegate_tests::rig::Rig;
use tidegate_tests::samples::Sample;

/// Which of `events` ran, in order.
pub fn ran(rig: &Rig, events: &[Webhook]) -> Vec<usize> {
    let runs = rig.probe.started.all();
    runs.iter()
        .map(|run| events.iter().position(|event| event.body == run.body()).unwrap())
        .collect()
}

/// Three messages at a limit of three, the last two while the first runs. Whatever waits must
/// hold its slots.
async fn overlap(strategy: &str) -> (Rig, [Webhook; 3]) {
    let settings = [
        ("STRATEGY", strategy),
        ("MAX_DETACHED", "3"),
        ("MAX_DETACHED_PER_TENANT", "9"),
        ("DEBOUNCE_INTERVAL", "100ms"),
    ];
    let (rig, events) = (Rig::start(&settings).await, [(); 3].map(|()| in_thread("T1")));
    rig.probe.hold();
    for event in &events {
        rig.admit(event).await;
        rig.probe.started.reaches(1).await;
    }
    assert_eq!(rig.status(&in_thread("T1")).await, 503);
    assert_eq!((rig.in_flight().await, rig.tenants().await[0].1), (3, 3));
    (rig, events)
}

#[tokio::test]
async fn concurrent_runs_a_conversations_messages_at_once() {
    let (rig, _) = overlap("concurrent").await;
    rig.probe.started.reaches(3).await;
    rig.settle().await;
    assert_eq!(rig.logs.outcomes(), ["admission-rejected", "handled", "handled", "handled"]);
}

#[tokio::test]
async fn queue_and_debounce_run_only_the_newest_accepted_of_those_that_wait() {
    for strategy in ["queue", "debounce"] {
        let (rig, events) = overlap(strategy).await;
        rig.settle().await;
        assert_eq!(ran(&rig, &events), [0, 2], "{strategy}");
        assert_eq!(rig.logs.outcomes(), ["admission-rejected", "handled", "handled", "superseded"]);
    }
}

#[tokio::test]
async fn drop_skips_at_once_what_comes_during_a_run_and_not_what_comes_after() {
    let (rig, events) =
        (Rig::start(&[("STRATEGY", "drop")]).await, [(); 4].map(|()| in_thread("T1")));
    rig.probe.hold();
    for event in &events[..3] {
        rig.admit(event).await;
        rig.probe.started.reaches(1).await;
    }
    eventually("two ends", async || rig.logs.outcomes() == ["dropped"; 2]).await;
    rig.settle().await;
    rig.admit(&events[3]).await;
    rig.settle().await;
    assert_eq!(ran(&rig, &events), [0, 3]);
}
#[tokio::test]
async fn debounce_holds_slots_through_the_quiet_interval_and_uses_no_attempt() {
    let rig =
        Rig::start(&[("STRATEGY", "debounce"), ("DEBOUNCE_INTERVAL", "3s"), ("MAX_ATTEMPTS", "1")])
            .await;
    let events = [in_thread("T1"), in_thread("T1")];
    for event in &events {
        rig.admit(event).await;
    }
    eventually("the wait", async || !rig.wire.timers().is_empty()).await;
    assert_eq!((rig.in_flight().await, rig.probe.started.count()), (2, 0));
    rig.settle().await;
    assert_eq!((ran(&rig, &events), rig.probe.attempts()), (vec![1], vec![1]));
    assert!(rig.logs.named("run_ended")[0]["wait_ms"].as_u64() >= Some(3000));
}

#[tokio::test]
async fn twins_and_events_that_are_not_messages_skip_nothing_and_are_not_skipped() {
    for strategy in ["queue", "drop"] {
        let rig = Rig::start(&[("STRATEGY", strategy)]).await;
        rig.probe.hold();
        for file in [
            "slack-app-mention.json",
            "slack-message-mention-twin.json",
            "slack-message-changed-root.json",
            "slack-message-deleted.json",
        ] {
            rig.admit(&fixture(file)).await;
            rig.probe.started.reaches(1).await;
        }
        rig.settle().await;
        assert_eq!(rig.logs.outcomes(), ["handled"; 4], "{strategy}");
    }
}

#[tokio::test]
async fn a_late_retry_is_not_superseded_by_a_message_that_had_finished() {
    let rig = Rig::start(&[("STRATEGY", "queue")]).await;
    let events = [in_thread("T1"), in_thread("T1")];
    for event in events.iter().rev() {
        rig.admit(event).await;
        rig.settle().await;
    }
    assert_eq!(ran(&rig, &events), [1, 0]);
}

#[tokio::test]
async fn a_message_that_has_run_once_is_retried_though_a_newer_one_waits() {
    let rig = Rig::start(&[("STRATEGY", "queue")]).await;
    let events = [in_thread("T1"), in_thread("T1")];
    rig.probe.hold();
    rig.probe.fail([Failure::retry("once")]);
    for event in &events {
        rig.admit(event).await;
        rig.probe.started.reaches(1).await;
    }
    rig.settle().await;
    assert_eq!(ran(&rig, &events), [0, 0, 1]);
}

#[tokio::test]
async fn merged_twins_run_once_as_a_mention_whichever_comes_first() {
    let twins = ["slack-app-mention.json", "slack-message-mention-twin.json"];
    for files in [twins, [twins[1], twins[0]]] {
        let rig = Rig::start(&[("MERGE_TWINS", "True")]).await;
        for file in files.into_iter().chain(["slack-message-thread-reply.json"]) {
            rig.admit(&fixture(file)).await;
        }
        rig.settle().await;
        let kinds = Vec::from_iter(rig.probe.started.all().iter().map(tidegate::Event::kind));
        assert!(matches!(kinds[..], [Kind::Mention(_), Kind::Message(_)]), "{kinds:?}");
    }
}

#[tokio::test]
async fn a_message_that_is_edited_into_a_mention_runs_once_as_one() {
    let rig = Rig::start(&[("MERGE_TWINS", "true")]).await;
    let plain = edited(&fixture("slack-message-mention-twin.json"), |it| {
        it["event"]["text"] = "hi <@U0OTHER>".into()
    });
    for event in
        [&plain, &fixture("slack-app-mention.json"), &fixture("slack-app-mention.json"), &plain]
    {
        rig.admit(event).await;
    }
    rig.settle().await;
    let kinds = Vec::from_iter(rig.probe.started.all().iter().map(tidegate::Event::kind));
    assert!(matches!(kinds[..], [Kind::Message(_), Kind::Mention(_)]), "{kinds:?}");
}

#[tokio::test]
async fn a_click_starts_at_once_behind_a_hundred_mentions_with_every_worker_busy() {
    let rig = Rig::start(&[("WORKER_CONCURRENCY", "2")]).await;
    rig.probe.hold();
    for _ in 0..100 {
        rig.admit(&mention("T1")).await;
    }
    rig.probe.started.reaches(2).await;
    rig.admit(&draft("T1").build(Sample::SlackClick)).await;
    let runs = rig.probe.started.reaches(3).await;
    assert!(matches!(runs[2].kind(), Kind::Interaction(_)));
    assert_eq!((runs.len(), rig.in_flight().await), (3, 101));
}

/// The first of `events` is running while the rest are admitted.
async fn behind_a_run(settings: &[(&str, &str)], events: &[Webhook]) -> Rig {
    let rig = Rig::start(&[settings, &[("DEBOUNCE_INTERVAL", "100ms")]].concat()).await;
    rig.probe.hold();
    for event in events {
        rig.admit(event).await;
        rig.probe.started.reaches(1).await;
    }
    rig
}

#[tokio::test]
async fn a_mention_gives_way_to_another_and_not_to_a_plain_line() {
    for strategy in ["queue", "debounce"] {
        let events = [line("a"), line("b"), in_thread("T1"), in_thread("T1"), line("c"), line("d")];
        let rig = behind_a_run(&[("STRATEGY", strategy)], &events).await;
        rig.settle().await;
        assert_eq!(ran(&rig, &events), [0, 3, 5], "{strategy}");
    }
}

#[tokio::test]
async fn a_message_that_is_deleted_while_it_waits_is_cancelled_and_supersedes_nothing() {
    for strategy in ["serial", "queue"] {
        let (running, kept, gone) = (line("a"), line("b"), line("c"));
        let (too_late, deletion) = (deletion_of(&running), deletion_of(&gone));
        let events = [running, kept, gone, too_late, deletion];
        let rig = behind_a_run(&[("STRATEGY", strategy)], &events).await;
        rig.settle().await;
        assert_eq!(ran(&rig, &events), [0, 1, 3, 4], "{strategy}");
        assert_eq!(rig.logs.outcomes(), ["cancelled", "handled", "handled", "handled", "handled"]);
    }
}

#[tokio::test]
async fn a_deletion_counts_when_the_gate_is_full_and_when_its_type_is_not_wanted() {
    for (setting, status) in [(("MAX_DETACHED", "2"), 503), (("SLACK_EVENTS", "app_mention"), 200)]
    {
        let events = [in_thread("T1"), in_thread("T1")];
        let rig = behind_a_run(&[setting], &events).await;
        assert_eq!(rig.status(&deletion_of(&events[1])).await, status);
        rig.settle().await;
        assert_eq!(ran(&rig, &events), [0], "{setting:?}");
    }
}

#[tokio::test]
async fn a_removed_linear_comment_and_a_slack_tombstone_are_deletions() {
    let tombstone = edited(&fixture("slack-message-changed-root.json"), |it| {
        it["event"]["message"]["subtype"] = "tombstone".into();
    });
    for (deletion, message) in [
        (fixture("linear-comment-remove.json"), "linear-comment-create.json"),
        (tombstone, "slack-app-mention.json"),
    ] {
        let rig = Rig::start(&[]).await;
        rig.admit(&deletion).await;
        rig.admit(&fixture(message)).await;
        rig.settle().await;
        assert_eq!(rig.logs.outcomes(), ["cancelled", "handled"], "{message}");
    }
}

#[tokio::test]
async fn a_conversation_remembers_only_its_latest_deletions() {
    let rig = Rig::start(&[("SLACK_EVENTS", "app_mention")]).await;
    let events = Vec::from_iter((0..34).map(|_| in_thread("T1")));
    for event in &events {
        rig.admit(&deletion_of(event)).await;
    }
    for event in &events[..3] {
        rig.admit(event).await;
    }
    rig.settle().await;
    assert_eq!(ran(&rig, &events), [0, 1]);
}

#[tokio::test]
async fn clicks_on_one_button_take_turns_and_other_buttons_do_not_wait() {
    let click = |message: &str, block: &str, action: &str| {
        let payload = json!({
            "type": "block_actions",
            "team": { "id": "T1" },
            "trigger_id": draft("T1").micros.to_string(),
            "container": { "channel_id": "C1", "thread_ts": "1.0", "message_ts": message },
            "actions": [{ "action_id": action, "block_id": block }],
        });
        let form =
            form_urlencoded::byte_serialize(payload.to_string().as_bytes()).collect::<String>();
        Webhook::new(tidegate::Adapter::Slack, format!("payload={form}"))
    };
    let clicks = [
        click("2.0", "a", "yes"),
        click("2.0", "a", "yes"),
        click("2.0", "a", "no"),
        click("2.0", "b", "yes"),
        click("3.0", "a", "yes"),
    ];
    let rig = behind_a_run(&[], &clicks).await;
    rig.probe.started.reaches(4).await;
    assert!(!ran(&rig, &clicks).contains(&1));
    rig.settle().await;
    assert_eq!(ran(&rig, &clicks)[4..], [1]);
}

fn direct(thread: Option<&str>) -> Webhook {
    edited(&line("hello"), |it| {
        (it["event"]["channel"], it["event"]["channel_type"]) = ("D1".into(), "im".into());
        it["event"]["thread_ts"] = thread.into();
    })
}

#[tokio::test]
async fn direct_messages_can_be_one_conversation_from_which_a_deletion_takes_one() {
    let mut events = vec![direct(None), direct(None), direct(None), direct(Some("5.0"))];
    events.push(deletion_of(&events[1]));
    let rig = behind_a_run(&[("DM_CONVERSATION", "Channel")], &events).await;
    rig.probe.started.reaches(2).await;
    rig.settle().await;
    assert_eq!(ran(&rig, &events), [0, 3, 2, 4]);

    let rig = behind_a_run(&[], &events[..3]).await;
    rig.probe.started.reaches(3).await;
}

#[tokio::test]
async fn a_reply_to_a_direct_message_lands_where_the_person_wrote() {
    let (api, bot) =
        (App::replying([success()]).await, Bot::new(async |it: Event| it.reply("hi").await));
    let rig = replying_to(&api, Some(bot), &[("DM_CONVERSATION", "channel")]).await;
    let in_a_channel = fixture("slack-app-mention.json");
    for event in [direct(None), direct(Some("5.0")), in_a_channel] {
        rig.admit(&event).await;
        rig.settle().await;
    }
    let places =
        api.seen.all().into_iter().map(|it| json!([it.json()["channel"], it.json()["thread_ts"]]));
    assert_eq!(
        Value::from_iter(places),
        json!([["D1", null], ["D1", "5.0"], ["C0GARDEN01", "1790000000.000100"]])
    );
}
