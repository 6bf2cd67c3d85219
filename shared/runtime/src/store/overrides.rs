//! Live overrides of the limits. Those for the whole fleet, and the plans, are one item in the
//! counters table, which has no TTL and whose clean-up deletes only tenants' counters.
//!
//! Those for one tenant are [`rules`]. This item can hold a tenant's limit or block too: an
//! earlier release stored them here, and a block comes here while the schedule table is failing.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};

use super::rules::{self, Field};
use crate::model::{Admission, Budget, Limits, Plan, PlanName, Rule, Tenant, Timestamp};
use crate::ports::{Backend, CallError, Item, Write};

const KEY: &str = "control";
const FORMAT_VERSION: u32 = 1;
const HAS_RULES: &str = "has_rules";
/// An expression may be 4 KB.
const REMOVALS_IN_A_WRITE: usize = 200;

/// Tenants are named as the operator typed them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Overrides {
    pub admission: Option<Admission>,
    pub global: Option<u32>,
    pub per_tenant: Option<u32>,
    pub workers: Option<u32>,
    pub is_paused: bool,
    pub plans: BTreeMap<PlanName, Plan>,
    pub tenants: BTreeMap<Tenant, u32>,
    pub blocked: BTreeSet<Tenant>,
    pub paused: BTreeSet<Tenant>,
    /// Until a first rule is stored, no one need look for any.
    pub has_stored_rules: bool,
}

/// None takes an override away.
#[derive(Clone, Debug)]
pub enum Change {
    Admission(Option<Admission>),
    Global(Option<u32>),
    PerTenant(Option<u32>),
    Workers(Option<u32>),
    Tenant(Tenant, Option<u32>),
    Block(Tenant, bool),
    /// Puts a tenant on a plan.
    Assign(Tenant, PlanName),
    /// With no tenant, the whole fleet.
    Pause(Option<Tenant>, bool),
    /// What the plan leaves out stays as it was.
    Plan(PlanName, Option<Plan>),
    /// As `Plan`, but what it leaves out is taken away.
    WholePlan(PlanName, Plan),
}

/// What several changes come to, for a transaction. No two are to one item.
pub struct Writes {
    pub counters: Write,
    pub schedule: Vec<Write>,
}

/// An attribute of the item, and its new value.
type Edit = (String, Option<String>);

impl Overrides {
    /// The one item, as the functions read it.
    pub async fn read(backend: &Backend, deadline: Timestamp) -> Result<Self, CallError> {
        Ok(Self::of(&backend.retry_until(deadline, || backend.counters.get(KEY)).await?))
    }

    /// Adds the tenants' limits, blocks and pauses that are in the schedule table.
    pub async fn add_rules(
        &mut self,
        backend: &Backend,
        deadline: Timestamp,
    ) -> Result<(), CallError> {
        if !self.has_stored_rules {
            return Ok(());
        }
        for (tenant, rule) in rules::exceptions(backend, deadline).await? {
            if let Some(ceiling) = rule.ceiling {
                self.tenants.entry(tenant.clone()).or_insert(ceiling);
            }
            self.blocked.extend(rule.is_blocked.then(|| tenant.clone()));
            self.paused.extend(rule.is_paused.then_some(tenant));
        }
        Ok(())
    }

    fn of(item: &Item) -> Self {
        let under = |prefix: &'static str| {
            item.0
                .keys()
                .filter(move |name| name.starts_with(prefix))
                .filter_map(|name| item.text(name))
        };
        let number = |name: &str| item.text(name)?.parse().ok();
        let exception = |entry: &str| {
            let (tenant, limit) = entry.split_once('=')?;
            Some((tenant.parse().ok()?, limit.parse().ok()?))
        };
        let plan = |name: &str| Some((name.parse().ok()?, plan_in(item, name)));
        Self {
            admission: item.text("admission").and_then(|it| it.parse().ok()),
            global: number("fleet"),
            per_tenant: number("per_tenant"),
            workers: number("workers"),
            is_paused: item.text("paused").is_some(),
            plans: under("plan#").filter_map(plan).collect(),
            tenants: under("limit#").filter_map(exception).collect(),
            blocked: under("block#").filter_map(|it| it.parse().ok()).collect(),
            paused: BTreeSet::new(),
            has_stored_rules: item.text(HAS_RULES).is_some(),
        }
    }

    pub fn over(&self, deployed: &Limits) -> Limits {
        let mut rules = BTreeMap::<Tenant, Rule>::new();
        for (tenant, limit) in &self.tenants {
            rules.entry(tenant.lowercased()).or_default().ceiling = Some(*limit);
        }
        for tenant in &self.blocked {
            rules.entry(tenant.lowercased()).or_default().is_blocked = true;
        }
        for tenant in &self.paused {
            rules.entry(tenant.lowercased()).or_default().is_paused = true;
        }
        Limits {
            admission: self.admission.unwrap_or(deployed.admission),
            global: self.global.unwrap_or(deployed.global),
            per_tenant: self.per_tenant.unwrap_or(deployed.per_tenant),
            workers: self.workers.unwrap_or(deployed.workers),
            is_paused: self.is_paused,
            plans: self.plans.clone(),
            rules,
            has_stored_rules: self.has_stored_rules,
            ..deployed.clone()
        }
    }

    /// Tells the functions to look for rules.
    pub async fn announce_rules(backend: &Backend, deadline: Timestamp) -> Result<(), CallError> {
        edit(backend, [rules_exist()], deadline).await
    }

    /// Moves the tenants' entries of the item, which `self` was read from, into the schedule table.
    /// Each is stored there before it is removed here, so none is ever without effect.
    pub async fn move_rules(&self, backend: &Backend, patience: Duration) -> Result<(), CallError> {
        let limits = self.tenants.iter().map(|(tenant, it)| (tenant, Field::Ceiling(Some(*it))));
        let blocks = self.blocked.iter().map(|tenant| (tenant, Field::Blocked(true)));
        let entries = Vec::from_iter(limits.chain(blocks));
        let copies = Vec::from_iter(entries.iter().map(|(tenant, field)| async move {
            rules::set(backend, tenant, field, backend.now() + patience).await
        }));
        stream::iter(copies).buffer_unordered(rules::WRITES_AT_ONCE).try_collect::<()>().await?;
        for entries in entries.chunks(REMOVALS_IN_A_WRITE) {
            let names = entries.iter().filter_map(|(tenant, field)| in_the_item(tenant, field));
            let edits = Vec::from_iter(names.map(|(name, _)| (name, None)).chain([rules_exist()]));
            edit(backend, edits, backend.now() + patience).await?;
        }
        Ok(())
    }
}

impl Change {
    /// Each override is an attribute of its own, so two operators do not undo each other.
    pub async fn apply(&self, backend: &Backend, deadline: Timestamp) -> Result<(), CallError> {
        let mut edits = self.edits();
        if let Some((tenant, field)) = self.rule() {
            let halfway = deadline - deadline.since(backend.now()) / 2;
            match (rules::set(backend, tenant, &field, halfway).await, &field) {
                (Ok(()), _) => {}
                // A block is for emergencies, and holds just as well in the item.
                (Err(_), Field::Blocked(true)) => {
                    edits = Vec::from_iter(in_the_item(tenant, &field))
                }
                (Err(cause), _) => return Err(cause),
            }
        }
        edit(backend, edits, deadline).await
    }

    pub fn writes(changes: &[Self]) -> Writes {
        let edits = BTreeMap::from_iter(changes.iter().flat_map(Self::edits));
        let mut fields = BTreeMap::<_, Vec<_>>::new();
        for (tenant, field) in changes.iter().filter_map(Self::rule) {
            fields.entry(tenant).or_default().push(field);
        }
        Writes {
            counters: Write::edit(KEY, FORMAT_VERSION, edits),
            schedule: fields.iter().flat_map(|(tenant, it)| rules::writes(tenant, it)).collect(),
        }
    }

    /// Its part of a tenant's rule, if it is about one tenant.
    fn rule(&self) -> Option<(&Tenant, Field)> {
        match self {
            Self::Tenant(tenant, limit) => Some((tenant, Field::Ceiling(*limit))),
            Self::Block(tenant, it) => Some((tenant, Field::Blocked(*it))),
            Self::Pause(Some(tenant), it) => Some((tenant, Field::Paused(*it))),
            Self::Assign(tenant, plan) => Some((tenant, Field::Plan(plan.clone()))),
            _ => None,
        }
    }

    /// What it does to the item.
    fn edits(&self) -> Vec<Edit> {
        let text = |number: Option<u32>| number.map(|it| it.to_string());
        match self {
            Self::Admission(it) => vec![("admission".into(), it.map(|it| it.to_string()))],
            Self::Global(limit) => vec![("fleet".into(), text(*limit))],
            Self::PerTenant(limit) => vec![("per_tenant".into(), text(*limit))],
            Self::Workers(limit) => vec![("workers".into(), text(*limit))],
            Self::Pause(None, is_paused) => {
                vec![("paused".into(), is_paused.then(|| "true".into()))]
            }
            Self::Plan(name, Some(plan)) => {
                plan_edits(name, Some(*plan)).filter(|(_, value)| value.is_some()).collect()
            }
            Self::Plan(name, None) => plan_edits(name, None).collect(),
            Self::WholePlan(name, plan) => plan_edits(name, Some(*plan)).collect(),
            // What the item says of the tenant would beat its new rule.
            Self::Tenant(..) | Self::Block(..) | Self::Pause(Some(_), _) | Self::Assign(..) => {
                let entry = self.rule().and_then(|(tenant, field)| in_the_item(tenant, &field));
                entry.map(|(name, _)| (name, None)).into_iter().chain([rules_exist()]).collect()
            }
        }
    }
}

/// None if only the schedule table can hold it.
fn in_the_item(tenant: &Tenant, field: &Field) -> Option<Edit> {
    let name = tenant.lowercased();
    match field {
        Field::Ceiling(limit) => {
            Some((format!("limit#{name}"), limit.map(|it| format!("{tenant}={it}"))))
        }
        Field::Blocked(is_blocked) => {
            Some((format!("block#{name}"), is_blocked.then(|| tenant.to_string())))
        }
        Field::Paused(_) | Field::Plan(_) | Field::Customer(_) => None,
    }
}

fn rules_exist() -> Edit {
    (HAS_RULES.into(), Some("true".into()))
}

/// Each term of a plan is an attribute, such as `weight#gold`.
fn plan_in(item: &Item, name: &str) -> Plan {
    let text = |term: &str| item.text(&format!("{term}#{name}"));
    let (number, rate) = (|term| text(term)?.parse().ok(), |term| text(term)?.parse().ok());
    let renewing = |term| Budget::parse_renewing(text(term)?).ok();
    Plan {
        weight: number("weight"),
        running: number("running"),
        backlog: number("backlog"),
        rate: rate("rate"),
        spend: renewing("spend"),
        event_spend: text("event_spend").and_then(|it| Budget::parse_for_an_event(it).ok()),
        person_spend: renewing("person_spend"),
        person_rate: rate("person_rate"),
        person_running: number("person_running"),
    }
}

/// With none, they take the plan away.
fn plan_edits(name: &PlanName, plan: Option<Plan>) -> impl Iterator<Item = Edit> {
    fn text(term: Option<impl ToString>) -> Option<String> {
        term.map(|it| it.to_string())
    }
    let terms = plan.unwrap_or_default();
    let edits = [
        ("plan", text(plan.map(|_| name))),
        ("weight", text(terms.weight)),
        ("running", text(terms.running)),
        ("backlog", text(terms.backlog)),
        ("rate", text(terms.rate)),
        ("spend", text(terms.spend)),
        ("event_spend", text(terms.event_spend)),
        ("person_spend", text(terms.person_spend)),
        ("person_rate", text(terms.person_rate)),
        ("person_running", text(terms.person_running)),
    ];
    edits.into_iter().map(move |(term, value)| (format!("{term}#{name}"), value))
}

async fn edit(
    backend: &Backend,
    edits: impl IntoIterator<Item = Edit>,
    deadline: Timestamp,
) -> Result<(), CallError> {
    let write = Write::edit(KEY, FORMAT_VERSION, edits).without_new_item();
    backend.retry_until(deadline, || backend.counters.write(&write)).await.map(drop)
}
