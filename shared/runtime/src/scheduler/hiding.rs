//! When a message that may not start comes back by itself.

use std::time::Duration;

use super::Candidate;
use super::snapshot::Snapshot;
use crate::model::{CLOCK_SKEW, Timestamp};
use crate::ports::Queue;

/// With the few seconds that an override takes to arrive, work is back within 30 s of `resume`.
pub const PAUSED_FOR: Duration = Duration::from_secs(20);
pub(super) const LONGEST_IN_LINE: Duration = Duration::from_secs(120);
/// So that a burst does not come back as one.
const SPREAD: Duration = Duration::from_secs(30);

/// Each return uses a receive. Past the first of these, they are spaced out to last the ticket,
/// and those past the second are left for failures.
const QUICK_RECEIVES: u32 = Queue::MAX_RECEIVES - 150;
const WAITING_RECEIVES: u32 = Queue::MAX_RECEIVES - Queue::RECEIVES_FOR_FAILURES;

/// When to come back after wanting to `wait`: soon enough to be dead-lettered on time, and seldom
/// enough that SQS does not do it first.
pub fn return_time(
    wait: Duration,
    receives: u32,
    latest_start: Timestamp,
    now: Timestamp,
) -> Timestamp {
    let left = latest_start.since(now) + Duration::from_secs(1);
    let least = if receives < QUICK_RECEIVES {
        Duration::ZERO
    } else {
        left / WAITING_RECEIVES.saturating_sub(receives).max(1)
    };
    now + wait.max(least).min(left)
}

pub(super) fn due_at(snapshot: &Snapshot<'_>, candidate: &Candidate<'_>) -> Timestamp {
    let (backend, own) = (snapshot.schedule.backend, snapshot.own());
    let now = backend.now();
    let usual = if own.is_paused {
        PAUSED_FOR
    } else {
        LONGEST_IN_LINE - SPREAD.mul_f64(backend.random.generator().f64())
    };
    // No permit is freed when a hold ends, so a few messages come back then to serve as its timer.
    let is_timer = candidate.place.is_tried() || own.joined_at.is_none();
    let hold = snapshot
        .hold_ends(own)
        .map(|end| end.since(now))
        .filter(|left| is_timer || *left <= CLOCK_SKEW);
    let wait = hold
        .into_iter()
        .chain(candidate.next_look.map(|it| it.since(now)))
        .fold(usual, Duration::min);
    return_time(wait, candidate.receives, candidate.latest_start, now)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_as_long_as_the_longest_ticket_leaves_receives_to_spare() {
        let (mut now, latest_start, mut receives) = (Timestamp(0), Timestamp(12 * 3_600_000), 1);
        let mut quick_until = now;
        while now <= latest_start {
            let next = return_time(PAUSED_FOR, receives, latest_start, now);
            if next.since(now) == PAUSED_FOR {
                quick_until = next;
            }
            (now, receives) = (next, receives + 1);
        }
        assert!(receives <= WAITING_RECEIVES && quick_until.seconds() > 110 * 60, "{receives}");
    }
}
