//! Telling the app's trouble from an event's own.

use std::time::Duration;

use crate::scenario::{Behaviour, Downtime, Scenario, ms};
use crate::scheduling::all_handled;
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

/// Nothing ran, so there is no cost to bound. It ends only as its ticket does.
#[test]
fn an_event_that_is_always_refused_spends_no_attempt_whatever_becomes_of_others() {
    let traffic = Traffic::new(0).add("T", 1, 100, seconds(0)..seconds(400), seconds(2)).add(
        "T",
        1,
        1,
        ms(0)..ms(0),
        ms(0),
    );
    let mut scenario = traffic.always(1, Behaviour::Refuse).through(50);
    scenario.set("DETACH_TIMEOUT", "30m");
    let ending = check(&scenario, "the refused event");
    let seen = (ending.failed_calls(), ending.count_of("logged dead_letter expired"));
    require(
        (45..60).contains(&seen.0) && seen.1 == 1,
        "Progress",
        format!("its runs and expiries were {seen:?}"),
    );
}

/// The bad ones are taken for an outage.
#[test]
fn a_handful_of_bad_events_do_not_stall_the_good_ones() {
    for behaviour in [FAIL, Behaviour::Refuse] {
        for (bad, tenants, first_good) in
            [(5, 1, 12), (10, 1, 3), (7, 3, 12), (6, 6, 12), (7, 1, 200)]
        {
            let first_good = seconds(first_good);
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

/// With no success to end their outage, the five keep their last attempts. A new event is not held with them.
#[test]
fn a_good_event_does_not_wait_once_each_bad_one_has_failed() {
    for arrival in [25, 60, 200].map(seconds) {
        let traffic = Traffic::new(0).add("T", 1, 1, arrival..arrival, seconds(2)).add(
            "T",
            1,
            5,
            ms(0)..seconds(2),
            ms(0),
        );
        let ending = check(&traffic.always(5, FAIL).through(50), "the bad events");
        let (wait, before) = (
            ending.wait("T", 1.0),
            ending.calls_to_app.iter().filter(|it| it.started < arrival).count(),
        );
        require(
            wait < 1.5 && before == 10,
            "Progress",
            format!("one that came at {arrival:?}, after {before} runs, waited {wait} s"),
        );
    }
}
#[test]
fn one_broken_tenant_slows_no_other_on_an_idle_fleet() {
    let traffic = Traffic::new(0).add("TWELL", 1, 20, seconds(100)..seconds(105), seconds(20)).add(
        "TBROKEN",
        1,
        20,
        seconds(0)..seconds(90),
        ms(0),
    );
    let mut scenario: Scenario = traffic.always(20, Behaviour::AskToWait).through(50);
    scenario.set("DETACH_TIMEOUT", "10m");
    scenario.report_back("60s");
    let wait = check(&scenario, "the broken tenant").wait("TWELL", 1.0);
    require(wait < 1.5, "Scheduler", format!("another tenant waited {wait} s"));
}

/// Nothing succeeds between the first one's last try and the second one's failure.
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
    scenario.report_back("60s");
    let wait = check(&scenario, "the second broken tenant").wait("TWELL", 1.0);
    require(wait < 1.5, "Scheduler", format!("another tenant waited {wait} s"));
}

/// A brake never waits for a run to end, so the workers are filled once in each `HANDLER_TIMEOUT`.
#[test]
fn an_app_that_hangs_for_three_timeouts_loses_nothing() {
    let mut scenario = Traffic::new(0).add("T", 1, 60, ms(0)..seconds(60), seconds(1)).through(20);
    scenario.downtimes.push(Downtime::outage(seconds(0)..seconds(900), Behaviour::Hang));
    let ending = check(&scenario, "the hang");
    let (calls, dead) = (ending.count_of("run Hang"), ending.dead_letters());
    require(
        calls <= 3 * 20 && dead == 0,
        "Progress",
        format!("{calls} calls hung, and {dead} events died"),
    );
}

#[test]
fn an_app_that_asks_for_an_hour_and_is_back_in_a_minute_loses_nothing() {
    let mut scenario = Traffic::new(0).add("T", 1, 10, ms(0)..ms(10), seconds(1)).through(20);
    scenario.downtimes.push(Downtime::outage(seconds(0)..seconds(60), Behaviour::AskToWait));
    scenario.asked_wait = seconds(3600);
    scenario.set("DETACH_TIMEOUT", "30m");
    let ending = check(&scenario, "the long wait");
    require(ending.dead_letters() == 0, "Progress", "an event died of a long Retry-After");
}

#[test]
fn a_last_attempt_is_kept_for_a_quarter_of_an_hour_at_most() {
    let ending = check(
        &Traffic::new(0).add("T", 1, 3, ms(0)..seconds(1), ms(0)).always(3, FAIL).through(50),
        "the outage",
    );
    let last = Vec::from_iter(ending.calls_to_app[6..].iter().map(|it| it.started.as_secs() / 60));
    require(last == [15; 3], "Brakes", format!("the last attempts began in minutes {last:?}"));
}

#[test]
fn a_short_restart_delays_what_arrives_during_it_by_seconds() {
    let traffic = Traffic::new(0).add("TLONG", 20, 20, ms(0)..seconds(5), seconds(120)).add(
        "TNEW",
        3,
        3,
        seconds(20)..seconds(22),
        seconds(1),
    );
    let mut scenario = Scenario {
        downtimes: vec![Downtime::restart(seconds(20), seconds(3))],
        ..traffic.through(50)
    };
    scenario.report_back("60s");
    let wait = all_handled(&scenario).wait("TNEW", 1.0);
    require(wait < 10.0, "Brakes", format!("a new event waited {wait} s"));
}

#[test]
fn one_refusal_slows_none_of_its_tenants_next_turns() {
    let traffic =
        Traffic::new(0).add("T", 1, 1, ms(0)..ms(0), seconds(10)).first(1, Behaviour::Unreachable);
    let wait =
        all_handled(&traffic.add("T", 1, 20, seconds(1)..seconds(6), seconds(10)).through(50))
            .wait("T", 1.0);
    require(wait < 3.0, "Brakes", format!("a turn waited {wait} s"));
}

#[test]
fn a_lone_event_waits_out_a_proxys_errors_and_any_number_of_long_retry_afters() {
    for (down_for, asked_wait) in [(25, 0), (11 * 3600, 1500)] {
        let mut scenario = Traffic::new(0).add("T", 1, 1, ms(0)..ms(0), seconds(1)).through(50);
        scenario.downtimes.push(Downtime::outage(ms(0)..seconds(down_for), Behaviour::AskToWait));
        scenario.asked_wait = seconds(asked_wait);
        scenario.set("DETACH_TIMEOUT", "12h");
        let runs = all_handled(&scenario).calls_to_app.len() as u64;
        require(
            asked_wait == 0 || runs <= 2 + down_for / asked_wait,
            "Brakes",
            format!("it was tried {runs} times"),
        );
    }
}

#[test]
fn an_event_that_is_always_interrupted_has_five_runs_besides_its_attempts() {
    let traffic = Traffic::new(0)
        .add("T", 1, 1, ms(0)..ms(0), ms(0))
        .always(1, Behaviour::RetryLater(seconds(4)));
    let runs = check(&traffic.through(50), "the interrupted event").calls_to_app.len();
    require(runs == 8, "Bounded cost", format!("it ran {runs} times"));
}

#[test]
fn an_event_that_kills_the_apps_process_does_not_take_its_neighbours_with_it() {
    let traffic = Traffic::new(0)
        .add("TWELL", 2, 2, ms(0)..ms(100), ms(0))
        .always(2, Behaviour::Succeed(seconds(100)));
    let mut scenario = traffic
        .add("TFATAL", 1, 1, ms(0)..ms(100), ms(0))
        .always(1, Behaviour::KillTheApp(seconds(30)))
        .through(50);
    scenario.allow_turns_of_an_hour();
    let ending = check(&scenario, "the fatal event");
    let seen = (ending.count_of("outcome handled"), ending.dead_letters());
    require(seen == (2, 1), "Brakes", format!("{seen:?} were handled and dead-lettered"));
}

#[test]
fn a_resume_takes_the_brakes_off() {
    let traffic = Traffic::new(0).add("T", 1, 40, ms(0)..seconds(60), seconds(60));
    let downtimes = vec![Downtime::outage(ms(0)..seconds(100), Behaviour::RetryLater(seconds(10)))];
    let ending = all_handled(&Scenario {
        downtimes,
        pause: Some((None, seconds(100)..seconds(112))),
        ..traffic.through(50)
    });
    let busy = ending.workers("T", seconds(122)..seconds(123));
    require(busy >= 20.0, "Brakes", format!("{busy} were running ten seconds later"));
}

/// They are an outage for their tenant, whose brake then comes off, since nobody new has trouble.
#[test]
fn a_few_refused_events_leave_their_tenant_its_workers() {
    let traffic =
        Traffic::new(0).add("T", 1, 5, ms(0)..seconds(1), ms(0)).always(5, Behaviour::Refuse);
    let mut scenario =
        traffic.each(seconds(67), 1, seconds(100)..seconds(400), seconds(1)).through(50);
    scenario.set("DETACH_TIMEOUT", "12m");
    let ending = check(&scenario, "the refused events");
    let first = ending.successes().next().map(|it| it.started - it.admitted);
    require(first < Some(seconds(2)), "Brakes", format!("the first good event waited {first:?}"));
}

/// After the first eight, nobody is new.
#[test]
fn many_refused_events_keep_the_brake_on() {
    let mut scenario = Traffic::new(0).add("T", 1, 8, ms(0)..seconds(1), seconds(1)).through(50);
    scenario.downtimes.push(Downtime::outage(ms(0)..seconds(600), Behaviour::Refuse));
    let refusals = all_handled(&scenario).failed_calls();
    require(refusals < 80, "Brakes", format!("there were {refusals} refusals"));
}

/// Its tenant has a run going, and so would otherwise be behind all those that have none.
#[test]
fn in_an_outage_a_tenant_that_has_had_no_trouble_goes_first() {
    // At any one time, it could be next by luck.
    [60, 90, 120].map(seconds).into_iter().for_each(goes_first_if_it_comes_at);
}

fn goes_first_if_it_comes_at(time: Duration) {
    let traffic = Traffic::new(0).add("TWELL", 1, 1, ms(0)..ms(0), seconds(190));
    let mut scenario = traffic
        .add("TWELL", 1, 1, time..time, seconds(1))
        .add("TBROKEN", 10, 40, seconds(5)..seconds(6), ms(0))
        .always(40, Behaviour::Refuse)
        .through(50);
    scenario.set("DETACH_TIMEOUT", "10m");
    let wait = check(&scenario, "the broken tenants").wait("TWELL", 1.0);
    require(wait < 17.0, "Brakes", format!("it waited {wait} s"));
}

#[test]
fn one_slow_failure_applies_no_brake() {
    let traffic = Traffic::new(0)
        .add("T", 1, 1, ms(0)..ms(0), seconds(1))
        .first(1, Behaviour::Fail(seconds(9)));
    let ending =
        all_handled(&traffic.add("TNEXT", 4, 4, seconds(10)..seconds(11), seconds(60)).through(50));
    let wait = ending.wait("TNEXT", 1.0);
    require(wait < 1.5, "Brakes", format!("a turn waited {wait} s"));
}

#[test]
fn a_brakes_room_doubles_each_second_though_no_run_ends() {
    let traffic =
        Traffic::new(0).add("T", 1, 3, ms(0)..ms(10), seconds(60)).first(3, Behaviour::Unreachable);
    let wait = all_handled(&traffic.add("T", 1, 4, ms(1200)..ms(1300), seconds(60)).through(50))
        .wait("T", 1.0);
    require((2.0..8.0).contains(&wait), "Brakes", format!("the last turn waited {wait} s"));
}
