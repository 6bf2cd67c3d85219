use serde_json::json;
use tidegate::Kind;
use tidegate_cli::local::faults::Fault;
use tidegate_cli::samples::{Draft, Sample};
use tidegate_runtime::store::Change;
use tidegate_tests::eventually;
use tidegate_tests::fixtures::{draft, fixture, in_thread};
use tidegate_tests::rig::Rig;

#[tokio::test]
async fn at_the_limit_a_stop_is_delivered_and_cancels_earlier_messages_but_not_the_next() {
    use Sample::{LinearPrompt, LinearSession, LinearStop, SlackMention, SlackStop};
    for (first, next, stop) in
        [(LinearSession, LinearPrompt, LinearStop), (SlackMention, SlackMention, SlackStop)]
    {
        let rig = Rig::start(&[("MAX_DETACHED", "3"), ("SLACK_EVENTS", "app_mention")]).await;
        let new = |sample| draft("T1").in_conversation(1).build(sample);
        rig.probe.hold();
        for event in [new(first), new(next), draft("T1").build(first)] {
            rig.admit(&event).await;
        }
        rig.probe.started.reaches(2).await;
        assert_eq!(rig.status(&new(next)).await, 503);

        rig.admit(&new(stop)).await;
        eventually("both cancelled", async || {
            rig.logs.outcomes().iter().filter(|it| *it == "cancelled").count() == 2
        })
        .await;
        assert!(matches!(rig.probe.started.reaches(3).await[2].kind(), Kind::Stop));
        rig.admit(&new(next)).await;
        rig.probe.started.reaches(4).await;
        let reads = rig.wire.count("GetItem");
        eventually("more looks for a stop", async || rig.wire.count("GetItem") > reads + 2).await;
        rig.settle().await;
        assert_eq!(
            rig.logs.outcomes(),
            ["admission-rejected", "cancelled", "cancelled", "handled", "handled", "handled"]
        );
    }
}

#[tokio::test]
async fn a_stop_that_the_ingress_could_not_record_is_recorded_by_the_worker() {
    let rig = Rig::start(&[]).await;
    rig.probe.hold();
    rig.admit(&in_thread("T1")).await;
    rig.probe.started.reaches(1).await;
    rig.wire.always(&["stop"], Fault::Fail);
    rig.admit(&draft("T1").in_conversation(1).build(Sample::SlackStop)).await;
    rig.wire.heal();
    eventually("the cancellation", async || rig.logs.outcomes() == ["cancelled"]).await;
}

#[tokio::test]
async fn a_stop_starts_while_commands_hold_every_express_worker() {
    let rig = Rig::start(&[("WORKER_CONCURRENCY", "2")]).await;
    rig.probe.hold();
    for sample in
        [Sample::SlackCommand, Sample::SlackCommand, Sample::SlackCommand, Sample::LinearStop]
    {
        rig.admit(&draft("T1").build(sample)).await;
    }
    assert!(matches!(rig.probe.started.reaches(3).await[2].kind(), Kind::Stop));
}

#[tokio::test]
async fn one_tenant_cannot_use_up_the_stop_slots() {
    let rig = Rig::ingress_only(&[]).await;
    for _ in 0..50 {
        rig.post(&draft("T1").build(Sample::SlackStop)).await;
    }
    assert_eq!(rig.rejections(), ["stop_limit"; 50 - 12]);
    rig.admit(&draft("T2").build(Sample::SlackStop)).await;
}

#[tokio::test]
async fn a_blocked_tenant_can_still_stop_work_and_take_its_access_back() {
    let rig = Rig::start(&[]).await;
    for tenant in ["slack:T0HERON001", "linear:00000000-0000-4000-8000-000000000001"] {
        rig.change(Change::Block(tenant.parse().unwrap(), true)).await;
    }
    for file in [
        "slack-agent-session-stopped.json",
        "slack-app-uninstalled.json",
        "slack-tokens-revoked.json",
        "linear-agent-prompted-stop.json",
        "linear-oauth-app-revoked.json",
        "linear-permission-change.json",
        "slack-app-mention.json",
        "linear-issue-create.json",
    ] {
        assert_eq!(rig.ask_afresh(&fixture(file)).await.status(), 200);
    }
    rig.settle().await;
    assert_eq!(rig.logs.outcomes(), [&["blocked"; 2][..], &["handled"; 6]].concat());
}

#[tokio::test]
async fn a_stop_or_a_message_that_is_dated_ahead_has_no_hold_on_what_comes_later() {
    use Sample::{LinearPrompt, LinearStop, SlackMention, SlackStop};
    for (early, later) in
        [(SlackStop, SlackMention), (LinearStop, LinearPrompt), (SlackMention, SlackMention)]
    {
        let rig = Rig::start(&[("STRATEGY", "queue")]).await;
        let dated = |seconds: u64, sample| {
            Draft::new("T1", rig.now().0 * 1000 + seconds * 1_000_000)
                .in_conversation(1)
                .build(sample)
        };
        rig.probe.hold();
        for seconds_ahead in [100_000_000, 100] {
            rig.admit(&dated(seconds_ahead, early)).await;
        }
        let last = dated(1, later);
        rig.admit(&last).await;
        rig.settle().await;
        assert!(
            rig.probe.started.all().iter().any(|run| run.id() == rig.summary(&last).id.as_str()),
            "{early:?}"
        );
    }
}

#[tokio::test]
async fn a_far_stop_that_an_earlier_release_stored_cancels_nothing_and_gives_way_to_a_true_one() {
    let rig = Rig::start(&[]).await;
    let key = format!("conversation#{}", rig.summary(&in_thread("T1")).conversation.unwrap());
    let item =
        json!({ "pk": { "S": key }, "v": { "N": "1" }, "stopped_at": { "N": "4000000000000000" } });
    let request = serde_json::from_value(json!({ "TableName": "events", "Item": item })).unwrap();
    rig.stack.engines().database.put_item(request).unwrap();
    rig.probe.hold();
    rig.admit(&in_thread("T1")).await;
    rig.probe.started.reaches(1).await;
    rig.admit(&draft("T1").in_conversation(1).build(Sample::SlackStop)).await;
    eventually("the cancellation", async || rig.logs.outcomes() == ["cancelled"]).await;
}
