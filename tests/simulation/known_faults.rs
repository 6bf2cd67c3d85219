//! Ways in which the product is known to break a promise, as `docs/promises.md` lists them.
//!
//! Each has a case that must go on breaking it, so a mend fails that test until its entry here is
//! deleted and the case has become an ordinary one. A search counts these and goes on. Any other
//! test lets one pass only by naming it.

use tidegate::Adapter;
use tidegate_cli::internal::Sample::{LinearPrompt, SlackMention};
use tidegate_runtime::ports::parse::parse_duration;

use crate::check_past;
use crate::controls::long_pause;
use crate::conversations::{burst_of, in_the_thread};
use crate::faults::Plan;
use crate::scenario::{Behaviour, Downtime, Place, Planned, Scenario, ms};
use crate::single_faults::{mention_at, with_each_fault};
use crate::traffic::{Traffic, seconds};

pub struct KnownFault {
    pub name: &'static str,
    /// How the checker's text ends for this fault, and for no other.
    symptom: &'static str,
    is_possible_in: fn(&Scenario) -> bool,
}

impl KnownFault {
    pub fn explains(&self, violation: &str) -> bool {
        violation.ends_with(self.symptom)
    }
}

pub fn possible_in(scenario: &Scenario) -> Vec<&'static KnownFault> {
    ALL.into_iter().filter(|known| (known.is_possible_in)(scenario)).collect()
}

const ALL: [&KnownFault; 11] = [
    &LATE_RECORD,
    &NEVER_SENT,
    &LATE_CLAIM,
    &REDRIVEN_RUN,
    &REDRIVEN_BURST,
    &STALLED_BURST,
    &SWEPT_EARLY,
    &OLD_OVERRIDES,
    &STALL,
    &LOST_WAKES,
    &SLOW_RESUME,
];

const LATE_RECORD: KnownFault = KnownFault {
    name: "A success is not the first thing written",
    symptom: "runs after it succeeded, and its worker wrote something else first",
    is_possible_in: has_faults,
};

const NEVER_SENT: KnownFault = KnownFault {
    name: "An event can die unsent",
    symptom: "for attempts that were never sent to the app",
    is_possible_in: has_faults,
};

const LATE_CLAIM: KnownFault = KnownFault {
    name: "A late write can spend an attempt",
    symptom: "for an attempt that a late write spent",
    is_possible_in: has_faults,
};

const REDRIVEN_RUN: KnownFault = KnownFault {
    name: "A conversation is held only by its message",
    symptom: ", since SQS took a message away",
    is_possible_in: has_faults,
};

const REDRIVEN_BURST: KnownFault = KnownFault {
    name: "A burst's marks go with its message",
    symptom: "after it was answered, by a burst whose message SQS took away",
    is_possible_in: has_faults,
};

const STALLED_BURST: KnownFault = KnownFault {
    name: "A burst whose answer stalls is marked only once",
    symptom: "after it was answered, by a burst whose answer stalled",
    is_possible_in: has_faults,
};

const SWEPT_EARLY: KnownFault = KnownFault {
    name: "The sweeper goes by the settings, and not by the run",
    symptom: "slot while its work went on past its ticket",
    is_possible_in: |scenario| {
        let time = |name| parse_duration(&scenario.variables[name]).unwrap();
        time("WORKER_TIMEOUT") > time("HANDLER_TIMEOUT") + time("EXPIRY_GRACE")
            || scenario.deploys.iter().any(|(.., value)| *value == "response")
    },
};

const OLD_OVERRIDES: KnownFault = KnownFault {
    name: "Overrides have no greatest age",
    symptom: ", by overrides that are over ten minutes old",
    is_possible_in: has_faults,
};

const STALL: KnownFault = KnownFault {
    name: "A small incident can idle the workers",
    symptom: "beside idle workers, after trouble that is over or is another's",
    is_possible_in: |_| true,
};

const LOST_WAKES: KnownFault = KnownFault {
    name: "Waiters can keep giving way to each other",
    symptom: "beside idle workers, while wakes go on being lost",
    is_possible_in: |scenario| scenario.loses_wakes,
};

pub const SLOW_RESUME: KnownFault = KnownFault {
    name: "Work is slow to return from a long pause",
    symptom: "beside idle workers, after a pause that began hours ago",
    is_possible_in: |scenario| {
        scenario.pause.as_ref().is_some_and(|(_, during)| during.end > seconds(2 * 3600))
    },
};

fn has_faults(scenario: &Scenario) -> bool {
    !matches!(scenario.faults, Plan::None)
}

/// Fails unless one of the schedules shows the fault, or if one breaks a promise in a new way.
fn still_breaks(known: &KnownFault, schedules: impl IntoIterator<Item = Scenario>) {
    let shows_it = |scenario: Scenario| {
        let ending = check_past(&scenario, &possible_in(&scenario), known.name);
        ending.count_of(&format!("known fault {}", known.name)) > 0
    };
    assert!(
        schedules.into_iter().any(shows_it),
        "\"{}\" is mended: delete it here and in docs/promises.md, and keep its case as an ordinary one",
        known.name
    );
}

fn one_run_at_a_url() -> Scenario {
    let mut scenario = Scenario::new(2, 0, vec![mention_at(0, &[])]);
    scenario.place_app(Place::Url);
    scenario
}

#[test]
fn a_crash_as_the_permit_goes_back_runs_a_success_again() {
    still_breaks(&LATE_RECORD, with_each_fault(&one_run_at_a_url()));
}

#[test]
fn a_crash_before_the_request_spends_the_only_attempt() {
    let mut scenario = one_run_at_a_url();
    scenario.report_back("9s");
    scenario.set("MAX_ATTEMPTS", 1);
    still_breaks(&NEVER_SENT, with_each_fault(&scenario));
}

#[test]
fn a_claim_that_lands_after_the_second_run_spends_the_third_attempt() {
    let mut scenario = Scenario::new(2, 0, vec![mention_at(0, &[Behaviour::Fail(ms(10)); 2])]);
    scenario.set("MAX_ATTEMPTS", 3);
    still_breaks(&LATE_CLAIM, with_each_fault(&scenario));
}

#[test]
fn a_redrive_during_a_run_lets_the_next_message_overlap_it() {
    let first =
        Planned { runs: vec![Behaviour::Succeed(seconds(9))], ..in_the_thread(SlackMention, 0) };
    let events = vec![first, in_the_thread(SlackMention, 500)];
    let mut scenario = Scenario { ignores_heartbeats: true, ..Scenario::new(5, 0, events) };
    scenario.report_back("3s");
    still_breaks(&REDRIVEN_RUN, with_each_fault(&scenario));
}

#[test]
fn a_redrive_after_a_bursts_success_answers_its_members_again() {
    let mut scenario = burst_of([0, 200, 400]);
    scenario.report_back("9s");
    still_breaks(&REDRIVEN_BURST, with_each_fault(&scenario));
}

#[test]
fn a_failed_call_after_a_stalled_answer_answers_a_bursts_members_again() {
    let mut scenario = burst_of([0, 200, 400]);
    scenario.place_app(Place::Url);
    scenario.events[0].runs.push(Behaviour::Stall);
    still_breaks(&STALLED_BURST, with_each_fault(&scenario));
}

#[test]
fn a_deploy_that_turns_callbacks_off_sweeps_a_slot_from_under_a_run() {
    let deploys = vec![(seconds(10), "COMPLETION", "response")];
    let mut scenario =
        Scenario { deploys, ..Scenario::new(2, 0, vec![mention_at(0, &[Behaviour::Hang])]) };
    scenario.report_back("9m");
    ["HANDLER_TIMEOUT", "DETACH_TIMEOUT", "WORKER_TIMEOUT"]
        .into_iter()
        .for_each(|name| scenario.set(name, "10m"));
    still_breaks(&SWEPT_EARLY, [scenario]);
}

#[test]
fn a_worker_timeout_far_past_the_handlers_outlasts_the_slot_of_a_run_that_hangs() {
    let mut scenario = one_run_at_a_url();
    scenario.events[0].runs.push(Behaviour::Hang);
    scenario.set("WORKER_TIMEOUT", "5m");
    still_breaks(&SWEPT_EARLY, [scenario]);
}

#[test]
fn an_ingress_that_is_thawed_after_an_hour_admits_through_a_closed_gate() {
    let scenario = Scenario {
        shut: Some((None, seconds(60)..seconds(3700))),
        ingress_instances: 1,
        platforms_retry: false,
        ..Scenario::new(2, 0, vec![mention_at(0, &[]), mention_at(3_600_000, &[])])
    };
    // The read that matters is among the last.
    still_breaks(&OLD_OVERRIDES, with_each_fault(&scenario).into_iter().rev());
}

#[test]
fn a_restart_under_eight_long_turns_stops_every_tenant() {
    let traffic = Traffic::new(0)
        .add("TLONG", 8, 8, seconds(0)..seconds(5), seconds(600))
        .always(8, Behaviour::Succeed(seconds(600)))
        .add("TQUICK", 5, 40, seconds(60)..seconds(660), seconds(1));
    let mut scenario = traffic.through(50);
    scenario.allow_turns_of_an_hour();
    scenario.downtimes.push(Downtime::restart(seconds(30), ms(400)));
    still_breaks(&STALL, [scenario]);
}

#[test]
fn one_platforms_outage_starves_the_others_app() {
    let traffic = Traffic::new(0)
        .add("TWELL", 1, 6, seconds(60)..seconds(120), seconds(600))
        .add("TDOWN", 20, 60, seconds(0)..seconds(600), seconds(1))
        .of(60, LinearPrompt);
    let mut scenario = traffic.through(50);
    scenario.allow_turns_of_an_hour();
    let outage = Downtime::outage(seconds(0)..seconds(900), Behaviour::Unreachable);
    scenario.downtimes.push(Downtime { target: Some(Adapter::Linear), ..outage });
    still_breaks(&STALL, [scenario]);
}

#[test]
fn with_every_wake_lost_four_tenants_leave_their_one_worker_idle() {
    let case = |seed| {
        let traffic = Traffic::new(seed).add("T", 4, 8, seconds(0)..seconds(5), seconds(8));
        Scenario { loses_wakes: true, ..traffic.through(1) }
    };
    still_breaks(&LOST_WAKES, (0..20).map(case));
}

#[test]
fn an_event_waits_for_minutes_after_a_pause_of_eleven_hours() {
    still_breaks(&SLOW_RESUME, [long_pause()]);
}

#[test]
fn the_docs_list_each() {
    let docs = std::fs::read_to_string(tidegate_tests::fixtures::path("docs/promises.md")).unwrap();
    let (_, section) = docs.split_once("## Known faults").unwrap();
    let rows = section
        .split("\n## ")
        .next()
        .unwrap()
        .lines()
        .filter_map(|line| line.strip_prefix("| ")?.split(" | ").next());
    assert_eq!(Vec::from_iter(rows.skip(1)), ALL.map(|known| known.name));
}
