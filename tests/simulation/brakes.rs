//! The trials of an app in trouble, whose bounds are in `docs/scheduler.md`. Each has 50 workers, and
//! is run with 1, 5, 20 and 300 tenants, reporting back and answering last.
//!
//! `TRIAL_SEEDS=n` runs every trial in each of those eight ways, on n seeds. Without it, the trials
//! that have many cases take the eight in turn.

use std::time::Duration;

use tidegate::Adapter;
use tidegate_tests::samples::Sample::LinearPrompt;

use crate::scenario::{Behaviour, Downtime, Scenario, ms};
use crate::search::variable;
use crate::traffic::{Traffic, seconds};
use crate::world::{AppCall, Ending};
use crate::{check, require};

const WORKERS: u32 = 50;

#[derive(Clone, Copy, Debug)]
struct Way {
    tenants: u32,
    reports_back: bool,
    seed: u64,
}

fn every_way() -> Vec<Way> {
    let ways = |seed| {
        [
            (1, true),
            (5, false),
            (20, true),
            (300, false),
            (1, false),
            (5, true),
            (20, false),
            (300, true),
        ]
        .map(|(tenants, reports_back)| Way { tenants, reports_back, seed })
    };
    (0..variable("TRIAL_SEEDS").unwrap_or(1)).flat_map(ways).collect()
}

/// For the case with this number, of a trial that has many.
fn ways_for(case: usize) -> Vec<Way> {
    let ways = every_way();
    if variable("TRIAL_SEEDS").is_some() { ways } else { vec![ways[case % ways.len()]] }
}

impl Way {
    fn traffic(self) -> Traffic {
        Traffic::new(self.seed)
    }

    fn run(self, traffic: Traffic, downtime: Option<Downtime>) -> Ending {
        check(&self.stack(traffic, downtime), &format!("{self:?}"))
    }

    fn stack(self, traffic: Traffic, downtime: Option<Downtime>) -> Scenario {
        let mut scenario = Scenario {
            seed: self.seed,
            downtimes: Vec::from_iter(downtime),
            ..traffic.through(WORKERS)
        };
        if self.reports_back {
            scenario.allow_turns_of_an_hour();
        } else {
            scenario.allow_turns_of_fourteen_minutes();
        }
        scenario
    }

    #[track_caller]
    fn require(self, holds: bool, measured: String) {
        println!("{self:?}: {measured}");
        require(holds, "Brakes", format!("{measured}, in {self:?}"));
    }
}

/// In seconds, among the runs that succeeded within `length`.
fn longest_wait(ending: &Ending, length: Duration) -> f64 {
    let quick = ending.successes().filter(|call| call.ended - call.started < length);
    quick
        .map(|call| call.started.saturating_sub(call.admitted))
        .max()
        .expect("some succeeded")
        .as_secs_f64()
}

#[test]
fn a_restart_under_eight_long_turns_delays_no_question() {
    for way in every_way() {
        let traffic = way.traffic().add("T", way.tenants, 8, seconds(0)..seconds(5), ms(0));
        let traffic = traffic.always(8, Behaviour::Succeed(seconds(600))).each(
            seconds(15),
            way.tenants,
            seconds(15)..seconds(700),
            seconds(1),
        );
        // Just before a question, and long after the last, so that only the eight are under the kill.
        let ending = way.run(traffic, Some(Downtime::restart(seconds(43), seconds(1))));
        let (wait, holds) = (longest_wait(&ending, seconds(5)), ending.count_of("logged held"));
        way.require(holds == 0, format!("{holds} outages were declared"));
        way.require(
            wait <= 2.0 && ending.dead_letters() == 0,
            format!("a question waited {wait} s"),
        );
    }
}

#[test]
fn two_runs_that_say_retry_later_delay_no_other() {
    for way in every_way() {
        let traffic = way.traffic().add("T", way.tenants, 10, seconds(0)..seconds(5), seconds(120));
        let traffic = traffic
            .add("T", way.tenants, 2, seconds(10)..seconds(11), seconds(60))
            .first(2, Behaviour::RetryLater(seconds(3)));
        let traffic = traffic.each(seconds(3), way.tenants, seconds(12)..seconds(120), seconds(1));
        let wait = longest_wait(&way.run(traffic, None), seconds(5));
        way.require(wait <= 2.0, format!("another event waited {wait} s"));
    }
}

/// The poller's own latency differs from one schedule to the next, by up to a second at its worst.
#[test]
fn one_platforms_outage_delays_none_of_the_others_events() {
    for way in every_way() {
        let well =
            || way.traffic().add("TWELL", way.tenants, 60, seconds(30)..seconds(200), seconds(10));
        let down = well()
            .add("TDOWN", way.tenants, 100, seconds(0)..seconds(200), seconds(1))
            .of(100, LinearPrompt);
        let outage = Downtime {
            target: Some(Adapter::Linear),
            ..Downtime::outage(seconds(0)..seconds(240), Behaviour::Unreachable)
        };
        let [without, with] = [way.run(well(), None), way.run(down, Some(outage))]
            .map(|it| [0.5, 1.0].map(|share| it.wait("TWELL", share)));
        let is_no_worse = with[0] <= without[0] + 0.1 && with[1] <= without[1] + 1.0;
        way.require(
            is_no_worse,
            format!("the median and longest waits were {with:?} s, and {without:?} s without it"),
        );
    }
}

/// How long after `end` the workers were 85% busy, or no event that had not been tried had waited 2 s.
fn recovery(ending: &Ending, end: Duration) -> u64 {
    let is_first = |call: &&AppCall| {
        ending.calls_to_app.iter().all(|it| it.event != call.event || it.started >= call.started)
    };
    let firsts = Vec::from_iter(ending.calls_to_app.iter().filter(is_first));
    let has_recovered = |second: &u64| {
        let at = end + seconds(*second);
        ending.workers("T", at..at + ms(1)) >= 0.85 * f64::from(WORKERS)
            || firsts.iter().all(|call| call.started <= at || call.admitted + seconds(2) > at)
    };
    (0..).find(has_recovered).unwrap()
}

/// Mixed turns, through an outage of this length and kind.
fn wait_out(way: Way, length: Duration, trouble: Behaviour) {
    let down = seconds(30)..seconds(30) + length;
    let traffic = way.traffic().mixed(way.tenants, seconds(0)..down.end + seconds(50));
    let ending = way.run(traffic, Some(Downtime::outage(down.clone(), trouble)));
    let starts = ending.calls_to_app.iter().filter(|call| down.contains(&call.started)).count();
    let (dead, recovery) = (ending.dead_letters(), recovery(&ending, down.end));
    let most = if way.tenants == 5 { 400 } else { 120 };
    way.require(
        dead == 0 && recovery <= 45 && starts <= most,
        format!("{length:?} of {trouble:?} had {starts} starts and {dead} dead letters, and took {recovery} s to recover from"),
    );
}

fn outage_of(length: Duration, first_case: usize) {
    use Behaviour::{Fail, Refuse, RetryLater};
    let troubles = [
        Refuse,
        RetryLater(seconds(1)),
        RetryLater(seconds(8)),
        Fail(seconds(1)),
        Fail(seconds(8)),
    ];
    for (case, trouble) in (first_case..).zip(troubles) {
        ways_for(case).into_iter().for_each(|way| wait_out(way, length, trouble));
    }
}

#[test]
fn an_outage_of_thirty_seconds_is_waited_out() {
    outage_of(seconds(30), 5);
}

#[test]
fn an_outage_of_ten_minutes_is_waited_out() {
    outage_of(seconds(600), 0);
}

#[test]
fn ten_minutes_behind_a_proxy_that_hangs_up_are_waited_out() {
    ways_for(6).into_iter().for_each(|way| wait_out(way, seconds(600), Behaviour::HangUp));
}

#[test]
fn five_hundred_events_outlast_four_hours_of_refusals() {
    for way in ways_for(2) {
        let down = seconds(0)..seconds(4 * 3600);
        let traffic = way.traffic().add("T", way.tenants, 500, down.clone(), seconds(10));
        let ending = way.run(traffic, Some(Downtime::outage(down, Behaviour::Refuse)));
        let handled = ending.count_of("outcome handled");
        way.require(
            handled == 500,
            format!("{handled} were handled, after {} refusals", ending.failed_calls()),
        );
    }
}

#[test]
fn five_turns_that_always_fail_cost_fifteen_runs_and_stall_no_other() {
    for (way, length) in
        every_way().into_iter().flat_map(|way| [(way, ms(200)), (way, seconds(20))])
    {
        let traffic = way
            .traffic()
            .add("T", way.tenants, 5, seconds(0)..seconds(2), ms(0))
            .always(5, Behaviour::Fail(length));
        let ending = way
            .run(traffic.each(seconds(7), way.tenants, seconds(3)..seconds(200), seconds(2)), None);
        let (runs, wait) = (ending.failed_calls(), ending.wait("T", 1.0));
        way.require(
            runs <= 15 && wait <= 20.0,
            format!("turns of {length:?} ran {runs} times, and a good one waited {wait} s"),
        );
    }
}

/// They break at the same moment, which is what looks most like the whole app's trouble.
#[test]
fn three_broken_tenants_stall_no_other() {
    for (case, trouble) in [Behaviour::Fail(seconds(1)), Behaviour::Refuse].into_iter().enumerate()
    {
        for way in ways_for(case + 1) {
            let traffic =
                way.traffic().add("TWELL", way.tenants, 120, seconds(0)..seconds(240), seconds(10));
            let traffic = traffic.add("TBROKEN", 3, 18, seconds(30)..seconds(31), ms(0)).add(
                "TBROKEN",
                3,
                12,
                seconds(31)..seconds(240),
                ms(0),
            );
            let mut scenario = way.stack(traffic.always(30, trouble), None);
            // The refused ones end only as they expire.
            scenario.set("HANDLER_TIMEOUT", "5m");
            scenario.set("DETACH_TIMEOUT", "15m");
            let wait = check(&scenario, "the broken tenants").wait("TWELL", 1.0);
            way.require(wait <= 20.0, format!("beside {trouble:?}, another waited {wait} s"));
        }
    }
}

#[test]
fn an_app_that_takes_ten_at_once_is_kept_busy() {
    let mut misses = Vec::new();
    for way in [0, 1, 3]
        .into_iter()
        .take(if variable("TRIAL_SEEDS").is_some() { 1 } else { 3 })
        .flat_map(ways_for)
    {
        let traffic =
            way.traffic().add("T", way.tenants, 200, seconds(0)..seconds(20), seconds(20));
        let scenario = Scenario {
            app_takes: 10,
            ..way.stack(
                traffic.add("T", way.tenants, 100, seconds(0)..seconds(300), seconds(20)),
                None,
            )
        };
        let ending = check(&scenario, "the limited app");
        let used = ending.workers("T", seconds(0)..seconds(500)) * 10.0;
        let refusals = ending.failed_calls() as f64 / ending.successes().count() as f64;
        let what =
            format!("{way:?}: {used:.0}% was used, with {refusals:.2} refusals for each success");
        println!("{what}");
        if used < 90.0 || refusals > 1.0 || ending.dead_letters() > 0 {
            misses.push(what);
        }
    }
    require(misses.is_empty(), "Brakes", misses.join("; "));
}
