//! How a job shares out its invocation. The end of it is kept for recording how the run ended.

use std::time::Duration;

use super::job::Job;
use crate::model::Timestamp;

/// How long an app that reports back may take to answer. It is enough for a cold start.
const TIME_TO_START: Duration = Duration::from_secs(60);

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

    pub fn is_too_late(&self) -> bool {
        self.now() > self.latest_start()
    }

    /// Lambda kills a run that it waits for by then. An app that reports back counts its lease from
    /// when the request reaches it, which may be as late as the worker waits.
    pub fn first_lease(&self) -> Timestamp {
        match self.reporting_target() {
            Some(_) => self.deadline.min(self.now() + TIME_TO_START) + self.lease_length(),
            None => self.deadline,
        }
    }

    pub fn lease_length(&self) -> Duration {
        self.worker.settings.callbacks.as_ref().map_or(Duration::ZERO, |it| it.lease)
    }

    /// For a run that this invocation waits for.
    pub fn run_deadline(&self) -> Timestamp {
        self.deadline_of_run(self.now()).min(self.deadline - self.margin())
    }

    pub fn deadline_of_run(&self, started: Timestamp) -> Timestamp {
        (started + self.worker.settings.handler_timeout).min(self.envelope.ticket.deadline())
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
        // The handler's may be the longer, where it is meant for runs that report back.
        let spare = settings.worker_timeout.checked_sub(settings.handler_timeout);
        let spare = spare.unwrap_or(settings.worker_timeout / 3);
        let least = Duration::from_secs(1).min(settings.worker_timeout / 3);
        (spare / 2).clamp(least, Duration::from_secs(15))
    }
}
