//! Which events have been stopped, cancelled or deleted. A stop is written on one conversation's record, so an
//! event is checked against the record of each conversation that covers it.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;

use super::Gate;
use crate::model::{ConversationId, Envelope, PlatformTime, Summary, Ticket, Timestamp};
use crate::platform;
use crate::ports::CallError;
use crate::store::{ConversationRecord, StoredEvent};

/// The records that say whether some events are still wanted, as read.
pub struct Withdrawals(BTreeMap<ConversationId, ConversationRecord>);

/// Whether the app is to hear of the event whatever else has happened: a stop, a block or a budget.
pub fn must_be_heard(event: &Summary) -> bool {
    event.is_outside_the_limits() || platform::withdraws_access(event)
}

/// An operator marks a tenant's tickets without knowing what they are, so the mark means nothing on some.
pub fn can_be_cancelled(event: &Summary) -> bool {
    event.is_notice || !must_be_heard(event)
}

/// The conversations whose stops cancel the event, with its whole installation last.
pub fn covering(event: &Summary) -> Vec<ConversationId> {
    if must_be_heard(event) {
        return Vec::new();
    }
    let other = platform::of(event.tenant.adapter()).also_stopped_in(event);
    [event.conversation.clone(), other, Some(event.id.installation())]
        .into_iter()
        .flatten()
        .collect()
}

impl Gate {
    pub async fn withdrawals_in(
        &self,
        conversations: impl IntoIterator<Item = ConversationId>,
        deadline: Timestamp,
    ) -> Result<Withdrawals, CallError> {
        let conversations = BTreeSet::from_iter(conversations);
        let reads = conversations.iter().map(|it| self.conversations.read(it, deadline));
        let records = try_join_all(Vec::from_iter(reads)).await?;
        Ok(Withdrawals(conversations.into_iter().zip(records).collect()))
    }

    pub async fn is_stopped(
        &self,
        event: &StoredEvent,
        deadline: Timestamp,
    ) -> Result<bool, CallError> {
        Ok(self.withdrawals_in(covering(&event.envelope.event), deadline).await?.stop(event))
    }
}

impl Withdrawals {
    /// Whether a stop, an uninstall or an operator ends the event, even while it runs.
    pub fn stop(&self, StoredEvent { envelope, is_cancelled, .. }: &StoredEvent) -> bool {
        (*is_cancelled && can_be_cancelled(&envelope.event))
            || self.cover(&envelope.event, envelope.began_at())
    }

    pub fn cover(&self, event: &Summary, began_at: PlatformTime) -> bool {
        let mut records = covering(event).into_iter().filter_map(|it| self.0.get(&it));
        records.any(|record| record.is_stopped_since(began_at))
    }

    pub fn delete(&self, event: &Summary) -> bool {
        self.of_a_person(event).is_some_and(|record| record.has_deleted(&event.id))
    }

    /// Whether it is a revision, and a newer one has been accepted. A replay is wanted all the same.
    pub fn outdate<Body>(&self, envelope: &Envelope<Body>) -> bool {
        let record = envelope.event.conversation.as_ref().and_then(|it| self.0.get(it));
        let own = envelope.event.revised_at.filter(|_| !envelope.is_replay());
        own.is_some() && record.is_some_and(|it| it.revised_at > own)
    }

    /// The turns that bots have had in its conversation, if it is a person's message.
    pub fn bot_turns_before(&self, event: &Summary) -> &[Ticket] {
        self.of_a_person(event).map_or(&[], |record| &record.bot_turns)
    }

    fn of_a_person(&self, event: &Summary) -> Option<&ConversationRecord> {
        self.0.get(event.role.message_time().and(event.conversation.as_ref())?)
    }
}
