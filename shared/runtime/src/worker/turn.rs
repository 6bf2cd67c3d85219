//! A job's dealings with its conversation.

use std::time::Duration;

use super::job::Job;
use super::strategy;
use crate::model::{CLOCK_SKEW, Envelope, Outcome, Role, Strategy, Ticket, Timestamp};
use crate::ports::CallError;
use crate::store::{Busy, Conversation};
use crate::telemetry;

const STOP_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// How the conversation stood when a message's turn came.
#[derive(Default)]
pub(super) struct Turn {
    conversation: Conversation,
    pub is_stopped: bool,
    is_deleted: bool,
    skip: Option<Outcome>,
}

impl Turn {
    /// Empty unless the message is a person's.
    pub fn bot_turns(&self) -> &[Ticket] {
        &self.conversation.bot_turns
    }

    /// Whether another of the conversation's messages has been stopped or deleted.
    pub fn has_withdrawn(&self, other: &Envelope) -> bool {
        self.conversation.cancels(other) || self.conversation.has_deleted(&other.event.id)
    }

    /// A message that has run once has begun its answer, so no strategy skips it then, unless its
    /// twin has given that answer.
    pub fn skip(&self, is_first_run: bool) -> Option<Outcome> {
        if self.is_stopped || self.is_deleted {
            Some(Outcome::Cancelled)
        } else {
            self.skip.filter(|it| is_first_run || *it == Outcome::Batched)
        }
    }
}

impl Job<'_> {
    /// This comes before the claim, so that a failed read costs no attempt.
    pub async fn look_at_conversation(&self) -> Result<Turn, CallError> {
        if self.envelope.event.role.message_time().is_none() {
            return Ok(Turn::default());
        }
        let conversation = self
            .worker
            .conversations
            .read(self.envelope.event.conversation.as_ref(), self.call_deadline())
            .await?;
        let skip = match self.worker.settings.strategy {
            Strategy::Serial | Strategy::Concurrent => None,
            Strategy::Queue | Strategy::Debounce => {
                self.is_superseded(&conversation).await?.then_some(Outcome::Superseded)
            }
            Strategy::Burst => {
                self.twin_is_answered(&self.envelope.event).await?.then_some(Outcome::Batched)
            }
            Strategy::Drop => strategy::arrived_while_busy(self.envelope, &conversation)
                .then_some(Outcome::Dropped),
        };
        let is_deleted = conversation.has_deleted(&self.envelope.event.id);
        Ok(Turn { is_stopped: conversation.cancels(self.envelope), is_deleted, conversation, skip })
    }

    /// A late retry never overlapped a message that had finished before it was admitted.
    async fn is_superseded(&self, conversation: &Conversation) -> Result<bool, CallError> {
        let Some(newer) = strategy::newer_message(self.envelope, conversation) else {
            return Ok(false);
        };
        let finished_at = self.worker.ledger.read(newer, self.call_deadline()).await?.finished_at;
        Ok(finished_at.is_none_or(|time| time >= self.envelope.admitted_at))
    }

    /// The ingress writes a stop too, sooner, but has no time to make sure of it.
    pub async fn record_stop(&self) -> Result<(), CallError> {
        let Role::Stop(time) = self.envelope.event.role else { return Ok(()) };
        self.worker
            .conversations
            .raise_stop(&self.envelope.event, time, self.call_deadline())
            .await?;
        if self.is_local() {
            // The stop's handler should post last, so the run that it cancels must see it first.
            let seen_by = self.call_deadline().min(self.now() + STOP_CHECK_INTERVAL * 5 / 4);
            self.worker.backend.clock.sleep(seen_by.since(self.now())).await;
        }
        Ok(())
    }

    /// Ends when a stop cancels this run. A remote target does its own stopping.
    pub async fn stopped(&self) {
        let event = &self.envelope.event;
        if event.role.message_time().is_none() || !self.is_local() {
            return std::future::pending().await;
        }
        loop {
            self.worker.backend.clock.sleep(STOP_CHECK_INTERVAL).await;
            match self
                .worker
                .conversations
                .read(event.conversation.as_ref(), self.call_deadline())
                .await
            {
                Ok(conversation) if conversation.cancels(self.envelope) => return,
                Ok(_) => {}
                Err(cause) => telemetry::call_failed("look for a stop", self.envelope, &cause),
            }
        }
    }

    /// Under `drop`, tells the messages behind this one when it was waiting or running.
    pub async fn record_run(&self, turn: &Turn, until: Timestamp) {
        let event = &self.envelope.event;
        let (Strategy::Drop, Some(with)) =
            (self.worker.settings.strategy, event.role.message_time())
        else {
            return;
        };
        // Another ingress, with a slower clock, may have admitted the next one.
        let from = self.envelope.admitted_at - CLOCK_SKEW;
        let busy =
            strategy::busy_after(Busy { from, until, with }, self.envelope, &turn.conversation);
        if let Err(cause) =
            self.worker.conversations.note_busy(event, busy, self.follow_up_deadline()).await
        {
            telemetry::call_failed("note a run", self.envelope, &cause);
        }
    }
}
