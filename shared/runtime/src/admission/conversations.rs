//! What the gate tells a conversation as an event arrives, for those that wait there to find.

use super::Gate;
use crate::config::Dispatch;
use crate::model::{Role, Summary, Timestamp};
use crate::ports::CallError;
use crate::telemetry;

impl Gate {
    /// For a stop or a revision. It comes only once the event is queued or parked, so that a rejected
    /// delivery ends no other.
    pub(super) async fn tell_conversation(
        &self,
        event: &Summary,
        deadline: Timestamp,
    ) -> Result<(), CallError> {
        match (event.role, event.revised_at) {
            (Role::Stop(time), _) => self.conversations.raise_stop(event, time, deadline).await,
            (_, Some(time)) if self.settings.strategy.prefers_the_newest() => {
                self.conversations.raise_revision(event, time, deadline).await
            }
            _ => Ok(()),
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
