//! When a connector could have taken a run, and that one which it never confirmed has cost nothing.

use std::collections::BTreeMap;

use tidegate::Adapter;
use tidegate_runtime::model::{Ticket, Timestamp};
use tidegate_runtime::ports::Queue;

use super::{Promises, Queued, Run, is_notice};

#[derive(Default)]
pub(super) struct Connectors {
    /// What each has room for, by the intake queues.
    rooms: BTreeMap<usize, Vec<(Adapter, Queue)>>,
    /// Since when one or another has had room for that, with no gap.
    since: BTreeMap<(Adapter, Queue), Timestamp>,
}

impl Promises {
    pub fn connector_has_room(&mut self, id: usize, room: Vec<(Adapter, Queue)>, now: Timestamp) {
        let Connectors { rooms, since } = &mut self.connectors;
        room.iter().for_each(|kind| _ = since.entry(*kind).or_insert(now));
        rooms.insert(id, room);
        since.retain(|kind, _| rooms.values().any(|room| room.contains(kind)));
    }

    pub fn given_to_a_connector(&self, ticket: Ticket, attempt: usize) {
        let envelope = self.envelope(ticket);
        let spent = self.most_spent_by(envelope);
        promise!(
            self,
            is_notice(envelope.event.id.as_str())
                || attempt <= 1 + spent.attempts + spent.interruptions,
            "Bounded cost: {} is at attempt {attempt}, and its runs do not account for that",
            envelope.event.id
        );
    }

    pub(super) fn is_for_a_connector(&self, ticket: Ticket) -> bool {
        self.configured.connected.contains(&self.envelope(ticket).event.tenant.adapter())
    }

    /// A connector's run is known here from before it is confirmed.
    pub(super) fn reached_the_app(&self, run: &Run) -> bool {
        !self.is_for_a_connector(run.ticket)
            || run.reporting.as_ref().is_some_and(|it| it.was_heard_from())
    }

    /// Since when its target could have been given it. None while it needs a connector that is not there.
    pub(super) fn target_has_had_room_since(&self, queued: &Queued) -> Option<Timestamp> {
        if !self.is_for_a_connector(queued.envelope.ticket) {
            return Some(Timestamp(0));
        }
        self.connectors.since.get(&(queued.envelope.event.tenant.adapter(), queued.queue)).copied()
    }
}
