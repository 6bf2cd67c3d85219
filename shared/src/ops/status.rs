//! What is in flight, against which limits.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use futures::future::try_join_all;
use serde::Serialize;

use super::deployment::Depth;
use super::{Deployment, OperationError, failed};
use crate::config::Dispatch;
use crate::model::{Admission, Tenant, millis};
use crate::ports::Queue;
use crate::store::{Counters, Scope, Shard};

#[derive(Serialize)]
pub struct Status {
    pub admission: Admission,
    pub dispatch: Dispatch,
    pub limit: u32,
    pub in_flight: u64,
    pub stops_in_flight: u64,
    /// Busiest first.
    pub tenants: Vec<TenantUse>,
    /// A tenant with no ceiling has no counter, so it is missing from `tenants`.
    #[serde(skip)]
    pub counts_every_tenant: bool,
    pub blocked: Vec<Tenant>,
    pub oldest_ticket_ms: Option<u64>,
    /// By the queue's name.
    pub queues: BTreeMap<String, Depth>,
    pub dead_letters: u64,
}

#[derive(Serialize)]
pub struct TenantUse {
    pub tenant: Tenant,
    pub in_flight: u64,
    pub limit: Option<u32>,
}

impl Deployment {
    pub async fn status(&self) -> Result<Status, OperationError> {
        let queues =
            self.resources.work_queues().into_iter().chain([Queue::Parked, Queue::DeadLetters]);
        let depths =
            queues.map(|queue| async move { Ok((queue.to_string(), self.depth(queue).await?)) });
        let (shards, overrides, depths) =
            futures::try_join!(self.shards(), self.overrides(), try_join_all(depths))?;
        let (limits, queues) = (overrides.over(&self.settings.limits), BTreeMap::from_iter(depths));

        let mut by_scope = BTreeMap::<&Scope, u64>::new();
        for shard in &shards {
            *by_scope.entry(&shard.scope).or_default() += shard.in_flight;
        }
        let mut tenants = Vec::new();
        for (scope, &in_flight) in &by_scope {
            if let (Scope::Tenant(tenant), 1..) = (scope, in_flight) {
                tenants.push(TenantUse {
                    tenant: tenant.clone(),
                    in_flight,
                    limit: limits.ceiling(tenant),
                });
            }
        }
        tenants.sort_by_key(|tenant| Reverse(tenant.in_flight));
        let oldest = shards.iter().flat_map(|shard| &shard.holders).min();
        let (now, life) = (self.backend.now(), self.settings.detach_timeout);
        Ok(Status {
            admission: limits.admission,
            dispatch: self.settings.dispatch,
            limit: limits.global,
            in_flight: by_scope.get(&Scope::Global).copied().unwrap_or(0),
            stops_in_flight: by_scope.get(&Scope::Stops).copied().unwrap_or(0),
            tenants,
            counts_every_tenant: limits.per_tenant > 0,
            blocked: overrides.blocked.into_iter().collect(),
            oldest_ticket_ms: oldest.map(|ticket| millis(ticket.age(now, life))),
            dead_letters: queues[&Queue::DeadLetters.to_string()].total(),
            queues,
        })
    }

    /// Every counter item, even an empty one.
    pub async fn shards(&self) -> Result<Vec<Shard>, OperationError> {
        let shards = Counters::new(self.backend.clone()).all(self.deadline()).await;
        shards.map_err(failed("cannot read the counters"))
    }
}
