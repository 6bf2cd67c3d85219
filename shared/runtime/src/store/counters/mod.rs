//! Slots, taken and given back by conditional writes that are safe to repeat.
//!
//! Never put these writes in a transaction: transactions on one item cancel each other.

mod full;
mod search;
mod shard;
mod tombstone;

use std::collections::HashMap;

use full::{FullScopes, Memory};
use search::Search;
pub use shard::{SHARD_SLOTS, Scope, Shard};
use shard::{capacity, shard_count};
pub use tombstone::Tombstone;

use crate::model::{PersonTag, Ticket, Timestamp};
use crate::ports::{Backend, CallError, Item, Write, Written};

const FORMAT_VERSION: u32 = 1;
/// The most keys that one `BatchGetItem` takes.
const SURVEY_SHARDS: usize = 100;

pub struct Counters {
    backend: Backend,
    /// Failed conditions use the write capacity that releases need, so these are read first.
    last_seen_full: FullScopes,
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
        Self { backend, last_seen_full: FullScopes::default() }
    }

    /// Takes one of a scope's `limit` slots.
    pub async fn acquire(
        &self,
        scope: &Scope,
        limit: u32,
        ticket: Ticket,
        deadline: Timestamp,
    ) -> Acquisition {
        let mut search = Search::new(self, scope, limit, ticket, deadline);
        Acquisition { slot: search.find_slot().await, needs_tombstone: search.went_unanswered }
    }

    /// Whether a scope was full when last seen, and a glance finds it so still. It writes nothing.
    pub async fn is_still_full(&self, scope: &Scope, limit: u32, deadline: Timestamp) -> bool {
        let Memory::Full(shards) = self.last_seen_full.recall(scope, limit) else { return false };
        let roomy = self.with_room(scope, limit, &shards, deadline).await;
        if let Some(shard) = roomy.iter().flatten().next() {
            self.last_seen_full.look_next_at(scope, *shard);
        }
        roomy.is_ok_and(|it| it.is_empty())
    }

    /// For a caller that has counted a scope's slots. The next search then goes beyond a glance.
    pub fn expect_room(&self, scope: &Scope) {
        self.last_seen_full.doubt(scope);
    }

    /// The next search at this limit is then only a glance.
    pub fn note_full(&self, scope: &Scope, limit: u32) {
        self.last_seen_full.remember(scope, limit, self.any_shard(limit));
    }

    /// A shard's chance is in step with its slots. A limit of 0 gives the first.
    fn any_shard(&self, limit: u32) -> u32 {
        self.backend.random.generator().u32(..limit.max(1)) / SHARD_SLOTS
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
            if let Some(shard) = Shard::read(&written.into_item())
                && shard.scope.is_a_tenants()
            {
                // The slot is free either way, and the sweeper deletes what this leaves.
                _ = self.delete_if_idle(&shard, deadline).await;
            }
        }
        Ok(held)
    }

    /// Deletes an item that was read as empty, unless it has filled since.
    pub async fn delete_if_idle(
        &self,
        shard: &Shard,
        deadline: Timestamp,
    ) -> Result<(), CallError> {
        if shard.is_needless() {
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
        let (shards, sample) = (shard_count(limit), self.sample_of(limit));
        let read =
            Vec::from_iter(self.survey(scope, &sample, deadline).await?.into_iter().flatten());
        let scaled = read.iter().sum::<u64>() * u64::from(shards);
        Ok((scaled / read.len().max(1) as u64) as u32)
    }

    /// As `in_use`, for each person who holds any.
    pub async fn held_by_person(
        &self,
        scope: &Scope,
        limit: u32,
        deadline: Timestamp,
    ) -> Result<HashMap<PersonTag, u32>, CallError> {
        let keys = Vec::from_iter(self.sample_of(limit).into_iter().map(|shard| scope.key(shard)));
        let read = || self.backend.counters.get_many(&keys, "holders");
        let batch = self.backend.retry_until(deadline, read).await?;
        let mut held = HashMap::<_, u32>::new();
        for ticket in batch.items.iter().flat_map(|item| item.tickets("holders")) {
            *held.entry(ticket.person()).or_default() += 1;
        }
        let shards_read = (keys.len() - batch.unprocessed.len()).max(1) as u32;
        held.values_mut().for_each(|count| *count = *count * shard_count(limit) / shards_read);
        Ok(held)
    }

    fn sample_of(&self, limit: u32) -> Vec<u32> {
        self.backend.random.generator().choose_multiple(0..shard_count(limit), SURVEY_SHARDS)
    }

    /// The holders of a scope's first `slots`. Shards fill from the first, so that is usually all.
    pub async fn holders(
        &self,
        scope: &Scope,
        slots: u32,
        deadline: Timestamp,
    ) -> Result<Vec<Ticket>, CallError> {
        let mut keys = Vec::from_iter((0..shard_count(slots)).map(|shard| scope.key(shard)));
        let mut holders = Vec::new();
        while !keys.is_empty() {
            let read = || self.backend.counters.get_many(&keys, "holders");
            let batch = self.backend.retry_until(deadline, read).await?;
            holders.extend(batch.items.iter().flat_map(|item| item.tickets("holders")));
            keys = batch.unprocessed;
        }
        Ok(holders)
    }

    /// What `in_use` costs.
    pub fn read_units_to_count(limit: u32) -> u32 {
        shard_count(limit).min(SURVEY_SHARDS as u32)
    }

    /// The count of each of `shards`, unless it went unread.
    async fn survey(
        &self,
        scope: &Scope,
        shards: &[u32],
        deadline: Timestamp,
    ) -> Result<Vec<Option<u64>>, CallError> {
        if shards.is_empty() {
            return Ok(Vec::new());
        }
        let keys = Vec::from_iter(shards.iter().map(|shard| scope.key(*shard)));
        let survey = || self.backend.counters.get_many(&keys, "in_flight");
        let batch = self.backend.retry_until(deadline, survey).await?;
        let counts: HashMap<_, _> =
            batch.items.iter().filter_map(|it| Some((it.key(), it.number("in_flight")?))).collect();
        let used = |key: &String| {
            (!batch.unprocessed.contains(key)).then(|| counts.get(&**key).copied().unwrap_or(0))
        };
        Ok(keys.iter().map(used).collect())
    }

    /// Those of `shards` that are worth a write.
    async fn with_room(
        &self,
        scope: &Scope,
        limit: u32,
        shards: &[u32],
        deadline: Timestamp,
    ) -> Result<Vec<u32>, CallError> {
        let (mut roomy, mut unknown, mut slots, mut free) = (Vec::new(), Vec::new(), 0, 0);
        for (&shard, used) in shards.iter().zip(self.survey(scope, shards, deadline).await?) {
            let capacity = u64::from(capacity(limit, shard));
            slots += capacity;
            match used.map(|used| capacity.saturating_sub(used)) {
                None => unknown.push(shard),
                Some(0) => {}
                Some(room) => {
                    roomy.push(shard);
                    free += room;
                }
            }
        }
        // Under a flood, slots are freed all the time. Only a good many mean that it is over.
        if free > (slots / 10).max(1) {
            self.last_seen_full.forget(scope);
        }
        // An unread shard may have room: it is worth a write, after those known to.
        roomy.extend(unknown);
        Ok(roomy)
    }

    async fn write(&self, write: &Write, deadline: Timestamp) -> Result<Written, CallError> {
        self.backend.retry_until(deadline, || self.backend.counters.write(write)).await
    }
}
