//! What it costs to look for a slot in a limit of many shards, and whether a free one is found.

use std::time::Duration;

use tidegate_tests::samples::Sample;

use crate::scenario::{Behaviour, Planned, Scenario, ms};
use crate::traffic::seconds;
use crate::world::Ending;
use crate::{check, require};

/// Five a second, from `start` on. Each is its tenant's only one, so no share holds any back.
fn deliveries(count: u32, start: Duration, run: Duration) -> impl Iterator<Item = Planned> {
    (0..count).map(move |number| Planned {
        runs: vec![Behaviour::Succeed(run)],
        ..Planned::new(
            Sample::SlackMention,
            &format!("T{}", start.as_secs() + u64::from(number)),
            start + ms(200) * number,
            0,
        )
    })
}

fn at_one_instance(limit: u32, events: Vec<Planned>) -> Scenario {
    let mut scenario = Scenario {
        ingress_instances: 1,
        platforms_retry: false,
        replays_at_last: false,
        ..Scenario::new(limit, 0, events)
    };
    scenario.allow_five_minute_runs();
    scenario.set("WORKER_CONCURRENCY", "500");
    scenario
}

fn crowded(count: u32, run: Duration) -> Ending {
    let scenario = at_one_instance(1024, deliveries(count, ms(0), run).collect());
    check(&Scenario { is_crowded: true, ..scenario }, "the crowded gate")
}

fn require_cheap_rejections(ending: &Ending) {
    let each = ending.count_of("shard read") as f64 / ending.count_of("answer busy") as f64;
    require(each <= 3.0, "Cost", format!("a rejection reads {each:.1} shards"));
}

#[test]
fn a_gate_fills_to_its_last_slot_and_then_rejects_at_a_glance() {
    let ending = crowded(400, seconds(200));
    let (room, first) = (ending.count_of("slot left by the crowd"), &ending.answers);
    let filled = first.iter().take_while(|(.., is_accepted)| *is_accepted).count() as u64;
    require(filled == room, "Progress", format!("{filled} of {room} free slots were found"));
    require_cheap_rejections(&ending);
}

#[test]
fn glances_find_the_slots_that_are_freed_under_a_flood() {
    let ending = crowded(600, seconds(20));
    let (possible, admitted) =
        (6 * ending.count_of("slot left by the crowd"), ending.count_of("answer accepted"));
    require(admitted * 10 >= possible * 9, "Progress", format!("{admitted} of {possible} ran"));
    require_cheap_rejections(&ending);
}

#[test]
fn once_a_flood_is_over_an_admission_reads_nothing() {
    let flood = Vec::from_iter(deliveries(160, ms(0), seconds(60)));
    let with_more = flood.iter().cloned().chain(deliveries(20, seconds(200), ms(10))).collect();
    let [flood, with_more] = [flood, with_more]
        .map(|it| check(&at_one_instance(150, it), "the flood").count_of("shard read"));
    require(with_more <= flood + 2, "Cost", format!("{} more shards are read", with_more - flood));
}

#[test]
fn a_tenant_past_its_share_is_rejected_with_few_reads() {
    require_few_reads_past_a_share(Scenario::each_from_another_person);
}

#[test]
fn a_person_past_their_share_is_rejected_with_few_reads() {
    require_few_reads_past_a_share(|one_persons| one_persons);
}

fn require_few_reads_past_a_share(from_whom: fn(Scenario) -> Scenario) {
    let rejected_after = |count| {
        let mut events = Vec::from_iter(deliveries(count, ms(0), seconds(200)));
        for event in &mut events {
            (event.deliveries[0], event.draft.tenant) = (event.deliveries[0] / 10, "T1".into());
        }
        let ending = check(&from_whom(at_one_instance(240, events)), "the flood");
        (ending.count_of("shard read"), ending.count_of("answer busy"))
    };
    let (few, many) = (rejected_after(220), rejected_after(420));
    let each = (many.0 - few.0) as f64 / (many.1 - few.1) as f64;
    require(each <= 2.5, "Cost", format!("a rejection reads {each:.1} shards"));
}

#[test]
fn tenants_that_each_hold_a_slot_of_a_full_fleet_are_rejected_at_a_glance() {
    let with_repeats = |repeats: u32| {
        let mut events = Vec::from_iter(deliveries(150 + repeats, ms(0), seconds(200)));
        for (number, event) in events.iter_mut().enumerate() {
            event.draft.tenant = format!("T{}", number % 150);
        }
        let scenario = at_one_instance(150, events);

        check(&scenario, "the full fleet").count_of("shard read")
    };
    let each = (with_repeats(50) - with_repeats(0)) as f64 / 50.0;
    require(each <= 3.0, "Cost", format!("a rejection reads {each:.1} shards"));
}

/// The promises hold what may be left at rest.
#[test]
fn a_limit_of_a_million_leaves_no_pile_of_empty_items() {
    let scenario = at_one_instance(1_000_000, deliveries(20, ms(0), ms(10)).collect());
    assert_eq!(check(&scenario, "a limit of a million").count_of("outcome handled"), 20);
}

#[test]
fn a_lone_tenant_may_fill_four_fifths_of_the_backlog() {
    let mut events = Vec::from_iter(deliveries(50, ms(0), seconds(200)));
    events.iter_mut().for_each(|it| it.draft.tenant = "T1".into());
    let admitted = check(&at_one_instance(50, events).each_from_another_person(), "the flood")
        .count_of("answer accepted");
    require(admitted == 40, "Scheduler", format!("{admitted} of its events were admitted"));
}

/// The gate has been full, and the few slots that come free are too few for a glance to be sure of.
#[test]
fn quiet_tenants_find_the_room_that_a_flood_is_refused() {
    let mut flood = Vec::from_iter(deliveries(250, seconds(20), seconds(200)));
    flood.iter_mut().for_each(|it| it.draft.tenant = "FLOOD".into());
    let mut quiet = Vec::from_iter(deliveries(40, seconds(30), ms(10)));
    for (number, event) in (0..).zip(&mut quiet) {
        (event.deliveries[0], event.draft.tenant) =
            (seconds(30 + number), format!("QUIET{number}"));
    }
    let events = deliveries(40, ms(0), seconds(10)).chain(flood).chain(quiet).collect();
    let scenario = Scenario { is_crowded: true, ..at_one_instance(1024, events) };
    let rejected = check(&scenario.each_from_another_person(), "the flood").rejected("QUIET");
    require(rejected == 0, "Scheduler", format!("{rejected} quiet tenants were rejected"));
}

/// By their shares alone, so many tenants could take all but one slot between them.
#[test]
fn a_hundred_floods_leave_a_hundredth_of_the_slots_for_quiet_tenants() {
    let mut floods = Vec::from_iter(deliveries(400, ms(0), seconds(200)));
    for (number, event) in (0..).zip(&mut floods) {
        event.draft.tenant = format!("FLOOD{}", number % 100);
    }
    floods.extend(deliveries(2, seconds(100), seconds(200)));
    let rejected = check(&at_one_instance(200, floods), "the floods").rejected("T");
    require(rejected == 0, "Scheduler", "a quiet tenant was rejected");
}
