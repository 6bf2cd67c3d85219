//! Telling the app's trouble from an event's own.

use crate::scenario::{Behaviour, Downtime, Scenario, ms};
use crate::traffic::{Traffic, seconds};
use crate::{check, require};

const FAIL: Behaviour = Behaviour::Fail(std::time::Duration::from_millis(10));

#[test]
fn a_lone_event_that_gets_500_stops_at_max_attempts() {
    let ending = check(
        &Traffic::new(0).add("T", 1, 1, ms(0)..ms(0), ms(0)).always(1, FAIL).through(50),
        "the lone event",
    );
    let seen = (ending.failed_calls(), ending.dead_letters());
    require(seen == (3, 1), "Progress", format!("its runs and dead letters were {seen:?}"));
}

#[test]
fn forty_events_outlast_an_outage_of_any_kind() {
    for behaviour in [Behaviour::Refuse, Behaviour::AskToWait, Behaviour::Unreachable, FAIL] {
        for tenants in [1, 40] {
            let mut scenario =
                Traffic::new(0).add("T", tenants, 40, ms(0)..ms(2000), seconds(1)).through(50);
            scenario.downtimes.push(Downtime::outage(seconds(0)..seconds(200), behaviour));
            let ending = check(&scenario, "the outage");
            let (dead, wait) = (ending.dead_letters(), ending.wait("T", 1.0));
            require(
                dead == 0 && wait < 260.0,
                "Progress",
                format!("{behaviour:?} left {dead} dead letters, and a wait of {wait} s"),
            );
        }
    }
}

#[test]
fn an_event_that_is_always_refused_while_others_succeed_spends_its_attempts() {
    let traffic = Traffic::new(0).add("T", 1, 200, seconds(0)..seconds(400), seconds(2)).add(
        "T",
        1,
        1,
        ms(0)..ms(0),
        ms(0),
    );
    let ending = check(&traffic.always(1, Behaviour::Refuse).through(50), "the refused event");
    let seen = (ending.failed_calls(), ending.dead_letters());
    require(
        seen.0 < 12 && seen.1 == 1,
        "Progress",
        format!("its runs and dead letters were {seen:?}"),
    );
}

/// The bad ones are taken for an outage.  A good one waits for a probe or two.
#[test]
fn a_handful_of_bad_events_do_not_stall_the_good_ones() {
    for behaviour in [FAIL, Behaviour::Refuse] {
        for (bad, tenants, first_good) in
            [(5, 1, 12), (10, 1, 3), (7, 3, 12), (6, 6, 12), (7, 1, 200)]
        {
            // Tenants take turns at probing, so each one's refused event may have to fail once first.
            let is_slow = behaviour == Behaviour::Refuse && tenants > 3;
            let first_good = seconds(if is_slow { 45 } else { first_good });
            let traffic = Traffic::new(0)
                .add("T", 1, 1, first_good..first_good, seconds(2))
                .add("T", tenants + 1, 10, first_good..seconds(600), seconds(2))
                .add("T", tenants, bad, ms(0)..seconds(2), ms(0));
            let mut scenario = traffic.always(bad as usize, behaviour).through(50);
            scenario.set("DETACH_TIMEOUT", "15m");
            let wait = check(&scenario, "the bad events").wait("T", 1.0);
            let what = format!(
                "a good event waited {wait} s behind {bad} of {behaviour:?} from {tenants}"
            );
            require(wait < 20.0, "Progress", what);
        }
    }
}

/// Four of the five fail before the fifth makes it an outage, and so spend an attempt.
#[test]
fn a_good_event_does_not_wait_once_each_bad_one_has_failed() {
    for arrival in [10, 15, 25].map(seconds) {
        let traffic = Traffic::new(0).add("T", 1, 1, arrival..arrival, seconds(2)).add(
            "T",
            1,
            5,
            ms(0)..seconds(2),
            ms(0),
        );
        let mut scenario = traffic.always(5, FAIL).through(50);
        scenario.set("DETACH_TIMEOUT", "10m");
        let wait = check(&scenario, "the bad events").wait("T", 1.0);
        require(
            wait < 1.0,
            "Progress",
            format!("a good event that came at {arrival:?} waited {wait} s"),
        );
    }
}

#[test]
fn one_broken_tenant_slows_no_other_on_an_idle_fleet() {
    let traffic = Traffic::new(0).add("TWELL", 1, 20, seconds(100)..seconds(100), seconds(20)).add(
        "TBROKEN",
        1,
        20,
        seconds(0)..seconds(90),
        ms(0),
    );
    let mut scenario: Scenario = traffic.always(20, Behaviour::AskToWait).through(50);
    scenario.set("DETACH_TIMEOUT", "10m");
    let wait = check(&scenario, "the broken tenant").wait("TWELL", 1.0);
    require(wait < 1.0, "Scheduler", format!("another tenant waited {wait} s"));
}

/// Nothing succeeds between the first one's probe and the second one's failure.
#[test]
fn a_tenant_that_breaks_beside_one_that_is_held_slows_no_other() {
    let traffic = Traffic::new(0)
        .add("TSLOW", 1, 10, seconds(0)..seconds(0), seconds(150))
        .add("TQUICK", 1, 1, seconds(3)..seconds(3), seconds(1))
        .add("TWELL", 1, 10, seconds(50)..seconds(50), seconds(20))
        .add("THELD", 1, 1, seconds(2)..seconds(2), ms(0))
        .add("TBROKEN", 1, 1, seconds(45)..seconds(45), ms(0));
    let mut scenario = traffic.always(2, Behaviour::Refuse).through(50);
    scenario.set("DETACH_TIMEOUT", "10m");
    let wait = check(&scenario, "the second broken tenant").wait("TWELL", 1.0);
    require(wait < 1.0, "Scheduler", format!("another tenant waited {wait} s"));
}

#[test]
fn an_app_that_hangs_is_held_after_one_round() {
    let mut scenario = Traffic::new(0).add("T", 1, 60, ms(0)..seconds(60), seconds(1)).through(20);
    scenario.downtimes.push(Downtime::outage(seconds(0)..seconds(900), Behaviour::Hang));
    let ending = check(&scenario, "the hang");
    let (calls, dead) = (ending.count_of("run Hang"), ending.dead_letters());
    require(
        calls <= 24 && dead == 0,
        "Progress",
        format!("{calls} calls hung, and {dead} events died"),
    );
}

#[test]
fn an_app_that_asks_for_an_hour_and_is_back_in_a_minute_loses_nothing() {
    let mut scenario = Traffic::new(0).add("T", 1, 10, ms(0)..ms(10), seconds(1)).through(20);
    scenario.downtimes.push(Downtime::outage(seconds(0)..seconds(60), Behaviour::AskToWait));
    scenario.asked_wait = seconds(3600);
    let ending = check(&scenario, "the long wait");
    require(ending.dead_letters() == 0, "Progress", "an event died of a long Retry-After");
}
