//! Each tenant's rule, which is an item of its own in the schedule table.
//!
//! There may be a hundred thousand, and nearly all only name a plan. So that operators can list
//! the few limits, blocks and pauses without reading them all, those are copied to one partition.

use crate::model::{Customer, PlanName, Rule, Tenant, Timestamp};
use crate::ports::{Backend, CallError, Consistency, Item, Write};

const FORMAT_VERSION: u32 = 1;
const SORT_KEY: &str = "rule";
const EXCEPTIONS: &str = "exceptions";
const IS_EMPTY: &str = "attribute_not_exists(plan_name) AND attribute_not_exists(max_in_flight) \
    AND attribute_not_exists(blocked) AND attribute_not_exists(paused) \
    AND attribute_not_exists(customer)";

/// A scan's filter.
pub const IS_ASSIGNED: &str = "attribute_exists(plan_name) OR attribute_exists(customer)";

/// For a command that sets many.
pub const WRITES_AT_ONCE: usize = 64;

#[derive(Clone, Debug)]
pub enum Field {
    Plan(PlanName),
    Customer(Option<Customer>),
    Ceiling(Option<u32>),
    Blocked(bool),
    Paused(bool),
}

pub async fn read(
    backend: &Backend,
    tenant: &Tenant,
    consistency: Consistency,
    deadline: Timestamp,
) -> Result<Rule, CallError> {
    let key = key(tenant);
    let get = || backend.schedule.get(&key, SORT_KEY, consistency);
    Ok(rule(&backend.retry_until(deadline, get).await?))
}

/// The tenants that have a limit, a block or a pause of their own.
pub async fn exceptions(
    backend: &Backend,
    deadline: Timestamp,
) -> Result<Vec<(Tenant, Rule)>, CallError> {
    let items = backend.query_all(&*backend.schedule, EXCEPTIONS, deadline).await?;
    Ok(items.iter().filter_map(of_item).collect())
}

pub fn of_item(item: &Item) -> Option<(Tenant, Rule)> {
    Some((item.text("tenant")?.parse().ok()?, rule(item)))
}

pub async fn set(
    backend: &Backend,
    tenant: &Tenant,
    field: &Field,
    deadline: Timestamp,
) -> Result<(), CallError> {
    for write in writes(tenant, std::slice::from_ref(field)) {
        let item =
            backend.retry_until(deadline, || backend.schedule.write(&write)).await?.into_item();
        if rule(&item) == Rule::default() {
            delete_if_empty(backend, &write, deadline).await?;
        }
    }
    Ok(())
}

/// One for the rule, and if any of `fields` is copied for listing, one for that copy.
pub fn writes(tenant: &Tenant, fields: &[Field]) -> Vec<Write> {
    let is_copied = |field: &&Field| !matches!(field, Field::Plan(_) | Field::Customer(_));
    let copied = Vec::from_iter(fields.iter().filter(is_copied));
    let places = [
        (key(tenant), SORT_KEY.to_owned(), Vec::from_iter(fields)),
        (EXCEPTIONS.to_owned(), tenant.lowercased().to_string(), copied),
    ];
    let write = |(key, sort, fields): (String, String, Vec<&Field>)| {
        let mut attributes = Vec::from_iter(fields.into_iter().map(Field::attribute));
        if attributes.iter().any(|(_, value)| value.is_some()) {
            attributes.push(("tenant", Some(tenant.to_string())));
        }
        Write::edit(&key, FORMAT_VERSION, attributes).at(&sort)
    };
    places.into_iter().filter(|(.., fields)| !fields.is_empty()).map(write).collect()
}

/// Deletes the item that one of [`writes`] went to, if that has left nothing in it.
pub async fn delete_if_empty(
    backend: &Backend,
    after: &Write,
    deadline: Timestamp,
) -> Result<(), CallError> {
    let delete = Write { sort: after.sort.clone(), ..Write::delete(&after.key) }.only_if(IS_EMPTY);
    backend.retry_until(deadline, || backend.schedule.write(&delete)).await.map(drop)
}

impl Field {
    fn attribute(&self) -> (&'static str, Option<String>) {
        match self {
            Self::Plan(plan) => ("plan_name", (!plan.is_default()).then(|| plan.to_string())),
            Self::Customer(customer) => ("customer", customer.as_ref().map(Customer::to_string)),
            Self::Ceiling(limit) => ("max_in_flight", limit.map(|it| it.to_string())),
            Self::Blocked(is_blocked) => ("blocked", is_blocked.then(|| "true".into())),
            Self::Paused(is_paused) => ("paused", is_paused.then(|| "true".into())),
        }
    }
}

fn rule(item: &Item) -> Rule {
    Rule {
        plan: item.text("plan_name").and_then(|it| it.parse().ok()),
        customer: item.text("customer").and_then(|it| it.parse().ok()),
        ceiling: item.text("max_in_flight").and_then(|it| it.parse().ok()),
        is_blocked: item.text("blocked").is_some(),
        is_paused: item.text("paused").is_some(),
    }
}

fn key(tenant: &Tenant) -> String {
    format!("rule#{}", tenant.lowercased())
}
