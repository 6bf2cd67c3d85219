//! How a job shares out its invocation. The end of it is kept for recording how the run ended.

use std::time::Duration;

use super::job::Job;
use crate::model::Timestamp;

impl Job<'_> {
    pub fn now(&self) -> Timestamp {
        self.worker.backend.now()
    }

    /// Under a full backlog the oldest event is always near its deadline. If those were started,
    /// every run would be cut short and none would finish.
    pub fn latest_start(&self) -> Timestamp {
        let deadline = self.envelope.ticket.deadline();
        // The ticket's own life, since a deploy may have changed the setting.
        deadline - self.worker.settings.minimum_run_time(deadline.since(self.envelope.admitted_at))
    }

    pub fn run_deadline(&self) -> Timestamp {
        (self.now() + self.worker.settings.handler_timeout)
            .min(self.envelope.ticket.deadline())
            .min(self.deadline - self.margin())
    }

    /// For a call before or during the run.
    pub fn call_deadline(&self) -> Timestamp {
        self.worker.call_deadline(self.deadline - self.margin())
    }

    /// For a call after the run that must not keep its end from being recorded.
    pub fn follow_up_deadline(&self) -> Timestamp {
        self.worker.call_deadline(self.deadline - self.margin() / 2)
    }

    /// For a write after the run. It leaves time to set the message's visibility.
    pub fn record_deadline(&self) -> Timestamp {
        self.worker.call_deadline(self.deadline - self.margin() / 4)
    }

    /// The part of the invocation that is kept for recording a run's end.
    fn margin(&self) -> Duration {
        let settings = &self.worker.settings;
        let spare = settings.worker_timeout.saturating_sub(settings.handler_timeout);
        let least = Duration::from_secs(1).min(settings.worker_timeout / 3);
        (spare / 2).clamp(least, Duration::from_secs(15))
    }
}
