//! A click in a conversation with a run under way may be the approval that the run is waiting for.
//! If a full gate refused it, that run would keep the gate full. So it uses the stops' slots.

use futures::future::try_join_all;
use tidegate_core::conversation::entries_needed;

use super::{Gate, Timetable, covering};
use crate::model::{Applicant, Envelope, Limits, Strategy, Summary, Timestamp};
use crate::ports::CallError;
use crate::store::{ConversationList, Events, Scope};
use crate::telemetry;

impl Gate {
    /// None if it is no approval, or those slots are taken too. Half of them are left to stops.
    pub(super) async fn reserve_as_an_approval(
        &self,
        click: Applicant,
        timetable: Timetable,
    ) -> Option<Envelope> {
        let has_a_run = self.has_a_run_beside(&click.event, timetable.acquire_by()).await;
        let has_a_run = has_a_run.inspect_err(|it| telemetry::step_failed("look for a run", it));
        has_a_run.ok()?.then_some(())?;

        let mut envelope = self.issue_ticket(click);
        for (scope, limit) in [
            (Scope::TenantStops(envelope.event.tenant.clone()), Limits::STOPS_PER_TENANT / 2),
            (Scope::Stops, Limits::STOPS / 2),
        ] {
            if self.take(&mut envelope, &scope, limit, timetable).await != Ok(true) {
                self.release(&envelope, timetable).await;
                return None;
            }
        }
        Some(envelope)
    }

    async fn has_a_run_beside(
        &self,
        click: &Summary,
        deadline: Timestamp,
    ) -> Result<bool, CallError> {
        let events = Events::of(&self.backend, deadline);
        for conversation in covering(click).iter().filter(|it| !it.parts().is_empty()) {
            let list = ConversationList::of_messages(&self.backend, conversation, deadline);
            let first = list.first(entries_needed(Strategy::Serial)).await?;
            let first =
                try_join_all(Vec::from_iter(first.iter().map(|it| events.load(it.ticket)))).await?;
            if first.iter().flatten().any(|it| it.life.run().is_some()) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
