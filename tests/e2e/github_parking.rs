//! GitHub never retries, so what finds no room is parked. The simulation has an hour of that.

use serde_json::json;
use tidegate_cli::local::faults::Fault;
use tidegate_cli::ops::Webhook;
use tidegate_runtime::store::Shelf;
use tidegate_tests::fixtures::draft;
use tidegate_tests::github::SECRET;
use tidegate_tests::rig::Rig;
use tidegate_tests::samples::Sample;

fn issue(tenant: &str) -> Webhook {
    draft(tenant).build(Sample::GithubIssue)
}

async fn assert_all_run(rig: &Rig, count: usize) {
    rig.wire.heal();
    for _ in 0..count {
        rig.work().await;
        rig.sweep().await;
    }
    rig.work().await;
    assert_eq!((rig.probe.started.count(), rig.in_flight().await), (count, 0));
}

#[tokio::test]
async fn a_full_gate_answers_202_and_that_is_no_failed_answer() {
    let rig = Rig::ingress_only(&[SECRET, ("MAX_DETACHED", "1"), ("PARK_AT_RETRY", "off")]).await;
    assert_eq!([rig.status(&issue("7")).await, rig.status(&issue("7")).await], [200, 202]);
    assert_eq!(rig.logs.named("parked")[0]["FailedAnswers"], 0);
    assert_all_run(&rig, 2).await;
}

#[tokio::test]
async fn either_of_dynamodb_and_sqs_is_enough_to_keep_an_event() {
    for (is_dynamodb_down, is_sqs_down, status) in
        [(true, false, 202), (false, true, 202), (true, true, 503)]
    {
        let rig = Rig::ingress_only(&[SECRET]).await;
        rig.wire.disturb(move |call| match call.step.as_str() {
            "SendMessage" => is_sqs_down.then_some(Fault::Throttle),
            _ => is_dynamodb_down.then_some(Fault::Throttle),
        });
        assert_eq!(rig.status(&issue("7")).await, status);
        assert_all_run(&rig, usize::from(status == 202)).await;
    }
}

#[tokio::test]
async fn a_tenant_may_have_ten_thousand_parked_and_each_that_leaves_makes_room_for_one() {
    let rig = Rig::ingress_only(&[SECRET, ("ADMISSION", "closed")]).await;
    for _ in 0..2 {
        assert_eq!(rig.status(&issue("7")).await, 202);
    }
    rig.work().await;
    // As if all but one of the rest had come.
    let item = json!({ "pk": { "S": "parked_numbers" }, "sk": { "S": "github:7" }, "newest": { "N": "9999" } });
    let put = serde_json::from_value(json!({ "TableName": "schedule", "Item": item })).unwrap();
    rig.stack.engines().database.put_item(put).unwrap();
    let statuses = async || {
        [
            rig.status(&issue("7")).await,
            rig.status(&issue("7")).await,
            rig.status(&issue("8")).await,
        ]
    };
    assert_eq!(statuses().await, [202, 503, 202]);

    let shelf = Shelf::Parked.open(rig.backend(), rig.deployment().deadline());
    shelf.remove(&rig.shelved(Shelf::Parked).await[0]).await.unwrap();
    assert_eq!(statuses().await, [202, 503, 202]);
    assert_eq!(rig.rejections(), ["parking_limit"; 2]);
}

#[tokio::test]
async fn a_service_that_hangs_leaves_time_to_ask_the_other() {
    for is_sqs_hanging in [false, true] {
        let rig = Rig::ingress_only(&[SECRET]).await;
        let hang = Fault::Delay(tidegate_tests::PATIENCE);
        rig.wire
            .disturb(move |call| ((call.step == "SendMessage") == is_sqs_hanging).then_some(hang));
        assert_eq!(rig.status(&issue("7")).await, 202);
        assert_all_run(&rig, 1).await;
    }
}
