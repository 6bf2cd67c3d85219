//! One ticket's search for a slot.

use std::sync::atomic::{AtomicU32, Ordering};

use super::full::{GLANCE_SHARDS, Memory};
use super::{Counters, FORMAT_VERSION, NoSlot, SURVEY_SHARDS, Scope, shard};
use crate::model::{Ticket, Timestamp};
use crate::ports::{CallError, Write, Written};

/// How many shards each read of a search takes. At 90% full, the first nearly always finds room.
const LOOKS: [usize; 3] = [GLANCE_SHARDS as usize, 16, SURVEY_SHARDS];
/// The most that one search writes to.
const SHARDS_TO_TRY: usize = 6;

pub(super) struct Search<'a> {
    counters: &'a Counters,
    scope: &'a Scope,
    limit: u32,
    ticket: Ticket,
    deadline: Timestamp,
    tried: usize,
    throttle: Option<CallError>,
    pub went_unanswered: bool,
}

impl<'a> Search<'a> {
    pub fn new(
        counters: &'a Counters,
        scope: &'a Scope,
        limit: u32,
        ticket: Ticket,
        deadline: Timestamp,
    ) -> Self {
        let (tried, throttle, went_unanswered) = (0, None, false);
        Self { counters, scope, limit, ticket, deadline, tried, throttle, went_unanswered }
    }

    pub async fn find_slot(&mut self) -> Result<String, NoSlot> {
        let Self { counters, scope, limit, .. } = *self;
        if limit == 0 {
            return Err(NoSlot::Full);
        }
        let any_shard = counters.any_shard(limit);
        let slot = match counters.last_seen_full.recall(scope, limit) {
            Memory::Full(shards) => self.look_at(&shards).await?,
            Memory::Doubtful => self.look_widely(None).await?,
            Memory::None => match self.try_shard(any_shard).await? {
                None => self.look_widely(Some(any_shard)).await?,
                slot => slot,
            },
        };
        slot.ok_or_else(|| {
            counters.note_full(scope, limit);
            match self.throttle.take() {
                Some(cause) => NoSlot::Unavailable { cause, in_doubt: None },
                None => NoSlot::Full,
            }
        })
    }

    /// In random order, so that racing instances spread out.
    async fn look_widely(&mut self, except: Option<u32>) -> Result<Option<String>, NoSlot> {
        let others = (0..shard::shard_count(self.limit)).filter(|it| Some(*it) != except);
        let mut random = self.counters.backend.random.generator();
        let mut unread = random.choose_multiple(others, LOOKS.iter().sum());
        random.shuffle(&mut unread);
        for size in LOOKS {
            let shards = unread.split_off(unread.len().saturating_sub(size));
            let slot = self.look_at(&shards).await?;
            if slot.is_some() || self.tried == SHARDS_TO_TRY {
                return Ok(slot);
            }
        }
        Ok(None)
    }

    async fn look_at(&mut self, shards: &[u32]) -> Result<Option<String>, NoSlot> {
        let roomy = self.counters.with_room(self.scope, self.limit, shards, self.deadline).await;
        let roomy = roomy.map_err(|cause| NoSlot::Unavailable { cause, in_doubt: None })?;
        for shard in roomy.into_iter().take(SHARDS_TO_TRY - self.tried) {
            if let Some(key) = self.try_shard(shard).await? {
                return Ok(Some(key));
            }
        }
        Ok(None)
    }

    /// None if the shard is full or throttled.
    async fn try_shard(&mut self, shard: u32) -> Result<Option<String>, NoSlot> {
        self.tried += 1;
        let key = self.scope.key(shard);
        let acquire = Write::update(&key, "SET v = :v ADD in_flight :one, holders :tickets")
            .only_if(
                "(attribute_not_exists(in_flight) OR in_flight < :cap) \
                 AND NOT contains(holders, :ticket)",
            )
            .value(":v", FORMAT_VERSION)
            .value(":one", 1)
            .value(":cap", shard::capacity(self.limit, shard))
            .value(":tickets", [self.ticket])
            .value(":ticket", self.ticket)
            .without_new_item();
        let backend = &self.counters.backend;
        // A throttled item is left alone: its releases need the capacity more.
        let reply_lost = |error: &CallError| matches!(error, CallError::Unknown(_));
        let copies = AtomicU32::new(0);
        let write = || {
            copies.fetch_add(1, Ordering::Relaxed);
            backend.counters.write(&acquire)
        };
        let written = backend.retry_while(self.deadline, reply_lost, write).await;
        self.went_unanswered |= copies.into_inner() > 1 || written.as_ref().is_err_and(reply_lost);
        match written {
            Ok(Written::Applied(_)) => Ok(Some(key)),
            Ok(Written::Refused(old)) => {
                Ok(old.tickets("holders").contains(&self.ticket).then_some(key))
            }
            Err(throttle @ CallError::Throttled(_)) => {
                self.throttle = Some(throttle);
                Ok(None)
            }
            Err(cause) => {
                let in_doubt = reply_lost(&cause).then_some(key);
                Err(NoSlot::Unavailable { cause, in_doubt })
            }
        }
    }
}
