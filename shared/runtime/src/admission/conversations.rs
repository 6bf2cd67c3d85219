//! What the gate tells a conversation as an event arrives, for those that wait there to find.

use super::{Budget, Gate};
use crate::config::Dispatch;
use crate::model::{Envelope, Role, Strategy, Summary, Timestamp};
use crate::ports::CallError;
use crate::store::Bursts;
use crate::{platform, telemetry};

impl Gate {
    /// Only after the send, so that a rejected delivery supersedes, cancels and joins nothing.
    pub(super) async fn update_conversation(
        &self,
        envelope: &Envelope,
        budget: Budget,
    ) -> Result<(), CallError> {
        let (event, deadline) = (&envelope.event, budget.release_by());
        match (event.role, envelope.skippable_time()) {
            (Role::Stop(time), _) => self.conversations.raise_stop(event, time, deadline).await,
            (_, Some(time)) if self.settings.strategy.keeps_only_the_newest() => {
                self.conversations
                    .raise_newest(event, time, platform::is_mention(event), deadline)
                    .await
            }
            _ => match Bursts::of(&self.backend, envelope, deadline) {
                Some(bursts) if self.settings.strategy == Strategy::Burst => bursts.add_own().await,
                _ => Ok(()),
            },
        }
    }

    /// A stop that is passed through still cancels what its conversation has on the queue.
    pub async fn record_passed_through_stop(&self, event: &Summary, deadline: Timestamp) {
        if let Role::Stop(time) = event.role.arrived_at(self.backend.now())
            && self.settings.dispatch == Dispatch::Deferred
            && let Err(cause) = self.conversations.raise_stop(event, time, deadline).await
        {
            telemetry::step_failed("tell the conversation", &cause);
        }
    }

    /// A message has gone whatever becomes of the event that says so, and it is when the gate is
    /// full that it is likeliest to be waiting.
    pub async fn record_deletion(&self, event: &Summary, deadline: Timestamp) {
        if let Some(message) = &event.deletes
            && self.settings.dispatch == Dispatch::Deferred
            && let Err(cause) = self.conversations.note_deletion(event, message, deadline).await
        {
            telemetry::step_failed("tell the conversation", &cause);
        }
    }
}
