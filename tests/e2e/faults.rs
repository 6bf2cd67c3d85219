use std::time::Duration;

use tidegate::Failure;
use tidegate_cli::internal::Fault;
use tidegate_runtime::ports::{Queue, Received};
use tidegate_runtime::worker::Disposition;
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
    rig.admit(&mention("T1")).await;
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
        eventually("a receipt after the last run", async || rig.wire.count("claim") > runs).await;
        assert_eq!((rig.in_flight().await, rig.depth(Queue::Main).await), (1, 1));
        rig.wire.heal();
        rig.settle().await;
        assert_eq!(
            (rig.probe.started.count(), rig.logs.outcomes()),
            (runs, vec![outcome.to_owned()])
        );
        assert_eq!(rig.wire.count("SendMessage"), if outcome == "handled" { 1 } else { 2 });
    }
}

#[tokio::test]
async fn slots_that_a_worker_cannot_give_back_are_freed_by_the_sweeper() {
    let rig = Rig::ingress_only(&[]).await;
    rig.admit(&mention("T1")).await;
    rig.wire.always(&["release"], Fault::Fail);
    let disposition = rig.invoke_worker(Queue::Main).await;
    assert_eq!(
        (disposition, rig.in_flight().await, rig.logs.outcomes()),
        (Disposition::Delete, 1, vec!["handled".to_owned()])
    );
    assert_eq!((rig.sweep().await.in_flight, rig.in_flight().await), (0, 0));
}

#[tokio::test]
async fn trouble_with_the_store_backs_off_from_five_seconds_whatever_the_handlers_back_off() {
    let rig = Rig::ingress_only(&[("RETRY_BACKOFF", "10m")]).await;
    rig.admit(&mention("T1")).await;
    rig.wire.always(&["GetItem"], Fault::Fail);
    let (message, worker) = (rig.receive(Queue::Main).await.remove(0), rig.worker());
    let invoke = async |receives| {
        worker
            .invoke(
                Queue::Main,
                &Received { receives, ..message.clone() },
                rig.deployment().deadline(),
            )
            .await
    };
    futures::future::join_all([1, 3, 50].map(invoke)).await;
    let mut waits = rig.wire.back_offs();
    waits.sort();
    assert!(matches!(waits[..], [5..=6, 20..=24, 60..=72]), "{waits:?}");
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
    let disposition = rig.invoke_worker(Queue::Main).await;
    assert_eq!((disposition, rig.probe.attempts()), (Disposition::Delete, vec![1]));
}
