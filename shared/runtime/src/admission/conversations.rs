//! What the gate tells a conversation as an event arrives, for those that wait there to find.

use super::{Gate, Timetable};
use crate::config::Dispatch;
use crate::model::{Role, Summary, Timestamp};
use crate::ports::CallError;
use crate::telemetry;

impl Gate {
    /// Only after the send, so that a rejected delivery cancels nothing.
    pub(super) async fn record_stop(
        &self,
        event: &Summary,
        timetable: Timetable,
    ) -> Result<(), CallError> {
        let Role::Stop(time) = event.role else { return Ok(()) };
        self.conversations.raise_stop(event, time, timetable.release_by()).await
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
