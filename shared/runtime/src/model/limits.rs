//! How much may be in flight, and running. `config` reads these from the variables, `store` holds the live
//! overrides of them, and `admission` and `scheduler` enforce them.

use std::collections::BTreeMap;

use tidegate_core::Spender;

use super::{Plan, PlanName, Rate, Rule, Tenant, Terms};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    strum::EnumString,
    strum::VariantNames,
    strum::Display,
    serde::Serialize,
)]
#[strum(serialize_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum Admission {
    Open,
    Closed,
    /// What an open gate would refuse is logged, and admitted all the same.
    Observe,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limits {
    pub admission: Admission,
    /// The fleet's limit, `MAX_DETACHED`.
    pub global: u32,
    /// Each tenant's ceiling. 0 is none.
    pub per_tenant: u32,
    /// Exceptions to `per_tenant`, under lowercased names, each with its name as written.
    pub tenants: BTreeMap<Tenant, (Tenant, u32)>,
    /// The permits of each pool.
    pub workers: u32,
    /// Each tenant's running cap. 0 is none.
    pub running_per_tenant: u32,
    /// Each tenant's.
    pub rate: Rate,
    /// This and the rest come only from overrides.
    pub is_paused: bool,
    pub plans: BTreeMap<PlanName, Plan>,
    /// The rules that came with the overrides, under lowercased names.
    pub rules: BTreeMap<Tenant, Rule>,
    /// Whether a tenant may also have a rule in the schedule table.
    pub has_stored_rules: bool,
}

impl Limits {
    /// The highest that any of them may be.
    pub const MAX: u32 = 1_000_000;

    /// Every look at a pool reads all of its permits, which at this many is about 40 read units.
    pub const MAX_WORKERS: u32 = 5000;

    /// The stops that may be in flight.
    pub const STOPS: u32 = 48;
    pub const STOPS_PER_TENANT: u32 = Self::STOPS / 4;

    /// The same, for notices that are forwarded. They share the stops' queue.
    pub const NOTICES: u32 = 32;
    pub const NOTICES_PER_TENANT: u32 = Self::NOTICES / 4;

    /// How many of a tenant's events are counted past the limits in a trial. More are still admitted.
    pub const EXCESS: u32 = 48_000;

    /// A plan, with what it leaves out taken from the plan `default` and then from the settings.
    pub fn plan(&self, name: Option<&PlanName>) -> Plan {
        let named = |name: &PlanName| self.plans.get(name).copied().unwrap_or_default();
        let deployed = Plan {
            weight: Some(1),
            running: Some(self.running_per_tenant),
            backlog: Some(self.per_tenant),
            rate: Some(self.rate),
            ..Plan::default()
        };
        name.map(named).unwrap_or_default().or(named(&PlanName::default())).or(deployed)
    }

    /// `stored` is the tenant's rule in the schedule table.
    pub fn terms(&self, tenant: &Tenant, stored: &Rule) -> Terms {
        let tenant = tenant.lowercased();
        let rules = || self.rules.get(&tenant).into_iter().chain([stored]);
        let plan = self.plan(stored.plan.as_ref());
        let ceiling = rules()
            .find_map(|rule| rule.ceiling)
            .or(self.tenants.get(&tenant).map(|(_, limit)| *limit))
            .or(plan.backlog);
        let budgets = [
            (Spender::Event, plan.event_spend),
            (Spender::Person, plan.person_spend),
            (Spender::Customer, plan.spend),
        ];
        Terms {
            plan: stored.plan.clone(),
            customer: stored.customer.clone(),
            ceiling: ceiling.filter(|it| *it > 0),
            cap: plan.running.filter(|it| *it > 0),
            person_cap: plan.person_running.filter(|it| *it > 0),
            weight: plan.weight.unwrap_or(1).max(1),
            rate: plan.rate.and_then(Rate::unless_none),
            person_rate: plan.person_rate.and_then(Rate::unless_none),
            budgets: Vec::from_iter(
                budgets.into_iter().filter_map(|(whose, it)| Some((whose, it?.unless_none()?))),
            ),
            is_blocked: rules().any(|rule| rule.is_blocked),
            is_paused: self.is_paused || rules().any(|rule| rule.is_paused),
        }
    }
}
