//! Gives a run its author's messages that wait next in its conversation. They go on waiting, with
//! their slots, until the run succeeds and says that it saw them. So a fault can only have one run by itself.

use bytes::Bytes;
use futures::future::try_join_all;
use tidegate_core::conversation::{Conversation, Entry, entries_needed};
use tidegate_core::{Input, RunId};

use crate::admission::{Withdrawals, covering};
use crate::model::{Strategy, Summary, Ticket};
use crate::platform;
use crate::ports::CallError;
use crate::stepper::Stepper;
use crate::store::{Bodies, ConversationList, ListEntry, StoredEvent};

impl Stepper<'_> {
    /// All that the run has been given, in order. They are stored with the run before it gets them.
    pub(crate) async fn give_messages(
        self,
        event: &mut StoredEvent,
        id: RunId,
    ) -> Result<Vec<(Summary, Bytes)>, CallError> {
        let mut listed = self.listed_after(event).await?;
        let conversations =
            Vec::from_iter(listed.iter().flat_map(|it| covering(&it.envelope.event)));
        let withdrawals = self.gate.withdrawals_in(conversations, self.call_deadline()).await?;
        loop {
            let Some(run) = event.life.run().filter(|it| it.id == id) else {
                return Ok(Vec::new());
            };
            let all = [&*event].into_iter().chain(&listed);
            let conversation = self.conversation_of(all.map(|it| (it, false)), &withdrawals);
            let given = conversation.messages_for(0, &run.given);
            if self.try_apply(event, Input::Give(id, given.clone())).await?.is_some() {
                listed.retain(|it| !it.life.is_over());
                return self.bodies_of(&given, &listed).await;
            }
        }
    }

    /// Each event comes with whether a run that succeeded has seen its twin.
    pub(crate) fn conversation_of<'e>(
        self,
        events: impl Iterator<Item = (&'e StoredEvent, bool)>,
        withdrawals: &Withdrawals,
    ) -> Conversation<'e> {
        let settings = &self.gate.settings;
        let entries = events.map(|(event, is_answered)| {
            let StoredEvent { envelope, position, life, .. } = event;
            Entry {
                ticket: envelope.ticket,
                life,
                admitted_at: envelope.admitted_at,
                joined_at: position.unwrap_or(envelope.admitted_at),
                latest_start: settings.latest_start(envelope),
                message_id: envelope.event.message_id().as_str(),
                written_at: envelope.event.role.message_time(),
                person: envelope.event.person.as_deref(),
                is_skippable: envelope.skippable_time().is_some(),
                is_mention: platform::is_mention(&envelope.event),
                is_a_revision: envelope.event.revised_at.is_some(),
                is_outdated: withdrawals.outdate(envelope),
                is_withdrawn: withdrawals.stop(event) || withdrawals.delete(&envelope.event),
                is_answered,
                body_bytes: envelope.body.bytes,
            }
        });
        Conversation {
            strategy: settings.strategy,
            quiet: settings.debounce_interval,
            entries: entries.collect(),
        }
    }

    async fn listed_after(self, event: &StoredEvent) -> Result<Vec<StoredEvent>, CallError> {
        let list =
            ConversationList::of(self.backend(), &event.envelope.event, self.call_deadline());
        // Under `concurrent`, no message waits for another.
        let list = list.filter(|_| self.gate.settings.strategy != Strategy::Concurrent);
        let Some((list, own)) = list.zip(ListEntry::of(event)) else { return Ok(Vec::new()) };
        // The run's own burst may be there, and as many again.
        let entries = list.first(2 * entries_needed(Strategy::Burst)).await?;
        let loads = entries.iter().filter(|it| **it > own).map(|it| self.load(it.ticket));
        Ok(try_join_all(Vec::from_iter(loads)).await?.into_iter().flatten().collect())
    }

    /// It stops short at one that has since been cancelled, so that none after it changes its place.
    async fn bodies_of(
        self,
        given: &[Vec<Ticket>],
        listed: &[StoredEvent],
    ) -> Result<Vec<(Summary, Bytes)>, CallError> {
        let mention = |twins: &Vec<Ticket>| {
            let twins = listed.iter().filter(|it| twins.contains(&it.ticket()));
            twins.max_by_key(|it| platform::mention_rank(&it.envelope.event))
        };
        let messages = Vec::from_iter(given.iter().map_while(mention).map(|it| &it.envelope));
        let bodies = Bodies::of(self.backend(), self.call_deadline());
        let bodies = try_join_all(Vec::from_iter(messages.iter().map(|it| bodies.get(it)))).await?;
        Ok(messages
            .iter()
            .zip(bodies)
            .map_while(|(it, body)| Some((it.event.clone(), body?)))
            .collect())
    }
}
