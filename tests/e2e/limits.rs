use futures::{StreamExt, stream};
use tidegate_cli::local::faults::Fault;
use tidegate_runtime::ports::Queue;
use tidegate_tests::fixtures::{draft, edited, fixture, mention};
use tidegate_tests::rig::Rig;
use tidegate_tests::samples::Sample;

fn counts(tenants: &[(&str, u64)]) -> Vec<(String, u64)> {
    tenants.iter().map(|(tenant, count)| (tenant.to_string(), *count)).collect()
}

#[tokio::test]
async fn hundreds_of_racing_deliveries_never_exceed_the_limit() {
    for limit in [1, 10, 100] {
        let rig = Rig::ingress_only(&[("MAX_DETACHED", &limit.to_string())]).await;
        let deliveries = stream::iter(0..300).map(async |_| rig.status(&mention("T1")).await);
        let statuses: Vec<_> = deliveries.buffer_unordered(20).collect().await;
        let admitted = statuses.iter().filter(|status| **status == 200).count() as u64;
        assert_eq!(
            (admitted, rig.in_flight().await, rig.depth(Queue::Main).await),
            (limit, limit, limit)
        );
    }
}

#[tokio::test]
async fn instances_that_share_nothing_but_the_table_keep_to_both_limits() {
    let rig =
        Rig::ingress_only(&[("MAX_DETACHED", "100"), ("MAX_DETACHED_PER_TENANT", "60")]).await;
    let racers = (0..240).map(async |number| {
        let webhook = mention(if number % 4 == 0 { "T2" } else { "T1" });
        // Dated ahead, so that a slow machine does not run out of a delivery's time.
        let arrived = rig.deployment().deadline();
        rig.ingress().answer(rig.signed(&webhook, rig.now()), arrived).await.status()
    });
    let statuses: Vec<_> = stream::iter(racers).buffer_unordered(40).collect().await;
    assert_eq!(statuses.iter().filter(|status| **status == 200).count(), 100);
    let reasons = std::collections::BTreeSet::from_iter(rig.rejections());
    assert_eq!(Vec::from_iter(reasons), ["global_limit", "tenant_limit"]);
    assert_eq!(rig.tenants().await, counts(&[("slack:T1", 60), ("slack:T2", 40)]));
}

#[tokio::test]
async fn tenant_counters_are_exact_in_flight_and_gone_afterwards() {
    let rig =
        Rig::start(&[("MAX_DETACHED_PER_TENANT", "2"), ("TENANT_LIMITS", " Slack:tbig = 3 ,")])
            .await;
    rig.probe.hold();
    for (tenant, sent) in [("T1", 4), ("T2", 1), ("TBIG", 4)] {
        for _ in 0..sent {
            rig.post(&mention(tenant)).await;
        }
    }
    assert_eq!(rig.tenants().await, counts(&[("slack:T1", 2), ("slack:T2", 1), ("slack:TBIG", 3)]));
    assert_eq!((rig.in_flight().await, rig.rejections()), (6, vec!["tenant_limit".to_owned(); 3]));
    rig.settle().await;
    assert_eq!(rig.tenants().await, []);
}

#[tokio::test]
async fn the_empty_tenant_is_counted_and_one_id_on_two_adapters_is_two_tenants() {
    let rig = Rig::ingress_only(&[("MAX_DETACHED_PER_TENANT", "1")]).await;
    for status in [200, 503] {
        for id in ["", "same"] {
            assert_eq!(rig.status(&mention(id)).await, status);
            assert_eq!(rig.status(&draft(id).build(Sample::LinearComment)).await, status);
        }
    }
    let expected = counts(&[("linear:", 1), ("linear:same", 1), ("slack:", 1), ("slack:same", 1)]);
    assert_eq!(rig.tenants().await, expected);
}

#[tokio::test]
async fn slack_connect_is_charged_to_the_installing_tenant() {
    let rig = Rig::ingress_only(&[("MAX_DETACHED_PER_TENANT", "9")]).await;
    rig.admit(&fixture("slack-event-connect-channel.json")).await;
    rig.admit(&fixture("slack-block-actions-modal-connect.form")).await;
    assert_eq!(rig.tenants().await, counts(&[("slack:T0HERON001", 2)]));
    let without_installation =
        edited(&mention("T7"), |it| it["authorizations"][0]["team_id"] = ().into());
    rig.admit(&without_installation).await;
    assert_eq!(rig.tenants().await[1], ("slack:T7".to_owned(), 1));
}

#[tokio::test]
async fn admitting_takes_one_write_and_one_send_or_two_writes_with_a_tenant_limit() {
    for (ceiling, expected) in
        [("0", &["acquire", "SendMessage"][..]), ("5", &["acquire", "acquire", "SendMessage"])]
    {
        let rig =
            Rig::ingress_only(&[("BACKLOG_SHARES", "off"), ("MAX_DETACHED_PER_TENANT", ceiling)])
                .await;
        rig.admit(&mention("T1")).await;
        assert_eq!(rig.wire.steps(), expected);
    }
}

#[tokio::test]
async fn a_flooding_tenant_is_rejected_by_reads_and_never_touches_the_global_counter() {
    let rig = Rig::ingress_only(&[("MAX_DETACHED_PER_TENANT", "1")]).await;
    rig.admit(&mention("T1")).await;
    rig.wire.calls.take();
    for _ in 0..3 {
        assert_eq!(rig.status(&mention("T1")).await, 503);
    }
    assert_eq!(rig.wire.steps(), ["acquire", "BatchGetItem", "BatchGetItem"]);
    assert!(rig.wire.calls.all().iter().all(|call| !call.request.to_string().contains("global")));
}

#[tokio::test]
async fn a_throttled_acquire_tries_other_shards_but_never_the_same_one() {
    let rig = Rig::ingress_only(&[("MAX_DETACHED", "480")]).await;
    rig.wire.always(&["acquire"], Fault::Throttle);
    assert_eq!(rig.status(&mention("T1")).await, 503);
    let acquires = rig.wire.calls.take().into_iter().filter(|call| call.step == "acquire");
    let keys: Vec<_> = acquires.map(|call| call.request["Key"].to_string()).collect();
    assert_eq!((keys.len(), std::collections::HashSet::<&String>::from_iter(&keys).len()), (6, 6));
    assert_eq!(rig.rejections(), ["store_unavailable"]);
}
