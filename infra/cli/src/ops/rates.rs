//! How much of its rate a customer has used, and when that renews.

use std::cmp::Reverse;
use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use tidegate_runtime::model::{Customer, Limits, Rate, Tenant, millis};
use tidegate_runtime::store::{RateOwner, Rates, Window};

use super::status::READS_AT_ONCE;
use super::{Deployment, OperationError, failed};

const CANNOT_READ: &str = "cannot read the schedule table";

#[derive(Serialize)]
pub struct RateUse {
    /// Of a customer's tenants, the one that was counted last, or that was asked about.
    pub tenant: Tenant,
    pub customer: Option<Customer>,
    pub rate: Rate,
    pub used: u32,
    pub limit: u32,
    /// None until its next run opens a window.
    pub renews_at: Option<String>,
    pub renews_in_ms: Option<u64>,
}

impl Deployment {
    /// Of the customers whose windows are open, the nearest to its limit first.
    pub(super) async fn rates(&self, limits: &Limits) -> Result<Vec<RateUse>, OperationError> {
        let Some(rates) = self.rates_if_any(limits) else { return Ok(Vec::new()) };
        let mut all = rates.all().await.map_err(failed(CANNOT_READ))?;
        // Spares reading the rules of tenants whose items are only waiting to be deleted.
        all.retain(|(_, usage)| given(limits).any(|it| usage.renews_at(it) > self.backend.now()));
        // Once tenants have rules, a window may be of a customer that its tenant has since left.
        let uses = Vec::from_iter(all.into_iter().map(|(tenant, it)| {
            self.rate_use(tenant, Some(it).filter(|_| !limits.has_stored_rules), limits)
        }));
        let uses: Vec<_> = stream::iter(uses).buffered(READS_AT_ONCE).try_collect().await?;
        let mut uses =
            Vec::from_iter(uses.into_iter().flatten().filter(|it| it.renews_at.is_some()));
        let mut seen = HashSet::new();
        uses.retain(|it| seen.insert(Customer::key(it.customer.as_ref(), &it.tenant)));
        uses.sort_by_key(|it| Reverse(u64::from(it.used) * 1000 / u64::from(it.limit)));
        Ok(uses)
    }

    /// Tenants that have no rate are left out.
    pub async fn rates_of(
        &self,
        tenants: impl IntoIterator<Item = Tenant>,
    ) -> Result<Vec<RateUse>, OperationError> {
        let (limits, mut uses) = (self.fleet_limits().await?, Vec::new());
        for tenant in tenants.into_iter().filter(|_| self.rates_if_any(&limits).is_some()) {
            uses.extend(self.rate_use(tenant, None, &limits).await?);
        }
        Ok(uses)
    }

    fn rates_if_any(&self, limits: &Limits) -> Option<Rates<'_>> {
        given(limits).next().map(|_| Rates::of(&self.backend, self.deadline()))
    }

    /// It reads the window, unless that is `known`.
    async fn rate_use(
        &self,
        tenant: Tenant,
        known: Option<Window>,
        limits: &Limits,
    ) -> Result<Option<RateUse>, OperationError> {
        let terms = limits.terms(&tenant, &self.stored_rule(&tenant, limits).await?);
        let Some(rate) = terms.rate else { return Ok(None) };
        let window = match known {
            None => {
                let owner = RateOwner::customer(terms.customer.as_ref(), &tenant);
                let rates = Rates::of(&self.backend, self.deadline());
                rates.window(&owner).await.map_err(failed(CANNOT_READ))?
            }
            known => known,
        };
        let now = self.backend.now();
        let open = window.filter(|it| it.renews_at(rate) > now);
        let renewal = open.map(|it| it.renews_at(rate));
        Ok(Some(RateUse {
            tenant,
            customer: terms.customer,
            rate,
            used: open.map_or(0, |it| it.used),
            limit: rate.runs,
            renews_at: renewal.map(|it| it.to_string()),
            renews_in_ms: renewal.map(|it| millis(it.since(now))),
        }))
    }
}

/// Every rate that some tenant may have.
fn given(limits: &Limits) -> impl Iterator<Item = Rate> {
    let planned = limits.plans.values().filter_map(|it| it.rate);
    planned.chain([limits.rate]).filter_map(Rate::unless_none)
}
