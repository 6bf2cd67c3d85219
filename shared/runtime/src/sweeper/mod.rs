//! Each minute, gives back the slots and permits that no work needs, and admits what is parked.

mod lines;
mod pace;
mod unpark;

use std::collections::HashSet;
use std::sync::Arc;

use futures::{StreamExt, stream};
use unpark::{Unparked, Unparker};

use crate::config::Settings;
use crate::model::{ScheduleSweep, Sweep, Ticket, Timestamp};
use crate::ports::{Backend, CallError, Queue};
use crate::scheduler::Scheduler;
use crate::store::{Counters, Schedule, Scope, Shard, Tombstone};
use crate::telemetry;

const WRITES_AT_ONCE: usize = 16;

pub struct Sweeper {
    backend: Backend,
    settings: Arc<Settings>,
    counters: Counters,
    unparker: Unparker,
}

impl Sweeper {
    pub fn new(backend: Backend, settings: Arc<Settings>) -> Self {
        let unparker = Unparker::new(backend.clone(), settings.clone());
        Self { counters: Counters::new(backend.clone()), unparker, backend, settings }
    }

    /// As `sweep`, and logs what it found, with its metrics.
    pub async fn sweep_and_report(&self, deadline: Timestamp) -> Result<Sweep, CallError> {
        self.sweep(deadline).await.inspect(telemetry::sweep_ended)
    }

    /// Goes on past a failure, and then gives it.
    pub async fn sweep(&self, deadline: Timestamp) -> Result<Sweep, CallError> {
        let halfway = deadline - deadline.since(self.backend.now()) / 2;
        let (freed, schedule) =
            futures::join!(self.sweep_counters(halfway), self.sweep_schedule(halfway));
        let Unparked { admitted, oldest, failure } = self.unparker.unpark(deadline).await;
        oldest.into_iter().for_each(telemetry::oldest_parked);
        let sweep =
            Sweep { unparked: admitted, schedule: schedule.clone().unwrap_or_default(), ..freed? };
        match failure.or(schedule.err()) {
            None => Ok(sweep),
            Some(failure) => {
                // The alarm on the oldest ticket must not go quiet because another queue is in trouble.
                telemetry::sweep_ended(&sweep);
                Err(failure)
            }
        }
    }

    /// Even if no run takes a permit, to clear what was left from when they did.
    async fn sweep_schedule(
        &self,
        deadline: Timestamp,
    ) -> Result<Option<ScheduleSweep>, CallError> {
        let mut found = ScheduleSweep::default();
        for schedule in Queue::POOLS.map(|pool| Schedule::of(&self.backend, pool, deadline)) {
            let workers = self.unparker.gate.limits.in_force(deadline).await?.workers;
            let scheduler = Scheduler { schedule, workers, is_fair: self.settings.is_fair() };
            scheduler.sweep(&mut found).await?;
            if self.settings.uses_permits() {
                scheduler.wake_next().await?;
            }
        }
        Ok(self.settings.uses_permits().then_some(found))
    }

    async fn sweep_counters(&self, deadline: Timestamp) -> Result<Sweep, CallError> {
        let limit = self.unparker.gate.limits.in_force(deadline).await.map(|it| it.global);
        let scanned_at = self.backend.now();
        let items = self.counters.scan(deadline).await?;
        let shards = Vec::from_iter(items.iter().filter_map(Shard::read));
        let tombstones = Vec::from_iter(items.iter().filter_map(Tombstone::read));
        let ended = HashSet::from_iter(tombstones.iter().map(|it| it.ticket));

        let freeing =
            Vec::from_iter(shards.iter().map(|shard| self.sweep_shard(shard, &ended, deadline)));
        let swept: Vec<_> = stream::iter(freeing).buffered(WRITES_AT_ONCE).collect().await;
        let swept = swept.into_iter().sum::<Result<_, _>>()?;

        // Only now, with their slots known to be free. The next sweep removes any that are left.
        let lapsed = tombstones.iter().filter(|it| it.keep_until < scanned_at);
        let removals =
            Vec::from_iter(lapsed.map(|it| self.counters.remove_tombstone(it.ticket, deadline)));
        stream::iter(removals).buffer_unordered(WRITES_AT_ONCE).count().await;

        // Last, since there can be thousands. A tenant's is here only if a release was cut short.
        let needless = shards.iter().filter(|it| it.is_needless());
        let deletes = Vec::from_iter(needless.map(|it| self.counters.delete_if_idle(it, deadline)));
        stream::iter(deletes).buffer_unordered(WRITES_AT_ONCE).count().await;

        let holders = |is_counted: fn(&Scope) -> bool| {
            let shards = shards.iter().filter(move |shard| is_counted(&shard.scope));
            shards.flat_map(|shard| &shard.holders).filter(|it| !ended.contains(it))
        };
        let (global, excess) =
            (holders(|it| *it == Scope::Global), holders(|it| matches!(it, Scope::Excess(_))));
        let oldest = global.clone().chain(excess.clone()).min();
        let oldest = oldest.map(|it| it.age(scanned_at, self.settings.detach_timeout));
        Ok(Sweep {
            swept,
            unparked: 0,
            in_flight: global.count() as u64,
            excess: excess.count() as u64,
            limit: limit?,
            oldest_seconds: oldest.map_or(0, |age| age.as_secs()),
            schedule: None,
        })
    }

    async fn sweep_shard(
        &self,
        shard: &Shard,
        ended: &HashSet<Ticket>,
        deadline: Timestamp,
    ) -> Result<u64, CallError> {
        let (slot, mut swept) = (std::slice::from_ref(&shard.key), 0);
        for &ticket in &shard.holders {
            let is_expired =
                self.backend.now() > ticket.deadline() + self.settings.slots_kept_for();
            let is_stray = ended.contains(&ticket);
            if !(is_expired || is_stray) || !self.counters.release(slot, ticket, deadline).await? {
                continue;
            }
            if is_stray {
                telemetry::stray_freed(&shard.key, ticket);
            } else {
                telemetry::swept(&shard.key, ticket);
                swept += 1;
            }
        }
        Ok(swept)
    }
}
