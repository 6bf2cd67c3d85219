//! The production ingress, worker and sweeper under a virtual clock, with faults at every call.
//! Their expressions run on the embedded DynamoDB engine; SQS is a model, since the embedded one
//! keeps its own time.
//!
//! `SCHEDULES=100000` runs more seeds, and `SEED=n` runs one and prints its trace.

// The world, and the checker.
mod actors;
mod engine;
mod faults;
mod ports;
mod promises;
mod scenario;
mod search;
mod sqs;
mod traffic;
mod world;

// Schedules that are drawn or counted out.
mod connected;
mod paying;
mod random;
mod seeded;
mod single_faults;
mod workloads;

// Trials, each of one schedule or a few.
mod brakes;
mod connectors;
mod controls;
mod conversations;
mod flood;
mod github;
mod orphans;
mod outage;
mod overload;
mod parking;
mod people;
mod races;
mod redeploys;
mod reporting;
mod scheduling;
mod searching;
mod spending;
mod table;
mod trouble;

use scenario::Scenario;
use world::Ending;

/// With the system's, an eighth of a schedule's time goes in allocating.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs a scenario, in which no promise may be broken. If one is, it runs it again for the trace.
fn check(scenario: &Scenario, label: &str) -> Ending {
    let ending = actors::run(scenario, false);
    if ending.violation.is_some() {
        check_aloud(scenario, label);
        panic!("{label} broke a promise only while it was not traced: {:?}", ending.violation);
    }
    ending
}

/// The same in one run, whose trace it prints.
fn check_aloud(scenario: &Scenario, label: &str) -> Ending {
    let ending = actors::run(scenario, true);
    println!("{scenario}\n{}", ending.trace.join("\n"));
    if let Some(violation) = &ending.violation {
        panic!("broken promise: {violation}\nin {label}");
    }
    ending
}

/// For what only a whole schedule shows. It fails in the words that `mutants.py` looks for.
#[track_caller]
fn require(holds: bool, promise: &str, what: impl std::fmt::Display) {
    assert!(holds, "broken promise: {promise}: {what}\nin {}", std::panic::Location::caller());
}
