use std::time::Duration;

use tidegate::Failure;
use tidegate_runtime::model::Envelope;
use tidegate_runtime::ports::Queue;
use tidegate_runtime::store::{Entry, Shelf};
use tidegate_tests::fixtures::{draft, in_thread, mention};
use tidegate_tests::rig::Rig;
use tidegate_tests::samples::Sample;

async fn with_a_letter(settings: &[(&str, &str)]) -> (Rig, Entry) {
    let rig = Rig::start(settings).await;
    rig.probe.fail([Failure::permanent("not yet")]);
    rig.admit(&in_thread("T1")).await;
    rig.settle().await;
    let letter = rig.shelved(Shelf::DeadLetters).await.remove(0);
    (rig, letter)
}

#[tokio::test]
async fn a_letter_replayed_twice_runs_once_with_fresh_attempts() {
    let (rig, letter) = with_a_letter(&[("MAX_ATTEMPTS", "2")]).await;
    rig.probe.fail([Failure::retry("once more")]);
    let dead = rig.dead_letters().await.remove(0);
    rig.replay(&letter).await.unwrap();
    // As if its removal had failed.
    let shelf = Shelf::DeadLetters.open(rig.backend(), rig.deployment().deadline());
    shelf.put(&dead, &dead.body).await.unwrap();
    rig.replay(&letter).await.unwrap();
    rig.settle().await;
    assert_eq!(rig.probe.attempts(), [1, 1, 2]);
    assert_eq!(rig.logs.outcomes(), ["dead-lettered", "duplicate", "handled"]);
}

#[tokio::test]
async fn a_replay_runs_though_its_conversation_has_moved_on_and_been_stopped() {
    let (rig, letter) = with_a_letter(&[("STRATEGY", "queue")]).await;
    rig.admit(&draft("T1").in_conversation(1).build(Sample::SlackStop)).await;
    rig.settle().await;
    rig.probe.hold();
    rig.admit(&in_thread("T1")).await;
    rig.replay(&letter).await.unwrap();
    rig.settle().await;
    assert_eq!(rig.logs.outcomes(), ["dead-lettered", "handled", "handled", "handled"]);
}

#[tokio::test]
async fn a_letter_that_is_dropped_leaves_no_text_and_cannot_be_replayed() {
    let (rig, letter) = with_a_letter(&[]).await;
    assert_eq!(rig.items("bodies").len(), 1);
    let shelf = Shelf::DeadLetters.open(rig.backend(), rig.deployment().deadline());
    shelf.remove(&letter).await.unwrap();
    rig.replay(&letter).await.unwrap();
    rig.settle().await;
    assert_eq!((rig.items("bodies").len(), rig.probe.started.count()), (0, 1));
}

#[tokio::test]
async fn of_two_workers_that_keep_one_letter_at_once_only_one_is_to_log_it() {
    let rig = Rig::ingress_only(&[]).await;
    rig.admit(&mention("T1")).await;
    let (letter, body) = Envelope::open(&rig.receive(Queue::Main).await[0].body).unwrap();
    let shelf = Shelf::DeadLetters.open(rig.backend(), rig.deployment().deadline());
    let keep_after = async |millis| {
        tokio::time::sleep(Duration::from_millis(millis)).await;
        shelf.put(&letter, &body).await.unwrap()
    };
    let kept = futures::join!(keep_after(0), keep_after(50));
    assert_eq!((kept.0 != kept.1, rig.dead_letter_count().await), (true, 1));
}
