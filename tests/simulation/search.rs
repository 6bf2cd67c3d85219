//! Checks many numbered schedules, on every core.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::scenario::Scenario;
use crate::{check, check_aloud};

pub fn variable(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}

/// With `SEED=n`, a search is of that one schedule, and prints its trace.
pub fn replayed_seed() -> Option<u64> {
    variable("SEED")
}

/// Adds up what happened in the first `count`. It stops at the first broken promise, and
/// `FIRST_SEED=n` goes on from there.
pub fn check_all(count: u64, schedule: impl Fn(u64) -> Scenario + Sync) -> BTreeMap<String, u64> {
    let checker = if replayed_seed().is_some() { check_aloud } else { check };
    let check = |seed| checker(&schedule(seed), &format!("SEED={seed}")).tally;
    if let Some(seed) = replayed_seed() {
        return check(seed);
    }
    let (next, totals) =
        (AtomicU64::new(variable("FIRST_SEED").unwrap_or(0)), Mutex::new(BTreeMap::new()));
    let work = || {
        while let seed = next.fetch_add(1, Ordering::SeqCst)
            && seed < count
        {
            let tally = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| check(seed)))
                .unwrap_or_else(|_| {
                    next.store(count, Ordering::SeqCst);
                    panic!("SEED={seed} failed");
                });
            let mut totals = totals.lock().unwrap();
            for (what, times) in tally {
                *totals.entry(what).or_default() += times;
            }
        }
    };
    let cores = std::thread::available_parallelism().unwrap().get();
    std::thread::scope(|scope| (0..cores).for_each(|_| _ = scope.spawn(work)));
    totals.into_inner().unwrap()
}
