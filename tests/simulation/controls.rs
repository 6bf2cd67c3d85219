//! That what an operator does takes effect.

use tidegate_runtime::model::Plan;

use crate::engine::{self, EVENTS};
use crate::faults::{self, CallKind, Fault};
use crate::known_faults::SLOW_RESUME;
use crate::scenario::{Behaviour, LimitChange, Scenario, ms};
use crate::scheduling::all_handled;
use crate::single_faults::mention_at;
use crate::traffic::{Traffic, seconds};
use crate::{check, check_past, require};

pub fn paused_work_comes_back(scheduler: &str) {
    for whom in [None, Some("slack:TA0")] {
        for end in [45, 50, 55, 60, 600].map(seconds) {
            let traffic = Traffic::new(0)
                .add("TA", 1, 10, seconds(0)..seconds(5), seconds(20))
                .add("TB", 1, 1, seconds(41)..seconds(41), ms(10));
            let mut scenario = traffic.through(2);
            scenario.pause = Some((whom.map(|it| it.parse().unwrap()), seconds(5)..end));
            scenario.set("SCHEDULER", scheduler);
            let ending = all_handled(&scenario);
            let resumed =
                ending.successes().filter(|call| call.tenant == "TA0" && call.started > end);
            let back = resumed.map(|call| call.started - end).min();
            require(
                back.is_some_and(|it| it < seconds(30)),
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

pub fn long_pause() -> Scenario {
    let mut scenario = Traffic::new(0).add("T", 1, 1, seconds(10)..seconds(10), ms(10)).through(2);
    scenario.pause = Some((None, seconds(0)..seconds(11 * 3600)));
    scenario.set("DETACH_TIMEOUT", "12h");
    scenario
}

pub fn a_long_pause_is_outlasted(scheduler: &str) {
    let mut scenario = long_pause();
    scenario.set("SCHEDULER", scheduler);
    let handled =
        check_past(&scenario, &[&SLOW_RESUME], "the long pause").count_of("outcome handled");
    require(handled == 1, "Progress", "the paused event was not handled");
}

#[test]
fn paused_work_is_back_within_thirty_seconds_and_other_tenants_go_on() {
    paused_work_comes_back("fair");
}

/// No other message comes back to wake it.
#[test]
fn a_lone_paused_event_is_back_within_thirty_seconds() {
    for end in [15, 35, 75].map(seconds) {
        let scenario = Traffic::new(0).add("T", 1, 1, seconds(10)..seconds(10), ms(10)).through(2);
        let ending = all_handled(&Scenario { pause: Some((None, ms(0)..end)), ..scenario });
        let back = ending.calls_to_app[0].started - end;
        require(back < seconds(30), "Pause", format!("it was back after {back:?}"));
    }
}

/// It reads that the run is going on, and so does not ask for a turn. By its claim the run has failed.
#[test]
fn a_second_receipt_that_comes_as_the_run_fails_still_heeds_a_pause() {
    let events = vec![mention_at(0, &[Behaviour::Fail(seconds(8))])];
    let scenario =
        Scenario { pause: Some((None, seconds(1)..seconds(30))), ..Scenario::new(2, 0, events) };
    let calls = check(&scenario, "one receipt").calls;
    let call = calls.iter().position(|kind| *kind == CallKind::Poll).unwrap();
    for delay in (8000..8500).step_by(10) {
        let faults = faults::Plan::Single { call, fault: Fault::Redeliver(ms(delay)) };
        check(&Scenario { faults, ..scenario.clone() }, "two receipts");
    }
}

#[test]
fn a_pause_of_eleven_hours_does_not_use_up_the_receives() {
    a_long_pause_is_outlasted("fair");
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
    let ending = check(&scenario, "the ceilings");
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
