use tidegate::Failure;
use tidegate_cli::internal::Sample;
use tidegate_cli::ops::dead_letters::{DeadLetters, Letter};
use tidegate_tests::PATIENCE;
use tidegate_tests::fixtures::{draft, in_thread};
use tidegate_tests::rig::Rig;

async fn with_a_letter(settings: &[(&str, &str)]) -> (Rig, DeadLetters, Letter) {
    let rig = Rig::start(settings).await;
    rig.probe.fail([Failure::permanent("not yet")]);
    rig.admit(&in_thread("T1")).await;
    rig.settle().await;
    let dead_letters = DeadLetters::new(rig.backend().clone(), rig.deployment().settings.clone());
    let letter = dead_letters.receive(PATIENCE).await.unwrap().remove(0);
    (rig, dead_letters, letter)
}

#[tokio::test]
async fn a_letter_replayed_twice_runs_once_with_fresh_attempts() {
    let (rig, dead_letters, letter) = with_a_letter(&[("MAX_ATTEMPTS", "2")]).await;
    rig.probe.fail([Failure::retry("once more")]);
    dead_letters.replay(&letter, drop).await.unwrap();
    _ = dead_letters.replay(&letter, drop).await;
    rig.settle().await;
    assert_eq!(rig.probe.attempts(), [1, 1, 2]);
    assert_eq!(rig.logs.outcomes(), ["dead-lettered", "duplicate", "handled"]);
}

#[tokio::test]
async fn a_replay_runs_though_its_conversation_has_moved_on_and_been_stopped() {
    let (rig, dead_letters, letter) = with_a_letter(&[("STRATEGY", "queue")]).await;
    rig.admit(&draft("T1").in_conversation(1).build(Sample::SlackStop)).await;
    rig.settle().await;
    rig.probe.hold();
    rig.admit(&in_thread("T1")).await;
    dead_letters.replay(&letter, drop).await.unwrap();
    rig.settle().await;
    assert_eq!(rig.logs.outcomes(), ["dead-lettered", "handled", "handled", "handled"]);
}
