//! Each admitted event's state, in one item under its ticket.
//!
//! A write is conditional on the version that was read. Versions are random, so a write that is
//! resent and refused can tell that it was refused by its own first copy.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidegate_core::{Life, RunId};

use super::BodySize;
use crate::model::{Envelope, Ticket, Timestamp};
use crate::ports::{Backend, CallError, Item, Queue, Write, Written};

const FORMAT_VERSION: u32 = 1;

/// From its ticket's deadline. It is longer than a queue keeps any message about the event.
pub const STATE_LIFE: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Clone, Serialize, Deserialize)]
pub struct StoredEvent {
    pub envelope: Envelope<BodySize>,
    /// Its place in its conversation's list, if it has one. It is about when it was taken in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub position: Option<Timestamp>,
    pub life: Life,
    /// How many its runs have begun to save. Saves write this beside the rest, as heartbeats do.
    #[serde(skip)]
    pub(super) checkpoints: u64,
    /// An operator has cancelled it. That too is written beside the rest, and perhaps before it.
    #[serde(skip)]
    pub is_cancelled: bool,
    /// None until it is stored.
    #[serde(skip)]
    version: Option<u64>,
}

impl StoredEvent {
    /// The attribute that holds it, as JSON.
    pub const ATTRIBUTE: &str = "stored_event";

    pub fn new(envelope: Envelope<BodySize>, position: Option<Timestamp>, life: Life) -> Self {
        Self { envelope, position, life, checkpoints: 0, is_cancelled: false, version: None }
    }

    pub fn ticket(&self) -> Ticket {
        self.envelope.ticket
    }

    /// None for a stop or a notice, which needs no permit.
    pub fn pool(&self) -> Option<Queue> {
        Queue::pool_of(&self.envelope.event)
    }

    /// The usual event has none, and so costs no call to look for one.
    pub(super) fn may_have_a_checkpoint(&self) -> bool {
        self.checkpoints > 0 || self.envelope.is_replay()
    }

    pub fn is_same_version(&self, other: &Self) -> bool {
        self.version == other.version
    }

    pub fn read(item: &Item) -> Result<Option<Self>, CallError> {
        let Some(json) = item.text(Self::ATTRIBUTE) else { return Ok(None) };
        let unreadable = |_| CallError::Failed("an event's state is in a later format".into());
        let mut event: Self = serde_json::from_str(json).map_err(unreadable)?;
        event.version = item.number("write_id");
        event.checkpoints = item.number("checkpoints").unwrap_or(0);
        event.is_cancelled = item.number("cancelled").is_some();
        if let tidegate_core::State::Running(run) = &mut event.life.state {
            run.renewed_until = item.time("renewed_until");
            run.has_shown_work = item.number("checkpointed_run") == Some(run.id.0);
        }
        Ok(Some(event))
    }
}

/// For one step of work, all of whose calls share a deadline.
#[derive(Clone, Copy)]
pub struct Events<'a> {
    backend: &'a Backend,
    deadline: Timestamp,
}

impl<'a> Events<'a> {
    pub fn of(backend: &'a Backend, deadline: Timestamp) -> Self {
        Self { backend, deadline }
    }

    /// None if no worker has taken the ticket in.
    pub async fn load(self, ticket: Ticket) -> Result<Option<StoredEvent>, CallError> {
        StoredEvent::read(&self.item_of(ticket).await?)
    }

    /// Stores `life` in place of `event`'s. Either way, `event` is then what the table holds. False
    /// if that had changed, or with `minds_heartbeats`, if a heartbeat had come.
    pub async fn save(
        self,
        event: &mut StoredEvent,
        life: Life,
        minds_heartbeats: bool,
    ) -> Result<bool, CallError> {
        let saved = self.put(event, life, minds_heartbeats).await?;
        saved.ok_or(CallError::Failed("the event's state has expired".into()))
    }

    /// As `save`, for an event's first state. None if its ticket is forfeit, and so can only be ended.
    pub async fn add(self, event: &mut StoredEvent) -> Result<Option<bool>, CallError> {
        self.put(event, event.life.clone(), true).await
    }

    /// Makes sure that a ticket never runs, so that its slots can go back. False if it has been taken in.
    pub async fn forfeit(self, ticket: Ticket) -> Result<bool, CallError> {
        let forfeit =
            Write::update(&key(ticket), "SET v = :v, forfeited = :v, expires_at = :expires")
                .only_if("attribute_not_exists(write_id)")
                .value(":v", FORMAT_VERSION)
                .value(":expires", (ticket.deadline() + STATE_LIFE).seconds());
        Ok(self.write(&forfeit).await?.is_none())
    }

    /// It holds even for a ticket that no worker has taken in yet, for which it gives None.
    pub async fn cancel(self, ticket: Ticket) -> Result<Option<StoredEvent>, CallError> {
        let cancel =
            Write::update(&key(ticket), "SET v = :v, cancelled = :v, expires_at = :expires")
                .value(":v", FORMAT_VERSION)
                .value(":expires", (ticket.deadline() + STATE_LIFE).seconds());
        self.write(&cancel).await
    }

    pub async fn is_marked_cancelled(self, ticket: Ticket) -> Result<bool, CallError> {
        Ok(self.item_of(ticket).await?.number("cancelled").is_some())
    }

    async fn item_of(self, ticket: Ticket) -> Result<Item, CallError> {
        let key = key(ticket);
        self.backend.retry_until(self.deadline, || self.backend.events.get(&key)).await
    }

    async fn put(
        self,
        event: &mut StoredEvent,
        life: Life,
        minds_heartbeats: bool,
    ) -> Result<Option<bool>, CallError> {
        let version = self.backend.random.bits() as u64;
        let next = StoredEvent { life, ..event.clone() };
        let assignments =
            "SET v = :v, write_id = :version, stored_event = :event, expires_at = :expires";
        let key = key(event.ticket());
        let write = match next.life.run() {
            Some(run) => {
                Write::update(&key, format!("{assignments}, open_run = :run, lease_until = :until"))
                    .value(":run", run.id.0)
                    .value(":until", run.lease_ends())
            }
            None => Write::update(
                &key,
                format!("{assignments} REMOVE open_run, lease_until, renewed_until"),
            ),
        };
        let write = write
            .value(":v", FORMAT_VERSION)
            .value(":version", version)
            .value(":event", &*serde_json::to_string(&next).expect("a state is plain data"))
            .value(":expires", (event.ticket().deadline() + STATE_LIFE).seconds());
        let renewed_until =
            event.life.run().filter(|_| minds_heartbeats).map(|run| run.renewed_until);
        let write = match (event.version, renewed_until) {
            (None, _) if next.life.is_over() => write.only_if("attribute_not_exists(write_id)"),
            (None, _) => {
                write.only_if("attribute_not_exists(write_id) AND attribute_not_exists(forfeited)")
            }
            (Some(seen), None) => write.only_if("write_id = :seen").value(":seen", seen),
            (Some(seen), Some(None)) => write
                .only_if("write_id = :seen AND attribute_not_exists(renewed_until)")
                .value(":seen", seen),
            (Some(seen), Some(Some(time))) => write
                .only_if("write_id = :seen AND renewed_until = :renewed")
                .value(":seen", seen)
                .value(":renewed", time),
        };
        let Some(stored) = self.write(&write).await? else { return Ok(None) };
        *event = stored;
        Ok(Some(event.version == Some(version)))
    }

    /// For a heartbeat. It leaves the version as it is, so a run's end never loses a race to one. One
    /// that lands late does not shorten the lease, nor revive one that has run out.
    pub async fn renew(
        self,
        ticket: Ticket,
        run: RunId,
        until: Timestamp,
        has_a_cost: bool,
    ) -> Result<Option<StoredEvent>, CallError> {
        // A cost shows that work was done, just as a checkpoint does, and so shares its mark.
        let work = if has_a_cost { ", checkpointed_run = :run" } else { "" };
        let update = format!("SET renewed_until = :until, lease_until = :until{work}");
        let renew = Write::update(&key(ticket), update)
            .only_if(
                "open_run = :run AND lease_until >= :now \
                 AND (attribute_not_exists(renewed_until) OR renewed_until <= :until)",
            )
            .value(":run", run.0)
            .value(":until", until)
            .value(":now", self.backend.now());
        self.write(&renew).await
    }

    /// Gives the event with its new count, unless the run is over. A resend only skips a number.
    pub(super) async fn count_checkpoint(
        self,
        ticket: Ticket,
        run: RunId,
    ) -> Result<Option<StoredEvent>, CallError> {
        let count = Write::update(&key(ticket), "SET checkpointed_run = :run ADD checkpoints :one")
            .only_if("open_run = :run AND lease_until >= :now")
            .value(":run", run.0)
            .value(":one", 1)
            .value(":now", self.backend.now());
        match self.backend.retry_until(self.deadline, || self.backend.events.write(&count)).await? {
            Written::Applied(item) => StoredEvent::read(&item),
            Written::Refused(_) => Ok(None),
        }
    }

    async fn write(self, write: &Write) -> Result<Option<StoredEvent>, CallError> {
        let written = self.backend.retry_until(self.deadline, || self.backend.events.write(write));
        StoredEvent::read(&written.await?.into_item())
    }
}

fn key(ticket: Ticket) -> String {
    format!("ticket#{ticket}")
}
