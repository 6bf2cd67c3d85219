//! How long a message stays hidden before it is tried again.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

use super::Worker;
use crate::ports::Queue;

const LONGEST_AFTER_FAILURE: Duration = Duration::from_secs(300);
const FIRST_AFTER_OUTAGE: Duration = Duration::from_secs(5);
const LONGEST_AFTER_OUTAGE: Duration = Duration::from_secs(60);
/// SQS counts in whole seconds.
const SHORTEST: Duration = Duration::from_secs(1);

impl Worker {
    pub(super) fn delay_after_failure(&self, runs: u32) -> Duration {
        self.doubling(runs, self.settings.retry_backoff, LONGEST_AFTER_FAILURE)
    }

    /// For trouble that spends no attempt, such as DynamoDB's. Each try still uses a receive, and
    /// those must outlast the ticket, or SQS would dead-letter live work.
    pub(super) fn delay_after_outage(&self, receives: u32) -> Duration {
        let outlasts_ticket = self.settings.detach_timeout / (Queue::RECEIVES_FOR_FAILURES / 2);
        let first = FIRST_AFTER_OUTAGE.min(self.settings.retry_backoff);
        self.doubling(receives, first, LONGEST_AFTER_OUTAGE.max(outlasts_ticket))
    }

    /// Spread out, so that events that failed together do not return together.
    fn doubling(&self, tries: u32, first: Duration, longest: Duration) -> Duration {
        let mut delays = ExponentialBuilder::new()
            .with_min_delay(first)
            .with_max_delay(longest.max(first))
            .without_max_times()
            .build();
        let delay = delays.nth(tries.saturating_sub(1) as usize).unwrap_or(first);
        delay.mul_f64(1.0 + self.backend.random.generator().f64() / 5.0).max(SHORTEST)
    }
}
