//! Who pays for a tenant's runs.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use super::{Day, EventId, Summary, Tenant, Timestamp};

/// A name for one or more tenants, which share a rate and a budget. It is kept as it was typed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct Customer(String);

impl Customer {
    const LONGEST: usize = 100;

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// What a tenant's rate and spend are kept under. A tenant with no customer is its own, and the
    /// case in which a name is typed is no matter.
    pub fn key(customer: Option<&Self>, tenant: &Tenant) -> String {
        match customer {
            Some(Self(name)) => format!("customer:{}", name.to_lowercase()),
            None => tenant.to_string(),
        }
    }
}

impl FromStr for Customer {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = Vec::from_iter(text.split_whitespace()).join(" ");
        match name.chars().count() {
            _ if name.contains(char::is_control) => {
                Err("a customer's name may hold no control character".into())
            }
            1..=Self::LONGEST => Ok(Self(name)),
            _ => Err(format!("a customer's name has from 1 to {} characters", Self::LONGEST)),
        }
    }
}

impl fmt::Display for Customer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Whom one run is charged to.
#[derive(Clone, Debug)]
pub struct Account {
    pub event: EventId,
    pub person: Option<String>,
    pub tenant: Tenant,
    pub customer: Option<Customer>,
    /// All of a run's cost falls on the day on which it began.
    pub day: Day,
}

impl Account {
    pub fn of(event: &Summary, customer: Option<&str>, started_at: Timestamp) -> Self {
        Self {
            event: event.id.clone(),
            person: event.person.clone(),
            tenant: event.tenant.clone(),
            customer: customer.map(|name| Customer(name.to_owned())),
            day: Day::of(started_at),
        }
    }
}
