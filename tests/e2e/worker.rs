use std::time::Duration;

use serde_json::json;
use tidegate::{Bot, Event, Failure};
use tidegate_runtime::model::DeathReason;
use tidegate_runtime::ports::{Outgoing, Queue};
use tidegate_runtime::store::Shelf;
use tidegate_tests::fixtures::{draft, in_thread, mention};
use tidegate_tests::function::{Function, sqs_event};
use tidegate_tests::rig::Rig;
use tidegate_tests::samples::{Draft, Sample};
use tidegate_tests::{Journal, eventually};

/// The reason, attempts and error of the only dead letter.
pub async fn death(rig: &Rig) -> (DeathReason, u32, String) {
    let mut letters = rig.dead_letters().await;
    assert_eq!(letters.len(), 1);
    let death = letters.remove(0).death.unwrap();
    (death.reason, death.attempts, death.error.unwrap_or_default())
}

#[tokio::test]
async fn failures_back_off_further_each_time_until_attempts_are_spent() {
    let rig = Rig::start(&[("RETRY_BACKOFF", "600ms"), ("KEEP_ERROR_BODY", "true")]).await;
    rig.probe.fail(["one", "two", "three"].map(Failure::retry));
    rig.admit(&mention("T1")).await;
    rig.settle().await;
    assert_eq!(rig.probe.attempts(), [1, 2, 3]);
    assert_eq!(rig.wire.waits(), [1, 2]);
    assert_eq!(death(&rig).await, (DeathReason::AttemptsSpent, 3, "three".into()));
    assert_eq!(rig.logs.outcomes(), ["dead-lettered"]);
}

#[tokio::test]
async fn a_permanent_failure_is_dead_lettered_whole_and_its_conversation_goes_on() {
    let rig = Rig::start(&[]).await;
    rig.probe.fail([Failure::permanent("é".repeat(5000))]);
    let doomed = in_thread("T1");
    rig.admit(&doomed).await;
    rig.admit(&in_thread("T1")).await;
    rig.settle().await;
    assert_eq!(rig.logs.outcomes(), ["dead-lettered", "handled"]);
    let letter = rig.dead_letters().await.remove(0);
    assert_eq!(letter.body, doomed.body);
    assert_eq!(letter.death.unwrap().reason, DeathReason::PermanentFailure);
}

#[tokio::test]
async fn a_panic_is_retried() {
    let attempts = Journal::default();
    let journal = attempts.clone();
    let bot = Bot::new(move |event: Event| {
        journal.push(event.attempt());
        assert!(event.attempt() > 1, "the first attempt panics");
        async { Ok::<_, Failure>(()) }
    });
    let rig = Rig::with_bot(bot, &[]).await;
    rig.admit(&mention("T1")).await;
    rig.settle().await;
    assert_eq!((attempts.all(), rig.logs.outcomes()), (vec![1, 2], vec!["handled".to_owned()]));
}

#[tokio::test]
async fn a_timed_out_run_keeps_its_slot_and_is_not_repeated_while_its_lease_lasts() {
    let rig = Rig::start(&[("HANDLER_TIMEOUT", "200ms"), ("MAX_ATTEMPTS", "2")]).await;
    rig.probe.hold();
    rig.admit(&mention("T1")).await;
    let runs = rig.probe.started.reaches(2).await;
    assert_eq!(rig.in_flight().await, 1);
    // The lease lasts for the invocation, which is two seconds more than the handler has.
    assert!(runs[1].deadline() > runs[0].deadline() + Duration::from_secs(2));
    rig.stack.settle().await.unwrap();
    assert_eq!(death(&rig).await, (DeathReason::AttemptsSpent, 2, "the handler timed out".into()));
    assert_eq!(rig.in_flight().await, 0);
}

#[tokio::test]
async fn an_event_whose_ticket_expires_while_it_waits_is_dead_lettered_unrun() {
    let rig =
        Rig::start(&[("DETACH_TIMEOUT", "2s"), ("HANDLER_TIMEOUT", "2s"), ("MAX_ATTEMPTS", "1")])
            .await;
    rig.probe.hold();
    rig.admit(&in_thread("T1")).await;
    rig.admit(&in_thread("T1")).await;
    rig.stack.settle().await.unwrap();
    let letters = rig.dead_letters().await.into_iter().map(|it| it.death.unwrap());
    assert!(letters.map(|it| (it.reason, it.attempts)).any(|it| it == (DeathReason::Expired, 0)));
    assert_eq!(rig.probe.attempts(), [1]);
}

#[tokio::test]
async fn a_retry_that_would_outlast_the_ticket_is_dead_lettered_at_once() {
    let rig = Rig::start(&[("DETACH_TIMEOUT", "6m")]).await;
    rig.probe.fail([Failure::retry_after(Duration::MAX, "come back never")]);
    rig.admit(&mention("T1")).await;
    rig.settle().await;
    assert_eq!(death(&rig).await, (DeathReason::Expired, 0, "the handler failed".into()));
}
#[tokio::test]
async fn a_message_in_an_unknown_format_is_kept_as_it_is() {
    let rig = Rig::start(&[]).await;
    let body = r#"{"v":99,"later":true}"#;
    let message = Outgoing { group: "g".into(), deduplication_id: "d".into(), body: body.into() };
    rig.backend().queues.send(Queue::Main, &message).await.unwrap();
    rig.settle().await;
    let is_shelved = async || rig.shelved(Shelf::DeadLetters).await.len() == 1;
    tidegate_tests::eventually("its shelving", is_shelved).await;
    let shelf = Shelf::DeadLetters.open(rig.backend(), rig.deployment().deadline());
    let kept = shelf.body(&rig.shelved(Shelf::DeadLetters).await[0]).await.unwrap();
    assert_eq!(kept.unwrap(), body);
}

#[tokio::test]
async fn with_no_target_and_no_bot_an_events_metadata_is_logged() {
    let rig = Rig::with_bot(Bot::default(), &[]).await;
    rig.admit(&mention("T1")).await;
    rig.settle().await;
    let line = &rig.logs.named("event_seen")[0];
    assert_eq!((&line["tenant"], &line["kind"]), (&"slack:T1".into(), &"app_mention".into()));
    assert!(!rig.logs.text().contains("hello"));
}

#[tokio::test]
async fn a_lambda_worker_exits_when_its_rust_handler_times_out_or_is_stopped() {
    for (timeout, is_stopped) in [("200ms", false), ("20s", true)] {
        let rig = Rig::ingress_only(&[("HANDLER_TIMEOUT", timeout)]).await;
        rig.admit(&in_thread("T1")).await;
        rig.invoke_worker(Queue::Main).await;
        let mut worker =
            Function::start(env!("CARGO_BIN_EXE_stuck-worker"), &rig.deployment().variables).await;
        let _invocation = worker.begin(
            sqs_event(Queue::Runs, &rig.receive(Queue::Runs).await),
            Duration::from_secs(30),
        );
        if is_stopped {
            eventually("its run", async || {
                json!(rig.items("events")).to_string().contains("open_run")
            })
            .await;
            rig.admit(&Draft { conversation: Some(1), ..draft("T1") }.build(Sample::SlackStop))
                .await;
        }
        assert_eq!(worker.process.exit().await.code(), Some(1));
        assert!(worker.process.output().contains("a handler timed out or was stopped"));
        assert_eq!(
            (rig.in_flight().await, rig.depth(Queue::Runs).await, rig.depth(Queue::Steps).await),
            (1, 0, 1)
        );
    }
}
