//! An event's end: record it, tell its person, and only then give its slots back.

use futures::future::OptionFuture;

use super::Next;
use super::job::{Job, Step};
use crate::model::{Death, DeathReason, Envelope, Occasion, Outcome, Ticket, truncate_error};
use crate::ports::CallError;
use crate::store::{Lease, dead_letters};
use crate::telemetry;

impl Job<'_> {
    /// The letter goes first: a record of death with no letter would lose the event.
    pub async fn dead_letter(&self, lease: Lease, reason: DeathReason, runs: u32) -> Step {
        let error = lease.last_error.as_deref().map(truncate_error);
        let death =
            Death { reason, error: error.map(str::to_owned), attempts: runs, at: self.now() };
        dead_letters::send(&self.worker.backend, self.envelope, death, self.deadline).await?;
        if reason != DeathReason::Expired {
            self.count_against_members(&lease.members).await;
        }
        // Its burst's failure has been told.
        let occasion =
            (!lease.is_given_up).then_some(Occasion::Failed { reason: reason.into(), error });
        self.finish_and_tell(&lease, Outcome::DeadLettered, runs, occasion).await
    }

    pub async fn finish(&self, lease: Lease, outcome: Outcome, runs: u32) -> Step {
        // After a late 404 the listener may have run, and to say otherwise would have it run again.
        let occasion = (outcome == Outcome::Unhandled && lease.ends_as.is_none())
            .then_some(Occasion::Failed { reason: Occasion::UNHANDLED, error: None });
        self.finish_and_tell(&lease, outcome, runs, occasion).await
    }

    /// Slots go back only once the end is recorded; until then the event could run again.
    pub async fn finish_and_tell(
        &self,
        lease: &Lease,
        outcome: Outcome,
        runs: u32,
        occasion: Option<Occasion<'_>>,
    ) -> Step {
        self.worker.ledger.finish(lease, outcome, runs, self.deadline).await?;
        self.settle_burst(outcome, lease.members_of_run()).await?;
        let tell = OptionFuture::from(occasion.map(|it| self.tell(it)));
        // The message still holds its conversation, so the notice comes before the next one's answer.
        futures::join!(self.take_back_notice(), tell);
        self.conclude(outcome).await
    }

    /// For a message whose end an earlier receipt recorded.
    pub async fn finish_again(&self, outcome: Outcome, members: &[Ticket]) -> Step {
        self.settle_burst(outcome, members).await?;
        self.take_back_notice().await;
        // With nothing left to release, that receipt got as far as logging the end. A trial can
        // admit an event with no slots, and then it is better logged twice than never.
        let first_to_finish = self.release().await? || self.envelope.slots.is_empty();
        telemetry::ended_earlier(self.envelope, outcome, first_to_finish);
        Ok(Next::Delete)
    }

    pub async fn end_as_duplicate(&self) -> Step {
        self.settle_burst(Outcome::Duplicate, &[]).await?;
        self.conclude(Outcome::Duplicate).await
    }

    pub async fn end_as_revoked(&self) -> Step {
        self.release().await?;
        telemetry::revoked(self.envelope);
        Ok(Next::Delete)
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
}
