//! One message's way through the worker: claim, run, record, release.

use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures::future::{Either, select};
use http::StatusCode;

use super::turn::Turn;
use super::{Next, Worker};
use crate::backend::CallError;
use crate::clock::Timestamp;
use crate::envelope::{Death, DeathReason, Envelope};
use crate::handler::{Answer, Event, Failure, Recourse};
use crate::ledger::{self, CLOCK_SKEW, Claim, Lease, Outcome};
use crate::platform::Shape;
use crate::{dead_letters, strategy, telemetry};

const TIMED_OUT: &str = "the handler timed out";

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
    Answered(Answer),
    Cancelled,
    Failed(Failure),
    TimedOut,
}

impl Job<'_> {
    pub async fn advance(&self) -> Step {
        // A debounced message waits on the queue, where it uses no worker and no attempt.
        let quiet_at = strategy::quiet_at(&self.worker.settings, self.envelope);
        if let Some(time) = quiet_at.filter(|time| self.now() < *time) {
            return Ok(Next::ReturnAt(time));
        }
        let turn = self.look_at_conversation().await?;
        match self.worker.ledger.claim(self.envelope, self.deadline, self.briefly()).await? {
            Claim::Granted(lease) => self.attempt(lease, &turn).await,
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

    async fn attempt(&self, mut lease: Lease, turn: &Turn) -> Step {
        let earlier_runs = lease.attempt - 1;
        if let Some(outcome) = turn.skip(lease.attempt) {
            return self.finish(lease, outcome, earlier_runs).await;
        }
        if earlier_runs >= self.worker.settings.max_attempts {
            return self.bury(lease, DeathReason::AttemptsSpent, earlier_runs).await;
        }
        // Past its deadline, a ticket's slots may have been swept.
        if self.now() >= self.envelope.ticket.deadline() {
            return self.bury(lease, DeathReason::Expired, earlier_runs).await;
        }
        if let Err(cause) = self.record_stop().await {
            return self.retry_or_bury(lease, &Failure::retry(cause)).await;
        }

        let runs = lease.attempt;
        match self.run(runs, turn).await {
            RunEnd::Answered(answer) if answer.0.status() == StatusCode::NOT_FOUND => {
                self.finish(lease, Outcome::Unhandled, runs).await
            }
            RunEnd::Answered(answer) => {
                // The work is done, so a lost answer is no reason to do it again.
                if let Err(failure) = self.relay(&answer, runs).await {
                    telemetry::answer_lost(&self.envelope.event, &failure);
                    lease.last_error = Some(format!("its answer was not delivered: {failure}"));
                }
                self.finish(lease, Outcome::Handled, runs).await
            }
            RunEnd::Cancelled => self.finish(lease, Outcome::Cancelled, runs).await,
            RunEnd::Failed(failure) => self.retry_or_bury(lease, &failure).await,
            RunEnd::TimedOut => {
                // The work may still be going on, so the lease and the slots stay as after a crash.
                lease.last_error = Some(TIMED_OUT.into());
                _ = self.worker.ledger.suspend(lease, runs, self.deadline, self.last_word()).await;
                let lapses = self.deadline + CLOCK_SKEW;
                Ok(if self.is_local() { Next::Abandon(lapses) } else { Next::ReturnAt(lapses) })
            }
        }
    }

    async fn run(&self, attempt: u32, turn: &Turn) -> RunEnd {
        let (started, deadline) = (self.now(), self.run_deadline());
        let race = async {
            let handler = self.worker.dispatcher.run(self.event(attempt, deadline));
            match select(pin!(handler), pin!(self.stopped())).await {
                Either::Left((result, _)) => result.map_or_else(RunEnd::Failed, RunEnd::Answered),
                Either::Right(_) => RunEnd::Cancelled,
            }
        };
        let end = self.worker.backend.clock.until(deadline, race).await.unwrap_or(RunEnd::TimedOut);
        let error = match &end {
            RunEnd::Answered(_) | RunEnd::Cancelled => None,
            RunEnd::Failed(failure) => Some(failure.to_string()),
            RunEnd::TimedOut => Some(TIMED_OUT.into()),
        };
        telemetry::ran(self.envelope, attempt, started, self.now(), error.as_deref());
        // A prompt that follows a stop must not be dropped for the moment that stopping takes.
        if !matches!(end, RunEnd::Cancelled) {
            self.record_run(turn, started, self.now()).await;
        }
        end
    }

    /// Gives a command's user the answer that Slack is no longer waiting for.
    async fn relay(&self, answer: &Answer, attempt: u32) -> Result<(), Failure> {
        if self.envelope.event.shape != Shape::Command {
            return Ok(());
        }
        let event = self.event(attempt, self.aside());
        event.with_retries(|| event.relay(answer)).await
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
        dead_letters::bury(&self.worker.backend, self.envelope, death, self.deadline).await?;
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

    fn event(&self, attempt: u32, deadline: Timestamp) -> Event {
        self.worker.dispatcher.event(
            self.envelope.event.clone(),
            self.body.clone(),
            attempt,
            deadline,
        )
    }

    pub fn is_local(&self) -> bool {
        self.worker.dispatcher.is_local(self.envelope.event.tenant.adapter())
    }
}
