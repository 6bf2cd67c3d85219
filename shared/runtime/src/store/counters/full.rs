//! One instance's memory of the scopes that it found full, which is what makes a flood cheap.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::{Scope, shard_count};

/// A shard costs a read unit.
pub const GLANCE_SHARDS: u32 = 2;
const SCOPES_REMEMBERED: usize = 4096;

#[derive(Default)]
pub struct FullScopes(Mutex<HashMap<Scope, Full>>);

struct Full {
    /// The limit that it had reached.
    at: u32,
    /// The shard that the next glance begins with.
    next: u32,
}

pub enum Memory {
    None,
    /// It was full, and may have room now in any shard.
    Doubtful,
    /// It was full at this limit. These shards are the next to be looked at.
    Full(Vec<u32>),
}

impl FullScopes {
    /// Glances take the shards in turn, so that a freed slot is found within one round of them.
    pub fn recall(&self, scope: &Scope, limit: u32) -> Memory {
        let shards = shard_count(limit);
        match self.scopes().get_mut(scope) {
            None => Memory::None,
            // One unit more gives an exact answer.
            Some(_) if shards <= GLANCE_SHARDS + 1 => Memory::Full((0..shards).collect()),
            Some(full) if limit != full.at => Memory::Doubtful,
            Some(Full { next, .. }) => {
                let from = std::mem::replace(next, (*next + GLANCE_SHARDS) % shards);
                Memory::Full((from..from + GLANCE_SHARDS).map(|it| it % shards).collect())
            }
        }
    }

    /// `any_shard` spreads the instances' glances.
    pub fn remember(&self, scope: &Scope, limit: u32, any_shard: u32) {
        let mut scopes = self.scopes();
        if scopes.len() >= SCOPES_REMEMBERED {
            scopes.clear();
        }
        scopes.entry(scope.clone()).or_insert(Full { at: limit, next: any_shard }).at = limit;
    }

    pub fn look_next_at(&self, scope: &Scope, shard: u32) {
        if let Some(full) = self.scopes().get_mut(scope) {
            full.next = shard;
        }
    }

    pub fn doubt(&self, scope: &Scope) {
        if let Some(full) = self.scopes().get_mut(scope) {
            full.at = 0;
        }
    }

    pub fn forget(&self, scope: &Scope) {
        self.scopes().remove(scope);
    }

    fn scopes(&self) -> MutexGuard<'_, HashMap<Scope, Full>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
