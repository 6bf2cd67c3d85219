//! What is in flight, against which limits, and what is running, waiting, paused and held.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use tidegate_runtime::config::Dispatch;
use tidegate_runtime::model::{
    Adapter, Admission, Limits, PlanName, Rule, Tag, Tenant, Ticket, Timestamp, millis,
};
use tidegate_runtime::ports::{CallError, Queue};
use tidegate_runtime::store::{Counters, Schedule, Scope, Shard, Shelf};

use super::brakes::Pool;
use super::deployment::Depth;
use super::{BrakeUse, Deployment, OperationError, PersonUse, RateUse, Uncounted, failed};

pub(super) const READS_AT_ONCE: usize = 64;

#[derive(Serialize)]
pub struct Status {
    pub admission: Admission,
    pub dispatch: Dispatch,
    /// There is only the one. The field is documented, and so it stays.
    pub scheduler: &'static str,

    pub limit: u32,
    pub in_flight: u64,
    /// In flight besides those: what a trial has admitted past the limits.
    pub excess: u64,
    pub stops_in_flight: u64,
    /// For each pool.
    pub workers: u32,

    #[serde(flatten)]
    pub activity: Activity,
    pub paused: bool,
    /// The targets' first, and then the gravest.
    pub brakes: Vec<BrakeUse>,
    /// Busiest first.
    pub tenants: Vec<TenantUse>,
    /// With `BACKLOG_SHARES=off`, a tenant with no ceiling has no counter, so it is missing from `tenants`.
    #[serde(skip)]
    pub counts_every_tenant: bool,
    pub blocked: Vec<Tenant>,
    pub paused_tenants: Vec<Tenant>,
    pub rates: Vec<RateUse>,
    /// The busiest, first.
    pub people: Vec<PersonUse>,
    pub oldest_ticket_ms: Option<u64>,
    /// If the oldest event has not started by then, it is dead-lettered.
    pub oldest_expires_in_ms: Option<u64>,
    /// By the queue's name. Parked events and dead letters in the table count as waiting on theirs.
    pub queues: BTreeMap<String, Depth>,
    pub dead_letters: u64,
    #[serde(skip)]
    pub(super) limits: Limits,
    /// The tenants whose limits are overridden.
    #[serde(skip)]
    pub(super) limited: Vec<Tenant>,
    #[serde(skip)]
    pub(super) holders: Vec<Ticket>,
    #[serde(skip)]
    pub(super) pools: Vec<Pool>,
    #[serde(skip)]
    pub read_at: Timestamp,
}

#[derive(Serialize)]
pub struct TenantUse {
    pub tenant: Tenant,
    pub in_flight: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub excess: Option<u64>,
    pub limit: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<PlanName>,
    #[serde(flatten)]
    pub activity: Activity,
    pub paused: bool,
    #[serde(skip)]
    oldest_expires_in_ms: Option<u64>,
    #[serde(skip)]
    pub(super) holders: Vec<Ticket>,
}

/// The fleet's or one tenant's, in both pools together.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Activity {
    pub running: u64,
    /// All that is in flight and not running, for whatever reason.
    pub waiting: u64,
    /// Since the oldest of those was admitted.
    pub oldest_wait_ms: Option<u64>,
    /// The app is in an outage, or refuses what it is sent.
    pub held: bool,
    pub held_ms: Option<u64>,
    /// The most that the app is given at once, while a brake is on.
    #[serde(rename = "window")]
    pub brake_limit: Option<u32>,
}

impl Deployment {
    pub async fn status(&self) -> Result<Status, OperationError> {
        let (mut status, queues) = futures::try_join!(self.in_flight(None), self.depths())?;
        let Status { tenants, limits, .. } = &mut status;
        let plans = Vec::from_iter(tenants.iter_mut().map(|it| self.add_plan(it, limits)));
        stream::iter(plans).buffer_unordered(READS_AT_ONCE).try_collect::<()>().await?;
        let (rates, people) =
            futures::try_join!(self.rates(&status.limits), self.people(&status, &[]))?;
        let dead_letters = queues[&Queue::DeadLetters.to_string()].total();
        Ok(Status { rates, people, dead_letters, queues, ..status })
    }

    /// The part of `status` that needs no read for each tenant, and none of a queue. So it has no
    /// rates, people, queues or dead letters, and takes every tenant to be on the default plan.
    /// With `uncounted`, it also lists the tenants that have no counter.
    pub async fn in_flight(
        &self,
        uncounted: Option<&mut Uncounted>,
    ) -> Result<Status, OperationError> {
        let (mut shards, overrides, pools) =
            futures::try_join!(self.shards(), self.overrides(), self.pools())?;
        if let Some(uncounted) = uncounted {
            shards.extend(self.missing_counters(&shards, uncounted).await?);
        }
        let limits = overrides.over(&self.settings.limits);
        let (now, life) = (self.backend.now(), self.settings.detach_timeout);
        let mut brakes = Vec::from_iter(pools.iter().flat_map(|it| it.brakes(limits.workers, now)));
        brakes.sort_by_key(|it| (it.tenant.is_some(), it.state, Reverse(it.held_ms)));

        let mut by_scope = BTreeMap::<&Scope, Vec<Ticket>>::new();
        for shard in shards.iter().filter(|shard| shard.in_flight > 0) {
            by_scope.entry(&shard.scope).or_default().extend(&shard.holders);
        }
        let holders = |scope| by_scope.get(&scope).map_or(&[][..], Vec::as_slice);
        let (activities, running) = (activities(&pools, &brakes), running_tickets(&pools));
        let activity = |of: Option<Tag>, holders: &[Ticket]| {
            let activity = activities.get(&of).copied().unwrap_or_default();
            let waiting = (holders.len() as u64).saturating_sub(activity.running);
            let waits = holders.iter().filter(|it| waiting > 0 && !running.contains(it));
            let oldest_wait_ms = waits.map(|it| millis(it.age(now, life))).max();
            Activity { waiting, oldest_wait_ms, ..activity }
        };
        let counted = BTreeSet::from_iter(by_scope.keys().filter_map(|scope| match scope {
            Scope::Tenant(tenant) | Scope::Excess(tenant) => Some(tenant),
            _ => None,
        }));
        let mut tenants = Vec::from_iter(counted.into_iter().map(|tenant| {
            let (own, excess) =
                (holders(Scope::Tenant(tenant.clone())), holders(Scope::Excess(tenant.clone())));
            let (all, terms) = ([own, excess].concat(), limits.terms(tenant, &Rule::default()));
            TenantUse {
                tenant: tenant.clone(),
                in_flight: own.len() as u64,
                excess: (!excess.is_empty()).then_some(excess.len() as u64),
                limit: terms.ceiling,
                paused: terms.is_paused,
                plan: None,
                activity: activity(Some(Tag::of(&tenant.to_string())), &all),
                oldest_expires_in_ms: self.expires_in_ms(&all),
                holders: all,
            }
        }));
        tenants.sort_by_key(|tenant| Reverse(tenant.backlog()));
        let excess = by_scope.iter().filter(|(scope, _)| matches!(scope, Scope::Excess(_)));
        let excess = Vec::from_iter(excess.flat_map(|(_, holders)| holders).copied());
        let backlog = [holders(Scope::Global), &excess].concat();
        let oldest =
            shards.iter().flat_map(|shard| &shard.holders).map(|it| it.age(now, life)).max();
        Ok(Status {
            admission: limits.admission,
            dispatch: self.settings.dispatch,
            scheduler: "fair",
            limit: limits.global,
            in_flight: holders(Scope::Global).len() as u64,
            excess: excess.len() as u64,
            stops_in_flight: holders(Scope::Stops).len() as u64,
            workers: limits.workers,
            activity: activity(None, &backlog),
            paused: overrides.is_paused,
            brakes,
            tenants,
            counts_every_tenant: self.settings.has_backlog_shares
                || limits.plan(None).backlog > Some(0),
            blocked: overrides.blocked.into_iter().collect(),
            paused_tenants: overrides.paused.into_iter().collect(),
            rates: Vec::new(),
            people: Vec::new(),
            oldest_ticket_ms: oldest.map(millis),
            oldest_expires_in_ms: self.expires_in_ms(&backlog),
            dead_letters: 0,
            queues: BTreeMap::new(),
            limited: overrides.tenants.into_keys().collect(),
            limits,
            holders: backlog,
            pools,
            read_at: now,
        })
    }

    /// Every counter item, even an empty one.
    pub async fn shards(&self) -> Result<Vec<Shard>, OperationError> {
        let shards = Counters::new(self.backend.clone()).all(self.deadline()).await;
        shards.map_err(failed("cannot read the counters"))
    }

    async fn depths(&self) -> Result<BTreeMap<String, Depth>, OperationError> {
        let depths = Queue::WORK.into_iter().chain([Queue::DeadLetters]).map(|queue| async move {
            let depth = match queue {
                Queue::Parked => self.shelved(Shelf::Parked).await?,
                Queue::DeadLetters => self.shelved(Shelf::DeadLetters).await?,
                _ => self.depth(queue).await?,
            };
            Ok((queue.to_string(), depth))
        });
        try_join_all(Vec::from_iter(depths)).await.map(BTreeMap::from_iter)
    }

    async fn add_plan(&self, used: &mut TenantUse, limits: &Limits) -> Result<(), OperationError> {
        let terms = limits.terms(&used.tenant, &self.stored_rule(&used.tenant, limits).await?);
        (used.limit, used.paused, used.plan) = (terms.ceiling, terms.is_paused, terms.plan);
        Ok(())
    }

    fn expires_in_ms(&self, tickets: &[Ticket]) -> Option<u64> {
        let reserve = self.settings.minimum_run_time(self.settings.detach_timeout);
        Some(millis((tickets.iter().min()?.deadline() - reserve).since(self.backend.now())))
    }

    async fn pools(&self) -> Result<Vec<Pool>, OperationError> {
        let reads = Queue::POOLS.map(|queue| async move {
            let schedule = Schedule::of(&self.backend, queue, self.deadline());
            let (state, mut standings) =
                futures::try_join!(schedule.pool(), schedule.all_standings(Adapter::ALL))?;
            standings.retain(|it| !it.brake.is_empty());
            Ok::<_, CallError>(Pool { queue, state, standings })
        });
        try_join_all(reads).await.map_err(failed("cannot read the schedule table"))
    }
}

/// What is running and held, by tenant, and under no tag, for the fleet.
fn activities(pools: &[Pool], brakes: &[BrakeUse]) -> BTreeMap<Option<Tag>, Activity> {
    let mut activities = BTreeMap::<_, Activity>::new();
    for whose in pools.iter().flat_map(|it| it.state.runners()).flat_map(|it| [None, Some(it)]) {
        activities.entry(whose).or_default().running += 1;
    }
    for brake in brakes {
        let whose = brake.tenant.as_ref().map(|it| Tag::of(&it.to_string()));
        let activity = activities.entry(whose).or_default();
        activity.held_ms = activity.held_ms.max(brake.held_ms);
        activity.held = activity.held_ms.is_some();
        activity.brake_limit = activity.brake_limit.into_iter().chain(brake.limit).min();
    }
    activities
}

pub(super) fn running_tickets(pools: &[Pool]) -> HashSet<Ticket> {
    pools.iter().flat_map(|pool| &pool.state.permits).map(|permit| permit.ticket).collect()
}

impl TenantUse {
    /// What is in flight, within the limits or past them.
    pub fn backlog(&self) -> u64 {
        self.in_flight + self.excess.unwrap_or(0)
    }
}

impl Status {
    /// What is in flight, within the limits or past them.
    pub fn backlog(&self) -> u64 {
        self.in_flight + self.excess
    }

    /// Unless every tenant is counted, it is the fleet's, which is no later than the tenant's own.
    pub fn first_expiry_ms(&self, tenant: Option<&Tenant>) -> Option<u64> {
        let Some(tenant) = tenant.filter(|_| self.counts_every_tenant) else {
            return self.oldest_expires_in_ms;
        };
        self.use_of(tenant)?.oldest_expires_in_ms
    }

    /// None if it has nothing in flight, or no counter.
    pub(super) fn use_of(&self, tenant: &Tenant) -> Option<&TenantUse> {
        self.tenants.iter().find(|it| it.tenant.lowercased() == tenant.lowercased())
    }
}
