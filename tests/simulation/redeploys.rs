//! An app that is redeployed under long turns: handing them back, behind a proxy that hangs up, and as the alarm sees it.

use crate::promises::HANDED_BACK;
use crate::scenario::{Behaviour, Downtime, Habit, ms};
use crate::scheduling::all_handled;
use crate::traffic::{Traffic, seconds};
use crate::world::{AppCall, Ending};
use crate::{check, require};

/// Ten deploys, ten minutes apart, each of which leaves no replica for a second or for 20. Every turn of 40
/// minutes meets four, and its runs here are what is left of it after each.
#[test]
fn ten_deploys_cost_no_attempt_and_each_long_turn_goes_on_within_three_seconds() {
    for (tenants, gap) in [(1, seconds(1)), (20, seconds(1)), (1, seconds(20))] {
        let traffic =
            Traffic::new(0).each(seconds(15), tenants, seconds(0)..seconds(6300), seconds(1));
        let mut scenario =
            traffic.add("TLONG", tenants, 24, seconds(0)..seconds(3600), ms(0)).through(50);
        let deploys = Vec::from_iter((1..=10).map(|number| seconds(number * 600 + 7)));
        for event in scenario.events.iter_mut().rev().take(24) {
            let (began, length) = (event.deliveries[0], seconds(2400));
            let cuts = deploys.iter().filter(|at| (began..began + length).contains(*at));
            let left = [length].into_iter().chain(cuts.map(|at| length - (*at - began)));
            event.runs = left.map(Behaviour::Succeed).collect();
        }
        scenario.downtimes = deploys.iter().map(|at| Downtime::deploy(*at, gap)).collect();
        scenario.allow_turns_of_an_hour();
        scenario.saves_checkpoints = true;
        scenario.set("MAX_ATTEMPTS", 1);
        let ending = all_handled(&scenario);

        let calls = &ending.calls_to_app;
        let resumed_after = |(at, cut): (usize, &AppCall)| {
            let next = calls[at + 1..].iter().find(|it| it.event == cut.event).unwrap();
            next.started.saturating_sub(cut.ended + gap)
        };
        let cuts = calls.iter().enumerate().filter(|(_, call)| call.status == HANDED_BACK);
        let waits = Vec::from_iter(cuts.map(resumed_after));
        let (longest, given) =
            (waits.iter().max().unwrap(), ending.count_of("run given a checkpoint"));
        let what = format!(
            "{} hand-backs, of which {given} had a checkpoint, went on within {longest:?}",
            waits.len()
        );
        println!("{tenants} tenants, {gap:?} with no replica: {what}");
        require(waits.len() >= 90 && given >= 90 && *longest <= seconds(3), "Deploys", what);
    }
}

/// A rolling deploy always has a replica ready, so nothing is refused.
#[test]
fn runs_that_are_handed_back_together_start_again_at_once_and_apply_no_brake() {
    let mut scenario = Traffic::new(0).add("T", 4, 8, ms(0)..ms(500), seconds(60)).through(50);
    scenario.downtimes.push(Downtime::deploy(seconds(20), ms(0)));
    scenario.allow_turns_of_an_hour();
    let ending = all_handled(&scenario);
    let (last, held) =
        (ending.successes().map(|it| it.started).max().unwrap(), ending.count_of("logged held"));
    require(
        last < seconds(22) && held == 0,
        "Deploys",
        format!("the last began at {last:?}, after {held} holds"),
    );
}

/// Until the new replica is ready, the run is tried each second, and a reaction goes before each try.
#[test]
fn a_deploy_does_not_make_a_reaction_blink() {
    let told = ["all", "forward"].map(|mode| {
        let mut scenario = Traffic::new(0).add("T", 1, 1, ms(0)..ms(0), seconds(60)).through(50);
        scenario.downtimes.push(Downtime::deploy(seconds(20), seconds(30)));
        scenario.allow_turns_of_an_hour();
        scenario.give_notices(mode);
        check(&scenario, "the deploy").count_of("notice waiting")
    });
    require(told == [0, 1], "Notices", format!("it was told {told:?} times"));
}

#[test]
fn a_run_that_is_always_handed_back_is_given_up_after_five_interruptions_and_its_attempts() {
    let traffic = Traffic::new(0).add("T", 1, 1, ms(0)..ms(0), ms(0));
    let mut scenario = traffic.always(1, Behaviour::Succeed(seconds(1))).through(50);
    scenario.report_back("60s");
    scenario.habits = vec![Habit::HandsBack; 20];
    let runs = check(&scenario, "the hand-backs").calls_to_app.len();
    require(runs == 8, "Bounded cost", format!("it had {runs} runs"));
}

#[test]
fn with_no_timeout_set_a_turn_of_seven_minutes_that_reports_back_ends() {
    let traffic = Traffic::new(0).add("T", 1, 1, ms(0)..ms(0), ms(0));
    let mut scenario = traffic.always(1, Behaviour::Succeed(seconds(420))).through(50);
    scenario.report_back("60s");
    scenario.variables.remove("HANDLER_TIMEOUT");
    let runs = all_handled(&scenario).calls_to_app.len();
    require(runs == 1, "Progress", format!("it had {runs} runs"));
}

/// Each of those runs may have begun, so only the outage saves an event's last.
#[test]
fn a_proxy_that_hangs_up_is_an_outage() {
    for (reports_back, minutes) in [(false, 10), (true, 25)] {
        let mut scenario = Traffic::new(0).add("T", 1, 3, ms(0)..ms(2000), seconds(1)).through(50);
        scenario.downtimes.push(Downtime::outage(ms(0)..seconds(minutes * 60), Behaviour::HangUp));
        if reports_back {
            scenario.report_back("60s");
            scenario.require_callbacks();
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
        scenario.require_callbacks();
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
    scenario.require_callbacks();
    let wait = all_handled(&scenario).wait("TASK", 1.0);
    require(wait <= 2.0, "Brakes", format!("a question waited {wait} s"));
}

/// The new replica never comes up.
#[test]
fn a_deploy_that_fails_becomes_an_outage_after_a_minute() {
    let mut scenario = Traffic::new(0).add("T", 4, 8, ms(0)..ms(500), seconds(60)).through(50);
    scenario.downtimes.push(Downtime::deploy(seconds(20), seconds(600)));
    scenario.allow_turns_of_an_hour();
    let ending = all_handled(&scenario);
    let (tries, alarms) = (ending.count_of("miss Unreachable"), ending.count_of("outage alarm"));
    require(
        tries < 8 * 60 + 200 && alarms > 0,
        "Brakes",
        format!("it had {tries} tries, and {alarms} alarms"),
    );
}
