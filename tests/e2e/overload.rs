//! A backlog on the local stack. The simulation has the long overloads.

use std::time::Duration;

use tidegate_runtime::model::DeathReason;
use tidegate_runtime::ports::Queue;
use tidegate_tests::eventually;
use tidegate_tests::fixtures::{draft, in_thread, mention};
use tidegate_tests::rig::Rig;

use crate::conversations::ran;
use crate::worker::death;

async fn all_are_taken_in(rig: &Rig) {
    eventually("an empty queue", async || rig.depth(Queue::Main).await == 0).await;
}

#[tokio::test]
async fn an_event_with_too_little_time_left_expires_without_running() {
    // The least time is half of the ticket in the first, and the handler's timeout in the second.
    for (handler, waits) in [("90s", [40, 51]), ("20s", [70, 81])] {
        let rig =
            Rig::ingress_only(&[("DETACH_TIMEOUT", "100s"), ("HANDLER_TIMEOUT", handler)]).await;
        for waited in waits {
            rig.admit(&mention("T1")).await;
            rig.work_with(&rig.worker_ahead_by(Duration::from_secs(waited))).await;
        }
        assert_eq!((rig.probe.started.count(), rig.in_flight().await), (1, 0));
        let (reason, attempts, _) = death(&rig).await;
        assert_eq!((reason, attempts), (DeathReason::Expired, 0));
    }
}

#[tokio::test]
async fn a_backlog_is_worked_oldest_first_across_conversations() {
    let rig = Rig::start(&[("WORKER_CONCURRENCY", "1")]).await;
    let in_one_of_seven = |number: u64| {
        draft("T1").in_conversation(number % 7).build(tidegate_tests::samples::Sample::SlackMention)
    };
    let events = Vec::from_iter((0..30).map(in_one_of_seven));
    rig.probe.hold();
    for event in &events {
        rig.admit(event).await;
        all_are_taken_in(&rig).await;
    }
    rig.settle().await;
    assert_eq!(ran(&rig, &events), Vec::from_iter(0..30));
}

#[tokio::test]
async fn drop_runs_one_of_the_messages_that_wait_for_a_busy_worker() {
    let rig = Rig::start(&[("STRATEGY", "drop"), ("WORKER_CONCURRENCY", "1")]).await;
    let events =
        Vec::from_iter([mention("T1")].into_iter().chain((0..10).map(|_| in_thread("T1"))));
    rig.probe.hold();
    for event in &events {
        rig.admit(event).await;
        all_are_taken_in(&rig).await;
    }
    rig.settle().await;
    assert_eq!(ran(&rig, &events), [0, 1]);
}
