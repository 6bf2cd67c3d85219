//! Three times what the workers can handle, for ten ticket lives, with a backlog too deep to drain
//! within one.

use std::time::Duration;

use tidegate_tests::samples::Sample;

use crate::scenario::{Behaviour, Place, Planned, Scenario};
use crate::traffic::{Traffic, seconds};
use crate::{check, require};

const LENGTH: Duration = Duration::from_secs(10 * 30 * 60);
const HANDLER_TIME: Duration = Duration::from_secs(120);
const WORKERS: u32 = 2;
const CAPACITY: u32 = WORKERS * (LENGTH.as_secs() / HANDLER_TIME.as_secs()) as u32;

/// A flaky app fails the first run of one event in four.
fn overload(strategy: &str, place_app: fn(&mut Scenario), is_flaky: bool) {
    let event = |number| {
        let mut event =
            Planned::new(Sample::SlackMention, "T1", LENGTH * number / (3 * CAPACITY), 0);
        event.draft.conversation = Some((number % 17).into());
        event.runs.extend((is_flaky && number % 4 == 1).then_some(Behaviour::Fail(Duration::ZERO)));
        event.runs.push(Behaviour::Succeed(HANDLER_TIME));
        event
    };
    let events = (0..3 * CAPACITY).map(event).collect();
    let mut scenario =
        Scenario { replays_at_last: false, ..Scenario::new(20 * WORKERS + 1, 0, events) };
    place_app(&mut scenario);
    scenario.set("WORKER_CONCURRENCY", WORKERS);

    scenario.allow_five_minute_runs();
    scenario.set("DETACH_TIMEOUT", "30m");
    scenario.set("STRATEGY", strategy);
    scenario.set("PARK_TIMEOUT", "10m");
    let ending = check(&scenario.each_from_another_person(), "the overload");
    let handled = ending.successes().filter(|call| call.ended <= LENGTH).count() as u32;
    let cut = ending.tally["run Succeed"] - ending.successes().count() as u64;
    println!(
        "{strategy}: {handled} of a possible {CAPACITY} handled, {cut} cut short; {:?}",
        ending.tally
    );
    let what = format!("{handled} of a possible {CAPACITY} were handled, and {cut} cut short");
    require(handled * 10 >= CAPACITY * 9 && cut == 0, "Progress", what);
}

#[test]
fn overloaded_workers_finish_what_they_start() {
    overload("concurrent", |it| it.place_app(Place::Rust), false);
}

#[test]
fn and_do_so_in_order_with_an_app_that_often_fails() {
    overload("serial", |it| it.place_app(Place::Url), true);
}

#[test]
fn and_with_runs_that_report_back() {
    overload("serial", |it| it.report_back("60s"), true);
}

/// Events expire more often than it takes a worker to start one.
#[test]
fn and_with_events_that_come_close_together() {
    let mut scenario =
        Traffic::new(0).add("T", 1, 1800, seconds(0)..seconds(60), seconds(1)).through(3);
    scenario.set("DETACH_TIMEOUT", "20s");
    scenario.set("HANDLER_TIMEOUT", "3s");
    let busy = check(&scenario, "the overload").workers("T", seconds(30)..seconds(60));
    println!("{busy:.1} of 3 workers were busy");
    require(busy > 2.0, "Progress", format!("{busy:.1} of 3 workers were busy"));
}
