//! Trouble that lasts far longer than any one call is retried for.

use std::time::Duration;

use tidegate_runtime::ports::Queue;
use tidegate_tests::samples::Sample;

use crate::faults::{CallKind, Fault, Plan};
use crate::scenario::{Behaviour, Place, Planned, Scenario, ms};
use crate::{check, require};

fn one_event(runs: Vec<Behaviour>) -> Scenario {
    let event = Planned { runs, ..Planned::new(Sample::SlackMention, "T1", ms(0), 0) };
    let mut scenario = Scenario::new(1, 1, vec![event]);
    scenario.set("DETACH_TIMEOUT", "30m");
    scenario
}

fn assert_is_handled(scenario: &Scenario) {
    let tally = check(scenario, "the outage").tally;
    assert_eq!((tally["outcome handled"], tally["dead letters at rest"]), (1, 0));
}

#[test]
fn live_work_outlasts_twenty_minutes_or_two_hours_without_dynamodb() {
    for (minutes, ticket) in [(20, "30m"), (120, "6h")] {
        let outage = ms(1000)..Duration::from_secs(minutes * 60);
        let mut scenario = Scenario { outage, ..one_event(vec![Behaviour::Fail(ms(2000))]) };
        scenario.set("DETACH_TIMEOUT", ticket);
        assert_is_handled(&scenario);
    }
}

#[test]
fn a_function_that_is_throttled_for_twenty_minutes_spends_no_attempt() {
    let mut scenario = one_event(vec![Behaviour::Throttled; 22]);
    scenario.place_app(Place::Function);
    scenario.set("MAX_ATTEMPTS", 1);
    assert_is_handled(&scenario);
}

#[test]
fn a_success_outlasts_dynamodbs_outage_and_is_not_run_again() {
    for seconds in (100..400).step_by(30) {
        let scenario = Scenario {
            outage: ms(1000)..Duration::from_secs(seconds),
            ..one_event(vec![Behaviour::Succeed(ms(2000))])
        };
        let runs = check(&scenario, "the outage").calls_to_app.len();
        require(runs == 1, "Progress", format!("it ran {runs} times"));
    }
}

/// Each try at taking it in uses one of the receives that its queue allows.
#[test]
fn a_message_on_intake_outlasts_five_hours_without_dynamodb() {
    let mut scenario = one_event(Vec::new());
    scenario.set("DETACH_TIMEOUT", "6h");
    let polls = check(&scenario, "no outage").calls;
    let call = polls.iter().position(|kind| *kind == CallKind::Poll(Queue::Main)).unwrap();
    scenario.faults = Plan::Single { call, fault: Fault::Throttled { lasting: false } };
    assert_is_handled(&Scenario { outage: ms(2000)..Duration::from_secs(5 * 3600), ..scenario });
}
