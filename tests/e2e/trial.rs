//! `ADMISSION=observe`, and `golden/v1.5`, which has what a trial and a replay store.

use std::time::Duration;

use serde_json::json;
use tidegate_cli::local::faults::Fault;
use tidegate_runtime::model::Admission;
use tidegate_runtime::store::Change;
use tidegate_tests::fixtures::{draft, mention, mention_by};
use tidegate_tests::rig::Rig;
use tidegate_tests::samples::Sample;

use crate::formats::store;

const OBSERVE: (&str, &str) = ("ADMISSION", "observe");

fn reasons(rig: &Rig) -> Vec<String> {
    let lines = rig.logs.named("would_reject");
    lines.iter().map(|line| line["reason"].as_str().unwrap().to_owned()).collect()
}

#[tokio::test]
async fn a_trial_logs_just_what_an_open_gate_refuses_and_runs_it_all() {
    for shares in ["off", "on"] {
        let limits =
            [("MAX_DETACHED", "10"), ("MAX_DETACHED_PER_TENANT", "6"), ("BACKLOG_SHARES", shares)];
        let tenants = [["T1"; 8], ["T2"; 8], ["T3"; 8], ["T4"; 8]].concat();
        let mentions =
            || tenants.iter().zip(0..).map(|(it, person)| mention_by(it, &format!("U{person}")));
        let open = Rig::ingress_only(&limits).await;
        for mention in mentions() {
            open.post(&mention).await;
        }
        let refused = open.rejections();

        let trial = Rig::start(&[&limits[..], &[OBSERVE]].concat()).await;
        trial.probe.hold();
        for mention in mentions() {
            trial.admit(&mention).await;
        }
        let status = trial.deployment().status().await.unwrap();
        assert_eq!((reasons(&trial).len(), &reasons(&trial)[0]), (refused.len(), &refused[0]));
        assert_eq!((status.in_flight, status.excess), (10, 22));
        assert_eq!(
            status.tenants.iter().map(|it| it.in_flight + it.excess.unwrap()).max(),
            Some(8)
        );
        trial.settle().await;
        assert_eq!(trial.logs.outcomes(), ["handled"; 32]);
        assert!(trial.shards().await.iter().all(|it| !it.scope.is_a_tenants()));
    }
}

#[tokio::test]
async fn the_live_switch_starts_and_ends_a_trial_and_a_block_holds_throughout() {
    let rig = Rig::ingress_only(&[("MAX_DETACHED", "1")]).await;
    rig.admit(&mention("T1")).await;
    rig.change(Change::Block("slack:T2".parse().unwrap(), true)).await;
    for (admission, status) in [(Admission::Observe, 200), (Admission::Open, 503)] {
        rig.deployment().set_admission(admission).await.unwrap();
        assert_eq!(rig.ask_afresh(&mention("T1")).await.status(), status);
        rig.ask_afresh(&mention("T2")).await;
    }
    assert_eq!(rig.logs.outcomes(), ["admission-rejected", "blocked", "blocked"]);
    let line = &rig.logs.named("would_reject")[0];
    assert_eq!(
        json!([line["reason"], line["WouldReject"], line["outcome"]]),
        json!(["global_limit", 1, null])
    );
    assert_eq!(rig.deployment().overrides().await.unwrap().admission, None);
}

#[tokio::test]
async fn a_trial_admits_what_it_cannot_count_and_any_number_of_stops() {
    let rig = Rig::ingress_only(&[OBSERVE]).await;
    for _ in 0..13 {
        rig.admit(&draft("T1").build(Sample::SlackStop)).await;
    }
    rig.wire.always(&["acquire"], Fault::Throttle);
    rig.admit(&mention("T1")).await;
    rig.wire.heal();
    assert_eq!(reasons(&rig), ["stop_limit", "store_unavailable"]);
    rig.work().await;
    assert_eq!(rig.logs.outcomes(), ["handled"; 14]);
}

#[tokio::test]
async fn a_stored_trial_still_admits_and_its_counter_is_still_swept() {
    let rig = Rig::ingress_only(&[]).await;
    store(&rig, "counters", "v1.5/counters.json");
    assert_eq!(rig.deployment().status().await.unwrap().excess, 1);
    let sweep = rig.sweep().await;
    assert_eq!((sweep.swept, sweep.excess), (1, 0));
    for _ in 0..2 {
        assert_eq!(rig.ask_afresh(&mention("T1")).await.status(), 200);
    }
    assert_eq!(reasons(&rig), ["global_limit"]);
    assert_eq!(rig.sweep().await.excess, 1);
}

#[tokio::test]
async fn a_stored_replay_is_still_found_by_its_ticket_and_seen_to_wait() {
    let rig = Rig::ingress_only(&[]).await;
    store(&rig, "events", "v1.5/events.json");
    let query = "03bb2cc3d80000000000000000002222".parse().unwrap();
    let explained = rig.deployment().explain(&query, Duration::ZERO, drop).await.unwrap();
    let history = &explained.records[0];
    let steps = Vec::from_iter(history.timeline.iter().map(|it| &*it.step));
    assert_eq!((&history.outcome, steps), (&None, vec!["ended", "replayed"]));
}
