//! The table in `docs/scheduler.md`: 50 workers, a limit of 1,024, and runs of 20 s ± 50%.
//! Each test prints its rows, and fails if it misses a target.
//!
//! `TRIAL_SEEDS=n` runs each flood on n seeds, answering last and reporting back.

use std::ops::Range;
use std::time::Duration;

use tidegate_runtime::model::Plan;

use crate::scenario::Scenario;
use crate::search::variable;
use crate::traffic::{Traffic, seconds};
use crate::{check, require};

const WORKERS: u32 = 50;
const RUN: Duration = Duration::from_secs(20);
/// The backlog is full throughout, and each tenant that floods has been served at least once.
const FLOODED: Range<Duration> = Duration::from_secs(60)..Duration::from_secs(600);

#[track_caller]
fn row(load: impl std::fmt::Display, measured: String, target: &str, is_met: bool) {
    println!("| {load} | {measured} | {target} |");
    require(is_met, "Scheduler", format!("{load} is {measured}, and should be {target}"));
}

fn count(tenants: u32) -> String {
    format!("{tenants} tenant{}", if tenants == 1 { "" } else { "s" })
}

fn floods(tenants: u32) {
    let Some(seeds) = variable("TRIAL_SEEDS") else { return flood(tenants, 0, false) };
    for seed in 0..seeds {
        flood(tenants, seed, false);
        flood(tenants, seed, true);
    }
}

/// A burst that fills the backlog, and then more than the workers can do.
fn flood(tenants: u32, seed: u64, reports_back: bool) {
    let traffic = Traffic::new(seed + 1)
        .add("TFLOOD", tenants, 1300, seconds(0)..seconds(30), RUN)
        .add("TFLOOD", tenants, 1800, seconds(30)..FLOODED.end, RUN)
        .add("TQUIET", 100, 100, FLOODED, RUN)
        .add("TEARLY", 10, 10, seconds(0)..FLOODED.start, RUN);
    let mut scenario = Scenario { seed, ..traffic.through(WORKERS) };
    if reports_back {
        scenario.report_back("60s");
    } else {
        // A crowd takes more of the backlog and of the headroom than one person can.
        scenario = scenario.each_from_another_person();
    }
    let way = if reports_back { "reporting back" } else { "answering last" };
    let load = format!("{} flooding, {way}, seed {seed}", count(tenants));
    let ending = check(&scenario, &load);
    let busy = ending.workers("T", FLOODED) / f64::from(WORKERS);
    let receives = ending.count_of("received") as f64 / ending.count_of("outcome handled") as f64;
    let (wait, rejected, expired) =
        (ending.wait("TQUIET", 0.99), ending.rejected("TQUIET"), ending.dead_letters());
    let (target, is_met) = if tenants < 100 {
        ("under 1.5 s, none rejected", wait < 1.5 && rejected == 0)
    } else {
        ("under 10 s, 1 or fewer rejected", wait < 10.0 && rejected <= 1)
    };
    row(
        format!("{load}: a quiet tenant's wait, p99"),
        format!("{wait:.2} s, {rejected} of 100 rejected"),
        target,
        is_met,
    );
    let (wait, rejected) = (ending.wait("TEARLY", 1.0), ending.rejected("TEARLY"));
    println!(
        "| {load}: the longest such wait in the first minute | {wait:.2} s, {rejected} of 10 rejected | |"
    );
    row(
        format!("{load}: workers busy"),
        format!("{:.0}%", busy * 100.0),
        "85% or more",
        busy >= 0.85,
    );
    row(
        format!("{load}: invocations for each event; events expired"),
        format!("{receives:.1}; {expired}"),
        "8 or fewer; 0",
        receives <= 8.0 && expired == 0,
    );
    assert!(ending.rejected("TFLOOD") > 500);
}

#[test]
fn one_tenant_floods() {
    floods(1);
}

#[test]
fn ten_tenants_flood() {
    floods(10);
}

#[test]
fn a_hundred_tenants_flood() {
    floods(100);
}

/// Both have a backlog for as long as it is measured.
fn shares(load: &str, scenario: &Scenario, wanted: f64) {
    let ending = check(scenario, load);
    let [one, other] = ["TA", "TB"].map(|tenant| ending.workers(tenant, seconds(60)..seconds(180)));
    let error = (one / other / wanted - 1.0).abs();
    row(
        load,
        format!("{one:.1} and {other:.1} workers, within {:.1}%", error * 100.0),
        "within 15%",
        error <= 0.15,
    );
}

#[test]
fn weights_of_four_and_one() {
    let traffic = Traffic::new(2).add("TA", 1, 420, seconds(0)..seconds(30), RUN).add(
        "TB",
        1,
        300,
        seconds(0)..seconds(30),
        RUN,
    );
    let plans = vec![("slack:TA0".parse().unwrap(), Plan { weight: Some(4), ..Plan::default() })];
    shares("Worker time with weights 4:1", &Scenario { plans, ..traffic.through(WORKERS) }, 4.0);
}

#[test]
fn runs_of_five_and_forty_seconds() {
    let traffic = Traffic::new(3)
        .add("TA", 1, 100, seconds(0)..seconds(5), seconds(5))
        .add("TA", 1, 900, seconds(0)..seconds(170), seconds(5))
        .add("TB", 1, 200, seconds(0)..seconds(30), seconds(40));
    shares("Worker time with runs of 5 s against 40 s", &traffic.through(WORKERS), 1.0);
}
