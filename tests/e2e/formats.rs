//! What a release has stored must open in every later one. The files in `golden/` are never
//! edited: a new format gets a new directory. `v1.1` and those after it have what was added to version 1 in
//! ways that its readers pass over.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};
use tidegate_cli::ops::EventQuery;
use tidegate_runtime::model::{DeathReason, Envelope, Summary};
use tidegate_runtime::ports::{Outgoing, Queue};
use tidegate_runtime::store::{Ledger, Revocation, Shelf, StoredEvent};
use tidegate_tests::fixtures::{fixture, mention, path, summary_under};
use tidegate_tests::rig::Rig;

/// A bare name is a file of `v1`.
pub fn golden(name: &str) -> String {
    let directory = if name.contains('/') { "tests/golden" } else { "tests/golden/v1" };
    std::fs::read_to_string(path(directory).join(name)).unwrap().trim().to_owned()
}

pub fn store(rig: &Rig, table: &str, name: &str) {
    for item in serde_json::from_str::<Vec<Value>>(&golden(name)).unwrap() {
        let request = serde_json::from_value(json!({ "TableName": table, "Item": item })).unwrap();
        rig.stack.engines().database.put_item(request).unwrap();
    }
}

pub async fn enqueue(rig: &Rig, queue: Queue, name: &str) {
    let message =
        Outgoing { group: name.into(), deduplication_id: name.into(), body: golden(name) };
    rig.backend().queues.send(queue, &message).await.unwrap();
}

/// Each attribute's name and type.
pub fn layout<'a>(items: impl IntoIterator<Item = &'a Value>) -> BTreeSet<String> {
    let attributes = items.into_iter().flat_map(|item| item.as_object().unwrap());
    attributes
        .map(|(name, value)| format!("{name}: {:?}", value.as_object().unwrap().keys().next()))
        .collect()
}

/// Each must open whole.
pub fn states_in(items: &[Value]) -> Vec<StoredEvent> {
    let states = items.iter().filter_map(|it| it[StoredEvent::ATTRIBUTE]["S"].as_str());
    let open = |state| {
        let opened: StoredEvent = serde_json::from_str(state).unwrap();
        assert_eq!(json!(opened), serde_json::from_str::<Value>(state).unwrap());
        opened
    };
    states.map(open).collect()
}

/// What is made of a fixture today, without the fields that have been added since.
pub fn summary_in_version_1(file: &str) -> Summary {
    let today = summary_under(&crate::settings::parse(&[]).unwrap(), &fixture(file));
    Summary { person: None, happened_at: None, is_on_unthreaded: false, ..today }
}

#[test]
fn version_1_messages_open_whole_and_are_still_what_is_written() {
    for (name, file) in [
        ("queued.json", "slack-app-mention.json"),
        ("dead-letter.json", "linear-agent-prompted.json"),
    ] {
        let envelope = Envelope::decode(&golden(name)).unwrap();
        assert_eq!(envelope.body.unpack().unwrap(), fixture(file).body);
        assert_eq!(envelope.event, summary_in_version_1(file));
        assert_eq!(envelope.encode(), golden(name));
    }
    let letter = Envelope::decode(&golden("dead-letter.json")).unwrap();
    assert_eq!(
        (letter.replaces.len(), letter.death.unwrap().reason),
        (1, DeathReason::AttemptsSpent)
    );
}

#[tokio::test]
async fn version_1_work_runs_and_frees_its_version_1_slots() {
    let rig = Rig::ingress_only(&[]).await;
    store(&rig, "counters", "counters.json");
    enqueue(&rig, Queue::Main, "queued.json").await;
    assert_eq!(
        (rig.in_flight().await, rig.tenants().await),
        (2, vec![("slack:T0HERON001".to_owned(), 1)])
    );
    rig.work().await;
    assert_eq!(
        (rig.probe.attempts(), rig.in_flight().await, rig.tenants().await),
        (vec![1], 1, vec![])
    );

    assert_eq!(rig.sweep().await.swept, 2);
}

#[tokio::test]
async fn version_1_records_still_stop_a_duplicate_and_let_a_replay_take_over() {
    let rig = Rig::start(&[]).await;
    store(&rig, "events", "events.json");
    let id = Envelope::decode(&golden("dead-letter.json")).unwrap().event.id;
    let record = rig
        .deployment()
        .explain(&EventQuery::Whole(id), Duration::ZERO, drop)
        .await
        .unwrap()
        .records
        .remove(0);
    assert_eq!(
        (record.outcome.as_deref(), record.attempts, record.rejected_deliveries),
        (Some("dead-lettered"), 3, 1)
    );

    rig.admit(&fixture("slack-app-mention.json")).await;
    enqueue(&rig, Queue::DeadLetters, "dead-letter.json").await;
    tidegate_tests::eventually("its shelving", async || {
        rig.shelved(Shelf::DeadLetters).await.len() == 1
    })
    .await;
    rig.replay(&rig.shelved(Shelf::DeadLetters).await[0]).await.unwrap();
    rig.settle().await;
    assert_eq!(rig.logs.outcomes(), ["duplicate", "handled"]);
}

#[tokio::test]
async fn a_stored_takeover_still_keeps_the_first_ticket_from_being_revoked() {
    let rig = Rig::ingress_only(&[]).await;
    store(&rig, "events", "v1.6/events.json");
    let first = Envelope::decode(&golden("queued.json")).unwrap();
    let ledger = Ledger::new(rig.backend().clone());
    let revocation = ledger.revoke(&first.event, first.ticket, rig.deployment().deadline()).await;
    assert_eq!(revocation.unwrap(), Revocation::TooLate);
}

#[tokio::test]
async fn version_1_parked_events_overrides_and_conversations_still_take_effect() {
    let rig = Rig::ingress_only(&[]).await;
    store(&rig, "counters", "overrides.json");
    let limits =
        rig.deployment().overrides().await.unwrap().over(&rig.deployment().settings.limits);
    let ceilings = ["slack:T1", "slack:T2"]
        .map(|it| limits.terms(&it.parse().unwrap(), &Default::default()).ceiling);
    assert_eq!(
        (limits.admission.to_string(), limits.global, ceilings),
        ("closed".into(), 500, [Some(5), Some(20)])
    );
    assert_eq!(rig.ask_afresh(&mention("TBAD")).await.status(), 200);

    enqueue(&rig, Queue::Parked, "parked.json").await;
    rig.work().await;
    rig.sweep().await;
    assert_eq!(rig.dead_letters().await[0].body, fixture("slack-app-mention.json").body);

    let rig = Rig::start(&[]).await;
    store(&rig, "events", "conversations.json");
    rig.admit(&fixture("slack-app-mention.json")).await;
    rig.settle().await;
    assert_eq!(rig.logs.outcomes(), ["cancelled"]);
}

#[tokio::test]
async fn tombstones_a_tenants_stop_slots_and_probes_still_take_effect() {
    let rig = Rig::ingress_only(&[]).await;
    store(&rig, "counters", "v1.1/counters.json");
    assert_eq!((rig.sweep().await.swept, rig.in_flight().await), (0, 0));

    let stop = golden("v1.1/queued-stop.json");
    assert_eq!(Envelope::decode(&stop).unwrap().encode(), stop);
    for name in ["v1.1/queued-stop.json", "v1.1/probe.json"] {
        enqueue(&rig, Queue::Stops, name).await;
    }
    rig.work().await;
    let probe: Value = serde_json::from_str(&golden("v1.1/probe.json")).unwrap();
    let key = format!("probe#{}", probe["probe"].as_str().unwrap());
    let report = rig.backend().events.get(&key).await.unwrap();
    let findings: Value = serde_json::from_str(report.text("findings").unwrap()).unwrap();
    assert_eq!((rig.probe.attempts(), findings.as_object().unwrap().len()), (vec![1], 2));
    // The lapsed tombstone has gone, and the stop has left one.
    let items = rig.backend().counters.scan(None).await.unwrap().items;
    assert_eq!(
        BTreeSet::from_iter(items.iter().map(|it| it.key())),
        ["global#0", "stops#0", "tombstone#03bb2cc3d80000000000000000001111"].into()
    );
}

#[tokio::test]
async fn a_record_that_says_how_its_event_ends_still_ends_it_so() {
    let rig = Rig::start(&[]).await;
    store(&rig, "events", "v1.1/events.json");
    enqueue(&rig, Queue::Main, "queued.json").await;
    rig.settle().await;
    assert_eq!((rig.probe.started.count(), rig.logs.outcomes()), (0, vec!["unhandled".to_owned()]));
}

#[tokio::test]
async fn plans_rules_and_permits_still_take_effect() {
    let rig = Rig::ingress_only(&[]).await;
    store(&rig, "counters", "v1.2/counters.json");
    store(&rig, "schedule", "v1.2/schedule.json");
    rig.admit(&mention("T1")).await;
    let status = json!(rig.deployment().status().await.unwrap());
    let fleet = ["paused", "workers", "running", "blocked", "paused_tenants"].map(|it| &status[it]);
    assert_eq!(json!(fleet), json!([true, 7, 1, ["slack:TBAD"], ["slack:TBAD"]]));
    let tenant = ["plan", "limit", "running"].map(|it| &status["tenants"][0][it]);
    assert_eq!(json!(tenant), json!(["gold", 200, 1]));

    // A waiter's message is still on its queue, so its place in line is of no use, and expires.
    rig.sweep().await;
    let is_a_standing = |item: &Value| item["pk"]["S"] == "tenants#main";
    assert!(!rig.items("schedule").iter().any(is_a_standing));
}
