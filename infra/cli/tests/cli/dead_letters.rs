use std::collections::HashSet;

use futures::{StreamExt, stream};
use tidegate::Failure;
use tidegate_runtime::model::Envelope;
use tidegate_runtime::ports::{Outgoing, Queue};
use tidegate_runtime::store::Shelf;
use tidegate_tests::fixtures::{in_thread, mention};
use tidegate_tests::port_of;
use tidegate_tests::rig::Rig;

use crate::{on, spawn};

/// A stack in which one event of each of `tenants` has died.
async fn with_letters(tenants: &[&str], settings: &[(&str, &str)]) -> Rig {
    let rig = Rig::start(settings).await;
    rig.probe.fail(tenants.iter().map(|_| Failure::permanent("broken")));
    stream::iter(tenants)
        .for_each_concurrent(4, async |tenant| rig.admit(&mention(tenant)).await)
        .await;
    rig.settle().await;
    rig.probe.started.take();
    rig
}

async fn count(rig: &Rig, words: &str) -> usize {
    on(rig.stack.url(), &format!("{words} --json")).await.json().as_array().unwrap().len()
}

async fn assert_kept(rig: &Rig, letters: u64) {
    assert_eq!(rig.dead_letter_count().await, letters);
}

#[tokio::test]
async fn listing_filters_and_leaves_every_letter() {
    let rig = with_letters(&["T1", "T1", "T2"], &[]).await;
    let junk = Outgoing { group: "g".into(), deduplication_id: "d".into(), body: "junk".into() };
    rig.backend().queues.send(Queue::DeadLetters, &junk).await.unwrap();
    for (words, expected) in [
        ("dlq list", 4),
        ("dlq list --tenant slack:t1 --newer-than 1h", 2),
        ("dlq list --reason unreadable", 1),
        ("dlq list --older-than 1h", 0),
        ("dlq replay --reason permanent_failure --dry-run", 3),
        ("dlq drop --all --dry-run", 4),
    ] {
        assert_eq!(count(&rig, words).await, expected, "{words}");
        assert_kept(&rig, 4).await;
    }
    let id = on(rig.stack.url(), "dlq list --tenant slack:T2 --json").await.json()[0]["id"]
        .as_str()
        .unwrap()
        .to_owned();
    let shown = on(rig.stack.url(), &format!("dlq show {id}")).await.stdout;
    assert!(shown.contains("the handler failed") && !shown.contains("hello"), "{shown}");
    assert!(on(rig.stack.url(), &format!("dlq show {id} --body")).await.stdout.contains("hello"));
    on(rig.stack.url(), "dlq show nothing").await.assert_fails_saying("no letter matches nothing");
    on(rig.stack.url(), "dlq drop").await.assert_fails_saying("--all");
    assert_eq!(on(rig.stack.url(), &format!("dlq drop {id}")).await.stdout, "1 dropped.");
    assert_kept(&rig, 3).await;
    assert_eq!(rig.probe.started.count(), 0);
}

#[tokio::test]
async fn a_conversation_that_sqs_redrove_is_all_listed_and_replayed_in_order() {
    let rig = Rig::ingress_only(&[]).await;
    for _ in 0..5 {
        rig.admit(&in_thread("T1")).await;
    }
    let (queues, mut events) = (&rig.backend().queues, Vec::new());
    let mut take_next = async || {
        let message = rig.receive(Queue::Main).await.remove(0);
        queues.delete(Queue::Main, &message.receipt).await.unwrap();
        events.push(Envelope::decode(&message.body).unwrap().event.id);
        Outgoing { group: message.group, deduplication_id: message.id, body: message.body }
    };
    for _ in 0..5 {
        queues.send(Queue::DeadLetters, &take_next().await).await.unwrap();
    }
    assert_eq!(count(&rig, "dlq list --reason redriven").await, 5);
    assert_eq!(on(rig.stack.url(), "dlq replay --all").await.stdout, "5 replayed.");
    for _ in 0..5 {
        take_next().await;
    }
    assert_eq!(events[..5], events[5..]);
}

#[tokio::test]
async fn a_letter_that_is_on_its_way_from_the_queue_fails_a_replay_and_a_backup() {
    let rig = Rig::ingress_only(&[]).await;
    let junk = Outgoing { group: "g".into(), deduplication_id: "d".into(), body: "junk".into() };
    rig.backend().queues.send(Queue::DeadLetters, &junk).await.unwrap();
    rig.receive(Queue::DeadLetters).await;
    on(rig.stack.url(), "dlq replay --all")
        .await
        .assert_fails_saying("1 left, because they are on their way");
    on(rig.stack.url(), "dlq show --all --body").await.assert_fails_saying("1 more were not seen");
}

#[tokio::test]
async fn one_tenants_letters_are_listed_exactly_over_several_pages() {
    let rig = with_letters(&["T1"], &[]).await;
    let mut letter = rig.dead_letters().await.remove(0);
    for (tenant, count) in [("T0", 3), ("T10", 3), ("T2", 130), ("T21", 3)] {
        letter.event.tenant = format!("slack:{tenant}").parse().unwrap();
        for _ in 0..count {
            letter.ticket = rig.backend().new_ticket(rig.now());
            let shelf = Shelf::DeadLetters.open(rig.backend(), rig.deployment().deadline());
            shelf.put(&letter, &letter.body).await.unwrap();
        }
    }
    for (filter, expected) in [
        ("slack:T1", 1),
        ("slack:T2", 130),
        ("slack:T3", 0),
        ("slack:T0 --tenant slack:t0 --tenant slack:T21", 6),
    ] {
        assert_eq!(count(&rig, &format!("dlq list --tenant {filter}")).await, expected, "{filter}");
    }
    assert_eq!(count(&rig, "dlq list").await, 140);
    assert_kept(&rig, 140).await;
}

#[tokio::test]
async fn replay_waits_for_room_and_does_not_chase_what_dies_again() {
    let rig = with_letters(&["T1"; 25], &[]).await;
    on(rig.stack.url(), "limit set fleet 3").await;
    rig.probe.fail([Failure::permanent("still broken")]);
    assert_eq!(on(rig.stack.url(), "dlq replay --all --json").await.json()["done"], 25);
    rig.settle().await;
    assert_eq!(rig.probe.attempts(), [1; 25]);
    assert_kept(&rig, 1).await;
}

#[tokio::test]
async fn what_the_gate_refuses_stays_with_the_mend_named() {
    let rig = with_letters(&["T1", "T1", "T2"], &[]).await;
    on(rig.stack.url(), "close").await;
    on(rig.stack.url(), "dlq replay --all")
        .await
        .assert_fails_saying("3 left, because the gate refused it (closed): run `tidegate open`");
    on(rig.stack.url(), "open").await;
    on(rig.stack.url(), "limit set per-tenant 1").await;
    rig.probe.hold();
    let ran = on(rig.stack.url(), "dlq replay --all --wait 500ms").await;
    ran.assert_fails_saying("longer --wait");
    assert_eq!(ran.stdout, "2 replayed.");
    assert_kept(&rig, 1).await;
}

#[tokio::test]
async fn an_interrupted_replay_leaves_the_rest_and_a_second_finishes_the_job() {
    tidegate_tests::process::let_children_hear_hang_ups();
    for signal in ["INT", "HUP"] {
        interrupt_a_replay(signal).await;
    }
}

async fn interrupt_a_replay(signal: &str) {
    let rig = with_letters(&["T1"; 30], &[("BACKLOG_SHARES", "off")]).await;
    on(rig.stack.url(), "limit set fleet 12").await;
    rig.probe.hold();
    let mut first = spawn(&["dlq", "replay", "--all", "--local", port_of(rig.stack.url())], &[]);
    rig.probe.started.reaches(12).await;
    first.signal(signal);
    assert!(!first.exit().await.success() && first.output().contains("interrupted"));
    assert_kept(&rig, 18).await;

    rig.probe.let_go();
    assert!(on(rig.stack.url(), "dlq replay --all").await.success);
    rig.settle().await;
    let runs = rig.probe.started.all();
    assert_eq!(
        (runs.len(), HashSet::<&str>::from_iter(runs.iter().map(|run| run.id())).len()),
        (30, 30)
    );
}

#[tokio::test]
async fn the_start_of_an_id_takes_a_letter_only_if_it_names_one_event() {
    let rig = with_letters(&["T11", "T11", "T12", "T13"], &[]).await;
    on(rig.stack.url(), "dlq drop slack:T11/").await.assert_fails_saying("more than one event");
    on(rig.stack.url(), "dlq drop slack:T12").await.assert_fails_saying("--tenant");
    on(rig.stack.url(), "dlq drop app_mention").await.assert_fails_saying("more than one event");
    assert_eq!(on(rig.stack.url(), "dlq show slack:T11/").await.stdout, "");
    assert_kept(&rig, 4).await;
    assert_eq!(count(&rig, "dlq show slack:t12/").await, 1);
    let id = on(rig.stack.url(), "dlq list slack:T13/ --json").await.json()[0]["id"].take();
    let id = id.as_str().unwrap();
    assert_eq!(count(&rig, &format!("dlq list {id} {}", &id[..20])).await, 1);

    let dropped = on(rig.stack.url(), &format!("dlq drop slack:T12/A {}", &id[..20])).await;
    assert_eq!(dropped.stdout, "2 dropped.");
    assert_kept(&rig, 2).await;
}

#[tokio::test]
async fn letters_that_were_over_a_rate_are_picked_by_tenant_and_by_reason() {
    let rig = with_letters(&["T1", "T1", "T1", "T2"], &[("TENANT_RATE", "1/d")]).await;
    assert_eq!(count(&rig, "dlq list").await, 4);
    assert_eq!(count(&rig, "dlq list --tenant slack:t1").await, 3);
    assert_eq!(count(&rig, "dlq list --tenant slack:T2").await, 1);
    assert_eq!(count(&rig, "dlq list --reason over_rate").await, 2);
}
