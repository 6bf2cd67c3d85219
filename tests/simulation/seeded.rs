//! Schedules that are drawn from seeds, of each kind in `random.rs`, `paying.rs`, `connected.rs`, `github.rs` and `workloads.rs`.

use crate::promises::allowances;
use crate::scenario::Scenario;
use crate::search::{check_all, replayed_seed, variable};
use crate::{actors, connected, github, paying, random, workloads};

const QUICK_SCHEDULES: u64 = 400;
/// Each of these is hours long.
const QUICK_AGENTS: u64 = 150;

/// Promises hold trivially where nothing happens, so some schedule must have each of `needed`.
fn check_seeds(draw: fn(u64) -> Scenario, quick: u64, needed: &[&str]) {
    let count = variable("SCHEDULES").unwrap_or(quick);
    let totals = check_all(count, draw);
    if replayed_seed().is_none() {
        println!("{count} schedules: {totals:#?}");
        let missing = Vec::from_iter(needed.iter().filter(|what| !totals.contains_key(**what)));
        assert!(missing.is_empty(), "no schedule had: {missing:?}");
    }
}

#[test]
fn plain() {
    let needed = [
        "answer busy",
        "answer unconfirmed",
        "outcome handled",
        "outcome dead-lettered",
        "outcome superseded",
        "outcome dropped",
        "outcome cancelled",
        "outcome parked",
        "fault Crash",
        "fault Late",
        "fault Unprocessed",
        "fault Redeliver",
        "fault Redrive",
        "limit lowered",
        "limit raised",
        "one target is down",
        "run killed by a restart",
        "uninstall",
        "a proxy hangs up",
        "logged admission_rejected tenant_limit",
        "logged admission_rejected closed",
        "logged blocked",
        "logged admission_rejected fair_share",
        "logged held",
        "logged recovered",
        "paused",
        "schedule join line",
        "miss Unreachable",
        "step lost",
        "step duplicated",
        "lapsed receipt refused",
        "logged rescued",
        "schedule pool timer",
        "logged put_off",
        "logged stray_freed",
        "logged undo_failed",
        "outcome unhandled",
        "run AcknowledgeLate",
        "run Stall",
        "miss WrongPath",
        "replayed",
        "swept",
        "unparked",
    ];
    check_seeds(random::scenario, QUICK_SCHEDULES, &needed);
}

#[test]
fn callbacks() {
    let needed = [
        "app ConnectionBreaks",
        "app HandsBack",
        "app IsKilled",
        "app RacesItsAnswer",
        "callback checkpoint Some(Wanted)",
        "callback checkpoint None",
        "callback handback Some(Wanted)",
        "deployed COMPLETION=auto",
        "offer ignored",
        "offer not taken",
        "offer taken",
        "run given a checkpoint",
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
        "callback alive Some(Wanted)",
        "deployed COMPLETION=callback",
        "deployed COMPLETION=response",
    ];
    check_seeds(random::reporting_scenario, QUICK_SCHEDULES, &needed);
}

#[test]
fn conversations() {
    let needed = [
        "chat.postEphemeral IsTaken",
        "chat.postMessage Hangs",
        "logged not_told",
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
    check_seeds(random::talkative_scenario, QUICK_SCHEDULES, &needed);
}

#[test]
fn trials() {
    let needed = [
        "logged would_reject fair_share",
        "logged would_reject global_limit",
        "logged would_reject store_unavailable",
        "logged would_reject tenant_limit",
        "logged blocked",
        "answer busy",
    ];
    check_seeds(random::trial_scenario, QUICK_SCHEDULES, &needed);
}

#[test]
fn money() {
    let needed = [
        "callback alive Some(OverBudget)",
        "callback messages None",
        "callback retry Some(OverBudget)",
        "cancelled parked",
        "cancelled running",
        "cancelled waiting",
        "erased letters",
        "logged admission_rejected person_share",
        "logged budget_warning",
        "message taken",
        "message taken in Rust",
        "notice over_budget",
        "outcome batched",
        "outcome over-budget",
        "outcome over-rate",
    ];
    check_seeds(paying::paying_scenario, QUICK_SCHEDULES, &needed);
}

#[test]
fn connectors() {
    let needed = [
        "allowance LOST_BELL",
        "app HandsBack",
        "app IsKilled",
        "bell for a connector that has gone",
        "connector vanishes",
        "forwarded notice IsTaken",
        "mishap LosesTheReply",
        "mishap Stalls",
        "outcome batched",
        "outcome cancelled",
        "outcome over-budget",
        "outcome unhandled",
        "run confirmed: false",
        "run given a checkpoint",
    ];
    check_seeds(connected::connected_scenario, QUICK_SCHEDULES, &needed);
}

#[test]
fn github() {
    let needed = [
        "logged admission_rejected parking_limit",
        "outcome cancelled",
        "outcome superseded",
        "outcome parked",
        "unparked",
        "uninstall",
        "replayed",
    ];
    check_seeds(github::seeded_scenario, QUICK_SCHEDULES, &needed);
}

#[test]
fn one_event() {
    check_seeds(random::small_scenario, QUICK_SCHEDULES, &["replayed", "fault Redrive"]);
}

#[test]
fn agents() {
    let needed = [
        "callback alive Some(Stopped)",
        "fault Crash",
        "limit lowered",
        "logged held",
        "one target is down",
        "outcome cancelled",
        "outcome handled",
        "paused",
        "run killed by a restart",
        "schedule join line",
        "callback alive Some(Wanted)",
    ];
    check_seeds(workloads::agent_scenario, QUICK_AGENTS, &needed);
}

#[test]
fn a_seed_gives_the_same_trace_every_time() {
    for seed in 0..10 {
        let trace = || actors::run(&random::scenario(seed), true).trace;
        assert!(trace().len() > 5 && trace() == trace(), "seed {seed}");
    }
}

#[test]
fn every_allowance_names_a_limit_that_the_docs_state() {
    let docs = std::fs::read_to_string(tidegate_tests::fixtures::path("docs/promises.md")).unwrap();
    for allowance in allowances::ALL {
        let line = docs.lines().find(|line| line.starts_with(&format!("- **{}", allowance.limit)));
        assert!(line.is_some(), "{} names no limit in docs/promises.md", allowance.name);
    }
}
