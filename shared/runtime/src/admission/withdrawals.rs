//! Which events have been stopped or deleted. A stop is written on one conversation's record, so an
//! event is checked against the record of each conversation that covers it.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;

use super::Gate;
use crate::model::{ConversationId, Envelope, Summary, Ticket, Timestamp};
use crate::platform;
use crate::ports::CallError;
use crate::store::ConversationRecord;

/// The records that say whether some events are still wanted, as read.
pub struct Withdrawals(BTreeMap<ConversationId, ConversationRecord>);

/// The conversations whose stops cancel the event, with its whole installation last. There are none
/// for what the app must hear of whatever else has happened.
pub fn covering(event: &Summary) -> Vec<ConversationId> {
    if event.is_outside_the_limits() || platform::withdraws_access(event) {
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

    pub async fn is_stopped<Body>(
        &self,
        envelope: &Envelope<Body>,
        deadline: Timestamp,
    ) -> Result<bool, CallError> {
        Ok(self.withdrawals_in(covering(&envelope.event), deadline).await?.stop(envelope))
    }
}

impl Withdrawals {
    /// Whether a stop or an uninstall ends the event, even while it runs.
    pub fn stop<Body>(&self, envelope: &Envelope<Body>) -> bool {
        let mut records = covering(&envelope.event).into_iter().filter_map(|it| self.0.get(&it));
        records.any(|record| record.is_stopped_since(envelope.began_at()))
    }

    pub fn delete(&self, event: &Summary) -> bool {
        self.of_a_person(event).is_some_and(|record| record.has_deleted(&event.id))
    }

    /// The turns that bots have had in its conversation, if it is a person's message.
    pub fn bot_turns_before(&self, event: &Summary) -> &[Ticket] {
        self.of_a_person(event).map_or(&[], |record| &record.bot_turns)
    }

    fn of_a_person(&self, event: &Summary) -> Option<&ConversationRecord> {
        self.0.get(event.role.message_time().and(event.conversation.as_ref())?)
    }
}
