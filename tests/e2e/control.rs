use tidegate_cli::local::faults::Fault;
use tidegate_runtime::model::Admission;
use tidegate_runtime::store::Change;
use tidegate_tests::eventually;
use tidegate_tests::fixtures::{draft, fixture, mention};
use tidegate_tests::rig::Rig;
use tidegate_tests::samples::Sample;

/// Waits until the running ingress has read the overrides again.
async fn refresh(rig: &Rig) {
    let reads = rig.wire.count("overrides");
    eventually("a new read", async || {
        rig.stack.ingress().limits().in_force(rig.deployment().deadline()).await.unwrap();
        rig.wire.count("overrides") > reads
    })
    .await;
}

#[tokio::test]
async fn overrides_beat_the_variables_until_they_are_unset() {
    let rig = Rig::ingress_only(&[("MAX_DETACHED", "1"), ("TENANT_LIMITS", "slack:T1=9")]).await;
    let tenant = || "slack:t1".parse().unwrap();
    let admitted = async || rig.ask_afresh(&mention("T1")).await.status() == 200;
    rig.change(Change::Global(Some(5))).await;
    rig.change(Change::Tenant(tenant(), Some(2))).await;
    assert_eq!([admitted().await, admitted().await, admitted().await], [true, true, false]);
    rig.change(Change::Tenant(tenant(), None)).await;
    assert!(admitted().await);
    rig.change(Change::Global(None)).await;
    assert!(!admitted().await);
    assert_eq!(rig.rejections(), ["tenant_limit", "global_limit"]);
}

#[tokio::test]
async fn overrides_cost_no_read_per_request_and_the_last_known_hold_when_they_cannot_be_read() {
    let rig = Rig::ingress_only(&[]).await;
    rig.change(Change::Admission(Some(Admission::Closed))).await;
    refresh(&rig).await;
    rig.wire.calls.take();
    for _ in 0..30 {
        assert_eq!(rig.status(&mention("T1")).await, 503);
    }
    assert!(rig.wire.count("overrides") <= 1);

    rig.change(Change::Admission(None)).await;
    rig.wire.always(&["overrides"], Fault::Fail);
    refresh(&rig).await;
    assert_eq!(rig.status(&mention("T1")).await, 503);
    assert_eq!(rig.rejections(), ["closed"; 31]);
    // An instance that has never read them fails closed, but still passes through.
    assert_eq!(rig.ask_afresh(&mention("T1")).await.status(), 503);
    assert_eq!(rig.ask_afresh(&fixture("slack-shortcut.form")).await.status(), 200);

    rig.wire.heal();
    refresh(&rig).await;
    rig.admit(&mention("T1")).await;
}

#[tokio::test]
async fn a_limit_lowered_under_queued_work_stays_lowered_and_the_work_drains() {
    let rig = Rig::start(&[("MAX_DETACHED_PER_TENANT", "10")]).await;
    rig.probe.hold();
    for _ in 0..5 {
        rig.admit(&mention("T1")).await;
    }
    rig.change(Change::Tenant("slack:T1".parse().unwrap(), Some(1))).await;
    assert_eq!(rig.ask_afresh(&mention("T1")).await.status(), 503);
    rig.settle().await;
    rig.sweep().await;
    assert_eq!((rig.probe.returned.count(), rig.tenants().await), (5, vec![]));
    rig.probe.hold();
    for status in [200, 503] {
        assert_eq!(rig.ask_afresh(&mention("T1")).await.status(), status);
    }
}

#[tokio::test]
async fn a_blocked_tenant_that_sends_nearly_everything_fails_no_event_and_each_is_recorded() {
    let rig = Rig::ingress_only(&[]).await;
    rig.change(Change::Block("slack:T1".parse().unwrap(), true)).await;
    refresh(&rig).await;
    for number in 0..100 {
        rig.admit(&mention(if number == 50 { "T2" } else { "T1" }).retried(number % 4)).await;
    }
    assert_eq!(
        (rig.logs.outcomes(), rig.wire.steps()),
        (
            vec!["blocked".to_owned(); 99],
            ["acquire", "acquire", "SendMessage"].map(String::from).into()
        )
    );
    let told = rig.post(&draft("T1").build(Sample::SlackCommand)).await;
    assert!(told.status() == 200 && str::from_utf8(told.body()).unwrap().contains("blocked"));
    assert_eq!(rig.status(&draft("T1").build(Sample::SlackClick)).await, 503);
}

#[tokio::test]
async fn a_closed_gate_still_takes_a_stop() {
    let rig = Rig::start(&[("ADMISSION", "closed")]).await;
    rig.admit(&draft("org").build(Sample::LinearStop)).await;
    rig.settle().await;
    assert_eq!(rig.logs.outcomes(), ["handled"]);
}
