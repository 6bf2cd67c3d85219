//! One message's way through the worker: claim, run, record, release.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use bytes::Bytes;
use http::StatusCode;

use super::{Next, Worker};
use crate::backend::CallError;
use crate::clock::Timestamp;
use crate::envelope::{Death, DeathReason, Envelope};
use crate::handler::{Event, Failure, Recourse};
use crate::ledger::{self, CLOCK_SKEW, Claim, Lease, Outcome};
use crate::queue::Queue;
use crate::telemetry;

const LONGEST_BACKOFF: Duration = Duration::from_secs(300);

/// An error leaves the message on the queue, and its next receipt takes up where this left off.
type Step = Result<Next, CallError>;

pub(super) struct Job<'a> {
    pub worker: &'a Worker,
    pub envelope: &'a Envelope,
    pub body: Bytes,
    /// The invocation's, and so the lease's.
    pub deadline: Timestamp,
}

enum RunEnd {
    Over(Outcome),
    Failed(Failure),
    TimedOut,
}

impl Job<'_> {
    pub async fn advance(&self) -> Step {
        match self.worker.ledger.claim(self.envelope, self.deadline, self.briefly()).await? {
            Claim::Granted(lease) => self.attempt(lease).await,
            // Deleting the message would lose the event if that other run dies.
            Claim::Leased(until) => Ok(Next::ReturnAt(until)),
            Claim::Duplicate => self.conclude(Outcome::Duplicate).await,
            Claim::Revoked => {
                self.release().await?;
                telemetry::revoked(self.envelope);
                Ok(Next::Delete)
            }
            Claim::Finished(outcome) => {
                // With nothing left to release, an earlier receipt got as far as logging the end.
                let first_to_finish = self.release().await?;
                telemetry::ended_earlier(self.envelope, outcome, first_to_finish);
                Ok(Next::Delete)
            }
        }
    }

    async fn attempt(&self, mut lease: Lease) -> Step {
        let earlier_runs = lease.attempt - 1;
        if earlier_runs >= self.worker.settings.max_attempts {
            return self.bury(lease, DeathReason::AttemptsSpent, earlier_runs).await;
        }
        // Past its deadline, a ticket's slots may have been swept.
        if self.now() >= self.envelope.ticket.deadline() {
            return self.bury(lease, DeathReason::Expired, earlier_runs).await;
        }
        let runs = lease.attempt;
        match self.run(runs).await {
            RunEnd::Over(outcome) => self.finish(lease, outcome, runs).await,
            RunEnd::Failed(failure) => self.retry_or_bury(lease, &failure).await,
            RunEnd::TimedOut => {
                // The work may still be going on, so the lease and the slots stay as after a crash.
                lease.last_error = Some("the handler timed out".into());
                _ = self.worker.ledger.suspend(lease, runs, self.deadline, self.last_word()).await;
                let lapses = self.deadline + CLOCK_SKEW;
                let is_local =
                    self.worker.dispatcher.is_local(self.envelope.event.tenant.adapter());
                Ok(if is_local { Next::Abandon(lapses) } else { Next::ReturnAt(lapses) })
            }
        }
    }

    async fn run(&self, attempt: u32) -> RunEnd {
        let started = self.now();
        let deadline = (started + self.worker.settings.handler_timeout)
            .min(self.envelope.ticket.deadline())
            .min(self.deadline - self.margin());
        let summary = self.envelope.event.clone();
        let event = Event { summary, body: self.body.clone(), attempt, deadline };
        let run = self.worker.dispatcher.run(event);
        let end = match self.worker.backend.clock.until(deadline, run).await {
            Some(Ok(answer)) if answer.0.status() == StatusCode::NOT_FOUND => {
                RunEnd::Over(Outcome::Unhandled)
            }
            Some(Ok(_)) => RunEnd::Over(Outcome::Handled),
            Some(Err(failure)) => RunEnd::Failed(failure),
            None => RunEnd::TimedOut,
        };
        let error = match &end {
            RunEnd::Over(_) => None,
            RunEnd::Failed(failure) => Some(failure.to_string()),
            RunEnd::TimedOut => Some("the handler timed out".into()),
        };
        telemetry::ran(self.envelope, attempt, started, self.now(), error.as_deref());
        end
    }

    async fn retry_or_bury(&self, mut lease: Lease, failure: &Failure) -> Step {
        let runs = lease.attempt;
        lease.last_error = Some(failure.to_string());
        let delay = match failure.recourse {
            Recourse::None => return self.bury(lease, DeathReason::PermanentFailure, runs).await,
            // Taken at its word, "retry after 0" would spend every attempt at once.
            Recourse::Retry | Recourse::RetryAfter(Duration::ZERO) => self.backoff(runs),
            Recourse::RetryAfter(delay) => delay,
        };
        let due = self.now() + delay;
        if runs >= self.worker.settings.max_attempts {
            return self.bury(lease, DeathReason::AttemptsSpent, runs).await;
        }
        if due >= self.envelope.ticket.deadline() {
            return self.bury(lease, DeathReason::Expired, runs).await;
        }
        // If the lease cannot be cleared, the next receipt waits it out.
        if let Err(cause) =
            self.worker.ledger.suspend(lease, runs, Timestamp(0), self.last_word()).await
        {
            telemetry::call_failed("clear lease", self.envelope, &cause);
        }
        Ok(Next::ReturnAt(due))
    }

    /// The letter goes first: a record of death with no letter would lose the event.
    async fn bury(&self, lease: Lease, reason: DeathReason, runs: u32) -> Step {
        let error = lease.last_error.as_deref().map(|it| ledger::shortened(it).to_owned());
        let death = Death { reason, error, attempts: runs, at: self.now() };
        let mut letter = self.envelope.clone();
        letter.death = Some(death.clone());
        self.worker
            .backend
            .send(Queue::DeadLetters, &letter.to_message(None), self.deadline)
            .await?;
        telemetry::buried(self.envelope, &death);
        self.finish(lease, Outcome::DeadLettered, runs).await
    }

    /// Slots go back only once the end is recorded; until then the event could run again.
    async fn finish(&self, lease: Lease, outcome: Outcome, runs: u32) -> Step {
        self.worker.ledger.finish(lease, outcome, runs, self.deadline).await?;
        self.conclude(outcome).await
    }

    async fn conclude(&self, outcome: Outcome) -> Step {
        self.release().await?;
        telemetry::ended(self.envelope, outcome);
        Ok(Next::Delete)
    }

    async fn release(&self) -> Result<bool, CallError> {
        let Envelope { slots, ticket, .. } = self.envelope;
        self.worker.counters.release(slots, *ticket, self.last_word()).await
    }

    /// Doubles with each run, and is spread out so that failed events do not return together.
    fn backoff(&self, runs: u32) -> Duration {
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

    fn briefly(&self) -> Timestamp {
        self.worker.briefly(self.deadline - self.margin())
    }

    /// For a write after the run. It leaves time to set the message's visibility.
    fn last_word(&self) -> Timestamp {
        self.worker.briefly(self.deadline - self.margin() / 4)
    }

    fn now(&self) -> Timestamp {
        self.worker.backend.now()
    }
}
