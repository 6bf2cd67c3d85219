//! The production ingress, worker and sweeper under a virtual clock, with faults at every call.
//! Their expressions run on the embedded DynamoDB engine; SQS is a model, since the embedded one
//! keeps its own time.
//!
//! `SCHEDULES=100000` runs more seeds, and `SEED=n` runs one and prints its trace.

mod actors;
mod conversations;
mod engine;
mod faults;
mod fifo;
mod flood;
mod outage;
mod overload;
mod parking;
mod ports;
mod promises;
mod random;
mod reporting;
mod scenario;
mod scheduling;
mod searching;
mod table;
mod traffic;
mod trouble;
mod world;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use faults::{Fault, Plan};
use scenario::{Planned, Scenario, ms};
use tidegate_cli::internal::Sample;
use world::Ending;

const QUICK_SCHEDULES: u64 = 400;

fn variable(name: &str) -> Option<u64> {
    std::env::var(name)
        .ok()
        .map(|it| it.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}

/// Runs a scenario; and if it breaks a promise, runs it again for the trace.
fn check(scenario: &Scenario, label: &str) -> Ending {
    let ending = actors::run(scenario, false);
    if let Some(violation) = &ending.violation {
        let trace = actors::run(scenario, true).trace.join("\n");
        panic!("{scenario}\n{trace}\n\nbroken promise: {violation}\nin {label}");
    }
    ending
}

/// For what only a whole schedule shows. It fails in the words that `mutants.py` looks for.
#[track_caller]
fn require(holds: bool, promise: &str, what: impl std::fmt::Display) {
    assert!(holds, "broken promise: {promise}: {what}\nin {}", std::panic::Location::caller());
}

/// Checks `count` schedules on every core, and adds up what happened in them.
fn check_all(
    count: u64,
    schedule: impl Fn(u64) -> (Scenario, String) + Sync,
) -> BTreeMap<String, u64> {
    let (next, totals) = (AtomicU64::new(0), Mutex::new(BTreeMap::new()));
    let work = || {
        while let number = next.fetch_add(1, Ordering::SeqCst)
            && number < count
        {
            let (scenario, label) = schedule(number);
            let checked = std::panic::catch_unwind(|| check(&scenario, &label));
            let ending = checked.unwrap_or_else(|_| {
                next.store(count, Ordering::SeqCst);
                panic!("{label} failed");
            });
            let mut totals = totals.lock().unwrap();
            ending
                .tally
                .into_iter()
                .for_each(|(what, times)| *totals.entry(what).or_default() += times);
        }
    };
    let cores = std::thread::available_parallelism().unwrap().get();
    std::thread::scope(|scope| (0..cores).for_each(|_| _ = scope.spawn(work)));
    totals.into_inner().unwrap()
}

#[test]
fn seeded_schedules_keep_the_promises() {
    let needed = [
        "answer busy",
        "answer unconfirmed",
        "outcome handled",
        "outcome dead-lettered",
        "outcome superseded",
        "outcome dropped",
        "outcome cancelled",
        "fault Crash",
        "fault Late",
        "fault Unprocessed",
        "fault Redeliver",
        "fault Redrive",
        "limit changed",
        "logged admission_rejected closed",
        "logged blocked",
        "logged admission_rejected fair_share",
        "logged held",
        "logged recovered",
        "paused",
        "schedule mark woken",
        "switched to fair",
        "switched to fifo",
        "unreachable",
        "wake lost",
        "logged put_off",
        "logged stray_freed",
        "logged undo_failed",
        "outcome unhandled",
        "run AcknowledgeLate",
        "run Stall",
        "wrong path",
        "replayed",
        "swept",
        "unparked",
    ];
    check_seeds(random::scenario, &needed);
}

#[test]
fn seeded_callbacks_keep_the_promises() {
    let needed = [
        "app ConnectionBreaks",
        "app IsKilled",
        "app LosesItsReport",
        "app ProxyGivesUp",
        "app Repeats",
        "app ReportsEarly",
        "app ReportsLate",
        "callback alive None",
        "callback alive Some(Stopped)",
        "callback alive Some(Unwanted)",
        "callback done Some(Unwanted)",
        "callback done Some(Wanted)",
        "callback fail Some(Wanted)",
        "callback retry Some(Wanted)",
        "fault Redrive",
        "outcome cancelled",
        "replayed",
        "schedule renew permit",
        "switched to callback",
        "switched to response",
    ];
    check_seeds(random::reporting_scenario, &needed);
}

#[test]
fn seeded_conversations_keep_the_promises() {
    let needed = [
        "chat.postEphemeral IsTaken",
        "chat.postMessage Hangs",
        "forwarded notice Fails",
        "forwarded notice Hangs",
        "graphql Fails",
        "notice failed",
        "notice over_rate",
        "notice refused",
        "notice waiting",
        "outcome batched",
        "outcome bot-loop",
        "outcome cancelled",
        "outcome over-rate",
        "outcome superseded",
        "reactions.add IsTakenSlowly",
        "reactions.remove IsTaken",
        "response IsTaken",
    ];
    check_seeds(random::talkative_scenario, &needed);
}

#[test]
fn seeded_trials_keep_the_promises() {
    let needed = [
        "logged would_reject fair_share",
        "logged would_reject global_limit",
        "logged would_reject store_unavailable",
        "logged would_reject tenant_limit",
        "logged blocked",
        "answer busy",
    ];
    check_seeds(random::trial_scenario, &needed);
}

#[test]
fn a_trial_survives_every_single_fault_at_every_call() {
    let event = |tenant| Planned::new(Sample::SlackMention, tenant, ms(0), 0);
    let mut scenario = Scenario::new(1, 1, vec![event("T1"), event("T2")]);
    scenario.set("ADMISSION", "observe");
    check_every_single_fault(vec![Scenario { trial: Some(ms(0)..ms(u64::MAX)), ..scenario }]);
}

/// Promises hold trivially where nothing happens, so some schedule must have each of `needed`.
fn check_seeds(draw: fn(u64) -> Scenario, needed: &[&str]) {
    if let Some(seed) = variable("SEED") {
        let (scenario, label) = (draw(seed), format!("SEED={seed}"));
        check(&scenario, &label);
        return println!("{scenario}\n{}", actors::run(&scenario, true).trace.join("\n"));
    }
    let count = variable("SCHEDULES").unwrap_or(QUICK_SCHEDULES);
    let totals = check_all(count, |seed| (draw(seed), format!("SEED={seed}")));
    println!("{count} schedules: {totals:#?}");
    for needed in needed {
        assert!(totals.contains_key(*needed), "no schedule had: {needed}");
    }
}

#[test]
fn small_schedules_with_several_faults_keep_the_promises() {
    let count = variable("SCHEDULES").unwrap_or(QUICK_SCHEDULES);
    let totals =
        check_all(count, |seed| (random::small_scenario(seed), format!("small schedule {seed}")));
    assert!(totals.contains_key("replayed") && totals.contains_key("fault Redrive"));
}

#[test]
fn two_deliveries_survive_every_single_fault_at_every_call() {
    check_every_single_fault(Scenario::smallest());
}

#[test]
fn a_hasty_replay_survives_every_single_fault_at_every_call() {
    check_every_single_fault(vec![Scenario::hasty_replay()]);
}

#[test]
fn two_events_that_share_a_permit_survive_every_single_fault_at_every_call() {
    check_every_single_fault(Scenario::smallest_fair());
}

#[test]
fn two_runs_that_report_back_survive_every_single_fault_at_every_call() {
    check_every_single_fault(Scenario::smallest_reporting());
}

#[test]
fn a_burst_of_two_survives_every_single_fault_at_every_call() {
    check_every_single_fault(conversations::smallest_bursts());
}

#[test]
fn a_late_twin_survives_every_single_fault_at_every_call() {
    check_every_single_fault(vec![conversations::late_twin()]);
}

#[test]
fn a_failure_that_is_told_survives_every_single_fault_at_every_call() {
    check_every_single_fault(conversations::smallest_notices());
}

fn check_every_single_fault(cases: Vec<Scenario>) {
    let mut schedules = Vec::new();
    for case in cases {
        for (call, kind) in check(&case, "no faults").calls.into_iter().enumerate() {
            for fault in Fault::possible_at(kind) {
                let scenario = Scenario { faults: Plan::Single { call, fault }, ..case.clone() };
                schedules.push((scenario, format!("{fault:?} at call {call}")));
            }
        }
    }
    let totals = check_all(schedules.len() as u64, |number| schedules[number as usize].clone());
    let injected: u64 =
        totals.iter().filter(|(what, _)| what.starts_with("fault")).map(|it| it.1).sum();
    assert_eq!(injected, schedules.len() as u64);
    println!("{injected} schedules, each with one fault");
}

#[test]
fn a_seed_gives_the_same_trace_every_time() {
    for seed in 0..10 {
        let trace = || actors::run(&random::scenario(seed), true).trace;
        assert!(trace().len() > 5 && trace() == trace(), "seed {seed}");
    }
}
