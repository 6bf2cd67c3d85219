use std::time::Duration;

use tidegate::{Bot, Failure};
use tidegate_runtime::ports::Queue;
use tidegate_runtime::worker::Worker;
use tidegate_tests::fixtures::mention;
use tidegate_tests::meter::Meter;
use tidegate_tests::rig::{Rig, Settings, instance};

/// Admits `events` for one tenant, then ends each with `result`. No sweeper runs, since it can
/// race a worker to an empty tenant item and add a delete of its own.
async fn write_units(
    settings: Settings<'_>,
    tenant: &str,
    events: u32,
    result: Result<(), Failure>,
) -> f64 {
    let meter = Meter::default();
    let tap = meter.clone();

    let rig = Rig::build(None, settings, |builder| {
        builder.ingress_only().interpose(move |engines| tap.around(engines))
    })
    .await;
    for _ in 0..events {
        rig.admit(&mention(tenant)).await;
    }
    let bot = Bot::new(move |_| std::future::ready(result.clone()));
    let worker = instance(rig.deployment(), bot, |engines| meter.around(engines), Worker::new);
    for _ in 0..events.div_ceil(10) {
        for message in rig.receive(Queue::Main).await {
            worker.invoke(Queue::Main, &message, rig.now() + Duration::from_secs(300)).await;
        }
    }
    assert_eq!((rig.in_flight().await, rig.tenants().await), (0, vec![]));
    meter.take().write_units
}

fn limited_to([limit, ceiling]: [&str; 2]) -> [(&str, &str); 2] {
    [("MAX_DETACHED", limit), ("MAX_DETACHED_PER_TENANT", ceiling)]
}

#[tokio::test]
async fn an_event_that_need_not_wait_costs_nine_under_the_fair_scheduler_or_twelve_with_a_cap() {
    for (cap, units) in [("0", 9.0), ("2", 12.0)] {
        let settings = [("SCHEDULER", "fair"), ("MAX_RUNNING_PER_TENANT", cap)];
        assert_eq!(write_units(&settings, &"T".repeat(500), 1, Ok(())).await, units);
    }
}

#[tokio::test]
async fn a_handled_event_costs_four_write_units_or_seven_with_a_tenant_limit() {
    for (limits, units) in
        [(["1", "0"], 4.0), (["10240", "0"], 4.0), (["1", "1"], 7.0), (["10240", "10240"], 7.0)]
    {
        assert_eq!(write_units(&limited_to(limits), "T1", 1, Ok(())).await, units, "at {limits:?}");
    }
}

#[tokio::test]
async fn full_shards_long_names_and_long_errors_still_cost_one_unit_a_write() {
    let failure = Failure::permanent("x".repeat(5000));
    let units = write_units(&limited_to(["48", "48"]), &"T".repeat(500), 48, Err(failure)).await;
    // The tenant's item is deleted only once, at the end.
    assert_eq!(units, 48.0 * 6.0 + 1.0);
}

#[tokio::test]
async fn a_rate_costs_two_more_write_units_and_three_when_its_window_opens() {
    assert_eq!(write_units(&[("TENANT_RATE", "9/d")], "T1", 5, Ok(())).await, 5.0 * 6.0 + 1.0);
}

#[tokio::test]
async fn a_short_message_costs_two_more_write_units_under_burst() {
    let settings = [("STRATEGY", "burst"), ("DEBOUNCE_INTERVAL", "1ms")];
    assert_eq!(write_units(&settings, "T1", 1, Ok(())).await, 6.0);
}
