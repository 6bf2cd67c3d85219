//! Writing the stack's plans and their tenants to a file, and making them as a file says.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use tidegate_runtime::model::{Customer, Plan, PlanName, Tenant};
use tidegate_runtime::ports::Consistency;
use tidegate_runtime::store::Change;
use tidegate_runtime::store::rules::Field;

use super::plan_file::{Member, PlanFile};
use super::{Deployment, OperationError};

/// What it would take to make a stack as a file says.
#[derive(Debug, Default, Serialize)]
pub struct PlanChanges {
    pub plans: Vec<PlanChange>,
    pub tenants: Vec<TenantChange>,
}

/// None is no such plan.
#[derive(Debug, Serialize)]
pub struct PlanChange {
    pub name: PlanName,
    pub from: Option<Plan>,
    pub to: Option<Plan>,
}

#[derive(Debug, Serialize)]
pub struct TenantChange {
    pub tenant: Tenant,
    pub from: Placing,
    pub to: Placing,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Placing {
    pub plan: PlanName,
    pub customer: Option<Customer>,
}

impl Deployment {
    pub async fn export_plans(&self) -> Result<PlanFile, OperationError> {
        let (overrides, assignments) =
            futures::try_join!(self.overrides_item(), self.read_assignments(Consistency::Strong))?;
        let plans = overrides.plans.into_iter().map(|(name, plan)| (name, Some(plan))).collect();
        let mut file =
            PlanFile { plans, covers_plans: true, covers_tenants: true, ..PlanFile::default() };
        for (tenant, rule) in assignments.into_rules() {
            // Otherwise a tenant on a plan that has been removed would be refused as a mistake.
            rule.plan.iter().for_each(|name| _ = file.plans.entry(name.clone()).or_default());
            let (plan, customer) = (rule.plan.unwrap_or_default(), Some(rule.customer));
            file.tenants.insert(tenant.lowercased(), Member { tenant, plan, customer });
        }
        Ok(file)
    }

    /// It changes nothing. With `prunes`, what the file covers and does not name is to go.
    pub async fn plan_changes(
        &self,
        wanted: &PlanFile,
        prunes: bool,
    ) -> Result<PlanChanges, OperationError> {
        PlanChanges::between(&self.export_plans().await?, wanted, prunes)
            .map_err(|why| OperationError::Invalid(format!("nothing was changed: {why}")))
    }

    /// Plans are made first and removed last, so that no tenant is on a missing one meanwhile. Gives
    /// how many rules were moved into the schedule table.
    pub async fn make_plan_changes(
        &self,
        changes: &PlanChanges,
        on_each_tenant: impl Fn(),
    ) -> Result<usize, OperationError> {
        let (made, removed): (Vec<_>, Vec<_>) =
            changes.plans.iter().partition(|it| it.to.is_some());
        let mut rules_moved = self.write_plans(made).await?;
        let edits = Vec::from_iter(changes.tenants.iter().map(|it| (&it.tenant, it.fields())));
        rules_moved += self.write_rules(edits, on_each_tenant).await?;
        rules_moved += self.write_plans(removed).await?;
        self.announce_new_terms().await.map(|()| rules_moved)
    }

    async fn write_plans(&self, changes: Vec<&PlanChange>) -> Result<usize, OperationError> {
        let mut rules_moved = 0;
        for PlanChange { name, to, .. } in changes {
            let change = match to {
                Some(plan) => Change::WholePlan(name.clone(), *plan),
                None => Change::Plan(name.clone(), None),
            };
            rules_moved +=
                self.write_override(|| change.apply(&self.backend, self.deadline())).await?;
        }
        Ok(rules_moved)
    }
}

impl PlanChanges {
    pub fn is_empty(&self) -> bool {
        self.plans.is_empty() && self.tenants.is_empty()
    }

    fn between(now: &PlanFile, wanted: &PlanFile, prunes: bool) -> Result<Self, String> {
        let keeps_others = !(prunes && wanted.covers_plans);
        let mut after = now.plans.clone();
        after.retain(|_, plan| keeps_others && plan.is_some());
        after.extend(wanted.plans.clone());
        check(&after, wanted)?;

        let terms = |plans: &BTreeMap<_, Option<Plan>>, name| plans.get(name).copied().flatten();
        let names = BTreeSet::from_iter(now.plans.keys().chain(after.keys()));
        let plans = names.into_iter().map(|name| PlanChange {
            name: name.clone(),
            from: terms(&now.plans, name),
            to: terms(&after, name),
        });

        let unnamed = now.tenants.iter().filter(|_| prunes && wanted.covers_tenants);
        let tenants = BTreeMap::from_iter(unnamed.chain(&wanted.tenants));
        let tenants = tenants.into_iter().map(|(key, member)| {
            let from = now.tenants.get(key).map(|it| Placing::of(it, None)).unwrap_or_default();
            let to = wanted.tenants.get(key).map(|it| Placing::of(it, from.customer.clone()));
            TenantChange { tenant: member.tenant.clone(), from, to: to.unwrap_or_default() }
        });
        Ok(Self {
            plans: plans.filter(|it| it.from != it.to).collect(),
            tenants: tenants.filter(|it| it.from != it.to).collect(),
        })
    }
}

fn check(plans: &BTreeMap<PlanName, Option<Plan>>, wanted: &PlanFile) -> Result<(), String> {
    let count = plans.values().flatten().count();
    if count > Plan::MAX_PLANS {
        return Err(format!(
            "that would be {count} plans, and a stack may have {}",
            Plan::MAX_PLANS
        ));
    }
    let is_unknown = |it: &&Member| !it.plan.is_default() && !plans.contains_key(&it.plan);
    let Some(Member { tenant, plan, .. }) = wanted.tenants.values().find(is_unknown) else {
        return Ok(());
    };
    Err(format!(
        "there is no plan named {plan}, which {tenant} is given: give it a row in the file, or make it with `tidegate plan set {plan}`"
    ))
}

impl Placing {
    fn of(member: &Member, customer_so_far: Option<Customer>) -> Self {
        Self {
            plan: member.plan.clone(),
            customer: member.customer.clone().unwrap_or(customer_so_far),
        }
    }
}

impl TenantChange {
    fn fields(&self) -> Vec<Field> {
        let (from, Placing { plan, customer }) = (&self.from, self.to.clone());
        let customer = (customer != from.customer).then_some(Field::Customer(customer));
        customer.into_iter().chain((plan != from.plan).then_some(Field::Plan(plan))).collect()
    }
}
