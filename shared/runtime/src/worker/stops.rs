//! What a stop or an uninstall does to the events that it covers.
//!
//! It is written first, and those events are then woken. An event is stored first, and then reads the
//! stops that cover it. So neither can miss the other.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};

use super::driver::Driver;
use crate::model::{ConversationId, Role, Summary, Ticket};
use crate::ports::CallError;
use crate::store::{ConversationList, Scope, Step};

/// A stop looks at the holders of so many slots. Any other event finds out when it is next moved on.
const SLOTS_SEARCHED: u32 = 1024;
const CALLS_AT_ONCE: usize = 32;

impl Driver<'_> {
    /// The ingress writes a stop too, sooner, but has no time to make sure of it.
    pub async fn cancel_what_it_stops(self, stop: &Summary) -> Result<(), CallError> {
        let Role::Stop(time) = stop.role else { return Ok(()) };
        let conversation = self.thread_reacted_in(stop).await?.or(stop.conversation.clone());
        let stop = &Summary { conversation, ..stop.clone() };
        self.gate.conversations.raise_stop(stop, time, self.call_deadline()).await?;
        let withdrawals =
            &self.gate.withdrawals_in(stop.stopped_conversations(), self.call_deadline()).await?;
        let wake = |ticket| async move {
            match self.load(ticket).await? {
                Some(event) if event.life.is_waiting() && withdrawals.stop(&event) => {
                    self.send(Step::Look(ticket)).await
                }
                _ => Ok(()),
            }
        };
        let wakes = Vec::from_iter(self.tickets_near(stop).await?.into_iter().map(wake));
        stream::iter(wakes).buffer_unordered(CALLS_AT_ONCE).try_collect().await
    }

    /// A reaction names only its message, which may be a reply. If that is in flight, it says where.
    async fn thread_reacted_in(self, stop: &Summary) -> Result<Option<ConversationId>, CallError> {
        let Some((message, own)) = stop.reacts_to.as_ref().zip(stop.conversation.as_ref()) else {
            return Ok(None);
        };
        let loads =
            Vec::from_iter(self.tickets_near(stop).await?.into_iter().map(|it| self.load(it)));
        let near: Vec<_> = stream::iter(loads).buffered(CALLS_AT_ONCE).try_collect().await?;
        let messages = near.into_iter().flatten().map(|it| it.envelope.event);
        let mut threads =
            messages.filter(|it| it.id.has_part(message)).filter_map(|it| it.conversation);
        Ok(threads.find(|it| {
            it.with_parts(&own.parts()) == *own && it.parts().first() == own.parts().first()
        }))
    }

    /// Its conversation's list has no click or command, and nothing of another thread. Those are found
    /// by their slots, which costs the usual event no write.
    async fn tickets_near(self, stop: &Summary) -> Result<BTreeSet<Ticket>, CallError> {
        let (tenant, deadline) = (&stop.tenant, self.call_deadline());
        let holders =
            async |scope| self.gate.counters.holders(&scope, SLOTS_SEARCHED, deadline).await;
        let listed = async {
            match &stop.conversation {
                Some(it) => ConversationList::of_messages(self.backend(), it, deadline).all().await,
                None => Ok(Vec::new()),
            }
        };
        // With no shares, a tenant may have no counter of its own.
        let counter = if self.gate.settings.has_backlog_shares {
            Scope::Tenant(tenant.clone())
        } else {
            Scope::Global
        };
        let (listed, counted, excess) =
            futures::try_join!(listed, holders(counter), holders(Scope::Excess(tenant.clone())))?;
        Ok(listed.iter().map(|entry| entry.ticket).chain(counted).chain(excess).collect())
    }
}
