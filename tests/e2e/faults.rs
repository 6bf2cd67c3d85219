use std::time::Duration;

use tidegate::Failure;
use tidegate_cli::local::faults::Fault;
use tidegate_runtime::ports::Queue;
use tidegate_tests::eventually;
use tidegate_tests::fixtures::mention;
use tidegate_tests::rig::Rig;

#[tokio::test]
async fn a_stalled_store_is_answered_busy_and_a_slot_that_is_taken_later_is_freed_long_before_it_expires()
 {
    let rig = Rig::start(&[("MAX_DETACHED_PER_TENANT", "5")]).await;
    // Releases pass, so that the undo lands first and the acquire after it.
    rig.wire.always(&["acquire"], Fault::Delay(Duration::from_secs(5)));
    assert_eq!(rig.status(&mention("T1")).await, 503);
    assert_eq!((rig.wire.count("release"), rig.tenants().await), (1, vec![]));
    eventually("the late slot freed", async || !rig.logs.named("stray_freed").is_empty()).await;
    eventually("the count at 0", async || rig.tenants().await.is_empty()).await;
    assert_eq!((rig.probe.started.count(), rig.logs.named("ticket_swept").len()), (0, 0));
}

#[tokio::test]
async fn an_acquire_that_lands_after_its_event_was_handled_does_not_lock_the_tenant_out() {
    let rig = Rig::start(&[("MAX_DETACHED_PER_TENANT", "1")]).await;
    let mut first = Some(Fault::Delay(Duration::from_secs(4)));
    rig.wire.disturb(move |call| first.take_if(|_| call.step == "acquire"));
    // It has the time to send the acquire again.
    let answer = rig
        .stack
        .ingress()
        .answer(rig.signed(&mention("T1"), rig.now()), rig.now() + Duration::from_secs(3))
        .await;
    assert_eq!(answer.status(), 200);
    eventually("the late slot freed", async || !rig.logs.named("stray_freed").is_empty()).await;
    rig.admit(&mention("T1")).await;
    rig.settle().await;
    assert_eq!(rig.logs.outcomes(), ["handled"; 2]);
}

#[tokio::test]
async fn an_undo_that_cannot_be_written_is_left_to_the_sweeper_or_else_logged() {
    for (broken, left) in
        [(&["SendMessage", "release"][..], 0), (&["SendMessage", "release", "tombstone"], 1)]
    {
        let rig = Rig::ingress_only(&[]).await;
        rig.wire.always(broken, Fault::Throttle);
        assert_eq!((rig.status(&mention("T1")).await, rig.in_flight().await), (503, 1));
        rig.sweep().await;
        assert_eq!(
            (rig.in_flight().await, rig.logs.named("undo_failed").len() as u64),
            (left, left)
        );
    }
}

#[tokio::test]
async fn with_everything_stalled_the_ingress_still_answers_before_slack_gives_up() {
    let rig = Rig::ingress_only(&[]).await;
    rig.admit(&mention("T1")).await;
    for stalled in [&["acquire", "release"][..], &["SendMessage", "revoke"]] {
        rig.wire.always(stalled, Fault::Delay(Duration::from_secs(600)));
        let answer = tokio::time::timeout(Duration::from_secs(3), rig.status(&mention("T1"))).await;
        assert_eq!(answer, Ok(503));
    }
}

#[tokio::test]
async fn a_lost_reply_to_any_write_counts_once() {
    let rig = Rig::start(&[("MAX_DETACHED", "1"), ("MAX_DETACHED_PER_TENANT", "1")]).await;
    let mut seen = std::collections::HashSet::new();
    rig.wire.disturb(move |call| {
        let is_write = call.request.get("UpdateExpression").is_some() || call.step == "SendMessage";
        (is_write && seen.insert(call.request.to_string().len())).then_some(Fault::LoseReply)
    });
    // The message that starts the run is sent twice. If its copy came while the event was ending, it
    // would repeat those writes, which is harmless but would change the counts.
    rig.probe.hold();
    rig.admit(&mention("T1")).await;
    rig.probe.started.reaches(1).await;
    eventually("only the run's own message", async || {
        (rig.depth(Queue::Main).await, rig.depth(Queue::Runs).await) == (0, 1)
    })
    .await;
    rig.probe.let_go();
    rig.settle().await;
    assert_eq!(
        ["acquire", "claim", "finish", "release"].map(|step| rig.wire.count(step)),
        [4, 2, 2, 4]
    );
    assert_eq!((rig.probe.attempts(), rig.logs.outcomes()), (vec![1], vec!["handled".to_owned()]));
}

#[tokio::test]
async fn a_failed_release_repeats_no_work_and_heals() {
    let cases = [
        (None, 1, "handled"),
        (Some(Failure::retry("once")), 2, "handled"),
        (Some(Failure::permanent("no")), 1, "dead-lettered"),
    ];
    for (failure, runs, outcome) in cases {
        let rig =
            Rig::start(&[("MAX_DETACHED_PER_TENANT", "5"), ("HANDLER_TIMEOUT", "500ms")]).await;
        rig.probe.fail(failure);
        rig.wire.always(&["release", "tombstone"], Fault::Fail);
        rig.admit(&mention("T1")).await;
        eventually("a second try at its end", async || rig.wire.count("finish") > 1).await;
        assert_eq!(rig.in_flight().await, 1);
        rig.wire.heal();
        rig.settle().await;
        assert_eq!(
            (rig.probe.started.count(), rig.logs.outcomes()),
            (runs, vec![outcome.to_owned()])
        );
        assert_eq!(rig.dead_letter_count().await, u64::from(outcome != "handled"));
    }
}

#[tokio::test]
async fn slots_that_a_worker_cannot_give_back_are_freed_by_the_sweeper() {
    let rig = Rig::ingress_only(&[]).await;
    rig.admit(&mention("T1")).await;
    rig.wire.always(&["release"], Fault::Fail);
    rig.work().await;
    assert_eq!((rig.in_flight().await, rig.logs.outcomes()), (1, vec!["handled".to_owned()]));
    assert_eq!((rig.sweep().await.in_flight, rig.in_flight().await), (0, 0));
}

#[tokio::test]
async fn trouble_with_the_store_backs_off_by_the_messages_age_whatever_the_handlers_back_off() {
    let rig = Rig::ingress_only(&[("RETRY_BACKOFF", "10m"), ("DETACH_TIMEOUT", "30m")]).await;
    rig.admit(&mention("T1")).await;
    rig.wire.always(&["claim"], Fault::Fail);
    let message = rig.receive(Queue::Main).await.remove(0);
    let invoke = async |age| {
        let worker = rig.worker_ahead_by(Duration::from_secs(age));
        worker.invoke(Queue::Main, &message, worker.now() + Duration::from_secs(30)).await
    };
    futures::future::join_all([0, 80, 900].map(invoke)).await;
    let mut waits = rig.wire.back_offs();
    waits.sort();
    assert!(matches!(waits[..], [1..=2, 20..=26, 60..=72]), "{waits:?}");
}
#[tokio::test]
async fn receives_that_throttling_wastes_use_no_attempt() {
    let rig = Rig::ingress_only(&[("MAX_ATTEMPTS", "1")]).await;
    rig.admit(&mention("T1")).await;
    for _ in 0..10 {
        let message = rig.receive(Queue::Main).await.remove(0);
        rig.backend()
            .queues
            .set_visible_after(Queue::Main, &message.receipt, Duration::ZERO)
            .await
            .unwrap();
    }
    rig.work().await;
    assert_eq!((rig.depth(Queue::Main).await, rig.probe.attempts()), (0, vec![1]));
}
