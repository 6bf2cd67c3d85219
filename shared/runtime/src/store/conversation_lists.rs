//! The unfinished events of a conversation, in the order in which they were taken in. An entry only
//! names a ticket. A write that lands late can leave one behind its event, and whoever meets it
//! removes it.

use std::time::Duration;

use super::{STATE_LIFE, StoredEvent};
use crate::model::{ConversationId, Summary, Ticket, Timestamp};
use crate::ports::{Backend, CallError, Consistency, Item, Start, Write};

const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ListEntry {
    pub position: Timestamp,
    pub ticket: Ticket,
}

impl ListEntry {
    pub fn of(event: &StoredEvent) -> Option<Self> {
        Some(Self { position: event.position?, ticket: event.ticket() })
    }

    fn read(item: &Item) -> Option<Self> {
        let (position, ticket) = item.sort_key().split_once('#')?;
        Some(Self {
            position: Timestamp(position.parse().ok()?),
            ticket: ticket.to_owned().try_into().ok()?,
        })
    }

    fn sort_key(self) -> String {
        format!("{:015}#{}", self.position.0, self.ticket)
    }
}

/// For one step of work, all of whose calls share a deadline.
pub struct ConversationList<'a> {
    backend: &'a Backend,
    key: String,
    deadline: Timestamp,
}

impl<'a> ConversationList<'a> {
    /// None for an event that keeps its order with no other.
    pub fn of(backend: &'a Backend, event: &Summary, deadline: Timestamp) -> Option<Self> {
        Some(Self { backend, key: format!("conversation#{}", event.sequence()?), deadline })
    }

    /// It has no commands or clicks.
    pub fn of_messages(
        backend: &'a Backend,
        conversation: &ConversationId,
        deadline: Timestamp,
    ) -> Self {
        Self { backend, key: format!("conversation#{conversation}"), deadline }
    }

    /// The queue gives out a conversation's events one at a time, so this is behind all the others,
    /// whatever this machine's clock says.
    pub async fn next_position(&self) -> Result<Timestamp, CallError> {
        let last = self.query(Start::Last, 1).await?.pop().map(|entry| entry.position);
        Ok(self.backend.now().max(last.unwrap_or_default() + Duration::from_millis(1)))
    }

    pub async fn first(&self, most: usize) -> Result<Vec<ListEntry>, CallError> {
        self.query(Start::First, most).await
    }

    pub async fn all(&self) -> Result<Vec<ListEntry>, CallError> {
        let items =
            self.backend.query_all(&*self.backend.schedule, &self.key, self.deadline).await?;
        Ok(items.iter().filter_map(ListEntry::read).collect())
    }

    pub async fn contains(&self, entry: ListEntry) -> Result<bool, CallError> {
        let sort = entry.sort_key();
        let get = || self.backend.schedule.get(&self.key, &sort, Consistency::Strong);
        Ok(!self.backend.retry_until(self.deadline, get).await?.0.is_empty())
    }

    pub async fn add(&self, entry: ListEntry) -> Result<(), CallError> {
        let add = Write::update(&self.key, "SET v = :v, expires_at = :listed_until")
            .value(":v", FORMAT_VERSION)
            .value(":listed_until", (entry.ticket.deadline() + STATE_LIFE).seconds());
        self.write(add.without_new_item(), entry).await
    }

    pub async fn remove(&self, entry: ListEntry) -> Result<(), CallError> {
        self.write(Write::delete(&self.key), entry).await
    }

    async fn query(&self, from: Start<'_>, most: usize) -> Result<Vec<ListEntry>, CallError> {
        let query = || self.backend.schedule.query(&self.key, from, most);
        let items = self.backend.retry_until(self.deadline, query).await?.items;
        Ok(items.iter().filter_map(ListEntry::read).collect())
    }

    async fn write(&self, write: Write, entry: ListEntry) -> Result<(), CallError> {
        let write = write.at(&entry.sort_key());
        self.backend
            .retry_until(self.deadline, || self.backend.schedule.write(&write))
            .await
            .map(drop)
    }
}
