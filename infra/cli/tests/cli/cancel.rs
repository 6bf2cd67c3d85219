//! `cancel`, and `block`, which cancels too.

use std::sync::Arc;

use serde_json::json;
use tidegate_cli::local::faults::Fault;
use tidegate_runtime::store::Shelf;
use tidegate_tests::app::{App, Reply};
use tidegate_tests::fixtures::{edited, mention};
use tidegate_tests::rig::Rig;
use tidegate_tests::{eventually, port_of};
use tokio::sync::Notify;

use crate::{Ran, on, spawn};

#[tokio::test]
async fn one_event_is_cancelled_whether_or_not_a_worker_has_taken_it_in() {
    let rig = Rig::ingress_only(&[]).await;
    let (url, [stored, queued, spared]) = (rig.stack.url(), [0; 3].map(|_| mention("T1")));
    on(url, "pause").await;
    rig.admit(&stored).await;
    rig.work().await;
    for event in [&queued, &queued.retried(1), &spared] {
        rig.admit(event).await;
    }
    let [stored, queued, spared] = [stored, queued, spared].map(|it| rig.summary(&it));
    for (words, said) in [
        (format!("cancel {}", spared.id), "pass --yes"),
        ("cancel --tenant slack:T1".into(), "pass --yes"),
        ("cancel app_mention --yes".into(), "matches 3 events"),
        ("cancel EvNOSUCH --yes".into(), "no event matches"),
    ] {
        on(url, &words).await.assert_fails_saying(said);
    }
    let said = on(url, &format!("cancel {} --yes", stored.id)).await.stdout;
    assert_eq!(said, format!("Cancelled {}.", stored.id));
    assert!(on(url, &format!("cancel {} -y", queued.source_id.unwrap())).await.success);
    rig.resume().await;
    rig.work().await;
    assert_eq!(rig.logs.outcomes(), ["cancelled", "cancelled", "duplicate", "handled"]);

    let again = on(url, &format!("cancel {}", spared.id)).await;
    assert!(again.success && again.stdout.contains("already ended as handled"), "{}", again.stdout);
}

#[tokio::test]
async fn a_run_that_is_under_way_is_stopped() {
    let (rig, event) = (Rig::start(&[]).await, mention("T1"));
    rig.probe.hold();
    rig.admit(&event).await;
    rig.probe.started.reaches(1).await;
    let cancel = format!("cancel {} --yes --json", rig.summary(&event).id);
    assert_eq!(on(rig.stack.url(), &cancel).await.json()["cancelled"]["running"], 1);
    eventually("its end", async || rig.logs.outcomes() == ["cancelled"]).await;
}

#[tokio::test]
async fn parked_events_are_cancelled_one_at_a_time_or_with_their_tenants_work() {
    let rig = Rig::ingress_only(&[("MAX_DETACHED_PER_TENANT", "1")]).await;
    let (url, parked) = (rig.stack.url(), mention("T1").retried(3));
    on(url, "pause").await;
    for event in [&mention("T1"), &parked, &mention("T1").retried(3), &mention("T2")] {
        rig.admit(event).await;
    }
    rig.work().await;
    let cancel = format!("cancel {} --yes --json", rig.summary(&parked).id);
    assert_eq!(on(url, &cancel).await.json()["cancelled"]["parked"], 1);
    assert_eq!(on(url, &cancel).await.json()["ended"], "cancelled");
    assert_eq!(
        on(url, "cancel --tenant slack:t1 --yes --json").await.json()["cancelled"],
        json!({ "waiting": 1, "running": 0, "parked": 1 })
    );
    rig.resume().await;
    rig.work().await;
    assert!(rig.shelved(Shelf::Parked).await.is_empty());
    let ran = Vec::from_iter(rig.probe.started.all().iter().map(|it| it.tenant().to_string()));
    assert_eq!(ran, ["slack:T2"]);
}

#[tokio::test]
async fn a_block_cancels_what_was_admitted_and_what_a_stale_instance_still_admits() {
    let rig = Rig::ingress_only(&[]).await;
    let (url, stale) = (rig.stack.url(), rig.ingress());
    let admit = async || stale.answer(rig.signed(&mention("T1"), rig.now()), rig.now()).await;
    admit().await;
    // The instance goes by what it last read for as long as it cannot read the overrides.
    rig.wire.disturb(|call| (call.request["Key"]["pk"]["S"] == "control").then_some(Fault::Fail));
    let block = spawn(&["block", "slack:T1", "--json", "--local", port_of(url)], &[]);
    let is_marked = async || rig.items("events").iter().any(|it| it.get("cancelled").is_some());
    eventually("the first cancel", is_marked).await;
    admit().await;
    assert_eq!(Ran::of(block).await.json()["cancelled"]["waiting"], 2);
    rig.wire.heal();
    rig.work().await;
    assert_eq!(rig.logs.outcomes(), ["cancelled"; 2]);
}

#[tokio::test]
async fn a_block_holds_and_says_so_when_its_cancel_fails() {
    let rig = Rig::ingress_only(&[]).await;
    rig.admit(&mention("T1")).await;
    let events = &rig.deployment().resources.events_table;
    rig.deployment().aws.dynamodb().delete_table().table_name(events).send().await.unwrap();
    let ran = on(rig.stack.url(), "block slack:T1 --json").await;
    assert!(ran.stderr.contains("slack:T1 is blocked, but its work may not"), "{}", ran.stderr);
    assert_eq!(
        json!([ran.json()["blocked"], ran.json()["cancelled"]]),
        json!([["slack:T1"], null])
    );
}

#[tokio::test]
async fn a_mention_is_cancelled_with_its_twin() {
    let (rig, event) = (Rig::start(&[]).await, mention("T1"));
    rig.probe.hold();
    rig.admit(&event).await;
    rig.admit(&edited(&event, |it| it["event"]["type"] = "message".into())).await;
    rig.probe.started.reaches(1).await;
    eventually("their intake", async || rig.items("schedule").len() == 3).await;
    let time = rig.summary(&event).id.as_str().rsplit('/').next().unwrap().to_owned();
    let found = on(rig.stack.url(), &format!("cancel {time} --yes --json")).await.json();
    assert_eq!(found["cancelled"], json!({ "waiting": 1, "running": 1, "parked": 0 }));
    eventually("their ends", async || rig.logs.outcomes() == ["cancelled"; 2]).await;
}

#[tokio::test]
async fn a_cancelled_run_whose_app_answers_last_and_fails_leaves_no_letter() {
    let cue = Arc::new(Notify::new());
    let app = App::replying([Reply::status(400).on_cue(cue.clone())]).await;
    let rig = Rig::start(&[("SLACK_TARGET", &app.url)]).await;
    rig.admit(&mention("T1")).await;
    app.seen.reaches(1).await;
    assert!(on(rig.stack.url(), "cancel --tenant slack:T1 --yes").await.success);
    cue.notify_one();
    rig.settle().await;
    assert_eq!((rig.logs.outcomes(), rig.dead_letter_count().await), (vec!["cancelled".into()], 0));
}
