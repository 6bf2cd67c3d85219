//! The fair scheduler over the wire. The simulation has its timing and its faults.

use std::time::Duration;

use futures::future::join_all;
use serde_json::{Value, json};
use tidegate::Failure;
use tidegate_cli::internal::Sample;
use tidegate_runtime::ports::Queue;
use tidegate_runtime::store::Change;
use tidegate_tests::app::{App, Reply, closed_port};
use tidegate_tests::eventually;
use tidegate_tests::fixtures::{draft, mention};
use tidegate_tests::rig::Rig;

const FAIR: (&str, &str) = ("SCHEDULER", "fair");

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
async fn a_message_that_may_not_start_hides_joins_its_line_and_is_woken_by_a_runs_end() {
    let rig = Rig::ingress_only(&[FAIR, ("MAX_RUNNING_PER_TENANT", "1")]).await;
    rig.probe.hold();
    rig.admit(&mention("T1")).await;
    let second = async {
        rig.probe.started.reaches(1).await;
        rig.admit(&mention("T1")).await;
        rig.wire.calls.take();
        rig.work().await;
        let steps = rig.wire.steps();
        assert_eq!(
            steps[steps.len() - 4..],
            ["ChangeMessageVisibility", "join line", "standing", "Query"]
        );
        assert!((90..=120).contains(&rig.wire.back_offs()[0]));
        rig.probe.let_go();
    };
    tokio::join!(rig.work(), second);
    rig.work().await;
    assert_eq!((rig.probe.attempts(), rig.in_flight().await), (vec![1, 1], 0));
    let request = serde_json::from_value(json!({ "TableName": "schedule" })).unwrap();
    let left = json!(rig.stack.engines().database.scan(request).unwrap().items);
    assert_eq!(
        left,
        json!([{ "pk": { "S": "permits#main" }, "sk": { "S": "shard#0" }, "v": { "N": "1" } }])
    );
}

#[tokio::test]
async fn a_quiet_tenant_and_a_command_start_beside_a_flood() {
    let rig = Rig::start(&[FAIR, ("WORKER_CONCURRENCY", "4")]).await;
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
    let rig =
        Rig::ingress_only(&[FAIR, ("MAX_DETACHED", "50"), ("TENANT_LIMITS", "slack:T2=2")]).await;
    for (tenant, count) in [("T1", 42), ("T2", 3), ("T3", 1)] {
        for _ in 0..count {
            rig.post(&mention(tenant)).await;
        }
    }
    assert_eq!(Vec::from_iter(rig.tenants().await.into_iter().map(|it| it.1)), [40, 2, 1]);
    assert_eq!(rig.rejections(), ["fair_share", "fair_share", "tenant_limit"]);
}

#[tokio::test]
async fn more_workers_are_put_to_use_without_a_run_ending() {
    let rig = Rig::ingress_only(&[FAIR, ("WORKER_CONCURRENCY", "1")]).await;
    rig.probe.hold();
    for _ in 0..3 {
        rig.admit(&mention("T1")).await;
    }
    let raise = async {
        eventually("two in line", async || rig.wire.count("standing") >= 2).await;
        rig.deployment().change(Change::Workers(Some(3))).await.unwrap();
        tokio::join!(rig.work(), async {
            rig.probe.started.reaches(3).await;
            rig.probe.let_go();
        });
    };
    tokio::join!(rig.work(), raise);
    assert_eq!(rig.logs.outcomes(), ["handled"; 3]);
}

#[tokio::test]
async fn a_429_and_a_503_spend_no_attempt_and_under_fifo_they_do() {
    for (scheduler, attempts) in [("fair", [1, 1, 1]), ("fifo", [1, 2, 3])] {
        let app = App::replying([429, 503, 200].map(Reply::status)).await;
        let rig = Rig::start(&[("SCHEDULER", scheduler), ("SLACK_TARGET", &app.url)]).await;
        rig.admit(&mention("T1")).await;
        rig.settle().await;
        assert_eq!(
            (app.attempts(), rig.logs.outcomes()),
            (attempts.into(), vec!["handled".to_owned()])
        );
        let changes = [rig.logs.named("held").len(), rig.logs.named("recovered").len()];
        assert_eq!(changes, [usize::from(scheduler == "fair"); 2]);
    }
}

#[tokio::test]
async fn a_target_that_cannot_be_reached_is_waited_for() {
    let (socket, url) = closed_port();
    let rig = Rig::start(&[FAIR, ("SLACK_TARGET", &url), ("MAX_ATTEMPTS", "1")]).await;
    rig.admit(&mention("T1")).await;
    eventually("a hold", async || status(&rig).await["tenants"][0]["held"] == true).await;
    let app = axum::serve(socket.listen(8).unwrap(), axum::Router::new().fallback(async || ()));
    tokio::select! { _ = app.into_future() => {}, () = rig.settle() => {} }
    assert_eq!(rig.logs.outcomes(), ["handled"]);
}

#[tokio::test]
async fn retry_after_holds_the_tenant_and_no_other() {
    let rig = Rig::ingress_only(&[FAIR]).await;
    rig.probe.fail([Failure::retry_after(Duration::from_secs(200), "rate limited")]);
    for tenant in ["T1", "T1", "T2"] {
        rig.admit(&mention(tenant)).await;
        rig.work().await;
    }
    let ran = Vec::from_iter(rig.probe.started.all().iter().map(|it| it.tenant().id().to_owned()));
    assert_eq!((ran, rig.wire.back_offs()[0]), (vec!["T1".to_owned(), "T2".to_owned()], 200));
    let found = rig.sweep().await.schedule.unwrap();
    assert_eq!((found.running, found.held_tenants), (0, 1));
}

#[tokio::test]
async fn the_newest_untried_event_is_the_probe() {
    let rig = Rig::ingress_only(&[FAIR]).await;
    rig.probe.fail([Failure::retry_after(Duration::from_secs(4), "rate limited")]);
    let events = Vec::from_iter((0..8).map(|_| mention("T1")));
    rig.admit(&events[0]).await;
    rig.work().await;
    for event in &events[1..] {
        rig.admit(event).await;
    }
    eventually("a probe", async || {
        rig.work().await;
        rig.probe.started.count() > 1
    })
    .await;
    assert_eq!(rig.probe.started.all()[1].id(), rig.summary(&events[7]).id.as_str());
}

#[tokio::test]
async fn a_pause_holds_runs_and_neither_admission_nor_stops() {
    for scheduler in ["fifo", "fair"] {
        let rig = Rig::ingress_only(&[("SCHEDULER", scheduler)]).await;
        rig.change(Change::Pause(Some("slack:t1".parse().unwrap()), true)).await;
        for webhook in [mention("T1"), mention("T2"), draft("T1").build(Sample::SlackStop)] {
            rig.admit(&webhook).await;
        }
        rig.work().await;
        assert_eq!((rig.probe.started.count(), rig.wire.back_offs()), (1, vec![20]));
        rig.invoke_worker(Queue::Stops).await;
        assert_eq!((rig.probe.started.count(), rig.in_flight().await), (2, 1));
    }
}
