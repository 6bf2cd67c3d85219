//! `golden/v1.8`: a run that took its offer, with its checkpoint; a letter that was over a rate; and
//! what stops and uninstalls need of a summary. `formats.rs` has the rules.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};
use tidegate_runtime::model::Summary;
use tidegate_runtime::ports::Queue;
use tidegate_runtime::store::{Shelf, StepMessage, StoredEvent};
use tidegate_tests::fixtures::{fixture, summary_under};
use tidegate_tests::rig::Rig;

use crate::callbacks::post;
use crate::checkpoints::first_run;
use crate::formats::{golden, layout, store};
use crate::formats_of_states::work_off_the_old_line;

fn stored(name: &str) -> Vec<Value> {
    serde_json::from_str(&golden(&format!("v1.8/{name}.json"))).unwrap()
}

#[test]
fn states_steps_and_summaries_open_whole_and_are_still_what_is_written() {
    let event = stored("events").remove(0);
    let state = event[StoredEvent::ATTRIBUTE]["S"].as_str().unwrap();
    let opened: StoredEvent = serde_json::from_str(state).unwrap();
    assert_eq!(json!(opened), serde_json::from_str::<Value>(state).unwrap());
    for step in stored("steps") {
        assert_eq!(json!(StepMessage::decode(&step.to_string()).unwrap()), step);
    }
    let summaries: BTreeMap<String, Value> =
        serde_json::from_str(&golden("v1.8/summaries.json")).unwrap();
    assert_eq!(summaries.len(), 3);
    for (file, summary) in summaries {
        let today = summary_under(&crate::settings::parse(&[]).unwrap(), &fixture(&file));
        assert_eq!(json!(today), summary, "{file}");
        assert_eq!(serde_json::from_value::<Summary>(summary).unwrap(), today);
    }
}

/// The run takes the place of the one in `v1.7`, whose permit and body it uses.
#[tokio::test]
async fn a_stored_run_that_is_handed_back_goes_on_from_its_stored_checkpoint() {
    let rig = Rig::ingress_only(&[]).await;
    for table in ["events", "bodies", "schedule"] {
        store(&rig, table, &format!("v1.7/{table}.json"));
    }
    store(&rig, "events", "v1.8/events.json");
    store(&rig, "bodies", "v1.8/bodies.json");
    let mut hand_back = stored("steps").remove(0);
    hand_back["due"] = json!(rig.now());
    let queues = &rig.backend().queues;
    queues.send_after(Queue::Steps, &hand_back.to_string(), Duration::ZERO).await.unwrap();
    work_off_the_old_line(&rig).await;
    let runs = rig.probe.started.all();
    let resumed = runs.iter().filter_map(|run| Some((run.attempt(), run.checkpoint()?)));
    assert_eq!(Vec::from_iter(resumed), [(3, json!({ "next": 3 }))]);
    assert_eq!(rig.logs.outcomes(), ["handled"; 3]);
    assert_eq!(rig.items("bodies").len(), 0);
}

#[tokio::test]
async fn a_checkpoint_that_is_saved_today_has_the_golden_layout() {
    let (_app, rig, url) = first_run().await;
    assert_eq!(post(&rig, format!("{url}/checkpoint"), "1").await.0, 200);
    for (table, kind) in [("events", "ticket#"), ("bodies", "checkpoint#")] {
        let items = rig.items(table);
        let today = items.iter().filter(|it| it["pk"]["S"].as_str().unwrap().starts_with(kind));
        // `v1.9` has what has been added since.
        assert!(layout(today).is_superset(&layout(&stored(table))), "{table}");
    }
}

#[tokio::test]
async fn a_stored_letter_that_was_over_a_rate_is_replayed_and_removed() {
    let rig = Rig::ingress_only(&[]).await;
    store(&rig, "schedule", "v1.8/shelves.json");
    store(&rig, "bodies", "v1.7/shelved-bodies.json");
    let letter = rig.shelved(Shelf::DeadLetters).await.remove(0);
    assert!(letter.is_blameless());
    rig.replay(&letter).await.unwrap();
    rig.work().await;
    assert_eq!(rig.logs.outcomes(), ["handled"]);
    assert_eq!(rig.shelved(Shelf::DeadLetters).await.len(), 0);
}
