//! `tidegate status`

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result};
use serde::Serialize;
use tidegate::Tenant;
use tidegate::internal::{Counters, Queue, Scope};

use crate::deployment::Deployment;
use crate::output::{Format, table};

const BUSIEST_TENANTS: &str =
    r#"filter message = "admitted" | stats count() as events by tenant | sort events desc"#;

#[derive(Serialize)]
pub struct Status {
    limit: u32,
    pub in_flight: u64,
    /// Busiest first.
    pub tenants: Vec<TenantUse>,
    dead_letters: u64,
    /// With no tenant limit there are no tenant counters, and the logs must say who is busy.
    #[serde(skip_serializing_if = "Option::is_none")]
    log_query: Option<String>,
}

#[derive(Serialize)]
pub struct TenantUse {
    tenant: Tenant,
    pub in_flight: u64,
}

pub async fn run(deployment: &Deployment, format: Format) -> Result<()> {
    format.print(&Status::read(deployment).await?)
}

impl Status {
    pub async fn read(deployment: &Deployment) -> Result<Self> {
        let shards = Counters::new(deployment.backend.clone()).all(deployment.deadline()).await;
        let mut use_by_scope = BTreeMap::<Scope, u64>::new();
        for shard in shards.context("cannot read the counters")? {
            *use_by_scope.entry(shard.scope).or_default() += shard.in_flight;
        }
        let limits = &deployment.settings.limits;
        let mut tenants = Vec::new();
        for (scope, in_flight) in &use_by_scope {
            if let (Scope::Tenant(tenant), 1..) = (scope, in_flight) {
                tenants.push(TenantUse { tenant: tenant.clone(), in_flight: *in_flight });
            }
        }
        tenants.sort_by_key(|tenant| std::cmp::Reverse(tenant.in_flight));
        Ok(Self {
            limit: limits.global,
            in_flight: use_by_scope.get(&Scope::Global).copied().unwrap_or(0),
            tenants,
            dead_letters: deployment.depth(Queue::DeadLetters).await?.total(),
            log_query: (limits.per_tenant == 0).then(|| deployment.log_query(BUSIEST_TENANTS)),
        })
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} of {} in flight, {} dead letters",
            self.in_flight, self.limit, self.dead_letters
        )?;
        if !self.tenants.is_empty() {
            let rows =
                self.tenants.iter().map(|it| [it.tenant.to_string(), it.in_flight.to_string()]);
            write!(f, "\n\n{}", table(["tenant", "in flight"], rows))?;
        }
        self.log_query.iter().try_for_each(|query| {
            write!(f, "\n\nWith no tenant limit, tenants are not counted. The busiest are {query}")
        })
    }
}
