//! Stops and uninstalls, beside events that are parked or come late.

use std::time::Duration;

use tidegate_runtime::ports::Queue;
use tidegate_tests::samples::Sample::{
    GithubComment, GithubIssue, GithubSynchronize, GithubUninstall,
};

use super::{event, mention_in_the_first_conversation, turned_on};
use crate::faults::{CallKind, Fault, Plan};
use crate::scenario::{Behaviour, Planned, Scenario, ms};
use crate::traffic::seconds;
use crate::{check, require};

fn stop(conversation: u64, at: Duration, run: Duration) -> Planned {
    let mut stop = event(GithubComment, 1, at, run);
    (stop.draft.text, stop.draft.conversation) = ("stop".into(), Some(conversation));
    stop
}

/// Twelve others hold its tenant's slots for stops, and an event that finds no room is parked before it.
#[test]
fn a_stop_that_is_parked_takes_effect_at_once() {
    let others = (2..14).map(|number| stop(number, seconds(7) + ms(number), seconds(200)));
    let own = [
        mention_in_the_first_conversation(seconds(200)),
        event(GithubIssue, 1, seconds(8), ms(10)),
        stop(1, seconds(10), ms(10)),
    ];
    let mut scenario = turned_on(Scenario::new(1, 0, others.chain(own).collect()));
    scenario.allow_five_minute_runs();
    let ending = check(&scenario, "the parked stop");
    let seen = (ending.count_of("unparked"), ending.count_of("outcome cancelled"));
    require(seen == (2, 1), "Conversations", format!("{seen:?} were unparked and cancelled"));

    let call = ending.calls.iter().rposition(|it| *it == CallKind::Poll(Queue::Parked)).unwrap();
    scenario.faults = Plan::Single { call, fault: Fault::HeldBack };
    let cancelled = check(&scenario, "a stop that is held back").count_of("outcome cancelled");
    require(cancelled == 1, "Conversations", "the stop waits for a worker");
}

/// As above, but what it stops is backing off, and so would not look at its conversation for 200 s.
#[test]
fn a_stop_that_is_parked_frees_the_slots_of_what_waits() {
    let others = (2..14).map(|number| stop(number, seconds(7) + ms(number), seconds(200)));
    let own = [
        Planned { runs: vec![Behaviour::AskToWait], ..mention_in_the_first_conversation(ms(0)) },
        event(GithubIssue, 1, seconds(8), ms(10)),
        stop(1, seconds(10), ms(10)),
    ];
    let mut scenario = turned_on(Scenario::new(1, 0, others.chain(own).collect()));
    scenario.allow_five_minute_runs();
    scenario.asked_wait = seconds(200);
    let ending = check(&scenario, "the parked stop");
    let started = ending.successes().find(|it| !it.event.contains("comment")).unwrap().started;
    require(started < seconds(70), "Conversations", format!("the issue waits until {started:?}"));
}

/// They are sent before the stop, and delivered after it, as by `redeliver`.
#[test]
fn a_stop_covers_what_was_opened_or_pushed_before_it_however_late_that_comes() {
    for stop in [stop(1, seconds(8), ms(10)), event(GithubUninstall, 1, seconds(8), ms(10))] {
        let late = [(GithubIssue, 6), (GithubSynchronize, 7), (GithubSynchronize, 10)];
        let late = late.map(|(sample, at)| {
            let mut late = event(sample, 1, seconds(at), ms(10));
            (late.draft.conversation, late.deliveries[0]) = (Some(1), seconds(600 + at));
            late
        });
        let scenario = turned_on(Scenario::new(5, 0, [stop].into_iter().chain(late).collect()));
        let ending = check(&scenario, "the late events");
        let seen = (ending.count_of("outcome cancelled"), ending.count_of("outcome handled"));
        require(seen == (2, 2), "Conversations", format!("{seen:?} were cancelled and handled"));
    }
}

/// GitHub's clock is a minute ahead, and the gate has no room until after the stop.
#[test]
fn a_stop_covers_a_parked_event_that_is_dated_ahead() {
    let own = [(event(GithubIssue, 1, seconds(67), ms(10)), 7), (stop(1, seconds(70), ms(10)), 10)];
    let own = own.map(|(mut event, delivered)| {
        (event.draft.conversation, event.deliveries) = (Some(1), vec![seconds(delivered)]);
        event
    });
    let events = own.into_iter().chain([event(GithubIssue, 2, seconds(6), seconds(8))]);
    let ending = check(&turned_on(Scenario::new(1, 0, events.collect())), "the fast clock");
    let seen = (ending.count_of("unparked"), ending.count_of("outcome cancelled"));
    require(seen == (1, 1), "Conversations", format!("{seen:?} were unparked and cancelled"));
}

#[test]
fn what_was_stopped_while_it_was_parked_is_no_dead_letter() {
    let events = vec![
        mention_in_the_first_conversation(ms(10)),
        stop(1, seconds(8), ms(10)),
        event(GithubIssue, 1, seconds(9), ms(10)),
    ];
    let mut scenario = turned_on(Scenario {
        shut: Some((None, ms(0)..seconds(200))),
        ..Scenario::new(2, 0, events)
    });
    scenario.set("PARK_TIMEOUT", "30s");
    let ending = check(&scenario, "the closed gate");
    let seen = (ending.count_of("outcome cancelled"), ending.dead_letters());
    require(seen == (1, 1), "Conversations", format!("{seen:?} were cancelled and dead"));
}
