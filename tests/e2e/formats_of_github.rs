//! `golden/v1.11`: a push to a pull request that is parked, with its headers and its number, and
//! its conversation's record.
//! `formats.rs` has the rules.

use serde_json::{Value, json};
use tidegate_runtime::store::{Conversations, Shelf};
use tidegate_tests::github::SECRET;
use tidegate_tests::rig::Rig;
use tidegate_tests::samples::Sample;

use crate::formats::{golden, layout, store};
use crate::github::on_the_issue;

const TABLES: [&str; 3] = ["bodies", "schedule", "events"];
const SETTINGS: [(&str, &str); 3] = [SECRET, ("ADMISSION", "closed"), ("STRATEGY", "queue")];

fn stored(table: &str) -> Vec<Value> {
    serde_json::from_str(&golden(&format!("v1.11/{table}.json"))).unwrap()
}

#[tokio::test]
async fn what_was_stored_opens_whole() {
    let rig = Rig::ingress_only(&SETTINGS).await;
    TABLES.iter().for_each(|table| store(&rig, table, &format!("v1.11/{table}.json")));
    let [entry] = rig.shelved(Shelf::Parked).await.try_into().ok().unwrap();
    let written = stored("schedule")
        .iter()
        .find_map(|it| serde_json::from_str::<Value>(it["shelved"]["S"].as_str()?).ok());
    assert_eq!(Some(json!(entry)), written);
    let event = &entry.envelope().unwrap().event;
    assert!(event.revised_at.is_some() && event.headers["x-github-event"] == "pull_request");
    let conversations = Conversations::new(rig.backend().clone());
    let record =
        conversations.read(event.conversation.as_ref().unwrap(), rig.deployment().deadline()).await;
    assert_eq!(record.unwrap().revised_at, event.revised_at);
    let shelf = Shelf::Parked.open(rig.backend(), rig.deployment().deadline());
    assert!(shelf.body(&entry).await.unwrap().unwrap().starts_with(br#"{"action":"synchronize""#));

    assert_eq!(rig.status(&on_the_issue(Sample::GithubIssue)).await, 202);
    rig.work().await;
    let numbers =
        rig.shelved(Shelf::Parked).await.into_iter().map(|it| it.envelope().unwrap().parked_as);
    assert_eq!(Vec::from_iter(numbers), [Some(1), Some(2)]);
}

#[tokio::test]
async fn the_items_written_today_have_the_golden_layout() {
    let rig = Rig::ingress_only(&SETTINGS).await;
    assert_eq!(rig.status(&on_the_issue(Sample::GithubSynchronize)).await, 202);
    rig.work().await;
    for table in TABLES {
        assert_eq!(layout(&rig.items(table)), layout(&stored(table)), "{table}");
    }
}
