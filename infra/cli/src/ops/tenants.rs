//! Every tenant that has work, traffic or a rule, in one list. Tidegate keeps no other.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use serde::Serialize;
use tidegate_runtime::model::{Customer, PlanName, Rule, Tenant};
use tidegate_runtime::ports::Consistency;
use tidegate_runtime::store::rules;

use super::status::TenantUse;
use super::{Activity, Deployment, OperationError, Status, Tally, Traffic, failed};

/// The tenants that have a plan or a customer, under lowercased names.
#[derive(Clone, Default)]
pub struct Assignments(BTreeMap<Tenant, (Tenant, Rule)>);

#[derive(Serialize)]
pub struct TenantRow {
    pub tenant: Tenant,
    pub plan: PlanName,
    pub customer: Option<Customer>,
    pub in_flight: u64,
    pub activity: Activity,
    pub limit: Option<u32>,
    pub paused: bool,
    pub blocked: bool,
    pub dead_letters: u64,
    /// It has no work, recent event, dead letter or rule, and has a row only because it was asked for.
    pub is_a_stranger: bool,
    /// From the logs.
    pub recent: Tally,
}

/// The tenant that `typed` names in full. A platform alone, such as `slack:`, names none.
pub fn tenant_with_whole_id(typed: &str) -> Option<Tenant> {
    typed.parse().ok().filter(|it: &Tenant| !it.id().is_empty())
}

impl TenantRow {
    /// What it is doing to the gate: the slots that it holds, and the deliveries that did not fit.
    pub fn pressure(&self) -> u64 {
        self.in_flight + self.recent.turned_away()
    }
}

impl Assignments {
    pub(super) fn rule_of(&self, tenant: &Tenant) -> Rule {
        self.0.get(&tenant.lowercased()).map(|(_, rule)| rule.clone()).unwrap_or_default()
    }

    pub fn set_plan(&mut self, tenant: &Tenant, plan: PlanName) {
        let (_, rule) =
            self.0.entry(tenant.lowercased()).or_insert((tenant.clone(), Rule::default()));
        rule.plan = Some(plan);
    }

    pub(super) fn into_rules(self) -> impl Iterator<Item = (Tenant, Rule)> {
        self.0.into_values()
    }
}

impl Deployment {
    /// It scans the schedule table, which takes about 200 read units for 10,000 tenants.
    pub async fn assignments(&self) -> Result<Assignments, OperationError> {
        self.read_assignments(Consistency::Eventual).await
    }

    pub(super) async fn read_assignments(
        &self,
        consistency: Consistency,
    ) -> Result<Assignments, OperationError> {
        if !self.overrides_item().await?.has_stored_rules {
            return Ok(Assignments::default());
        }
        let table = &self.resources.schedule_table;
        let scan =
            self.aws.dynamodb().scan().table_name(table).filter_expression(rules::IS_ASSIGNED);
        let scan = scan.consistent_read(consistency == Consistency::Strong);
        let items =
            self.scan_all(scan, drop).await.map_err(failed("cannot scan the schedule table"))?;
        let assigned =
            items.iter().filter_map(rules::of_item).map(|(tenant, Rule { plan, customer, .. })| {
                // These are kept for minutes, and the rest of a rule is read afresh with the overrides.
                (tenant.lowercased(), (tenant, Rule { plan, customer, ..Rule::default() }))
            });
        Ok(Assignments(assigned.collect()))
    }

    /// Reads these tenants' plans again, since the scan that gave them may be minutes old.
    pub async fn with_present_plans(
        &self,
        rows: Vec<TenantRow>,
        status: &Status,
    ) -> Result<Vec<TenantRow>, OperationError> {
        let reread = |row: TenantRow| async move {
            let rule = self.stored_rule(&row.tenant, &status.limits).await?;
            let limit = status.limits.terms(&row.tenant, &rule).ceiling;
            Ok(TenantRow {
                is_a_stranger: row.is_a_stranger && rule == Rule::default(),
                plan: rule.plan.unwrap_or_default(),
                customer: rule.customer,
                limit,
                ..row
            })
        };
        try_join_all(Vec::from_iter(rows.into_iter().map(reread))).await
    }
}

impl Status {
    /// In order of name. `letters` counts each tenant's dead letters.
    pub fn tenant_rows(
        &self,
        traffic: &Traffic,
        assignments: &Assignments,
        letters: &BTreeMap<Tenant, u64>,
    ) -> Vec<TenantRow> {
        let tallies =
            BTreeMap::from_iter(traffic.tenants.iter().map(|it| (it.tenant.lowercased(), it)));
        let uses = BTreeMap::from_iter(self.tenants.iter().map(|it| (it.tenant.lowercased(), it)));
        // A later spelling replaces an earlier one, so the platform's own comes last.
        let names = (self.limits.tenants.values().map(|(tenant, _)| tenant))
            .chain(assignments.0.values().map(|(tenant, _)| tenant))
            .chain(self.limited.iter().chain(&self.blocked).chain(&self.paused_tenants))
            .chain(letters.keys())
            .chain(tallies.values().map(|it| &it.tenant))
            .chain(uses.values().map(|it| &it.tenant));
        let row = |(key, tenant): (Tenant, &Tenant)| {
            let used = uses.get(&key).copied();
            TenantRow {
                recent: tallies.get(&key).map(|it| it.tally).unwrap_or_default(),
                dead_letters: letters.get(tenant).copied().unwrap_or(0),
                ..self.row(tenant, assignments.rule_of(tenant), used)
            }
        };
        BTreeMap::from_iter(names.map(|it| (it.lowercased(), it))).into_iter().map(row).collect()
    }

    /// For a tenant that is not in that list.
    pub fn row_of_a_stranger(&self, tenant: &Tenant) -> TenantRow {
        TenantRow { is_a_stranger: true, ..self.row(tenant, Rule::default(), None) }
    }

    fn row(&self, tenant: &Tenant, assigned: Rule, used: Option<&TenantUse>) -> TenantRow {
        let terms = self.limits.terms(tenant, &assigned);
        TenantRow {
            tenant: tenant.clone(),
            plan: assigned.plan.unwrap_or_default(),
            customer: assigned.customer,
            in_flight: used.map_or(0, TenantUse::backlog),
            activity: used.map(|it| it.activity).unwrap_or_default(),
            limit: terms.ceiling,
            paused: self.limits.rules.get(&tenant.lowercased()).is_some_and(|it| it.is_paused),
            blocked: terms.is_blocked,
            dead_letters: 0,
            is_a_stranger: false,
            recent: Tally::default(),
        }
    }
}
