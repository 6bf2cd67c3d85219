//! One message's way through the worker: ask leave, claim, get ready, run, and act on the end.

use std::ops::ControlFlow::{self, Break, Continue};
use std::ops::Range;
use std::pin::pin;

use bytes::Bytes;
use futures::future::{Either, select};

use super::budgets::Exceeded;
use super::burst::Burst;
use super::leave::Leave;
use super::turn::Turn;
use super::{Next, Worker, strategy};
use crate::dispatch::RunEnd;
use crate::handler::Event;
use crate::model::{DeathReason, Envelope, Outcome, Shape, Tag, Ticket, Timestamp};
use crate::ports::{CallError, Queue, Received};
use crate::store::{Claim, Lease, Record};
use crate::telemetry;

/// An error leaves the message on the queue, and its next receipt takes up where this left off.
pub(super) type Step = Result<Next, CallError>;

pub(super) struct Job<'a> {
    pub worker: &'a Worker,
    pub queue: Queue,
    pub message: &'a Received,
    pub envelope: &'a Envelope,
    pub body: Bytes,
    /// The invocation's.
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
        // With no permits and no bursts, the claim finds out all that matters.
        let record = if self.worker.settings.uses_permits() || self.may_be_in_a_burst() {
            Some(self.read_record().await?)
        } else {
            None
        };
        if let Some((lease, run)) = record.as_ref().and_then(|it| it.underway_for(self.envelope)) {
            return self.follow(lease, run, &turn).await;
        }
        if let Some(record) = &record
            && let Some(time) = self.burst_ends(&turn, record).await?
        {
            return Ok(Next::ReturnAt(time));
        }
        let tenant = Tag::of_tenant(&self.envelope.event.tenant);
        let run = tenant.new_run(self.first_lease(), self.worker.backend.random.bits());
        // This comes before the claim, so that waiting costs no attempt.
        let mut leave = match self.ask_leave(&turn, record, run).await? {
            Continue(leave) => leave,
            Break(later) => return Ok(later),
        };
        let step = self.claim(run, &turn, &mut leave).await;
        self.give_up_unused(leave).await;
        step
    }

    /// A first receipt has no record of its own yet, unless a burst's run has marked it.
    pub async fn read_record(&self) -> Result<Record, CallError> {
        if self.message.receives == 1 && !self.may_be_in_a_burst() {
            return Ok(Record::default());
        }
        self.worker.ledger.read(&self.envelope.event.id, self.call_deadline()).await
    }

    async fn claim(&self, run: Ticket, turn: &Turn, leave: &mut Leave<'_>) -> Step {
        let reports_back = self.reporting_target().is_some() && !matches!(leave, Leave::NotAsked);
        match self
            .worker
            .ledger
            .claim(self.envelope, run, reports_back, self.call_deadline())
            .await?
        {
            Claim::Granted(lease) if self.envelope.event.is_notice => self.run_notice(lease).await,
            Claim::Granted(lease) => self.attempt(lease, turn, leave).await,
            Claim::Underway(lease, run) => {
                self.give_up_unused(std::mem::replace(leave, Leave::Free)).await;
                self.follow(lease, run, turn).await
            }
            // Deleting the message would lose the event if that other run dies.
            Claim::Leased(until) => Ok(Next::ReturnAt(until)),
            Claim::Duplicate => self.end_as_duplicate().await,
            Claim::Revoked => self.end_as_revoked().await,
            Claim::Finished(outcome, members) => self.finish_again(outcome, &members).await,
        }
    }

    async fn attempt(&self, mut lease: Lease, turn: &Turn, leave: &mut Leave<'_>) -> Step {
        let earlier_runs = lease.attempt - 1;
        self.renew_bot_turns(turn).await;
        if let Some(outcome) = lease.ends_as.or(turn.skip(lease.is_first())) {
            return self.finish(lease, outcome, earlier_runs).await;
        }
        if lease.is_given_up {
            lease.last_error = Some("the bursts that held it were dead-lettered".into());
        }
        if lease.is_given_up || earlier_runs >= self.worker.settings.max_attempts {
            return self.dead_letter(lease, DeathReason::AttemptsSpent, earlier_runs).await;
        }
        if let Err(cause) = self.record_stop().await {
            return self.postpone(lease, format!("the stop could not be recorded: {cause}")).await;
        }
        if self.is_too_late() {
            return self.dead_letter(lease, DeathReason::Expired, earlier_runs).await;
        }

        if matches!(leave, Leave::NotAsked) {
            return self.ask_again(lease).await;
        }

        let burst = match self.get_ready(&mut lease, turn).await {
            Ok(Continue(burst)) => burst,
            Ok(Break(exceeded)) => return self.end_over_budget(lease, exceeded).await,
            Err(cause) => {
                return self.postpone(lease, format!("it could not be made ready: {cause}")).await;
            }
        };
        // Getting ready can take seconds.
        if self.is_too_late() {
            return self.dead_letter(lease, DeathReason::Expired, earlier_runs).await;
        }

        if let Some(target) = self.reporting_target() {
            return self.hand_over(target, burst, lease, turn, leave).await;
        }
        let started = self.now();
        let end = self.run(self.event_of(burst, lease.attempt, self.run_deadline())).await;
        self.note_run(&lease, turn, started..self.now(), &end).await;
        self.relay(&end, &mut lease).await;
        self.act_on(end, lease, started, leave).await
    }

    async fn get_ready(
        &self,
        lease: &mut Lease,
        turn: &Turn,
    ) -> Result<ControlFlow<Exceeded, Burst>, CallError> {
        match self.spend(lease).await? {
            Some(exceeded) => Ok(Break(exceeded)),
            None => self.gather(lease, turn).await.map(Continue),
        }
    }

    pub async fn act_on(
        &self,
        end: RunEnd,
        mut lease: Lease,
        started: Timestamp,
        leave: &mut Leave<'_>,
    ) -> Step {
        let (verdict, runs) = (self.end_leave(leave, &end, started, &lease).await, lease.attempt);
        match end {
            RunEnd::Answered(_) => self.finish(lease, Outcome::Handled, runs).await,
            RunEnd::NoListener => self.finish(lease, Outcome::Unhandled, runs).await,
            RunEnd::Cancelled => self.finish(lease, Outcome::Cancelled, runs).await,
            RunEnd::Failed(failure) => self.retry_or_dead_letter(lease, &failure, verdict).await,
            RunEnd::NotStarted(why) if verdict.is_apps_trouble => {
                self.note_setback(&mut lease, verdict);
                self.wait_out_trouble(lease, why, None, verdict).await
            }
            RunEnd::NotStarted(why) => self.postpone(lease, why).await,
            RunEnd::Unfinished { why, ends_as, over_within } => {
                (lease.last_error, lease.ends_as) = (Some(why.into()), ends_as);
                // The claim that ends the event will be another run's, which was given no members.
                if ends_as == Some(Outcome::Handled)
                    && let Err(cause) = self.mark_members(lease.members_of_run()).await
                {
                    telemetry::call_failed("mark the burst", self.envelope, &cause);
                }
                Ok(self.outwait(lease, over_within, verdict).await)
            }
        }
    }

    async fn run(&self, event: Event) -> RunEnd {
        let handler = self.taking_back_notice(self.worker.dispatcher.run(event));
        match select(pin!(handler), pin!(self.stopped())).await {
            Either::Left((end, _)) => end,
            Either::Right(_) => RunEnd::Cancelled,
        }
    }

    pub async fn note_run(&self, lease: &Lease, turn: &Turn, span: Range<Timestamp>, end: &RunEnd) {
        if matches!(end, RunEnd::NotStarted(_)) {
            return;
        }
        let (Range { start, end: ended }, error) = (span, end.error());
        telemetry::ran(
            self.envelope,
            lease.attempt,
            lease.is_first(),
            start,
            ended,
            error.as_deref(),
        );
        // A prompt that follows a stop must not be dropped for the moment that stopping takes.
        if !matches!(end, RunEnd::Cancelled) {
            self.record_run(turn, ended).await;
        }
    }

    /// Gives a command's user the answer that the platform is no longer waiting for. If that is
    /// lost, it is no reason to do the work again.
    pub async fn relay(&self, end: &RunEnd, lease: &mut Lease) {
        let (RunEnd::Answered(answer), Shape::Command) = (end, self.envelope.event.shape) else {
            return;
        };
        let command = self.event(lease.attempt, self.follow_up_deadline());
        if let Err(failure) = command.platform().relay(&command, answer).await {
            telemetry::answer_lost(&self.envelope.event, &failure);
            lease.last_error = Some(format!("its answer was not delivered: {failure}"));
        }
    }

    pub fn event(&self, attempt: u32, deadline: Timestamp) -> Event {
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
