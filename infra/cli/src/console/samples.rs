//! The points of the overview's charts. Those of the table are sampled while a page is open, and
//! the rest are counted from the logs.

use std::collections::VecDeque;
use std::time::Duration;

use serde::Serialize;
use tidegate_runtime::model::{Admission, Timestamp};

use crate::ops::{Recent, Status, Tally};

/// The sweeper logs a sample each minute.
const BETWEEN_SWEEPS: Duration = Duration::from_secs(60);
const BUCKETS: u64 = 60;

#[derive(Clone, Serialize)]
pub struct Sample {
    pub at: Timestamp,
    backlog: u64,
    limit: u32,
    running: Option<u64>,
    workers: u32,
    oldest_wait_ms: Option<u64>,
    trouble: Option<Trouble>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
enum Trouble {
    Outage,
    Paused,
    Closed,
}

#[derive(Serialize)]
pub struct Bucket {
    /// Its end.
    at: Timestamp,
    seconds: u64,
    #[serde(flatten)]
    tally: Tally,
}

impl Sample {
    pub fn of(status: &Status) -> Self {
        let backlog = status.backlog();
        // Among thousands of tenants, one or two are always in trouble.
        let held = status.tenants.iter().map(|it| it.activity).filter(|it| it.held);
        let is_down = status.activity.held
            || 2 * held.map(|it| it.running + it.waiting).sum::<u64>() > backlog;
        let troubles = [
            (status.paused, Trouble::Paused),
            (is_down, Trouble::Outage),
            (status.admission == Admission::Closed, Trouble::Closed),
        ];
        Self {
            at: status.read_at,
            backlog,
            limit: status.limit,
            running: Some(status.activity.running),
            workers: status.workers,
            oldest_wait_ms: Some(status.activity.oldest_wait_ms.unwrap_or(0)),
            trouble: troubles.into_iter().find(|(holds, _)| *holds).map(|(_, trouble)| trouble),
        }
    }
}

/// The sweeper's lines tell of the times when no page was asking.
pub fn with_sweeps(own: &VecDeque<Sample>, recent: &Recent, from: Timestamp) -> Vec<Sample> {
    let workers = own.back().map_or(0, |it| it.workers);
    let is_covered = |at: Timestamp| {
        let next = own.partition_point(|it| it.at < at - BETWEEN_SWEEPS / 2);
        own.get(next).is_some_and(|it| it.at < at + BETWEEN_SWEEPS / 2)
    };
    let sweeps = recent.sweeps().filter(|it| !is_covered(it.at)).map(|it| Sample {
        at: it.at,
        backlog: it.in_flight,
        limit: it.limit,
        running: it.running,
        workers,
        oldest_wait_ms: None,
        trouble: None,
    });
    let mut samples = Vec::from_iter(own.iter().cloned().chain(sweeps).filter(|it| it.at >= from));
    samples.sort_by_key(|it| it.at);
    samples
}

/// One that has yet to end would look quieter than it is, and is left out.
pub fn buckets(recent: &Recent, from: Timestamp, now: Timestamp) -> Vec<Bucket> {
    let seconds = (now.since(from).as_secs() / BUCKETS).max(2);
    let length = seconds * 1000;
    let starts = (from.max(recent.from).0.next_multiple_of(length)..).step_by(length as usize);
    let ends = starts.map(|start| Timestamp(start + length)).take_while(|end| *end <= recent.until);
    ends.map(|at| Bucket {
        at,
        seconds,
        tally: recent.tally(at - Duration::from_secs(seconds), at),
    })
    .collect()
}
