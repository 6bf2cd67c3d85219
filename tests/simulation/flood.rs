//! An hour in which one tenant sends a hundred times what its ceiling can carry.

use std::ops::Range;
use std::time::Duration;

use tidegate_tests::samples::Sample;

use crate::check;
use crate::scenario::{Behaviour, Planned, Scenario};
use crate::world::Ending;

const HOUR: Duration = Duration::from_secs(3600);
const HANDLER_TIME: Duration = Duration::from_secs(240);
/// At a ceiling of 1, the noisy tenant can have 15 events handled in the hour.
const NOISY_EVENTS: u32 = 1500;
const QUIET_EVENTS: u32 = 12;

/// The run itself checks that every accepted event is handled or dead-lettered.
fn flood(park_at_retry: &str) -> Ending {
    let evenly = |tenant, count| {
        (0..count).map(move |number| Planned {
            runs: vec![Behaviour::Succeed(HANDLER_TIME)],
            ..Planned::new(Sample::SlackMention, tenant, HOUR * number / count, 0)
        })
    };
    let events = evenly("TNOISY", NOISY_EVENTS).chain(evenly("TQUIET", QUIET_EVENTS)).collect();
    let mut scenario = Scenario { replays_at_last: false, ..Scenario::new(10, 1, events) };
    scenario.allow_five_minute_runs();
    scenario.set("PARK_AT_RETRY", park_at_retry);
    let ending = check(&scenario, "the flood");
    let quiet = Vec::from_iter(
        ending.answers.iter().filter(|(_, tenant, _)| tenant == "TQUIET").map(|it| it.2),
    );
    assert_eq!(quiet, [true; QUIET_EVENTS as usize]);
    println!(
        "PARK_AT_RETRY={park_at_retry}: {:.3} of the hour's answers failed; {:?}",
        failed_share(&ending, Duration::ZERO..HOUR),
        ending.tally
    );
    ending
}

fn failed_share(ending: &Ending, during: Range<Duration>) -> f64 {
    let answers = Vec::from_iter(ending.answers.iter().filter(|(time, ..)| during.contains(time)));
    answers.iter().filter(|(.., is_accepted)| !is_accepted).count() as f64 / answers.len() as f64
}

fn ended(ending: &Ending) -> u64 {
    ending.tally["outcome handled"] + ending.tally["dead letters at rest"]
}

#[test]
fn parking_the_last_retry_keeps_every_event_and_failures_under_80_percent() {
    let ending = flood("3");
    assert!(failed_share(&ending, Duration::ZERO..HOUR) < 0.8);
    assert_eq!(ended(&ending), u64::from(NOISY_EVENTS + QUIET_EVENTS));
}

#[test]
fn parking_the_first_retry_keeps_failures_at_about_half_throughout() {
    let ending = flood("1");
    for minute in 0..60 {
        let share = failed_share(&ending, HOUR * minute / 60..HOUR * (minute + 1) / 60);
        assert!((0.45..=0.52).contains(&share), "{share} in minute {minute}");
    }
    assert_eq!(ended(&ending), u64::from(NOISY_EVENTS + QUIET_EVENTS));
}

#[test]
fn without_parking_slack_would_switch_the_app_off() {
    assert!(failed_share(&flood("off"), Duration::ZERO..HOUR) > 0.95);
}
