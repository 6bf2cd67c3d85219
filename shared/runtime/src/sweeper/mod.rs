//! Each minute, gives back the slots that no work needs, rescues what a fault has stranded, admits
//! what is parked, and collects what SQS has set aside.

mod lines;
mod orphans;
mod overdue;
mod pace;
mod rescue;
mod unpark;

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use orphans::Orphans;
use rescue::{Rescuer, Rescues};
use unpark::{Unparked, Unparker};

use crate::config::Settings;
use crate::model::{ScheduleSweep, Sweep, Ticket, Timestamp};
use crate::ports::{Backend, CallError, Item, Queue};
use crate::stepper::Stepper;
use crate::store::{Counters, Schedule, Scope, Shard, Shelf, Tombstone, dead_letters};
use crate::telemetry;

const CALLS_AT_ONCE: usize = 16;
/// A local stack sweeps far more often than AWS does, for the sake of what is parked.
const BETWEEN_THOROUGH_SWEEPS: Duration = Duration::from_secs(30);

/// The alarm needs only to know that there are some.
const DEAD_LETTERS_COUNTED: usize = 100;

pub struct Sweeper {
    backend: Backend,
    settings: Arc<Settings>,
    counters: Counters,
    unparker: Unparker,
    orphans: Orphans,
    next_thorough_sweep: AtomicU64,
}

impl Sweeper {
    pub fn new(backend: Backend, settings: Arc<Settings>) -> Self {
        let unparker = Unparker::new(backend.clone(), settings.clone());
        Self {
            counters: Counters::new(backend.clone()),
            unparker,
            orphans: Orphans::default(),
            backend,
            settings,
            next_thorough_sweep: 0.into(),
        }
    }

    /// As `sweep`, and logs what it found, with its metrics.
    pub async fn sweep_and_report(&self, deadline: Timestamp) -> Result<Sweep, CallError> {
        self.sweep(deadline).await.inspect(telemetry::sweep_ended)
    }

    /// Goes on past a failure, and then gives it.
    pub async fn sweep(&self, deadline: Timestamp) -> Result<Sweep, CallError> {
        let (scanned_at, halfway) =
            (self.backend.now(), deadline - deadline.since(self.backend.now()) / 2);
        let items = self.counters.scan(halfway).await;
        let items = || items.as_deref().map_err(CallError::clone);
        let free_and_unpark = async {
            let freed = async { self.sweep_counters(items()?, scanned_at, halfway).await }.await;
            (freed, self.unparker.unpark(deadline).await)
        };
        let is_thorough = scanned_at.0 >= self.next_thorough_sweep.load(Ordering::Relaxed);
        if is_thorough {
            self.next_thorough_sweep
                .store((scanned_at + BETWEEN_THOROUGH_SWEEPS).0, Ordering::Relaxed);
        }
        let rescue = async {
            if is_thorough {
                self.rescue(items().unwrap_or_default(), deadline).await
            } else {
                Ok(Rescues::default())
            }
        };
        let count =
            async { if is_thorough { self.count_dead_letters(halfway).await } else { Ok(0) } };
        let ((freed, unparked), schedule, rescued, collected, dead_letters) = futures::join!(
            free_and_unpark,
            self.sweep_schedule(halfway),
            rescue,
            self.collect_dead_letters(halfway, deadline),
            count
        );
        let Unparked { admitted, oldest, failure } = unparked;
        oldest.into_iter().for_each(telemetry::oldest_parked);
        let sweep = Sweep {
            unparked: admitted,
            schedule: schedule.clone().unwrap_or_default(),
            rescued: rescued.as_ref().map_or(0, |it| it.count),
            longest_in_line_seconds: rescued.as_ref().map_or(0, |it| it.longest_in_line.as_secs()),
            without_a_connector: rescued.as_ref().map_or(0, |it| it.without_a_connector),
            dead_letters: dead_letters.clone().unwrap_or(0),
            ..freed?
        };
        match failure
            .or(schedule.err())
            .or(rescued.err())
            .or(collected.err())
            .or(dead_letters.err())
        {
            None => Ok(sweep),
            Some(failure) => {
                // The alarm on the oldest ticket must not go quiet because another queue is in trouble.
                telemetry::sweep_ended(&sweep);
                Err(failure)
            }
        }
    }

    async fn collect_dead_letters(
        &self,
        last_start: Timestamp,
        deadline: Timestamp,
    ) -> Result<(), CallError> {
        while dead_letters::collect(&self.backend, deadline).await? > 0
            && self.backend.now() < last_start
        {}
        Ok(())
    }

    async fn count_dead_letters(&self, deadline: Timestamp) -> Result<u64, CallError> {
        let (shelf, mut after) = (Shelf::DeadLetters.open(&self.backend, deadline), None);
        loop {
            let page = shelf.page(after.as_deref(), DEAD_LETTERS_COUNTED).await?;
            // A page is empty if all that is on it has expired.
            if !page.entries.is_empty() || page.next.is_none() {
                return Ok(page.entries.iter().filter(|it| !it.is_blameless()).count() as u64);
            }
            after = page.next;
        }
    }

    async fn rescue(&self, counters: &[Item], deadline: Timestamp) -> Result<Rescues, CallError> {
        let shards = Vec::from_iter(counters.iter().filter_map(Shard::read));
        let holders = shards.iter().flat_map(|it| it.holders.iter().copied()).collect();
        let rescues = Rescuer(Stepper::new(&self.unparker.gate, deadline)).rescue(holders).await?;
        for shard in &shards {
            for ticket in shard.holders.iter().filter(|it| rescues.ended.contains(it)) {
                self.free_stray(shard, *ticket, deadline).await?;
            }
        }
        Ok(rescues)
    }

    /// Deletes the items that say nothing, and measures the rest.
    async fn sweep_schedule(&self, deadline: Timestamp) -> Result<ScheduleSweep, CallError> {
        let (mut found, targets) = (ScheduleSweep::default(), self.settings.platforms_in_use());
        for schedule in Queue::POOLS.map(|pool| Schedule::of(&self.backend, pool, deadline)) {
            let (pool, standings) =
                futures::try_join!(schedule.pool(), schedule.all_standings(&targets))?;
            schedule.sweep_inherited(&pool.inherited).await?;
            let deletes = Vec::from_iter(standings.iter().map(|it| schedule.delete_if_idle(it)));
            stream::iter(deletes).buffer_unordered(CALLS_AT_ONCE).try_collect::<()>().await?;

            let now = self.backend.now();
            let tenants =
                Vec::from_iter(standings.iter().filter_map(|it| pool.tenant_held_for(it, now)));
            let targets = pool.target_held_for(now).into_iter();
            found.running += u64::from(pool.running());
            found.held_tenants += tenants.len() as u64;
            found.held_seconds =
                targets.chain(tenants).map(|it| it.as_secs()).fold(found.held_seconds, u64::max);
        }
        Ok(found)
    }

    async fn sweep_counters(
        &self,
        items: &[Item],
        scanned_at: Timestamp,
        deadline: Timestamp,
    ) -> Result<Sweep, CallError> {
        let limit = self.unparker.gate.limits.in_force(deadline).await.map(|it| it.global);
        let shards = Vec::from_iter(items.iter().filter_map(Shard::read));
        let tombstones = Vec::from_iter(items.iter().filter_map(Tombstone::read));
        let ended = HashSet::from_iter(tombstones.iter().map(|it| it.ticket));

        let held = shards.iter().flat_map(|it| &it.holders).filter(|it| !ended.contains(it));
        // Half of the time is kept for the slots, which can be freed though the other table is in trouble.
        let halfway = deadline - deadline.since(scanned_at) / 2;
        let forfeited = self
            .orphans
            .forfeit(
                &self.backend,
                held.copied().collect(),
                self.settings.slots_kept_for(),
                halfway,
            )
            .await;
        let orphans = forfeited.clone().unwrap_or_default();

        let freeing = Vec::from_iter(
            shards.iter().map(|shard| self.sweep_shard(shard, &ended, &orphans, deadline)),
        );
        let swept: Vec<_> = stream::iter(freeing).buffered(CALLS_AT_ONCE).collect().await;
        let swept = swept.into_iter().sum::<Result<_, _>>()?;

        // Only now, with their slots known to be free. The next sweep removes any that are left.
        let lapsed = tombstones.iter().filter(|it| it.keep_until < scanned_at);
        let removals =
            Vec::from_iter(lapsed.map(|it| self.counters.remove_tombstone(it.ticket, deadline)));
        stream::iter(removals).buffer_unordered(CALLS_AT_ONCE).count().await;

        // Last, since there can be thousands. A tenant's is here only if a release was cut short.
        let needless = shards.iter().filter(|it| it.is_needless());
        let deletes = Vec::from_iter(needless.map(|it| self.counters.delete_if_idle(it, deadline)));
        stream::iter(deletes).buffer_unordered(CALLS_AT_ONCE).count().await;

        forfeited?;
        let holders = |is_counted: fn(&Scope) -> bool| {
            let shards = shards.iter().filter(move |shard| is_counted(&shard.scope));
            shards
                .flat_map(|shard| &shard.holders)
                .filter(|it| !ended.contains(it) && !orphans.contains(it))
        };
        let (global, excess) =
            (holders(|it| *it == Scope::Global), holders(|it| matches!(it, Scope::Excess(_))));
        let backlog = global.clone().chain(excess.clone());
        let oldest = backlog.map(|it| it.age(scanned_at, self.settings.detach_timeout)).max();
        Ok(Sweep {
            swept,
            unparked: 0,
            in_flight: global.count() as u64,
            excess: excess.count() as u64,
            limit: limit?,
            oldest_seconds: oldest.map_or(0, |age| age.as_secs()),
            longest_in_line_seconds: 0,
            without_a_connector: 0,
            rescued: 0,
            dead_letters: 0,
            schedule: ScheduleSweep::default(),
        })
    }

    async fn sweep_shard(
        &self,
        shard: &Shard,
        ended: &HashSet<Ticket>,
        orphans: &HashSet<Ticket>,
        deadline: Timestamp,
    ) -> Result<u64, CallError> {
        let mut swept = 0;
        for &ticket in &shard.holders {
            if ended.contains(&ticket) {
                self.free_stray(shard, ticket, deadline).await?;
            } else if orphans.contains(&ticket) && self.free(shard, ticket, deadline).await? {
                telemetry::swept(&shard.key, ticket);
                swept += 1;
            }
        }
        Ok(swept)
    }

    /// For a ticket whose work is over.
    async fn free_stray(
        &self,
        shard: &Shard,
        ticket: Ticket,
        deadline: Timestamp,
    ) -> Result<(), CallError> {
        if self.free(shard, ticket, deadline).await? {
            telemetry::stray_freed(&shard.key, ticket);
        }
        Ok(())
    }

    async fn free(
        &self,
        shard: &Shard,
        ticket: Ticket,
        deadline: Timestamp,
    ) -> Result<bool, CallError> {
        self.counters.release(std::slice::from_ref(&shard.key), ticket, deadline).await
    }
}
