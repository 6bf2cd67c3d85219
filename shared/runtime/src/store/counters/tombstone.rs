//! Tells the sweeper that a ticket's work is over.
//!
//! An acquire that got no answer can land after the ticket's release, or on a shard that the
//! ticket went on from. The counter cannot tell such a holder from live work, and would keep it
//! until the ticket expired. A tombstone is one unconditional write, so it does its job in
//! whatever order it and those others land.

use super::{Counters, FORMAT_VERSION};
use crate::model::{Ticket, Timestamp};
use crate::ports::{CallError, Item, MAX_WRITE_DELAY, Write};

const PREFIX: &str = "tombstone#";

#[derive(Clone, Copy, Debug)]
pub struct Tombstone {
    pub ticket: Ticket,
    /// By then, every acquire for the ticket has landed or never will.
    pub keep_until: Timestamp,
}

impl Tombstone {
    /// None if the item is of another kind.
    pub fn read(item: &Item) -> Option<Self> {
        let ticket = item.key().strip_prefix(PREFIX)?.to_owned().try_into().ok()?;
        Some(Self { ticket, keep_until: item.time("keep_until")? })
    }
}

impl Counters {
    /// Only for a ticket that will never run, since the sweeper then frees all of its slots.
    pub async fn leave_tombstone(
        &self,
        ticket: Ticket,
        deadline: Timestamp,
    ) -> Result<(), CallError> {
        let write = Write::update(&key(ticket), "SET v = :v, keep_until = :until")
            .value(":v", FORMAT_VERSION)
            .value(":until", self.backend.now() + MAX_WRITE_DELAY)
            .without_new_item();
        self.write(&write, deadline).await.map(drop)
    }

    pub async fn remove_tombstone(
        &self,
        ticket: Ticket,
        deadline: Timestamp,
    ) -> Result<(), CallError> {
        self.write(&Write::delete(&key(ticket)), deadline).await.map(drop)
    }
}

fn key(ticket: Ticket) -> String {
    format!("{PREFIX}{ticket}")
}
