//! The scheduler over the wire. The simulation has its timing and its faults.

use std::time::Duration;

use futures::future::join_all;
use serde_json::{Value, json};
use tidegate::{Bot, Event, Failure};
use tidegate_cli::local::faults::Fault;
use tidegate_runtime::config::{Purpose, Settings};
use tidegate_runtime::ports::Queue;
use tidegate_runtime::store::{Change, Overrides};
use tidegate_runtime::worker::Worker;
use tidegate_tests::app::{App, Reply, closed_port};
use tidegate_tests::eventually;
use tidegate_tests::fixtures::{draft, mention, mention_by};
use tidegate_tests::rig::{Rig, instance};
use tidegate_tests::samples::Sample;

async fn status(rig: &Rig) -> Value {
    json!(rig.deployment().status().await.unwrap())
}

async fn shows(rig: &Rig, running: u32, waiting: u32) {
    eventually(&format!("{running} running and {waiting} waiting"), async || {
        let status = status(rig).await;
        status["running"] == running && status["waiting"] == waiting
    })
    .await;
}

#[tokio::test]
async fn an_event_that_may_not_start_leaves_its_queue_and_waits_in_line_for_a_runs_end() {
    let rig = Rig::start(&[("MAX_RUNNING_PER_TENANT", "1")]).await;
    rig.probe.hold();
    rig.admit(&mention("T1")).await;
    rig.probe.started.reaches(1).await;
    rig.admit(&mention("T1")).await;
    eventually("its message to go", async || {
        rig.wire.count("join line") > 0 && rig.depth(Queue::Main).await == 0
    })
    .await;
    assert_eq!((rig.probe.started.count(), rig.wire.back_offs()), (1, vec![]));
    rig.settle().await;
    assert_eq!(rig.probe.attempts(), [1, 1]);
    let left = [rig.items("schedule"), rig.items("bodies")].concat();
    assert!(
        left.iter().all(|it| it["pk"]["S"] == "permits#main" && it["held"]["N"] == "0"),
        "{left:?}"
    );
}

#[tokio::test]
async fn a_quiet_tenant_and_a_command_start_beside_a_flood() {
    let rig = Rig::start(&[("WORKER_CONCURRENCY", "4")]).await;
    rig.probe.hold();
    let flood = Vec::from_iter((0..12).map(|_| mention("TFLOOD")));
    join_all(flood.iter().map(|it| rig.admit(it))).await;
    shows(&rig, 3, 9).await;
    rig.admit(&mention("TQUIET")).await;
    rig.admit(&draft("TFLOOD").build(Sample::SlackCommand)).await;
    shows(&rig, 5, 9).await;
    let tenants = status(&rig).await["tenants"].clone();
    let told = |at: usize| {
        json!(["tenant", "running", "waiting", "paused", "held"].map(|it| &tenants[at][it]))
    };
    assert_eq!(
        [told(0), told(1)],
        [json!(["slack:TFLOOD", 4, 9, false, false]), json!(["slack:TQUIET", 1, 0, false, false])]
    );
    rig.settle().await;
    assert_eq!(rig.probe.attempts(), [1; 14]);
}

#[tokio::test]
async fn one_tenant_gets_four_fifths_of_the_backlog_and_its_own_ceiling_still_holds() {
    let rig = Rig::ingress_only(&[
        ("MAX_DETACHED", "50"),
        ("BACKLOG_SHARES", "on"),
        ("TENANT_LIMITS", "slack:T2=2"),
    ])
    .await;
    for (tenant, count) in [("T1", 42), ("T2", 3), ("T3", 1)] {
        for person in 0..count {
            rig.post(&mention_by(tenant, &format!("U{person}"))).await;
        }
    }
    assert_eq!(Vec::from_iter(rig.tenants().await.into_iter().map(|it| it.1)), [40, 2, 1]);
    assert_eq!(rig.rejections(), ["fair_share", "fair_share", "tenant_limit"]);
}

#[tokio::test]
async fn more_workers_are_put_to_use_without_a_run_ending() {
    let rig = Rig::start(&[("WORKER_CONCURRENCY", "1")]).await;
    rig.probe.hold();
    for _ in 0..3 {
        rig.admit(&mention("T1")).await;
    }
    shows(&rig, 1, 2).await;
    rig.deployment().change(Change::Workers(Some(3))).await.unwrap();
    rig.probe.started.reaches(3).await;
    rig.settle().await;
    assert_eq!(rig.logs.outcomes(), ["handled"; 3]);
}
#[tokio::test]
async fn a_prompt_429_502_or_503_spends_no_attempt_and_a_500_does() {
    let runs = async |status| {
        let app = App::replying([status, 200].map(Reply::status)).await;
        let rig = Rig::start(&[("SLACK_TARGET", &app.url)]).await;
        rig.admit(&mention("T1")).await;
        rig.settle().await;
        app.attempts()
    };
    assert_eq!(join_all([429, 502, 503, 500].map(runs)).await, [[1, 1], [1, 1], [1, 1], [1, 2]]);
}
#[tokio::test]
async fn a_target_that_cannot_be_reached_is_waited_for() {
    let (socket, url) = closed_port();
    let rig = Rig::start(&[("SLACK_TARGET", &url), ("MAX_ATTEMPTS", "1")]).await;
    rig.admit(&mention("T1")).await;
    eventually("a hold", async || status(&rig).await["tenants"][0]["held"] == true).await;
    let app = axum::serve(socket.listen(8).unwrap(), axum::Router::new().fallback(async || ()));
    tokio::select! { _ = app.into_future() => {}, () = rig.settle() => {} }
    assert_eq!(rig.logs.outcomes(), ["handled"]);
}

#[tokio::test]
async fn retry_after_holds_its_own_event_and_no_other() {
    let rig = Rig::ingress_only(&[]).await;
    rig.probe.fail([Failure::retry_after(Duration::from_secs(200), "rate limited")]);
    for _ in 0..2 {
        rig.admit(&mention("T1")).await;
        rig.work().await;
    }
    assert_eq!((rig.probe.started.count(), rig.logs.outcomes().len()), (2, 1));
    assert!(rig.wire.timers().contains(&200), "{:?}", rig.wire.timers());
}
#[tokio::test]
async fn three_events_in_trouble_apply_the_brake_and_a_success_ends_the_outage() {
    let rig = Rig::ingress_only(&[]).await;
    rig.probe.fail([0; 3].map(|_| Failure::retry_after(Duration::from_secs(200), "rate limited")));
    for _ in 0..3 {
        rig.admit(&mention("T1")).await;
        rig.work().await;
    }
    let found = rig.sweep().await.schedule;
    assert_eq!((found.running, found.held_tenants, rig.logs.named("held").len()), (0, 1, 1));
    rig.admit(&mention("T1")).await;
    eventually("its recovery", async || {
        rig.work().await;
        rig.logs.named("recovered").len() == 1
    })
    .await;
    assert_eq!(status(&rig).await["tenants"][0]["held"], false);
}
#[tokio::test]
async fn a_pause_holds_runs_and_neither_admission_nor_stops() {
    let rig = Rig::ingress_only(&[]).await;
    rig.change(Change::Pause(Some("slack:t1".parse().unwrap()), true)).await;
    for webhook in [mention("T1"), mention("T2"), draft("T1").build(Sample::SlackStop)] {
        rig.admit(&webhook).await;
    }
    rig.work().await;
    assert_eq!((rig.probe.started.count(), rig.in_flight().await), (2, 1));
}

/// It read the overrides before the pause, was frozen, and now cannot read them again.
#[tokio::test]
async fn a_thawed_worker_trusts_old_overrides_for_seconds_and_not_for_an_hour() {
    for (frozen_for, runs) in [(10, 1), (3600, 0)] {
        let rig = Rig::ingress_only(&[]).await;
        rig.admit(&mention("T1")).await;
        let (worker, read_at) = (rig.worker(), rig.now() - Duration::from_secs(frozen_for));
        worker.limits().adopt(&Overrides::default(), read_at).await;
        rig.change(Change::Pause(None, true)).await;
        rig.wire.always(&["overrides"], Fault::Fail);
        rig.work_with(&worker).await;
        assert_eq!(rig.probe.started.count(), runs, "after {frozen_for} s");
    }
}

#[tokio::test]
async fn events_that_were_admitted_before_their_platform_was_turned_off_still_run() {
    let rig = Rig::ingress_only(&[("WORKER_CONCURRENCY", "1")]).await;
    for tenant in ["T1", "T1", "T2"] {
        rig.admit(&mention(tenant)).await;
    }
    let mut variables = rig.deployment().variables.clone();
    variables.set("SLACK_SIGNING_SECRET", "");
    let settings = Settings::parse(&variables, Purpose::Worker).unwrap();
    let bot = Bot::new(async |_: Event| {
        // Long enough for the others to join the line.
        tokio::time::sleep(Duration::from_millis(300)).await;
        Ok(())
    });
    let worker = instance(
        rig.deployment(),
        bot,
        |engines| engines,
        |backend, _, dispatcher| Worker::new(backend, settings.into(), dispatcher),
    );
    rig.work_with(&worker).await;
    assert_eq!((rig.logs.named("run_ended").len(), rig.in_flight().await), (3, 0));
}
