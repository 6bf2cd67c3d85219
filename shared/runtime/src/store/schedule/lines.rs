//! Each tenant's line: an item for each message that waits, with the receipt that wakes it.

use std::time::Duration;

use super::{FORMAT_VERSION, Schedule};
use crate::model::{Envelope, Tenant, Ticket, Timestamp};
use crate::ports::{CallError, Item, Start, Write, Written};

const TRIED: &str = "tried#";
const UNTRIED: &str = "untried#";
/// The table's TTL removes a waiter that a late write has left in a line that no one reads.
const EXPIRES_AFTER: Duration = Duration::from_secs(3600);

/// A message's place in its line. Those that have failed come first, in the order
/// in which they last did; then the rest, oldest first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place(String);

#[derive(Clone, Debug)]
pub struct Waiter {
    pub place: Place,
    pub receipt: String,
    /// When its message comes back by itself.
    pub due_at: Timestamp,
    pub woken_at: Option<Timestamp>,
}

impl Place {
    pub fn of(envelope: &Envelope, troubled_at: Option<Timestamp>) -> Self {
        let (kind, time) = troubled_at.map_or((UNTRIED, envelope.admitted_at), |at| (TRIED, at));
        Self(format!("{kind}{:015}#{}", time.0, envelope.ticket))
    }

    pub fn is_of(&self, ticket: Ticket) -> bool {
        self.0.ends_with(&ticket.to_string())
    }

    pub fn is_tried(&self) -> bool {
        self.0.starts_with(TRIED)
    }
}

impl Waiter {
    fn read(item: &Item) -> Option<Self> {
        Some(Self {
            place: Place(item.sort_key().to_owned()),
            receipt: item.text("receipt")?.to_owned(),
            due_at: item.time("due_at")?,
            woken_at: item.time("woken_at"),
        })
    }
}

impl Schedule<'_> {
    pub async fn waiter(
        &self,
        tenant: &Tenant,
        place: &Place,
    ) -> Result<Option<Waiter>, CallError> {
        Ok(Waiter::read(&self.get(&self.line_key(tenant), &place.0).await?))
    }

    /// The first `most` of the line.
    pub async fn line(&self, tenant: &Tenant, most: usize) -> Result<Vec<Waiter>, CallError> {
        self.line_from(tenant, Start::First, most).await
    }

    /// The newest `most` of those that have not failed.
    pub async fn untried_line(
        &self,
        tenant: &Tenant,
        most: usize,
    ) -> Result<Vec<Waiter>, CallError> {
        let mut line = self.line_from(tenant, Start::Last, most).await?;
        line.retain(|waiter| !waiter.place.is_tried());
        Ok(line)
    }

    pub async fn join_line(&self, tenant: &Tenant, waiter: &Waiter) -> Result<(), CallError> {
        let update =
            "SET v = :v, receipt = :receipt, due_at = :due, expires_at = :expires REMOVE woken_at";
        let join = Write::update(&self.line_key(tenant), update)
            .at(&waiter.place.0)
            .value(":v", FORMAT_VERSION)
            .value(":receipt", waiter.receipt.as_str())
            .value(":due", waiter.due_at)
            .value(":expires", (waiter.due_at + EXPIRES_AFTER).seconds());
        self.write(join.without_new_item()).await.map(drop)
    }

    /// True if it falls to the caller to wake it: no one else has, and it has not come back since.
    pub async fn mark_woken(&self, tenant: &Tenant, seen: &Waiter) -> Result<bool, CallError> {
        let now = self.backend.now();
        let mark = Write::update(&self.line_key(tenant), "SET woken_at = :now")
            .at(&seen.place.0)
            .only_if("due_at = :due AND (attribute_not_exists(woken_at) OR woken_at = :now)")
            .value(":due", seen.due_at)
            .value(":now", now);
        Ok(matches!(self.write(mark.without_new_item()).await?, Written::Applied(_)))
    }

    /// It does nothing if the message has joined again since `seen` was read.
    pub async fn remove_from_line(&self, tenant: &Tenant, seen: &Waiter) -> Result<(), CallError> {
        let remove = Write::delete(&self.line_key(tenant)).at(&seen.place.0);
        self.write(remove.only_if("due_at = :due").value(":due", seen.due_at)).await.map(drop)
    }

    async fn line_from(
        &self,
        tenant: &Tenant,
        from: Start<'_>,
        most: usize,
    ) -> Result<Vec<Waiter>, CallError> {
        let page = self.query(&self.line_key(tenant), from, most).await?;
        Ok(page.items.iter().filter_map(Waiter::read).collect())
    }

    fn line_key(&self, tenant: &Tenant) -> String {
        format!("line#{}#{tenant}", self.queue)
    }
}
