use tidegate::Failure;
use tidegate_tests::fixtures::mention;
use tidegate_tests::meter::Meter;
use tidegate_tests::rig::Rig;

async fn metered(settings: &[(&str, &str)]) -> (Rig, Meter) {
    let meter = Meter::default();
    let tap = meter.clone();
    (
        Rig::build(None, settings, |builder| builder.interpose(move |engines| tap.around(engines)))
            .await,
        meter,
    )
}

#[tokio::test]
async fn a_handled_event_costs_four_write_units_or_seven_with_a_tenant_limit() {
    for (limit, ceiling, units) in
        [("1", "0", 4.0), ("10240", "0", 4.0), ("1", "1", 7.0), ("10240", "10240", 7.0)]
    {
        let (rig, meter) =
            metered(&[("MAX_DETACHED", limit), ("MAX_DETACHED_PER_TENANT", ceiling)]).await;
        rig.admit(&mention("T1")).await;
        rig.settle().await;
        assert_eq!(meter.take().write_units, units, "at limits of {limit} and {ceiling}");
    }
}

#[tokio::test]
async fn full_shards_long_names_and_long_errors_still_cost_one_unit_a_write() {
    let (rig, meter) = metered(&[("MAX_DETACHED", "48"), ("MAX_DETACHED_PER_TENANT", "48")]).await;
    rig.probe.hold();
    rig.probe.fail([Failure::permanent("x".repeat(5000))]);
    for _ in 0..48 {
        rig.admit(&mention(&"T".repeat(500))).await;
    }
    rig.settle().await;
    // The tenant's item is deleted only once, at the end.
    assert_eq!(meter.take().write_units, 48.0 * 6.0 + 1.0);
}
