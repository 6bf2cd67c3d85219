use tidegate::internal::ops::Webhook;
use tidegate::internal::ports::Queue;
use tidegate::{Failure, Kind};
use tidegate_cli::internal::{Fault, Sample};
use tidegate_tests::eventually;
use tidegate_tests::fixtures::{draft, edited, fixture, in_thread, mention};
use tidegate_tests::rig::Rig;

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
async fn drop_skips_what_came_during_a_run_and_not_what_came_after() {
    let (rig, events) = overlap("drop").await;
    rig.settle().await;
    assert_eq!(ran(&rig, &events), [0]);
    rig.admit(&in_thread("T1")).await;
    rig.settle().await;
    assert_eq!(
        rig.logs.outcomes(),
        ["admission-rejected", "dropped", "dropped", "handled", "handled"]
    );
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
    eventually("the wait", async || rig.wire.count("ChangeMessageVisibility") > 0).await;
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
async fn a_failed_raise_is_still_accepted_and_only_means_that_both_run() {
    let rig = Rig::start(&[("STRATEGY", "debounce")]).await;
    rig.wire.always(&["raise"], Fault::Fail);
    rig.admit(&in_thread("T1")).await;
    rig.admit(&in_thread("T1")).await;
    rig.settle().await;
    assert_eq!(rig.logs.outcomes(), ["handled"; 2]);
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
    rig.admit(&draft("T1").build(Sample::SlackClick)).await;
    let runs = rig.probe.started.reaches(3).await;
    assert!(matches!(runs[2].kind(), Kind::Interaction(_)));
    assert_eq!((runs.len(), rig.depth(Queue::Main).await), (3, 100));
}
