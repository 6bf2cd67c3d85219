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
    let (name, value) = match field {
        Field::Plan(plan) => ("plan_name", (!plan.is_default()).then(|| plan.to_string())),
        Field::Customer(customer) => ("customer", customer.as_ref().map(Customer::to_string)),
        Field::Ceiling(limit) => ("max_in_flight", limit.map(|it| it.to_string())),
        Field::Blocked(is_blocked) => ("blocked", is_blocked.then(|| "true".into())),
        Field::Paused(is_paused) => ("paused", is_paused.then(|| "true".into())),
    };
    let mut places = vec![(key(tenant), SORT_KEY.to_owned())];
    if !matches!(field, Field::Plan(_) | Field::Customer(_)) {
        places.push((EXCEPTIONS.to_owned(), tenant.lowercased().to_string()));
    }

    for (key, sort) in &places {
        let write = match &value {
            Some(value) => {
                Write::update(key, format!("SET v = :v, tenant = :tenant, {name} = :value"))
                    .value(":tenant", tenant.to_string().as_str())
                    .value(":value", value.as_str())
            }
            None => Write::update(key, format!("SET v = :v REMOVE {name}")),
        };
        let write = write.at(sort).value(":v", FORMAT_VERSION);
        let item =
            backend.retry_until(deadline, || backend.schedule.write(&write)).await?.into_item();
        if rule(&item) == Rule::default() {
            let delete = Write::delete(key).at(sort).only_if(IS_EMPTY);
            backend.retry_until(deadline, || backend.schedule.write(&delete)).await?;
        }
    }
    Ok(())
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
