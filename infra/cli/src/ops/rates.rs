//! How much of its rate a tenant has used, and when that renews.

use std::cmp::Reverse;

use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use tidegate_runtime::model::{Limits, Rate, Tenant, millis};
use tidegate_runtime::store::{RateOwner, Rates, Window};

use super::status::READS_AT_ONCE;
use super::{Deployment, OperationError, failed};

const CANNOT_READ: &str = "cannot read the schedule table";

#[derive(Serialize)]
pub struct RateUse {
    pub tenant: Tenant,
    pub rate: Rate,
    pub used: u32,
    pub limit: u32,
    /// None until its next run opens a window.
    pub renews_at: Option<String>,
    pub renews_in_ms: Option<u64>,
}

impl Deployment {
    /// Of the tenants whose windows are open, the nearest to its limit first.
    pub(super) async fn rates(&self, limits: &Limits) -> Result<Vec<RateUse>, OperationError> {
        let Some(rates) = self.rates_if_any(limits) else { return Ok(Vec::new()) };
        let mut all = rates.all().await.map_err(failed(CANNOT_READ))?;
        // Spares reading the rules of tenants whose items are only waiting to be deleted.
        all.retain(|(_, usage)| given(limits).any(|it| usage.renews_at(it) > self.backend.now()));
        let uses = Vec::from_iter(
            all.into_iter().map(|(tenant, it)| self.rate_use(tenant, Some(it), limits)),
        );
        let uses: Vec<_> = stream::iter(uses).buffered(READS_AT_ONCE).try_collect().await?;
        let mut uses =
            Vec::from_iter(uses.into_iter().flatten().filter(|it| it.renews_at.is_some()));
        uses.sort_by_key(|it| Reverse(u64::from(it.used) * 1000 / u64::from(it.limit)));
        Ok(uses)
    }

    /// Tenants that have no rate are left out.
    pub async fn rates_of(
        &self,
        tenants: impl IntoIterator<Item = Tenant>,
    ) -> Result<Vec<RateUse>, OperationError> {
        let (limits, mut uses) = (self.fleet_limits().await?, Vec::new());
        for tenant in tenants {
            let Some(rates) = self.rates_if_any(&limits) else { break };
            let customer = self.stored_rule(&tenant, &limits).await?.customer;
            let usage = rates
                .window(&RateOwner::customer(customer.as_ref(), &tenant))
                .await
                .map_err(failed(CANNOT_READ))?;
            uses.extend(self.rate_use(tenant, usage, &limits).await?);
        }
        Ok(uses)
    }

    fn rates_if_any(&self, limits: &Limits) -> Option<Rates<'_>> {
        given(limits).next().map(|_| Rates::of(&self.backend, self.deadline()))
    }

    async fn rate_use(
        &self,
        tenant: Tenant,
        usage: Option<Window>,
        limits: &Limits,
    ) -> Result<Option<RateUse>, OperationError> {
        let (rule, now) = (self.stored_rule(&tenant, limits).await?, self.backend.now());
        Ok(limits.terms(&tenant, &rule).rate.map(|rate| {
            let open = usage.filter(|it| it.renews_at(rate) > now);
            let renewal = open.map(|it| it.renews_at(rate));
            RateUse {
                tenant,
                rate,
                used: open.map_or(0, |it| it.used),
                limit: rate.runs,
                renews_at: renewal.map(|it| it.to_string()),
                renews_in_ms: renewal.map(|it| millis(it.since(now))),
            }
        }))
    }
}

/// Every rate that some tenant may have.
fn given(limits: &Limits) -> impl Iterator<Item = Rate> {
    let planned = limits.plans.values().filter_map(|it| it.rate);
    planned.chain([limits.rate]).filter_map(Rate::unless_none)
}
