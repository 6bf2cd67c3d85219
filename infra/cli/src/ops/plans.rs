//! Listing plans, and putting tenants on them. A plan itself is set as any other override is.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use tidegate_runtime::model::{Budget, Customer, Limits, PlanName, Rate, Rule, Tenant};
use tidegate_runtime::platform;
use tidegate_runtime::ports::{CallError, Consistency};
use tidegate_runtime::scheduler::announce_new_terms;
use tidegate_runtime::store::Overrides;
use tidegate_runtime::store::rules::{self, Field};

use super::{Deployment, OperationError, Status, failed};

/// The gate shortens any longer id, so no event could be of such a tenant.
const LONGEST_TENANT_ID: usize = 100;

/// A plan, with what it leaves out filled in.
#[derive(Serialize)]
pub struct PlanInForce {
    pub name: PlanName,
    pub weight: u32,
    pub running: Option<u32>,
    pub backlog: Option<u32>,
    pub rate: Option<Rate>,
    pub spend: Option<Budget>,
    pub event_spend: Option<Budget>,
    pub person_spend: Option<Budget>,
    pub person_rate: Option<Rate>,
    pub person_running: Option<u32>,
}

#[derive(Serialize)]
pub struct Membership {
    pub tenant: Tenant,
    /// The name is kept even if that plan has been removed.
    pub plan: PlanName,
    pub customer: Option<Customer>,
    /// Its plan's, or if that has been removed, the default's.
    pub terms: PlanInForce,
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
        let default = PlanName::default();
        let names = BTreeSet::from_iter(limits.plans.keys().chain([&default]));
        names.into_iter().map(|name| Self::of(name.clone(), limits)).collect()
    }

    fn of(name: PlanName, limits: &Limits) -> Self {
        let plan = limits.plan(Some(&name));
        let unless_none = |limit: Option<u32>| limit.filter(|it| *it > 0);
        Self {
            name,
            weight: plan.weight.unwrap_or(1),
            running: unless_none(plan.running),
            backlog: unless_none(plan.backlog),
            rate: plan.rate.and_then(Rate::unless_none),
            spend: plan.spend.and_then(Budget::unless_none),
            event_spend: plan.event_spend.and_then(Budget::unless_none),
            person_spend: plan.person_spend.and_then(Budget::unless_none),
            person_rate: plan.person_rate.and_then(Rate::unless_none),
            person_running: unless_none(plan.person_running),
        }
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

    pub async fn membership(&self, tenant: Tenant) -> Result<Membership, OperationError> {
        let (rule, limits) = futures::try_join!(self.rule_of(&tenant), self.fleet_limits())?;
        let in_force = rule.plan.clone().filter(|name| limits.plans.contains_key(name));
        let terms = PlanInForce::of(in_force.unwrap_or_default(), &limits);
        Ok(Membership {
            tenant,
            plan: rule.plan.unwrap_or_default(),
            customer: rule.customer,
            terms,
        })
    }

    /// It is safe to repeat, so one that is cut short can be run again. Customers stay as they are.
    pub async fn assign(
        &self,
        plan: PlanName,
        tenants: &[Tenant],
        on_each: impl Fn(),
    ) -> Result<Assigned, OperationError> {
        self.assign_with_customer(plan, None, tenants, on_each).await
    }

    /// With `Some(None)`, each tenant becomes its own customer.
    pub async fn assign_with_customer(
        &self,
        plan: PlanName,
        customer: Option<Option<Customer>>,
        tenants: &[Tenant],
        on_each: impl Fn(),
    ) -> Result<Assigned, OperationError> {
        check_assignment(tenants, &plan, &self.overrides_item().await?)
            .map_err(OperationError::Invalid)?;
        let fields = customer.map(Field::Customer).into_iter().chain([Field::Plan(plan.clone())]);
        let fields = Vec::from_iter(fields);
        let edits = Vec::from_iter(tenants.iter().map(|tenant| (tenant, fields.clone())));
        let rules_moved = self.write_rules(edits, on_each).await?;
        self.announce_new_terms().await?;
        Ok(Assigned { plan, tenants: tenants.len(), rules_moved })
    }

    /// Gives how many other rules were moved into the schedule table.
    pub(super) async fn write_rules(
        &self,
        edits: Vec<(&Tenant, Vec<Field>)>,
        on_each: impl Fn(),
    ) -> Result<usize, OperationError> {
        if edits.is_empty() {
            return Ok(0);
        }
        let rules_moved = self
            .write_override(|| Overrides::announce_rules(&self.backend, self.deadline()))
            .await?;
        let writes =
            stream::iter(0..edits.len()).map(|at| self.write_rule(edits[at].0, &edits[at].1));
        let writes = writes.buffer_unordered(rules::WRITES_AT_ONCE).map_ok(|()| on_each());
        let what = "only some of the tenants were assigned; run it again";
        writes.try_collect::<()>().await.map(|()| rules_moved).map_err(failed(what))
    }

    async fn write_rule(&self, tenant: &Tenant, fields: &[Field]) -> Result<(), CallError> {
        for field in fields {
            rules::set(&self.backend, tenant, field, self.deadline()).await?;
        }
        Ok(())
    }

    pub(super) async fn announce_new_terms(&self) -> Result<(), OperationError> {
        let announced = announce_new_terms(&self.backend, self.deadline()).await;
        announced.map_err(failed(super::change::UNANNOUNCED))
    }

    /// It makes no read until some tenant has a rule.
    pub(super) async fn stored_rule(
        &self,
        tenant: &Tenant,
        limits: &Limits,
    ) -> Result<Rule, OperationError> {
        if limits.has_stored_rules { self.rule_of(tenant).await } else { Ok(Rule::default()) }
    }

    /// Its plan and its own limit, as they are stored.
    pub async fn plan_and_limit_of(
        &self,
        tenant: &Tenant,
    ) -> Result<(PlanName, Option<u32>), OperationError> {
        let (rule, limits) = futures::try_join!(self.rule_of(tenant), self.fleet_limits())?;
        let in_the_item = limits.rules.get(&tenant.lowercased()).and_then(|it| it.ceiling);
        Ok((rule.plan.unwrap_or_default(), in_the_item.or(rule.ceiling)))
    }

    pub(super) async fn rule_of(&self, tenant: &Tenant) -> Result<Rule, OperationError> {
        rules::read(&self.backend, tenant, Consistency::Strong, self.deadline())
            .await
            .map_err(failed("cannot read the schedule table"))
    }
}

pub(super) fn check_assignment(
    tenants: &[Tenant],
    plan: &PlanName,
    now: &Overrides,
) -> Result<(), String> {
    tenants.iter().try_for_each(check_tenant)?;
    let default = PlanName::default();
    let names = BTreeSet::from_iter(now.plans.keys().chain([&default]));
    if names.contains(plan) {
        return Ok(());
    }
    let others = Vec::from_iter(names.into_iter().map(PlanName::as_str)).join(", ");
    Err(format!(
        "there is no plan named {plan}, only {others}: make it with `tidegate plan set {plan}`"
    ))
}

pub(super) fn check_tenant(tenant: &Tenant) -> Result<(), String> {
    if tenant.id().len() > LONGEST_TENANT_ID {
        let (adapter, start) = (tenant.adapter(), &tenant.id()[..20]);
        return Err(format!(
            "{adapter}:{start}… is too long for a tenant, whose id has at most {LONGEST_TENANT_ID} characters"
        ));
    }
    platform::check_tenant_id(tenant)
}
