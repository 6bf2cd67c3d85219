//! Tickets that hold slots, and that no worker takes in.

use tidegate_runtime::ports::Queue;
use tidegate_tests::samples::Sample::{SlackCommand, SlackMention};

use crate::conversations::in_the_thread;
use crate::faults::{CallKind, Fault, Plan};
use crate::races::at_each_write;
use crate::scenario::{Behaviour, Planned, Scenario, ms};
use crate::single_faults::mention_at;
use crate::traffic::seconds;
use crate::{check, require};

/// The gate has room for one, and a ticket lasts six hours.
pub fn with_one_slot(events: Vec<Planned>) -> Scenario {
    let mut scenario =
        Scenario { platforms_retry: false, replays_at_last: false, ..Scenario::new(1, 1, events) };
    scenario.set("DETACH_TIMEOUT", "6h");
    scenario.set("PARK_TIMEOUT", "6h");
    scenario
}

#[test]
fn the_slot_of_an_ingress_that_died_is_free_within_twenty_minutes() {
    let later = Planned::new(SlackMention, "T2", seconds(20 * 60), 0);
    let endings =
        at_each_write(&with_one_slot(vec![mention_at(0, &[]), later]), Fault::Crash { sent: true });
    assert!(endings.iter().any(|it| it.count_of("swept") > 0));
    require(endings.iter().all(|it| it.rejected("T2") == 0), "No leak", "the gate was still full");
}

#[test]
fn an_event_whose_slots_went_back_is_parked_and_runs_once() {
    for held_back in [1, 2] {
        let ending =
            check(&Scenario { held_back, ..with_one_slot(vec![mention_at(0, &[])]) }, "the wait");
        let seen = (ending.count_of("unparked"), ending.calls_to_app.len());
        require(
            seen == (held_back, 1),
            "Progress",
            format!("it was unparked and run {seen:?} times"),
        );
    }
}

#[test]
fn what_was_forfeit_and_then_parked_too_long_is_a_dead_letter() {
    let mut scenario = Scenario {
        held_back: 1,
        shut: Some((None, seconds(60)..seconds(3000))),
        ..with_one_slot(vec![mention_at(0, &[])])
    };
    scenario.set("PARK_TIMEOUT", "5m");
    let letters = check(&scenario, "the closed gate").dead_letters();
    require(letters == 1, "No silent loss", format!("it had {letters} letters"));
}

#[test]
fn a_command_whose_slots_went_back_is_a_dead_letter() {
    let command = Planned::new(SlackCommand, "T1", ms(0), 0);
    let ending = check(&Scenario { held_back: 1, ..with_one_slot(vec![command]) }, "the wait");
    let seen = (ending.dead_letters(), ending.calls_to_app.len());
    require(seen == (1, 0), "Progress", format!("it had {seen:?} letters and runs"));
}

#[test]
fn a_command_expires_with_its_response_url_however_long_its_ticket() {
    let runs = vec![Behaviour::Refuse; 100];
    let command = Planned { runs, ..Planned::new(SlackCommand, "T1", ms(0), 0) };
    let expired =
        check(&with_one_slot(vec![command]), "the outage").count_of("logged dead_letter expired");
    require(expired == 1, "Progress", "it ran after its half hour");
}

/// The first ticket's message comes again once the second has been parked too.
#[test]
fn a_first_ticket_that_returns_does_not_take_the_event_back() {
    let mut case = Scenario {
        held_back: 2,
        shut: Some((None, seconds(1800)..seconds(3000))),
        ..with_one_slot(vec![mention_at(0, &[])])
    };
    case.set("STRATEGY", "concurrent");
    let calls = check(&case, "no faults").calls;
    let polls = calls.iter().enumerate().filter(|(_, it)| **it == CallKind::Poll(Queue::Main));
    let call = polls.map(|(call, _)| call).nth(1).unwrap();
    let faults = Plan::Single { call, fault: Fault::Copy(seconds(1200)) };
    let runs = check(&Scenario { faults, ..case }, "the late copy").calls_to_app.len();
    require(runs == 1, "No silent loss", format!("it ran {runs} times"));
}

/// It has no slots for the sweeper to find it by, so only the replay of its letter can.
#[test]
fn an_end_that_a_crash_and_a_redrive_cut_short_is_finished_by_a_replay() {
    let case = Scenario {
        held_back: 1,
        replays: vec![seconds(1200)],
        ..with_one_slot(vec![mention_at(0, &[])])
    };
    let calls = check(&case, "no faults").calls;
    let polls = calls.iter().enumerate().filter(|(_, it)| **it == CallKind::Poll(Queue::Main));
    let taken_in = polls.map(|(call, _)| call).nth(1).unwrap();
    for call in (taken_in..taken_in + 20).filter(|call| calls[*call] == CallKind::Write) {
        let faults = Plan::BeforeARedrive { call, fault: Fault::Crash { sent: true } };
        check(&Scenario { faults, ..case.clone() }, "the crash");
    }
}

/// The second message is dropped as it is taken in, so it has no timer to fall back on.
#[test]
fn an_end_whose_message_is_taken_away_leaves_no_body() {
    let runs = vec![Behaviour::Succeed(ms(3000))];
    let first = Planned { runs, ..in_the_thread(SlackMention, 0) };
    let mut case = Scenario::new(5, 0, vec![first, in_the_thread(SlackMention, 1000)]);
    case.set("STRATEGY", "drop");
    let ending = check(&case, "no faults");
    assert_eq!(ending.count_of("outcome dropped"), 1);
    let calls = ending.calls;
    for call in (0..calls.len()).filter(|call| calls[*call] == CallKind::Write) {
        let faults = Plan::BeforeARedrive { call, fault: Fault::RequestLost { lasting: true } };
        check(&Scenario { faults, ..case.clone() }, "the failed write");
    }
}

/// If they were one, the replay of either could delete the other as it was being written.
#[test]
fn an_event_whose_message_was_set_aside_can_leave_a_letter_of_its_own() {
    let case = with_one_slot(vec![mention_at(0, &[Behaviour::FailForGood])]);
    let calls = check(&case, "no faults").calls;
    let letters = (0..calls.len()).filter(|call| calls[*call] == CallKind::Write).map(|call| {
        let faults = Plan::BeforeARedrive { call, fault: Fault::Crash { sent: true } };
        check(&Scenario { faults, ..case.clone() }, "the crash").count_of("dead letters at rest")
    });
    require(letters.max() == Some(2), "No silent loss", "one letter took the other's place");
}
