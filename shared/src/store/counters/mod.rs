//! Slots, taken and given back by conditional writes that are safe to repeat.
//!
//! Never put these writes in a transaction: transactions on one item cancel each other.

mod search;
mod shard;
mod tombstone;

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use search::Search;
pub use shard::{SHARD_SLOTS, Scope, Shard, capacity};
pub use tombstone::Tombstone;

use crate::model::{Ticket, Timestamp};
use crate::ports::{Backend, CallError, Item, Write, Written};

const FORMAT_VERSION: u32 = 1;
/// The most keys that one `BatchGetItem` takes.
const SURVEY_SHARDS: usize = 100;

const FULL_SCOPES_REMEMBERED: usize = 4096;

pub struct Counters {
    backend: Backend,
    /// Failed conditions use the write capacity that releases need, so these are read first.
    last_seen_full: Mutex<HashSet<Scope>>,
}

pub struct Acquisition {
    /// The key of the shard that holds the ticket.
    pub slot: Result<String, NoSlot>,
    /// A request went unanswered, and may yet take a slot after the ticket's release.
    pub needs_tombstone: bool,
}

#[derive(Debug)]
pub enum NoSlot {
    Full,
    Unavailable {
        cause: CallError,
        /// A shard that may hold the ticket all the same, for the caller to release.
        in_doubt: Option<String>,
    },
}

impl Counters {
    pub fn new(backend: Backend) -> Self {
        Self { backend, last_seen_full: Mutex::default() }
    }

    /// Takes one of a scope's `limit` slots.
    pub async fn acquire(
        &self,
        scope: &Scope,
        limit: u32,
        ticket: Ticket,
        deadline: Timestamp,
    ) -> Acquisition {
        let (throttle, went_unanswered) = (None, false);
        let mut search =
            Search { counters: self, scope, limit, ticket, deadline, throttle, went_unanswered };
        Acquisition { slot: search.find_slot().await, needs_tombstone: search.went_unanswered }
    }

    /// Whether a scope was full when last seen and still is. It writes nothing.
    pub async fn is_still_full(&self, scope: &Scope, limit: u32, deadline: Timestamp) -> bool {
        let was_full = self.full_scopes().contains(scope);
        was_full
            && self.shards_with_room(scope, limit, deadline).await.is_ok_and(|it| it.is_empty())
    }

    /// Gives slots back, last taken first. True if the ticket still held any of them.
    pub async fn release(
        &self,
        keys: &[String],
        ticket: Ticket,
        deadline: Timestamp,
    ) -> Result<bool, CallError> {
        let mut held = false;
        for key in keys.iter().rev() {
            let release = Write::update(key, "ADD in_flight :minus_one DELETE holders :tickets")
                .only_if("contains(holders, :ticket)")
                .value(":minus_one", -1)
                .value(":tickets", [ticket])
                .value(":ticket", ticket);
            let written = self.write(&release, deadline).await?;
            held |= matches!(written, Written::Applied(_));
            if let Some(shard) = Shard::read(&written.into_item()) {
                // The slot is free either way, and the sweeper deletes what this leaves.
                _ = self.delete_if_idle(&shard, deadline).await;
            }
        }
        Ok(held)
    }

    /// Deletes a tenant's item that was read as empty, unless it has filled since.
    pub async fn delete_if_idle(
        &self,
        shard: &Shard,
        deadline: Timestamp,
    ) -> Result<(), CallError> {
        if shard.in_flight == 0 && shard.scope.is_a_tenants() {
            let delete = Write::delete(&shard.key).only_if("in_flight = :zero").value(":zero", 0);
            self.write(&delete, deadline).await?;
        }
        Ok(())
    }

    pub async fn all(&self, deadline: Timestamp) -> Result<Vec<Shard>, CallError> {
        Ok(self.scan(deadline).await?.iter().filter_map(Shard::read).collect())
    }

    /// Every item in the table, of whatever kind.
    pub async fn scan(&self, deadline: Timestamp) -> Result<Vec<Item>, CallError> {
        let table = &self.backend.counters;
        let page = |after: Option<String>| async move { table.scan(after.as_deref()).await };
        self.backend.all_pages(deadline, page).await
    }

    /// How many slots of a scope are taken. Above 100 shards it is an estimate.
    pub async fn in_use(
        &self,
        scope: &Scope,
        limit: u32,
        deadline: Timestamp,
    ) -> Result<u32, CallError> {
        let survey = self.survey(scope, limit, deadline).await?;
        let read = Vec::from_iter(survey.into_iter().filter_map(|(_, used)| used));
        let scaled = read.iter().sum::<u64>() * u64::from(limit.div_ceil(SHARD_SLOTS));
        Ok((scaled / read.len().max(1) as u64) as u32)
    }

    /// Some of a scope's shards, each with its count unless it went unread. They are in random
    /// order, so that racing instances spread out.
    async fn survey(
        &self,
        scope: &Scope,
        limit: u32,
        deadline: Timestamp,
    ) -> Result<Vec<(u32, Option<u64>)>, CallError> {
        let mut random = self.backend.random.generator();
        let mut sample = random.choose_multiple(0..limit.div_ceil(SHARD_SLOTS), SURVEY_SHARDS);
        random.shuffle(&mut sample);
        let keys: Vec<_> = sample.iter().map(|shard| scope.key(*shard)).collect();
        let survey = || self.backend.counters.get_many(&keys, "in_flight");
        let batch = self.backend.retry_until(deadline, survey).await?;
        let used = |key: &String| {
            let item = batch.items.iter().find(|item| item.key() == key);
            let used = item.and_then(|item| item.number("in_flight")).unwrap_or(0);
            (!batch.unprocessed.contains(key)).then_some(used)
        };
        Ok(sample.into_iter().zip(keys.iter().map(used)).collect())
    }

    async fn shards_with_room(
        &self,
        scope: &Scope,
        limit: u32,
        deadline: Timestamp,
    ) -> Result<Vec<u32>, CallError> {
        let (mut roomy, mut unknown, mut free) = (Vec::new(), Vec::new(), 0);
        for (shard, used) in self.survey(scope, limit, deadline).await? {
            match used.map(|used| u64::from(capacity(limit, shard)).saturating_sub(used)) {
                None => unknown.push(shard),
                Some(0) => {}
                Some(room) => {
                    roomy.push(shard);
                    free += room;
                }
            }
        }
        // The last free slot is about to be taken.
        self.note_full(scope, free <= 1);
        // An unread shard may have room: it is worth a write, after those known to.
        roomy.extend(unknown);
        Ok(roomy)
    }

    async fn write(&self, write: &Write, deadline: Timestamp) -> Result<Written, CallError> {
        self.backend.retry_until(deadline, || self.backend.counters.write(write)).await
    }

    fn note_full(&self, scope: &Scope, full: bool) {
        let mut scopes = self.full_scopes();
        if !full {
            scopes.remove(scope);
            return;
        }
        if scopes.len() >= FULL_SCOPES_REMEMBERED {
            scopes.clear();
        }
        scopes.insert(scope.clone());
    }

    fn full_scopes(&self) -> MutexGuard<'_, HashSet<Scope>> {
        self.last_seen_full.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
