//! How quickly Lambda's poller takes a queue's messages, by AWS's own account and published timings.

use std::time::Duration;

use fastrand::Rng;
use tidegate_runtime::model::Timestamp;
use tidegate_runtime::ports::Queue;

const AT_FIRST: usize = 5;
/// That is 300 more a minute.
const ONE_MORE_AFTER: Duration = Duration::from_millis(200);
/// How long it keeps invocations that it has not needed. AWS does not say.
const KEPT_FOR: Duration = Duration::from_secs(60);

/// The invocations that one queue may have at once.
pub struct Ramp {
    allowed: usize,
    most: usize,
    /// Since when a message has been waiting for another.
    short_since: Option<Timestamp>,
    /// The most that it has had at once, and since when.
    peak: (usize, Timestamp),
}

impl Ramp {
    pub fn of(queue: Queue) -> Self {
        Self {
            allowed: AT_FIRST,
            most: queue.most_invocations(),
            short_since: None,
            peak: (0, Timestamp(0)),
        }
    }

    /// For a message that is showing. With no room, it gives when there will be, unless an invocation must end first.
    pub fn room(&mut self, running: usize, now: Timestamp) -> Result<(), Option<Timestamp>> {
        if now > self.peak.1 + KEPT_FOR {
            let needed =
                if now > self.peak.1 + 2 * KEPT_FOR { running } else { self.peak.0.max(running) };
            (self.allowed, self.peak) = (needed.max(AT_FIRST), (running, now));
        }
        if running >= self.most {
            return Err(None);
        } else if running >= self.allowed {
            let grows_at = *self.short_since.get_or_insert(now) + ONE_MORE_AFTER;
            if now < grows_at {
                return Err(Some(grows_at));
            }
            (self.allowed, self.short_since) = (running + 1, None);
        }
        self.peak.0 = self.peak.0.max(running + 1);
        Ok(())
    }

    pub fn nothing_waits(&mut self) {
        self.short_since = None;
    }
}

/// From a message's being taken to its invocation's start.
pub fn latency(queue: Queue, random: &mut Rng) -> Duration {
    let [median, p90, p99] = if queue.is_fifo() { [28, 61, 645] } else { [16, 35, 105] };
    Duration::from_millis(match random.u8(..100) {
        0..50 => random.u64(median / 2..median),
        50..90 => random.u64(median..p90),
        90..99 => random.u64(p90..p99),
        _ => random.u64(p99..p99 * 3 / 2),
    })
}
