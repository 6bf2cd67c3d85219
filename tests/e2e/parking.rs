use tidegate_cli::local::faults::Fault;
use tidegate_runtime::model::{Admission, DeathReason};
use tidegate_runtime::ports::Queue;
use tidegate_runtime::store::{Change, Shelf};
use tidegate_tests::fixtures::{draft, mention};
use tidegate_tests::rig::Rig;
use tidegate_tests::samples::Sample;

#[tokio::test]
async fn slacks_last_retry_is_kept_without_a_slot_and_runs_when_there_is_room() {
    let rig = Rig::start(&[("MAX_DETACHED", "1")]).await;
    rig.probe.hold();
    rig.admit(&mention("T1")).await;
    let event = mention("T1");
    for (retry, status) in [(0, 503), (2, 503), (3, 200), (4, 200)] {
        assert_eq!(rig.status(&event.retried(retry)).await, status);
    }
    let are_shelved = async || rig.shelved(Shelf::Parked).await.len() == 2;
    tidegate_tests::eventually("both in the table", are_shelved).await;
    assert_eq!(rig.in_flight().await, 1);
    rig.probe.let_go();
    rig.stack.drain().await.unwrap();
    assert_eq!(rig.probe.started.all()[1].body(), event.body);
    let expected = [
        "admission-rejected",
        "admission-rejected",
        "duplicate",
        "handled",
        "handled",
        "parked",
        "parked",
    ];
    assert_eq!(rig.logs.outcomes(), expected);
}

#[tokio::test]
async fn only_slack_events_are_parked_and_only_from_the_chosen_retry() {
    for (setting, retry, status) in [("1", 1, 200), ("1", 0, 503), ("Off", 9, 503)] {
        let rig = Rig::ingress_only(&[("ADMISSION", "closed"), ("PARK_AT_RETRY", setting)]).await;
        assert_eq!(rig.status(&mention("T1").retried(retry)).await, status);
        for sample in [Sample::SlackClick, Sample::LinearComment] {
            let mut request = rig.signed(&draft("T1").build(sample), rig.now());
            request.headers_mut().insert("x-slack-retry-num", 3.into());
            assert_eq!(rig.send(request).await.status(), 503);
        }
    }
}

#[tokio::test]
async fn a_park_that_cannot_be_confirmed_is_answered_503() {
    let rig = Rig::ingress_only(&[("ADMISSION", "closed")]).await;
    rig.wire.always(&["SendMessage"], Fault::LoseReply);
    let response = rig.post(&mention("T1").retried(3)).await;
    assert_eq!(
        (response.status().as_u16(), &response.body()[..]),
        (503, &b"not confirmed; it may still run"[..])
    );
}

#[tokio::test]
async fn a_full_tenant_holds_up_no_other_and_its_events_wait_for_the_next_sweep() {
    let rig = Rig::ingress_only(&[("MAX_DETACHED_PER_TENANT", "2"), ("ADMISSION", "closed")]).await;
    for tenant in ["T1", "T1", "T1", "T1", "T2", "T3"] {
        rig.admit(&mention(tenant).retried(3)).await;
    }
    rig.work().await;
    assert_eq!(rig.sweep().await.unparked, 0);
    rig.change(Change::Admission(Some(Admission::Open))).await;
    rig.change(Change::Block("slack:T3".parse().unwrap(), true)).await;
    assert_eq!(rig.sweep().await.unparked, 3);
    let parked = rig.deployment().status().await.unwrap().queues["parked"].waiting;
    assert_eq!((parked, rig.depth(Queue::Parked).await), (2, 0));
    assert_eq!((rig.items("bodies").len(), rig.logs.outcomes()[0].as_str()), (2, "blocked"));
}

#[tokio::test]
async fn an_event_parked_too_long_is_dead_lettered_whole() {
    let rig = Rig::start(&[("ADMISSION", "closed"), ("PARK_TIMEOUT", "1s")]).await;
    let event = mention("T1");
    rig.admit(&event.retried(3)).await;
    tidegate_tests::eventually("its end", async || {
        rig.logs.outcomes() == ["dead-lettered", "parked"]
    })
    .await;
    let letter = rig.dead_letters().await.remove(0);
    assert_eq!(
        (letter.body, letter.death.unwrap().reason),
        (event.body, DeathReason::ParkedTooLong)
    );
}

#[tokio::test]
async fn a_sweep_goes_on_past_a_failed_read_and_tells_the_oldest_parked_events_age() {
    let rig = Rig::start(&[("ADMISSION", "closed")]).await;
    let mut calls = 0;
    rig.wire.disturb(move |call| {
        calls += u32::from(call.request["ExpressionAttributeValues"][":key"]["S"] == "parked");
        (call.request["ExpressionAttributeValues"][":key"]["S"] == "parked" && calls % 2 == 1)
            .then_some(Fault::Fail)
    });
    rig.admit(&mention("T1").retried(3)).await;
    let has_aged = async || {
        rig.logs.named("still_parked").iter().any(|it| it["OldestParked"].as_u64() >= Some(1))
    };
    tidegate_tests::eventually("its age", has_aged).await;
    assert_eq!(rig.logs.named("call_failed").len(), 0);
}
