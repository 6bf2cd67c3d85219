//! Each minute, gives back what crashes left behind, and admits what is parked.

use std::sync::Arc;

use futures::{StreamExt, stream};

use crate::backend::{Backend, CallError};
use crate::clock::Timestamp;
use crate::config::Settings;
use crate::counters::{Counters, Scope, Shard};
use crate::parking::Unparker;
use crate::telemetry;

const SHARDS_AT_ONCE: usize = 16;

pub struct Sweeper {
    backend: Backend,
    settings: Arc<Settings>,
    counters: Counters,
    unparker: Unparker,
}

#[derive(Debug, serde::Serialize)]
pub struct Sweep {
    /// Slots freed because their tickets had expired.
    pub swept: u64,
    pub unparked: u64,
    pub in_flight: u64,
    pub limit: u32,
    pub oldest_seconds: u64,
}

impl Sweeper {
    pub fn new(backend: Backend, settings: Arc<Settings>) -> Self {
        let unparker = Unparker::new(backend.clone(), settings.clone());
        Self { counters: Counters::new(backend.clone()), unparker, backend, settings }
    }

    /// Goes on past a failure, and then reports it.
    pub async fn sweep(&self, deadline: Timestamp) -> Result<Sweep, CallError> {
        let halfway = deadline - deadline.since(self.backend.now()) / 2;
        let tidied = self.tidy_all(halfway).await;
        let unparked = self.unparker.unpark(deadline).await;
        if let (Ok(sweep), Err(_)) = (&tidied, &unparked) {
            // The alarm on the oldest ticket must not go quiet because another queue is in trouble.
            telemetry::sweep_ended(sweep);
        }
        Ok(Sweep { unparked: unparked?, ..tidied? })
    }

    async fn tidy_all(&self, deadline: Timestamp) -> Result<Sweep, CallError> {
        let shards = self.counters.all(deadline).await?;
        let tidying: Vec<_> = shards.iter().map(|shard| self.tidy(shard, deadline)).collect();
        let swept: Vec<_> = stream::iter(tidying).buffered(SHARDS_AT_ONCE).collect().await;

        let global = shards.iter().filter(|shard| shard.scope == Scope::Global);
        let holders = Vec::from_iter(global.flat_map(|shard| &shard.holders));
        let oldest =
            holders.iter().min().map(|it| it.age(self.backend.now(), self.settings.detach_timeout));
        Ok(Sweep {
            swept: swept.into_iter().sum::<Result<_, _>>()?,
            unparked: 0,
            in_flight: holders.len() as u64,
            limit: self.unparker.gate.controls.in_force(deadline).await?.global,
            oldest_seconds: oldest.map_or(0, |age| age.as_secs()),
        })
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
