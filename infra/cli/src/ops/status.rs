//! What is in flight, against which limits, and what is running, waiting, paused and held.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use tidegate_runtime::config::Dispatch;
use tidegate_runtime::model::{Admission, Limits, PlanName, Tag, Tenant, Ticket, millis};
use tidegate_runtime::ports::Queue;
use tidegate_runtime::store::{Counters, Schedule, Scope, Shard, Shelf};

use super::deployment::Depth;
use super::{Assignments, Deployment, OperationError, PersonUse, RateUse, failed};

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
    /// The app is in an outage, or refuses what it is sent.
    pub held: bool,
    pub held_ms: Option<u64>,
    /// The most that the app is given at once, while a brake is on.
    #[serde(rename = "window")]
    pub brake_limit: Option<u32>,
}

impl Deployment {
    pub async fn status(&self) -> Result<Status, OperationError> {
        let status = self.status_given(None).await?;
        let (rates, people) = futures::try_join!(self.rates(&status.limits), self.people(&status))?;
        Ok(Status { rates, people, ..status })
    }

    /// Without the rates and the people. With `assignments`, it reads no rule for each tenant.
    pub async fn status_given(
        &self,
        assignments: Option<&Assignments>,
    ) -> Result<Status, OperationError> {
        let depths = Queue::WORK.into_iter().chain([Queue::DeadLetters]).map(|queue| async move {
            let depth = match queue {
                Queue::Parked => self.shelved(Shelf::Parked).await?,
                Queue::DeadLetters => self.shelved(Shelf::DeadLetters).await?,
                _ => self.depth(queue).await?,
            };
            Ok((queue.to_string(), depth))
        });
        let depths = Vec::from_iter(depths);
        let (shards, overrides, depths, activities) = futures::try_join!(
            self.shards(),
            self.overrides(),
            try_join_all(depths),
            self.activities()
        )?;
        let (limits, queues) = (overrides.over(&self.settings.limits), BTreeMap::from_iter(depths));

        let mut by_scope = BTreeMap::<&Scope, Vec<Ticket>>::new();
        for shard in shards.iter().filter(|shard| shard.in_flight > 0) {
            by_scope.entry(&shard.scope).or_default().extend(&shard.holders);
        }
        let holders = |scope| by_scope.get(&scope).map_or(&[][..], Vec::as_slice);
        let activity = |of: Option<Tag>, holders: &[Ticket]| {
            let activity = activities.get(&of).copied().unwrap_or_default();
            Activity {
                waiting: (holders.len() as u64).saturating_sub(activity.running),
                ..activity
            }
        };
        let counted = BTreeSet::from_iter(by_scope.keys().filter_map(|scope| match scope {
            Scope::Tenant(tenant) | Scope::Excess(tenant) => Some(tenant),
            _ => None,
        }));
        let uses = Vec::from_iter(counted.into_iter().map(|tenant| {
            let excess = holders(Scope::Excess(tenant.clone()));
            let all = [holders(Scope::Tenant(tenant.clone())), excess].concat();
            let activity = activity(Some(Tag::of(&tenant.to_string())), &all);
            self.use_of(tenant, all, excess.len() as u64, activity, assignments, &limits)
        }));
        let excess = by_scope.iter().filter(|(scope, _)| matches!(scope, Scope::Excess(_)));
        let excess = Vec::from_iter(excess.flat_map(|(_, holders)| holders).copied());
        let backlog = [holders(Scope::Global), &excess].concat();
        let mut tenants: Vec<_> = stream::iter(uses).buffered(READS_AT_ONCE).try_collect().await?;
        tenants.sort_by_key(|tenant| Reverse(tenant.backlog()));

        let (now, life) = (self.backend.now(), self.settings.detach_timeout);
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
            tenants,
            counts_every_tenant: self.settings.has_backlog_shares
                || limits.plan(None).backlog > Some(0),
            blocked: overrides.blocked.into_iter().collect(),
            paused_tenants: overrides.paused.into_iter().collect(),
            rates: Vec::new(),
            people: Vec::new(),
            oldest_ticket_ms: oldest.map(millis),
            oldest_expires_in_ms: self.expires_in_ms(&backlog),
            dead_letters: queues[&Queue::DeadLetters.to_string()].total(),
            queues,
            limited: overrides.tenants.into_keys().collect(),
            limits,
            holders: backlog,
        })
    }

    /// Every counter item, even an empty one.
    pub async fn shards(&self) -> Result<Vec<Shard>, OperationError> {
        let shards = Counters::new(self.backend.clone()).all(self.deadline()).await;
        shards.map_err(failed("cannot read the counters"))
    }

    async fn use_of(
        &self,
        tenant: &Tenant,
        holders: Vec<Ticket>,
        excess: u64,
        activity: Activity,
        assignments: Option<&Assignments>,
        limits: &Limits,
    ) -> Result<TenantUse, OperationError> {
        let rule = match assignments {
            Some(assignments) => assignments.rule_of(tenant),
            None => self.stored_rule(tenant, limits).await?,
        };
        let terms = limits.terms(tenant, &rule);
        Ok(TenantUse {
            tenant: tenant.clone(),
            in_flight: holders.len() as u64 - excess,
            excess: (excess > 0).then_some(excess),
            limit: terms.ceiling,
            paused: terms.is_paused,
            plan: rule.plan,
            activity,
            oldest_expires_in_ms: self.expires_in_ms(&holders),
            holders,
        })
    }

    fn expires_in_ms(&self, tickets: &[Ticket]) -> Option<u64> {
        let reserve = self.settings.minimum_run_time(self.settings.detach_timeout);
        Some(millis((tickets.iter().min()?.deadline() - reserve).since(self.backend.now())))
    }

    /// By tenant, and under no tag, the fleet's.
    pub(super) async fn activities(
        &self,
    ) -> Result<BTreeMap<Option<Tag>, Activity>, OperationError> {
        let pools = Queue::POOLS.map(|pool| Schedule::of(&self.backend, pool, self.deadline()));
        let reads = Vec::from_iter(pools.map(|pool| async move {
            futures::try_join!(pool.pool(), pool.all_standings(tidegate::Adapter::ALL))
        }));
        let pools = try_join_all(reads).await.map_err(failed("cannot read the schedule table"))?;
        let (mut activities, now) = (BTreeMap::<_, Activity>::new(), self.backend.now());
        for (pool, standings) in pools {
            for whose in pool.runners().flat_map(|tenant| [None, Some(tenant)]) {
                activities.entry(whose).or_default().running += 1;
            }
            let limit = pool.brakes.iter().filter_map(|brake| brake.limit(now)).min();
            activities.entry(None).or_default().note(pool.target_held_for(now), limit);
            for tenant in standings {
                let activity = activities.entry(Some(tenant.tag)).or_default();
                activity.note(pool.tenant_held_for(&tenant, now), tenant.brake.limit(now));
            }
        }
        Ok(activities)
    }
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
        self.tenants
            .iter()
            .find(|it| it.tenant.lowercased() == tenant.lowercased())?
            .oldest_expires_in_ms
    }
}

impl Activity {
    fn note(&mut self, held_for: Option<Duration>, brake_limit: Option<u32>) {
        self.held_ms = self.held_ms.max(held_for.map(millis));
        self.held = self.held_ms.is_some();
        self.brake_limit = self.brake_limit.into_iter().chain(brake_limit).min();
    }
}
