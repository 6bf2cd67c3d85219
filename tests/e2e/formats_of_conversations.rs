//! `golden/v1.4`: what bursts, deletions, budgets and notices store. `formats.rs` has the rules.

use std::collections::BTreeMap;

use serde_json::Value;
use tidegate::Kind;
use tidegate_runtime::model::Summary;
use tidegate_runtime::ports::Queue;
use tidegate_runtime::store::Change;
use tidegate_tests::eventually;
use tidegate_tests::fixtures::fixture;
use tidegate_tests::rig::Rig;

use crate::formats::{enqueue, golden, store, summary_in_version_1};

async fn with_the_items(settings: &[(&str, &str)]) -> Rig {
    let rig = Rig::ingress_only(settings).await;
    for table in ["counters", "events", "schedule"] {
        store(&rig, table, &format!("v1.4/{table}.json"));
    }
    rig
}

#[test]
fn summaries_open_whole_and_are_still_what_is_written() {
    let stored: BTreeMap<String, Value> =
        serde_json::from_str(&golden("v1.4/summaries.json")).unwrap();
    assert_eq!(stored.len(), 4);
    for (file, summary) in stored {
        let today = summary_in_version_1(&file);
        assert_eq!(serde_json::to_value(&today).unwrap(), summary);
        assert_eq!(serde_json::from_value::<Summary>(summary).unwrap(), today);
    }
}

/// Its member is still on the queue behind it, and has a run of its own.
#[tokio::test]
async fn the_first_message_of_a_burst_that_has_failed_has_its_next_attempt() {
    let rig = with_the_items(&[("STRATEGY", "burst")]).await;
    enqueue(&rig, Queue::Main, "queued.json").await;
    rig.work().await;
    assert_eq!((rig.probe.attempts(), rig.logs.outcomes()), (vec![2], vec!["handled".to_owned()]));
}
#[tokio::test]
async fn marks_deletions_turns_and_rates_still_end_events() {
    let rig = with_the_items(&[("MAX_BOT_TURNS", "1")]).await;
    for (file, outcome) in [
        ("slack-message-mention-twin.json", "batched"),
        ("slack-message-thread-reply.json", "cancelled"),
        ("slack-message-other-bot.json", "bot-loop"),
        ("slack-message-dm.json", "over-rate"),
        ("slack-message-file-share.json", "dead-lettered"),
    ] {
        rig.admit(&fixture(file)).await;
        rig.work().await;
        assert_eq!(rig.logs.named("ended").pop().unwrap()["outcome"], outcome);
    }
}

#[tokio::test]
async fn a_waiting_notice_that_was_given_is_not_given_again() {
    let rig = with_the_items(&[("NOTICES", "forward"), ("WAIT_NOTICE_AFTER", "1ms")]).await;
    rig.change(Change::Pause(None, true)).await;
    for file in ["slack-message-dm.json", "slack-message-thread-broadcast.json"] {
        rig.admit(&fixture(file)).await;
    }
    eventually("a notice", async || {
        rig.work().await;
        !rig.logs.named("notice").is_empty()
    })
    .await;
    let told = Vec::from_iter(rig.logs.named("notice").iter().map(|it| it["event"].clone()));
    assert_eq!(told, [rig.summary(&fixture("slack-message-thread-broadcast.json")).id.as_str()]);
}

#[tokio::test]
async fn a_queued_notice_still_runs_and_frees_its_slots() {
    let rig = with_the_items(&[]).await;
    enqueue(&rig, Queue::Stops, "v1.4/queued-notice.json").await;
    rig.work().await;
    assert!(
        matches!(rig.probe.started.all()[0].kind(), Kind::Notice(it) if it.reason == "expired")
    );
    assert!(rig.shards().await.iter().all(|it| it.in_flight == 0));
}
