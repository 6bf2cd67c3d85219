//! `golden/v1.7`: events' states and bodies, with their permits, lines, lists and steps. `formats.rs`
//! has the rules. One event is running, one waits behind it in its conversation, and one is in line.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use http::Request;
use serde_json::{Value, json};
use tidegate_runtime::model::Ticket;
use tidegate_runtime::ports::Queue;
use tidegate_runtime::store::{Counters, Scope, Shelf, StepMessage, StoredEvent};
use tidegate_tests::app::{App, Reply};
use tidegate_tests::fixtures::{fixture, mention};
use tidegate_tests::rig::Rig;

use crate::formats::{golden, layout, states_in, store};

const TABLES: [&str; 3] = ["events", "bodies", "schedule"];

fn stored(name: &str) -> Vec<Value> {
    serde_json::from_str(&golden(&format!("v1.7/{name}.json"))).unwrap()
}

async fn with_the_items() -> Rig {
    let rig = Rig::ingress_only(&[]).await;
    TABLES.iter().for_each(|table| store(&rig, table, &format!("v1.7/{table}.json")));
    rig
}

/// That line was not sorted by person, and is no longer read. The sweeper finds its event by its slot,
/// which these files do not have, and puts it in today's.
pub async fn work_off_the_old_line(rig: &Rig) {
    rig.work().await;
    let waiter = states_in(&stored("events")).into_iter().find(|it| it.life.place().is_some());
    let (counters, ticket) = (Counters::new(rig.backend().clone()), waiter.unwrap().ticket());
    counters
        .acquire(&Scope::Global, 5, ticket, rig.deployment().deadline())
        .await
        .slot
        .ok()
        .unwrap();
    rig.sweep().await;
    rig.work().await;
}

#[test]
fn states_and_steps_open_whole_and_are_still_what_is_written() {
    let events = stored("events");
    let states =
        Vec::from_iter(events.iter().filter_map(|it| it[StoredEvent::ATTRIBUTE]["S"].as_str()));
    assert_eq!(states.len(), 3);
    for state in states {
        assert_eq!(
            serde_json::to_string(&serde_json::from_str::<StoredEvent>(state).unwrap()).unwrap(),
            state
        );
    }
    for step in stored("steps") {
        assert_eq!(json!(StepMessage::decode(&step.to_string()).unwrap()), step);
    }
}

#[tokio::test]
async fn the_end_of_a_stored_run_starts_those_that_wait_for_it() {
    let rig = with_the_items().await;
    let mut end = stored("steps").remove(3);
    end["due"] = json!(rig.now());
    rig.backend().queues.send_after(Queue::Steps, &end.to_string(), Duration::ZERO).await.unwrap();
    work_off_the_old_line(&rig).await;
    assert_eq!(rig.logs.outcomes(), ["handled"; 3]);
    let runs = rig.probe.started.all();
    let mut bodies = Vec::from_iter(runs.iter().map(|run| str::from_utf8(run.body()).unwrap()));
    bodies.sort_unstable();
    let first = String::from_utf8(fixture("slack-app-mention.json").body.into()).unwrap();
    assert_eq!(bodies, [&first, &first.replace("1790000000.", "1790000005.")]);
}

/// Its deadline has long passed, so it is told so, which a URL that was not understood would not be.
#[tokio::test]
async fn a_stored_callback_url_still_names_its_run() {
    let rig = with_the_items().await;
    let url = format!("{}{}/done", rig.stack.url(), golden("v1.7/callback.txt"));
    let answer = rig.send(Request::post(url).body(Bytes::new()).unwrap()).await;
    assert_eq!((answer.status().as_u16(), answer.body()), (410, &Bytes::from("timed_out")));
    work_off_the_old_line(&rig).await;
    assert_eq!(rig.logs.outcomes(), ["dead-lettered", "handled", "handled"]);
}

#[tokio::test]
async fn the_items_written_today_have_the_golden_layout() {
    let app = App::replying([Reply::status(200)]).await;
    let settings =
        [("COMPLETION", "callback"), ("SLACK_TARGET", &app.url), ("MAX_RUNNING_PER_TENANT", "1")];
    let rig = Rig::ingress_only(&settings).await;
    for _ in 0..2 {
        rig.admit(&mention("T1")).await;
        rig.work().await;
    }
    // A permit's attribute has a name of its own, of six random hexadecimal digits.
    let fixed = |items: &[Value]| {
        let hide = |it: String| match it.split_once(':') {
            Some((name, kind)) if name.bytes().all(|it| it.is_ascii_hexdigit()) => {
                format!("{} digits:{kind}", name.len())
            }
            _ => it,
        };
        BTreeSet::from_iter(layout(items).into_iter().map(hide))
    };
    for table in TABLES {
        // `v1.9` has what has been added since.
        assert!(fixed(&rig.items(table)).is_superset(&fixed(&stored(table))), "{table}");
    }
    let counters: Vec<Value> = serde_json::from_str(&golden("counters.json")).unwrap();
    assert_eq!(layout(&rig.items("counters")), layout(&counters));
}

#[tokio::test]
async fn a_stored_parked_event_is_admitted_and_a_stored_letter_is_replayed() {
    let rig = Rig::ingress_only(&[]).await;
    store(&rig, "schedule", "v1.7/shelves.json");
    store(&rig, "bodies", "v1.7/shelved-bodies.json");
    rig.replay(&rig.shelved(Shelf::DeadLetters).await[0]).await.unwrap();
    assert_eq!(rig.sweep().await.unparked, 1);
    rig.work().await;
    assert_eq!(rig.logs.outcomes(), ["handled"; 2]);
    assert!(
        rig.probe
            .started
            .all()
            .iter()
            .any(|run| *run.body() == fixture("slack-app-mention.json").body)
    );
    assert_eq!(rig.items("bodies").len(), 0);
}

/// Such a run keeps its conversation's later messages on their queue, so those are not orphans.
#[tokio::test]
async fn a_slot_with_no_event_is_freed_after_a_quarter_of_an_hour_unless_an_old_run_is_open() {
    for (minutes, has_an_old_run, swept) in [(14, false, 0), (16, false, 1), (16, true, 0)] {
        let rig = Rig::ingress_only(&[]).await;
        if has_an_old_run {
            store(&rig, "schedule", "v1.2/schedule.json");
        }
        let ticket = Ticket::issue(
            rig.now() - Duration::from_secs(minutes * 60),
            Duration::from_secs(6 * 3600),
            Default::default(),
            1,
        );
        let counters = Counters::new(rig.backend().clone());
        let acquired =
            counters.acquire(&Scope::Global, 5, ticket, rig.deployment().deadline()).await;
        assert!(acquired.slot.is_ok());
        assert_eq!(rig.sweep().await.swept, swept, "{minutes} {has_an_old_run}");
    }
}
