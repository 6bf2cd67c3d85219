//! The table in `docs/scheduler.md`: 50 workers, a limit of 1,024, and runs of 20 s ± 50%.
//! Each test prints its rows, and fails if it misses a target.

use std::ops::Range;
use std::time::Duration;

use tidegate_runtime::model::Plan;

use crate::scenario::{Behaviour, Downtime, Scenario, ms};
use crate::traffic::{Traffic, seconds};
use crate::world::Ending;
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

/// A burst that fills the backlog, and then more than the workers can do.
fn flood(tenants: u32) -> Ending {
    let traffic = Traffic::new(1)
        .add("TFLOOD", tenants, 1300, seconds(0)..seconds(30), RUN)
        .add("TFLOOD", tenants, 1800, seconds(30)..FLOODED.end, RUN)
        .add("TQUIET", 100, 100, FLOODED, RUN);
    let ending = check(&traffic.through(WORKERS), "the flood");
    let load = format!("{} flooding", count(tenants));
    let busy = ending.workers("T", FLOODED) / f64::from(WORKERS);
    let receives = ending.count_of("received") as f64 / ending.count_of("outcome handled") as f64;
    let (wait, rejected, expired) =
        (ending.wait("TQUIET", 0.99), ending.rejected("TQUIET"), ending.dead_letters());
    let (target, is_met) = if tenants < 100 {
        ("under 1 s, none rejected", wait < 1.0 && rejected == 0)
    } else {
        ("under 10 s, 5 or fewer rejected", wait < 10.0 && rejected <= 5)
    };
    row(
        format!("{load}: a quiet tenant's wait, p99"),
        format!("{wait:.2} s, {rejected} of 100 rejected"),
        target,
        is_met,
    );
    row(
        format!("{load}: workers busy"),
        format!("{:.0}%", busy * 100.0),
        "85% or more",
        busy >= 0.85,
    );
    row(
        format!("{load}: receives for each event; events expired"),
        format!("{receives:.1}; {expired}"),
        "8 or fewer; 0",
        receives <= 8.0 && expired == 0,
    );
    ending
}

#[test]
fn one_tenant_floods() {
    assert!(flood(1).rejected("TFLOOD") > 500);
}

#[test]
fn ten_tenants_flood() {
    assert!(flood(10).rejected("TFLOOD") > 500);
}

#[test]
fn a_hundred_tenants_flood() {
    assert!(flood(100).rejected("TFLOOD") > 500);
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

fn outage(tenants: u32) {
    let down = seconds(60)..seconds(660);
    let traffic = Traffic::new(4).add("T", tenants, 900, seconds(0)..seconds(900), RUN);
    let ending = check(
        &Scenario {
            downtimes: vec![Downtime::outage(down.clone(), Behaviour::Refuse)],
            ..traffic.through(WORKERS)
        },
        "the outage",
    );
    let is_at_full_speed = |second: &u64| {
        let from = down.end + seconds(*second);
        ending.workers("T", from..from + seconds(10)) >= 0.85 * f64::from(WORKERS)
    };
    let recovery = (0..1000).find(is_at_full_speed).unwrap_or(u64::MAX);
    let (lost, calls) =
        (ending.dead_letters() + ending.rejected("T") as u64, ending.failed_calls());
    row(
        format!("The app is down for 10 minutes, at 1 event a second from {}", count(tenants)),
        format!("{lost} dead letters, {calls} calls, full speed in {recovery} s"),
        "0, under 100, 3 min",
        lost == 0 && calls < 100 && recovery <= 180,
    );
}

#[test]
fn the_app_is_down_for_one_tenant() {
    outage(1);
}

#[test]
fn the_app_is_down_for_twenty_tenants() {
    outage(20);
}

#[test]
fn the_app_is_down_for_three_hundred_tenants() {
    outage(300);
}

fn limited(tenants: u32) {
    let traffic = Traffic::new(5).add("T", tenants, 200, seconds(0)..seconds(20), RUN).add(
        "T",
        tenants,
        300,
        seconds(0)..seconds(600),
        RUN,
    );
    let ending = check(&Scenario { app_takes: 10, ..traffic.through(WORKERS) }, "the limited app");
    let used = ending.workers("T", seconds(0)..seconds(900)) / 10.0;
    let refusals = ending.failed_calls() as f64 / ending.successes().count() as f64;
    row(
        format!("The app takes 10 at once and refuses more, from {}", count(tenants)),
        format!(
            "{:.0}% used, {refusals:.2} refusals a success, {} dead letters",
            used * 100.0,
            ending.dead_letters()
        ),
        "85%, 0.2",
        used >= 0.85 && refusals <= 0.2 && ending.dead_letters() == 0,
    );
}

#[test]
fn the_app_takes_ten_from_one_tenant() {
    limited(1);
}

#[test]
fn the_app_takes_ten_from_five_tenants() {
    limited(5);
}

#[test]
fn the_app_takes_ten_from_three_hundred_tenants() {
    limited(300);
}

/// They break at the same moment, which is what looks most like the whole app's trouble.
fn three_broken(behaviour: Behaviour, status: u32, busy: u32) {
    let traffic = Traffic::new(6)
        .add("TWELL", 50, busy * 18, seconds(0)..seconds(360), RUN)
        .add("TBROKEN", 3, 18, seconds(60)..seconds(61), RUN)
        .add("TBROKEN", 3, 12, seconds(61)..seconds(300), RUN)
        .always(30, behaviour);
    let wait = check(&traffic.through(WORKERS), "the broken tenants").wait("TWELL", 0.99);
    let load = format!(
        "Three tenants always get {status}, with {busy} workers busy: the others' wait, p99"
    );
    row(load, format!("{wait:.1} s"), "under 10 s", wait < 10.0);
}

#[test]
fn three_tenants_always_fail_on_a_quiet_fleet() {
    three_broken(Behaviour::Refuse, 429, 5);
}

#[test]
fn three_tenants_always_fail_on_a_busy_fleet() {
    three_broken(Behaviour::Refuse, 429, 35);
    three_broken(Behaviour::Fail(ms(10)), 500, 35);
}
