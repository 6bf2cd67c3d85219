//! One ticket's search for a slot.

use std::sync::atomic::{AtomicU32, Ordering};

use super::{Counters, FORMAT_VERSION, NoSlot, SHARD_SLOTS, Scope, shard};
use crate::model::{Ticket, Timestamp};
use crate::ports::{CallError, Write, Written};

const SHARDS_TO_TRY: usize = 5;

pub(super) struct Search<'a> {
    pub counters: &'a Counters,
    pub scope: &'a Scope,
    pub limit: u32,
    pub ticket: Ticket,
    pub deadline: Timestamp,
    pub throttle: Option<CallError>,
    pub went_unanswered: bool,
}

impl Search<'_> {
    pub async fn find_slot(&mut self) -> Result<String, NoSlot> {
        let Self { counters, scope, limit, deadline, .. } = *self;
        if limit == 0 {
            return Err(NoSlot::Full);
        }
        let mut tried = None;
        if !counters.full_scopes().contains(scope) {
            let shard = counters.backend.random.generator().u32(..limit) / SHARD_SLOTS;
            if let Some(key) = self.try_shard(shard).await? {
                return Ok(key);
            }
            tried = Some(shard);
        }
        if tried.is_none() || limit > SHARD_SLOTS {
            let roomy = counters.shards_with_room(scope, limit, deadline).await;
            let roomy = roomy.map_err(|cause| NoSlot::Unavailable { cause, in_doubt: None })?;
            for shard in roomy.into_iter().filter(|it| Some(*it) != tried).take(SHARDS_TO_TRY) {
                if let Some(key) = self.try_shard(shard).await? {
                    return Ok(key);
                }
            }
        }
        counters.note_full(scope, true);
        Err(match self.throttle.take() {
            Some(cause) => NoSlot::Unavailable { cause, in_doubt: None },
            None => NoSlot::Full,
        })
    }

    /// None if the shard is full or throttled.
    async fn try_shard(&mut self, shard: u32) -> Result<Option<String>, NoSlot> {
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
