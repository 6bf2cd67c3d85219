//! The trials of fairness between people in `docs/scheduler.md`: one tenant, 50 workers, and a limit of
//! 1,024. Each test prints its rows. `TRIAL_SEEDS=n` runs each on n seeds.

use std::time::Duration;

use tidegate_runtime::model::Plan;

use crate::scenario::Scenario;
use crate::search::variable;
use crate::traffic::{Traffic, seconds};
use crate::world::Ending;
use crate::{check, require};

const WORKERS: u32 = 50;
const TEN_MINUTES: Duration = Duration::from_secs(600);
const ALL_HAVE_BEGUN: Duration = Duration::from_secs(120);

fn seeds() -> std::ops::Range<u64> {
    0..variable("TRIAL_SEEDS").unwrap_or(1)
}

fn reporting_back(traffic: Traffic, seed: u64) -> Scenario {
    let mut scenario = Scenario { seed, ..traffic.through(WORKERS) };
    scenario.allow_turns_of_an_hour();
    // Heartbeats would be most of the trial's time, and have no part in it.
    scenario.set("HEARTBEAT_TIMEOUT", "10m");
    scenario
}

fn refused(ending: &Ending, person: &str) -> usize {
    ending.people_refused.iter().filter(|it| it.starts_with(person)).count()
}

#[test]
fn a_colleague_starts_at_once_beside_one_persons_flood() {
    for seed in seeds() {
        let traffic = Traffic::new(seed)
            .add("T", 1, 800, seconds(0)..seconds(30), TEN_MINUTES)
            .add("T", 1, 300, seconds(30)..seconds(1500), TEN_MINUTES)
            .by(1100, "UFLOOD")
            .each(seconds(30), 1, seconds(15)..seconds(1515), seconds(20))
            .by(50, "UCOLLEAGUE");
        let ending = check(&reporting_back(traffic, seed), "one person's flood");
        let (wait, rejected) = (ending.wait("UCOLLEAGUE", 1.0), refused(&ending, "UCOLLEAGUE"));
        let busy = ending.workers("UFLOOD", seconds(60)..seconds(1500));
        let row = format!(
            "a colleague waits up to {wait:.2} s, {rejected} of 50 rejected; the flood holds {busy:.1} workers"
        );
        println!("seed {seed}: {row}");
        require(wait <= 1.5 && rejected == 0 && busy >= 42.5, "People", row);
        assert!(refused(&ending, "UFLOOD") > 100);
    }
}

/// They begin one after another, so the order of the line is against the last.
fn ten_floods(seed: u64, until: Duration, length_of: fn(u64) -> Duration) -> Ending {
    let flood = |traffic: Traffic, person: u64| {
        let (start, length) = (seconds(3 * person), length_of(person));
        // About twice what its share of the workers can do.
        let steady = (9 * until.as_secs() / length.as_secs()) as u32;
        traffic
            .add("T", 1, 60, start..start + seconds(3), length)
            .add("T", 1, steady, start..until, length)
            .by(60 + steady as usize, &format!("UFLOOD{person}"))
    };
    check(&reporting_back((0..10).fold(Traffic::new(seed), flood), seed), "ten floods")
}

/// Whether the ten are within 15% of each other, from when all have begun, and what they hold.
fn evenness(ending: &Ending, until: Duration) -> (bool, String) {
    let held_by = |person| ending.workers(&format!("UFLOOD{person}"), ALL_HAVE_BEGUN..until);
    let [least, most] = [f64::min, f64::max].map(|pick| (0..10).map(held_by).reduce(pick).unwrap());
    let (minutes, spread) = ((until - ALL_HAVE_BEGUN).as_secs() / 60, (most / least - 1.0) * 100.0);
    let row = format!("over {minutes} minutes, from {least:.2} to {most:.2} workers: {spread:.1}%");
    println!("{row}");
    (spread <= 15.0 && least >= 4.0, row)
}

#[test]
fn ten_people_who_flood_hold_the_same_worker_time() {
    let until = ALL_HAVE_BEGUN + TEN_MINUTES;
    for seed in seeds() {
        let (is_even, row) = evenness(&ten_floods(seed, until, |_| seconds(60)), until);
        require(is_even, "People", row);
    }
}

/// Ten minutes is only two of the longest turns. That figure can pass 15%, and the docs give it.
#[test]
fn one_whose_turns_are_ten_times_as_long_gains_nothing_in_half_an_hour() {
    let until = ALL_HAVE_BEGUN + TEN_MINUTES * 3;
    for seed in seeds() {
        let ending = ten_floods(seed, until, |person| seconds(30 * (person + 1)));
        evenness(&ending, ALL_HAVE_BEGUN + TEN_MINUTES);
        let (is_even, row) = evenness(&ending, until);
        require(is_even, "People", row);
    }
}

#[test]
fn under_a_cap_and_a_ceiling_the_colleague_goes_next() {
    let traffic = Traffic::new(1)
        .add("T", 1, 40, seconds(0)..seconds(2), seconds(6))
        .by(40, "UFLOOD")
        .add("T", 1, 2, seconds(3)..seconds(4), seconds(1))
        .by(2, "UCOLLEAGUE");
    let default_plan = Plan { running: Some(3), backlog: Some(30), ..Plan::default() };
    let plans = vec![("slack:T0".parse().unwrap(), default_plan)];
    let ending = check(&Scenario { plans, ..traffic.through(WORKERS) }, "a cap of 3");
    let (wait, rejected) = (ending.wait("UCOLLEAGUE", 1.0), refused(&ending, "UCOLLEAGUE"));
    require(
        wait < 9.0 && rejected == 0,
        "People",
        format!("the colleague waits {wait} s, and has {rejected} rejected"),
    );
}
