//! One message's way through the worker: claim, run, record, release.

use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures::future::{Either, select};

use super::turn::Turn;
use super::{Next, Worker, strategy};
use crate::dispatch::RunEnd;
use crate::handler::{Answer, Event, Failure, RetryPolicy};
use crate::model::{
    CLOCK_SKEW, Death, DeathReason, Envelope, Outcome, Shape, Timestamp, truncate_error,
};
use crate::ports::CallError;
use crate::store::{Claim, Lease, dead_letters};
use crate::telemetry;

/// Taken at its word, a shorter `Retry-After` would spend every attempt at once.
const SHORTEST_RETRY_AFTER: Duration = Duration::from_secs(1);

/// An error leaves the message on the queue, and its next receipt takes up where this left off.
type Step = Result<Next, CallError>;

pub(super) struct Job<'a> {
    pub worker: &'a Worker,
    pub envelope: &'a Envelope,
    pub body: Bytes,
    pub receives: u32,
    /// The invocation's, and so the lease's.
    pub deadline: Timestamp,
}

impl Job<'_> {
    pub async fn advance(&self) -> Step {
        // A debounced message waits on the queue, where it uses no worker and no attempt.
        let quiet_at = strategy::quiet_at(&self.worker.settings, self.envelope);
        if let Some(time) = quiet_at.filter(|time| self.now() < *time) {
            return Ok(Next::ReturnAt(time));
        }
        let turn = self.look_at_conversation().await?;
        match self.worker.ledger.claim(self.envelope, self.deadline, self.call_deadline()).await? {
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
        let (runs, earlier_runs) = (lease.attempt, lease.attempt - 1);
        if let Some(outcome) = lease.ends_as.or(turn.skip(lease.attempt)) {
            return self.finish(lease, outcome, earlier_runs).await;
        }
        if earlier_runs >= self.worker.settings.max_attempts {
            return self.dead_letter(lease, DeathReason::AttemptsSpent, earlier_runs).await;
        }
        if let Err(cause) = self.record_stop().await {
            return self.postpone(lease, format!("the stop could not be recorded: {cause}")).await;
        }
        if self.now() > self.latest_start() {
            return self.dead_letter(lease, DeathReason::Expired, earlier_runs).await;
        }

        match self.run(runs, turn).await {
            RunEnd::Answered(answer) => {
                // The work is done, so a lost answer is no reason to do it again.
                if let Err(failure) = self.relay(&answer, runs).await {
                    telemetry::answer_lost(&self.envelope.event, &failure);
                    lease.last_error = Some(format!("its answer was not delivered: {failure}"));
                }
                self.finish(lease, Outcome::Handled, runs).await
            }
            RunEnd::NoListener => self.finish(lease, Outcome::Unhandled, runs).await,
            RunEnd::Cancelled => self.finish(lease, Outcome::Cancelled, runs).await,
            RunEnd::Failed(failure) => self.retry_or_dead_letter(lease, &failure).await,
            RunEnd::NotStarted(why) => self.postpone(lease, why).await,
            RunEnd::Unfinished { why, ends_as, over_within } => {
                // The work may still be going on, so the lease and the slots stay as after a crash.
                (lease.last_error, lease.ends_as) = (Some(why.into()), ends_as);
                let until =
                    over_within.map_or(self.deadline, |it| self.deadline.min(self.now() + it));
                self.suspend(lease, runs, until).await;
                let lapses = until + CLOCK_SKEW;
                Ok(if self.is_local() { Next::Abandon(lapses) } else { Next::ReturnAt(lapses) })
            }
        }
    }

    async fn run(&self, attempt: u32, turn: &Turn) -> RunEnd {
        let started = self.now();
        let handler = self.worker.dispatcher.run(self.event(attempt, self.run_deadline()));
        let end = match select(pin!(handler), pin!(self.stopped())).await {
            Either::Left((end, _)) => end,
            Either::Right(_) => RunEnd::Cancelled,
        };
        if matches!(end, RunEnd::NotStarted(_)) {
            return end;
        }
        telemetry::ran(self.envelope, attempt, started, self.now(), end.error().as_deref());
        // A prompt that follows a stop must not be dropped for the moment that stopping takes.
        if !matches!(end, RunEnd::Cancelled) {
            self.record_run(turn).await;
        }
        end
    }

    /// Gives a command's user the answer that the platform is no longer waiting for.
    async fn relay(&self, answer: &Answer, attempt: u32) -> Result<(), Failure> {
        if self.envelope.event.shape != Shape::Command {
            return Ok(());
        }
        let command = self.event(attempt, self.follow_up_deadline());
        command.platform().relay(&command, answer).await
    }

    async fn retry_or_dead_letter(&self, mut lease: Lease, failure: &Failure) -> Step {
        let runs = lease.attempt;
        lease.last_error = Some(failure.to_string());
        let delay = match failure.retry_policy {
            RetryPolicy::Never => {
                return self.dead_letter(lease, DeathReason::PermanentFailure, runs).await;
            }
            RetryPolicy::RetryAfter(delay) if delay >= SHORTEST_RETRY_AFTER => delay,
            RetryPolicy::Retry | RetryPolicy::RetryAfter(_) => {
                self.worker.delay_after_failure(runs)
            }
        };
        if runs >= self.worker.settings.max_attempts {
            return self.dead_letter(lease, DeathReason::AttemptsSpent, runs).await;
        }
        self.return_after(delay, lease, runs).await
    }

    /// The handler did not run, so the attempt that the claim counted is given back.
    async fn postpone(&self, mut lease: Lease, why: String) -> Step {
        telemetry::postponed(self.envelope, &why);
        lease.last_error = Some(why);
        let runs = lease.attempt - 1;
        self.return_after(self.worker.delay_after_outage(self.receives), lease, runs).await
    }

    async fn return_after(&self, delay: Duration, lease: Lease, runs: u32) -> Step {
        let due = self.now() + delay;
        if due > self.latest_start() {
            return self.dead_letter(lease, DeathReason::Expired, runs).await;
        }
        self.suspend(lease, runs, Timestamp(0)).await;
        Ok(Next::ReturnAt(due))
    }

    /// If this is not written, the next receipt waits the lease out, as after a crash.
    async fn suspend(&self, lease: Lease, runs: u32, lease_until: Timestamp) {
        let suspended =
            self.worker.ledger.suspend(lease, runs, lease_until, self.record_deadline());
        if let Err(cause) = suspended.await {
            telemetry::call_failed("end the lease", self.envelope, &cause);
        }
    }

    /// The letter goes first: a record of death with no letter would lose the event.
    async fn dead_letter(&self, lease: Lease, reason: DeathReason, runs: u32) -> Step {
        let error = lease.last_error.as_deref().map(|it| truncate_error(it).to_owned());
        let death = Death { reason, error, attempts: runs, at: self.now() };
        dead_letters::send(&self.worker.backend, self.envelope, death, self.deadline).await?;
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

    /// True if the slots were still held. Those that cannot be given back are left to the sweeper.
    async fn release(&self) -> Result<bool, CallError> {
        let Envelope { slots, ticket, needs_tombstone, .. } = self.envelope;
        if *needs_tombstone {
            self.leave_tombstone().await?;
        }
        let released = self.worker.counters.release(slots, *ticket, self.record_deadline()).await;
        if let Err(cause) = &released {
            telemetry::call_failed("release", self.envelope, cause);
            self.leave_tombstone().await?;
        }
        Ok(released.unwrap_or(true))
    }

    async fn leave_tombstone(&self) -> Result<(), CallError> {
        let left = self
            .worker
            .counters
            .leave_tombstone(self.envelope.ticket, self.record_deadline())
            .await;
        left.inspect_err(|cause| telemetry::undo_failed(self.envelope, cause))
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
