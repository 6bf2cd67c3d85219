//! How a job shares out its invocation.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

use super::job::Job;
use crate::clock::Timestamp;

const LONGEST_BACKOFF: Duration = Duration::from_secs(300);

impl Job<'_> {
    pub fn now(&self) -> Timestamp {
        self.worker.backend.now()
    }

    pub fn run_deadline(&self) -> Timestamp {
        (self.now() + self.worker.settings.handler_timeout)
            .min(self.envelope.ticket.deadline())
            .min(self.deadline - self.margin())
    }

    /// For a call before or during the run.
    pub fn briefly(&self) -> Timestamp {
        self.worker.briefly(self.deadline - self.margin())
    }

    /// For a call after the run that must not keep its end from being recorded.
    pub fn aside(&self) -> Timestamp {
        self.worker.briefly(self.deadline - self.margin() / 2)
    }

    /// For a write after the run. It leaves time to set the message's visibility.
    pub fn last_word(&self) -> Timestamp {
        self.worker.briefly(self.deadline - self.margin() / 4)
    }

    /// Doubles with each run, and is spread out so that failed events do not return together.
    pub fn backoff(&self, runs: u32) -> Duration {
        let first = self.worker.settings.retry_backoff;
        let mut delays = ExponentialBuilder::new()
            .with_min_delay(first)
            .with_max_delay(LONGEST_BACKOFF.max(first))
            .without_max_times()
            .build();
        let delay = delays.nth(runs as usize - 1).unwrap_or(first);
        delay.mul_f64(1.0 + self.worker.backend.random.generator().f64() / 5.0)
    }

    /// The part of the invocation that is kept for recording a run's end.
    fn margin(&self) -> Duration {
        let settings = &self.worker.settings;
        let slack = settings.worker_timeout.saturating_sub(settings.handler_timeout);
        let least = Duration::from_secs(1).min(settings.worker_timeout / 3);
        (slack / 2).clamp(least, Duration::from_secs(15))
    }
}
