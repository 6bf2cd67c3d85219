//! That what an operator does takes effect.

use tidegate_runtime::model::Plan;
use tidegate_runtime::ports::Queue;

use crate::engine::{self, EVENTS};
use crate::faults::{self, CallKind, Fault};
use crate::scenario::{Behaviour, LimitChange, Scenario, ms};
use crate::scheduling::all_handled;
use crate::single_faults::mention_at;
use crate::traffic::{Traffic, seconds};
use crate::{check, require};

#[test]
fn paused_work_is_back_within_five_seconds_and_other_tenants_go_on() {
    for whom in [None, Some("slack:TA0")] {
        for end in [45, 50, 55, 60, 600].map(seconds) {
            let traffic = Traffic::new(0)
                .add("TA", 1, 10, seconds(0)..seconds(5), seconds(20))
                .add("TB", 1, 1, seconds(41)..seconds(41), ms(10));
            let mut scenario = traffic.through(2);
            scenario.pause = Some((whom.map(|it| it.parse().unwrap()), seconds(5)..end));
            let ending = all_handled(&scenario);
            let resumed =
                ending.successes().filter(|call| call.tenant == "TA0" && call.started > end);
            let back = resumed.map(|call| call.started - end).min();
            require(
                back.is_some_and(|it| it < seconds(5)),
                "Pause",
                format!("work was back after {back:?}"),
            );
            require(
                (ending.wait("TB", 1.0) < 1.0) == whom.is_some(),
                "Pause",
                "the wrong tenant was held",
            );
        }
    }
}

/// No other event's step comes to start it.
#[test]
fn a_lone_paused_event_is_back_within_five_seconds_however_long_it_has_waited() {
    for (seed, end) in (0..).zip([11, 11, 11, 12, 12, 15, 35, 75, 11 * 3600].map(seconds)) {
        let mut scenario =
            Traffic::new(0).add("T", 1, 1, seconds(10)..seconds(10), ms(10)).through(2);
        scenario.set("DETACH_TIMEOUT", "12h");
        let ending = all_handled(&Scenario { seed, pause: Some((None, ms(0)..end)), ..scenario });
        let back = ending.calls_to_app[0].started - end;
        require(back < seconds(5), "Pause", format!("it was back after {back:?}"));
    }
}

/// Its offer is held back until the pause has begun.
#[test]
fn an_event_that_has_its_permit_still_heeds_a_pause() {
    let scenario = Scenario {
        pause: Some((None, seconds(1)..seconds(60))),
        duplicates_one_in: None,
        ..Scenario::new(2, 0, vec![mention_at(0, &[])])
    };
    let calls = check(&scenario, "a prompt offer").calls;
    let call = calls.iter().position(|kind| *kind == CallKind::Poll(Queue::Runs)).unwrap();
    let faults = faults::Plan::Single { call, fault: Fault::Throttled { lasting: false } };
    let started = all_handled(&Scenario { faults, ..scenario }).calls_to_app[0].started;
    require(started > seconds(60), "Pause", format!("it started at {started:?}"));
}

#[test]
fn more_workers_are_used_at_once() {
    let scenario = Traffic::new(0).add("T", 1, 3, ms(0)..seconds(1), seconds(200)).through(1);
    let wait = all_handled(&Scenario { workers_change: Some((seconds(10), 3)), ..scenario })
        .wait("T", 1.0);
    require(wait < 15.0, "Permits", format!("an event waited {wait} s"));
}

/// More than any of the limits below allows, for four minutes.
fn steady_flood() -> Scenario {
    Traffic::new(0).add("T", 4, 240, seconds(0)..seconds(240), seconds(20)).through(50)
}

/// The checker judges each slot and each start by the value in force.
#[test]
fn a_lowered_limit_takes_effect_whether_it_is_live_or_deployed() {
    for (is_live, limit, ceiling) in [(true, 6, 20), (false, 6, 20), (true, 100, 1)] {
        let mut scenario = steady_flood();
        scenario.set("MAX_DETACHED", 100);
        scenario.set("MAX_DETACHED_PER_TENANT", 20);
        scenario.limit_change = Some(LimitChange { at: seconds(40), limit, ceiling, is_live });
        let rejected = check(&scenario, "the lowered limit").rejected("T");
        require(rejected > 50, "Bound", format!("only {rejected} were rejected"));
    }
}

#[test]
fn fewer_workers_take_effect() {
    let ending = check(
        &Scenario { workers_change: Some((seconds(40), 3)), ..steady_flood() },
        "fewer workers",
    );
    let busy = ending.workers("T", seconds(100)..seconds(240));
    require((2.5..=3.0).contains(&busy), "Permits", format!("{busy:.1} of 3 were busy"));
}

#[test]
fn a_tenants_own_limit_beats_its_plans_backlog_which_beats_the_ceiling() {
    let plan = Plan { backlog: Some(3), ..Plan::default() };
    let mut scenario = Traffic::new(0).add("T", 3, 30, ms(0)..seconds(5), seconds(60)).through(50);
    scenario.plans = ["slack:T0", "slack:T1"].map(|tenant| (tenant.parse().unwrap(), plan)).into();
    scenario.set("TENANT_LIMITS", "slack:T0=5");
    scenario.set("MAX_DETACHED_PER_TENANT", 2);
    let ending = check(&scenario.each_from_another_person(), "the ceilings");
    let admitted = ["T0", "T1", "T2"].map(|tenant| 10 - ending.rejected(tenant));
    require(admitted == [5, 3, 2], "Bound", format!("{admitted:?} were admitted"));
}

/// Otherwise `explain` would call the event dead while its replay waits.
#[test]
fn a_replay_is_noted_on_its_events_record() {
    check(&Scenario::new(1, 0, vec![mention_at(0, &[Behaviour::FailForGood])]), "the replay");
    let is_noted = engine::items(EVENTS)
        .iter()
        .flat_map(|item| item.0.keys())
        .any(|name| name.starts_with("replay#"));
    require(is_noted, "Explain", "the replay is not on record");
}

#[test]
fn a_large_backlog_is_resumed_at_once() {
    let traffic = Traffic::new(0)
        .add("T", 100, 100, seconds(10)..seconds(20), ms(0))
        .always(100, Behaviour::Succeed(seconds(200)));
    let mut scenario = Scenario {
        pause: Some((None, ms(0)..seconds(30))),
        duplicates_one_in: None,
        ..traffic.through(100)
    };
    scenario.report_back("10m");
    let busy = all_handled(&scenario).workers("T", seconds(45)..seconds(46));
    require(busy > 99.0, "Pause", format!("{busy} were running 15 s later"));
}

/// Four hundred tenants are ten times what one look at a pool weighs.
#[test]
fn the_sweeper_makes_up_for_a_lost_announcement() {
    for (seed, tenants) in (0..).zip([1, 400, 400]) {
        let traffic =
            Traffic::new(seed).add("T", tenants, tenants, seconds(5)..seconds(15), ms(10));
        let scenario = Scenario {
            seed,
            pause: Some((None, ms(0)..seconds(30))),
            duplicates_one_in: None,
            ..traffic.through(2)
        };
        let calls = check(&scenario, "the announcement").calls.into_iter().enumerate();
        // Each pool has one.
        let announcements = calls.filter(|(_, kind)| *kind == CallKind::Poll(Queue::Steps)).take(2);
        let first_starts = announcements.map(|(call, _)| {
            let faults = faults::Plan::Single { call, fault: Fault::Redrive };
            all_handled(&Scenario { faults, ..scenario.clone() }).calls_to_app[0].started
        });
        let latest = first_starts.max().unwrap();
        assert!(latest > seconds(35), "the announcement was not lost");
        require(latest < seconds(70), "Pause", format!("the first run began at {latest:?}"));
    }
}
