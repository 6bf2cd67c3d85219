//! Listing plans, and putting tenants on them. A plan itself is set as any other override is.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use tidegate_runtime::model::{Limits, Plan, PlanName, Rate, Rule, Tenant};
use tidegate_runtime::platform;
use tidegate_runtime::ports::Consistency;
use tidegate_runtime::scheduler::announce_new_terms;
use tidegate_runtime::store::Overrides;
use tidegate_runtime::store::rules::{self, Field};

use super::{Deployment, OperationError, Status, failed};

/// A plan, with what it leaves out filled in.
#[derive(Serialize)]
pub struct PlanInForce {
    pub name: PlanName,
    pub weight: u32,
    pub running: Option<u32>,
    pub backlog: Option<u32>,
    pub rate: Option<Rate>,
}

#[derive(Serialize)]
pub struct Assigned {
    pub plan: PlanName,
    pub tenants: usize,
    #[serde(skip)]
    pub rules_moved: usize,
}

impl PlanInForce {
    /// The plan `default` is always among them.
    fn all(limits: &Limits) -> Vec<Self> {
        let in_force = |name: &PlanName| {
            let Plan { weight, running, backlog, rate, .. } = limits.plan(Some(name));
            let unless_none = |limit: Option<u32>| limit.filter(|it| *it > 0);
            Self {
                name: name.clone(),
                weight: weight.unwrap_or(1),
                running: unless_none(running),
                backlog: unless_none(backlog),
                rate: rate.and_then(Rate::unless_none),
            }
        };
        let default = PlanName::default();
        BTreeSet::from_iter(limits.plans.keys().chain([&default]))
            .into_iter()
            .map(in_force)
            .collect()
    }
}

impl Status {
    pub fn plans(&self) -> Vec<PlanInForce> {
        PlanInForce::all(&self.limits)
    }
}

impl Deployment {
    pub async fn plans(&self) -> Result<Vec<PlanInForce>, OperationError> {
        Ok(PlanInForce::all(&self.fleet_limits().await?))
    }

    /// The name is kept even if that plan has been removed, when the tenant has the default's terms.
    pub async fn plan_of(&self, tenant: &Tenant) -> Result<PlanName, OperationError> {
        Ok(self.rule_of(tenant).await?.plan.unwrap_or_default())
    }

    /// It is safe to repeat, so one that is cut short can be run again.
    pub async fn assign(
        &self,
        plan: PlanName,
        tenants: &[Tenant],
        on_each: impl Fn(),
    ) -> Result<Assigned, OperationError> {
        tenants.iter().try_for_each(platform::check_tenant_id).map_err(OperationError::Invalid)?;
        let plans = self.plans().await?;
        if plans.iter().all(|it| it.name != plan) {
            let others = Vec::from_iter(plans.iter().map(|it| it.name.as_str())).join(", ");
            return Err(OperationError::Invalid(format!(
                "there is no plan named {plan}, only {others}: make it with `tidegate plan set {plan}`"
            )));
        }
        let rules_moved = self
            .write_override(|| Overrides::announce_rules(&self.backend, self.deadline()))
            .await?;
        let field = &Field::Plan(plan.clone());
        let writes = stream::iter(0..tenants.len())
            .map(|at| rules::set(&self.backend, &tenants[at], field, self.deadline()));
        let writes = writes.buffer_unordered(rules::WRITES_AT_ONCE).map_ok(|()| on_each());
        writes
            .try_collect::<()>()
            .await
            .map_err(failed("only some of the tenants were assigned; run it again"))?;
        announce_new_terms(&self.backend, self.deadline())
            .await
            .map_err(failed(super::change::UNANNOUNCED))?;
        Ok(Assigned { plan, tenants: tenants.len(), rules_moved })
    }

    /// It makes no read until some tenant has a rule.
    pub(super) async fn stored_rule(
        &self,
        tenant: &Tenant,
        limits: &Limits,
    ) -> Result<Rule, OperationError> {
        if limits.has_stored_rules { self.rule_of(tenant).await } else { Ok(Rule::default()) }
    }

    pub(super) async fn rule_of(&self, tenant: &Tenant) -> Result<Rule, OperationError> {
        rules::read(&self.backend, tenant, Consistency::Strong, self.deadline())
            .await
            .map_err(failed("cannot read the schedule table"))
    }
}
