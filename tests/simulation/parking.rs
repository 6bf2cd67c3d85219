//! How fast, and in what order, the sweeper admits a backlog of parked events.

use std::time::Duration;

use tidegate_tests::samples::Sample;

use crate::scenario::{Behaviour, Planned, Scenario, ms};
use crate::traffic::seconds;
use crate::world::AppCall;
use crate::{check, require};

/// Events that are parked in this order while the gate is closed. It opens before the first sweep.
fn parked(limit: u32, ceiling: u32, tenants: Vec<String>, run: Duration) -> Scenario {
    let event = |(number, tenant): (u64, String)| Planned {
        runs: vec![Behaviour::Succeed(run)],
        ..Planned::new(Sample::SlackMention, &tenant, ms(5000 + 40 * number), 0)
    };
    let mut scenario = Scenario {
        shut: Some((None, ms(0)..seconds(55))),
        // A call then takes 10 ms on average.
        longest_trip: ms(9),
        replays_at_last: false,
        ..Scenario::new(limit, ceiling, (0..).zip(tenants).map(event).collect())
    };
    scenario.set("PARK_AT_RETRY", 1);
    scenario
}

fn one_after_another(tenants: usize, each: usize) -> Vec<String> {
    (0..tenants * each).map(|number| format!("T{}", number / each)).collect()
}

/// Every event's run, in the order admitted.
fn admissions(scenario: &Scenario) -> Vec<AppCall> {
    let ending = check(scenario, "the parked backlog");
    let events = scenario.events.len();
    assert_eq!((ending.count_of("unparked"), ending.calls_to_app.len()), (events as u64, events));
    let mut calls = ending.calls_to_app;
    calls.sort_by_key(|it| it.admitted);
    calls
}

fn require_a_minute(least: f64, scenario: &Scenario) {
    let calls = admissions(scenario);
    let span = calls[calls.len() - 1].admitted - calls[0].admitted;
    let rate = calls.len() as f64 * 60.0 / span.as_secs_f64();
    println!("{rate:.0} parked events admitted in a minute");
    require(rate >= least, "Parking", format!("{rate:.0} are admitted in a minute, not {least}"));
}

#[test]
fn ten_thousand_parked_events_are_admitted_in_a_minute() {
    require_a_minute(10_000.0, &parked(1024, 100, one_after_another(10, 30), ms(10)));
}

#[test]
fn a_tenants_parked_conversations_are_admitted_side_by_side() {
    require_a_minute(
        5000.0,
        &parked(1024, 100, one_after_another(1, 100), ms(10)).each_from_another_person(),
    );
}

#[test]
fn a_tenant_at_its_ceiling_has_parked_events_admitted_as_fast_as_it_runs_them() {
    // Two runs of two seconds at a time are 60 a minute.
    require_a_minute(45.0, &parked(1024, 2, one_after_another(1, 30), seconds(2)));
}

#[test]
fn tenants_take_turns_at_the_room_that_a_full_fleet_frees() {
    for limit in [1, 3] {
        let calls = admissions(&parked(limit, 0, one_after_another(5, 20), seconds(2)));
        for tenant in one_after_another(5, 1) {
            let turns = calls[..25].iter().filter(|it| it.tenant == tenant).count();
            require(
                (4..=6).contains(&turns),
                "Parking",
                format!("{tenant} has {turns} of 25 turns"),
            );
        }
    }
}

#[test]
fn the_same_tenants_are_not_first_in_every_sweep() {
    // One slot, which comes free between sweeps, and so one admission in each.
    let mut scenario = parked(1, 0, one_after_another(4, 8), seconds(57));
    scenario.set("HANDLER_TIMEOUT", "58s");
    scenario.set("WORKER_TIMEOUT", "70s");
    let calls = admissions(&scenario);
    let is_shared = calls[..8].iter().any(|it| it.tenant != "T0");
    require(is_shared, "Parking", "the first tenant to be parked has every turn");
}

#[test]
fn a_conversations_parked_events_are_admitted_in_the_order_parked() {
    let mut scenario = parked(1024, 0, one_after_another(1, 60), ms(10));
    scenario.events.iter_mut().for_each(|it| it.draft.conversation = Some(1));
    scenario.events.iter_mut().zip(0..).for_each(|(it, at)| it.deliveries[0] += ms(200 * at));
    let mut calls = admissions(&scenario);
    calls.sort_by_key(|it| it.started);
    // Their ids end in their times.
    require(calls.is_sorted_by_key(|it| &it.event), "Order", "a parked event overtook another");
}
