//! Each minute, gives back what crashes left behind.

use std::sync::Arc;

use futures::{StreamExt, stream};

use crate::backend::{Backend, CallError};
use crate::clock::Timestamp;
use crate::config::Settings;
use crate::counters::{Counters, Scope, Shard};
use crate::telemetry;

const SHARDS_AT_ONCE: usize = 16;

pub struct Sweeper {
    backend: Backend,
    settings: Arc<Settings>,
    counters: Counters,
}

#[derive(Debug, Default, serde::Serialize)]
pub struct Sweep {
    /// Slots freed because their tickets had expired.
    pub swept: u64,
    pub in_flight: u64,
    pub oldest_ms: u64,
}

impl Sweeper {
    pub fn new(backend: Backend, settings: Arc<Settings>) -> Self {
        Self { counters: Counters::new(backend.clone()), backend, settings }
    }

    /// Goes on past a failure, and then reports it.
    pub async fn sweep(&self, deadline: Timestamp) -> Result<Sweep, CallError> {
        let shards = self.counters.all(deadline).await?;
        let now = self.backend.now();
        let mut sweep = Sweep::default();
        let global = shards.iter().filter(|shard| shard.scope == Scope::Global);
        for ticket in global.flat_map(|shard| &shard.holders) {
            let age = now.since(ticket.deadline() - self.settings.detach_timeout);
            sweep.in_flight += 1;
            sweep.oldest_ms = sweep.oldest_ms.max(crate::clock::millis(age));
        }

        let tidying: Vec<_> = shards.iter().map(|shard| self.tidy(shard, deadline)).collect();
        let results: Vec<_> = stream::iter(tidying).buffered(SHARDS_AT_ONCE).collect().await;
        sweep.swept = results.iter().flatten().sum();
        results.into_iter().find_map(Result::err).map_or(Ok(sweep), Err)
    }

    async fn tidy(&self, shard: &Shard, deadline: Timestamp) -> Result<u64, CallError> {
        // A crash between a release and its delete leaves an empty item that no one else visits.
        self.counters.delete_if_idle(shard, deadline).await?;
        let mut swept = 0;
        for ticket in &shard.holders {
            let expired = self.backend.now() > ticket.deadline() + self.settings.expiry_grace;
            let slot = std::slice::from_ref(&shard.key);
            if expired && self.counters.release(slot, *ticket, deadline).await? {
                telemetry::swept(shard, *ticket);
                swept += 1;
            }
        }
        Ok(swept)
    }
}
