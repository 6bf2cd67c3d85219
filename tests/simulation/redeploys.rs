//! An app that is redeployed under long turns: behind a proxy that hangs up, and as the alarm sees it.

use crate::scenario::{Behaviour, Downtime, ms};
use crate::scheduling::all_handled;
use crate::traffic::{Traffic, seconds};
use crate::world::Ending;
use crate::{check, require};

/// Each of those runs may have begun, so only the outage saves an event's last.
#[test]
fn a_proxy_that_hangs_up_is_an_outage() {
    for (reports_back, minutes) in [(false, 10), (true, 25)] {
        let mut scenario = Traffic::new(0).add("T", 1, 3, ms(0)..ms(2000), seconds(1)).through(50);
        scenario.downtimes.push(Downtime::outage(ms(0)..seconds(minutes * 60), Behaviour::HangUp));
        if reports_back {
            scenario.report_back("60s");
        }
        let dead = check(&scenario, "the proxy").dead_letters();
        require(dead == 0, "Brakes", format!("{minutes} minutes left {dead} dead letters"));
    }
}

/// Eight turns of ten minutes, which come as the app goes down.
fn long_turns_after(down_for: u64, behaviour: Behaviour, reports_back: bool) -> Ending {
    let traffic = Traffic::new(0).add("T", 4, 8, ms(0)..ms(500), ms(0));
    let mut scenario = traffic.always(8, Behaviour::Succeed(seconds(600))).through(50);
    scenario.downtimes.push(Downtime::outage(ms(0)..seconds(down_for), behaviour));
    if reports_back {
        scenario.allow_turns_of_an_hour();
    } else {
        scenario.allow_turns_of_fourteen_minutes();
    }
    all_handled(&scenario)
}

/// Each is hung up on twice or more, and then waits out only its back-off and its lease.
#[test]
fn long_turns_start_together_after_a_proxy_has_hung_up() {
    for (down_for, reports_back) in [(15, false), (90, true)] {
        let wait = long_turns_after(down_for, Behaviour::HangUp, reports_back).wait("T", 1.0);
        let what = format!("a turn waited {wait} s, for {down_for} s of trouble");
        require(wait < (down_for + 75) as f64, "Brakes", what);
    }
}

/// Either of the two may be what kills the app as soon as it starts.
#[test]
fn those_that_are_always_hung_up_on_have_their_last_attempts_apart() {
    let traffic = Traffic::new(0).add("T", 2, 2, ms(0)..ms(10), ms(0));
    let traffic = traffic.always(2, Behaviour::Succeed(seconds(100)));
    let traffic = (0..7).fold(traffic, |traffic, _| traffic.first(2, Behaviour::HangUp));
    let ending = all_handled(&traffic.through(50));
    let starts = Vec::from_iter(ending.successes().map(|it| it.started));
    let apart = starts[0].abs_diff(starts[1]);
    require(apart >= seconds(100), "Brakes", format!("they began {apart:?} apart"));
}

/// Nothing succeeds for ten minutes in either case.
#[test]
fn an_outage_sounds_the_alarm_and_a_restart_before_long_turns_does_not() {
    for behaviour in [Behaviour::Unreachable, Behaviour::HangUp] {
        for (down_for, reports_back) in [(3, false), (3, true), (400, false), (400, true)] {
            let alarms =
                long_turns_after(down_for, behaviour, reports_back).count_of("outage alarm");
            let what = format!("{down_for} s of {behaviour:?} gave {alarms} alarms");
            require((alarms > 0) == (down_for > 180), "Brakes", what);
        }
    }
}

#[test]
fn an_app_that_refuses_beside_a_long_turn_sounds_the_alarm() {
    let traffic = Traffic::new(0).add("T", 1, 1, seconds(20)..seconds(20), seconds(1));
    let traffic = traffic.add("T", 1, 1, ms(0)..ms(0), ms(0));
    let mut scenario = traffic.always(1, Behaviour::Succeed(seconds(600))).through(50);
    scenario.downtimes.push(Downtime::outage(seconds(10)..seconds(400), Behaviour::Refuse));
    scenario.allow_turns_of_an_hour();
    require(all_handled(&scenario).count_of("outage alarm") > 0, "Brakes", "there was no alarm");
}

/// The brakes hear of those runs a lease later, when the app has long been well.
#[test]
fn hang_ups_that_are_heard_of_late_delay_no_question() {
    let traffic = Traffic::new(0).add("TCUT", 4, 8, ms(0)..ms(500), seconds(600)).add(
        "TASK",
        4,
        60,
        seconds(10)..seconds(130),
        seconds(1),
    );
    let mut scenario = traffic.through(50);
    scenario.downtimes.push(Downtime::outage(ms(0)..seconds(3), Behaviour::HangUp));
    scenario.allow_turns_of_an_hour();
    let wait = all_handled(&scenario).wait("TASK", 1.0);
    require(wait <= 2.0, "Brakes", format!("a question waited {wait} s"));
}
