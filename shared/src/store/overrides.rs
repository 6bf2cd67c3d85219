//! Live overrides of the limits. They are one item in the counters table, which has no TTL and
//! whose clean-up deletes only tenants' counters.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Admission, Limits, Tenant, Timestamp};
use crate::ports::{Backend, CallError, Item, Write};

const KEY: &str = "control";
const FORMAT_VERSION: u32 = 1;

/// Tenants are named as the operator typed them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Overrides {
    pub admission: Option<Admission>,
    pub global: Option<u32>,
    pub per_tenant: Option<u32>,
    pub tenants: BTreeMap<Tenant, u32>,
    pub blocked: BTreeSet<Tenant>,
}

/// None takes an override away.
#[derive(Clone, Debug)]
pub enum Change {
    Admission(Option<Admission>),
    Global(Option<u32>),
    PerTenant(Option<u32>),
    Tenant(Tenant, Option<u32>),
    Block(Tenant, bool),
}

impl Overrides {
    pub async fn read(backend: &Backend, deadline: Timestamp) -> Result<Self, CallError> {
        Ok(Self::of(&backend.retry_until(deadline, || backend.counters.get(KEY)).await?))
    }

    fn of(item: &Item) -> Self {
        let under = |prefix: &'static str| {
            item.0
                .keys()
                .filter(move |name| name.starts_with(prefix))
                .filter_map(|name| item.text(name))
        };
        let exception = |entry: &str| {
            let (tenant, limit) = entry.split_once('=')?;
            Some((tenant.parse().ok()?, limit.parse().ok()?))
        };
        Self {
            admission: item.text("admission").and_then(|it| it.parse().ok()),
            global: item.text("fleet").and_then(|it| it.parse().ok()),
            per_tenant: item.text("per_tenant").and_then(|it| it.parse().ok()),
            tenants: under("limit#").filter_map(exception).collect(),
            blocked: under("block#").filter_map(|it| it.parse().ok()).collect(),
        }
    }

    pub fn over(&self, deployed: &Limits) -> Limits {
        let mut tenants = deployed.tenants.clone();
        tenants.extend(
            self.tenants
                .iter()
                .map(|(tenant, limit)| (tenant.lowercased(), (tenant.clone(), *limit))),
        );
        Limits {
            admission: self.admission.unwrap_or(deployed.admission),
            global: self.global.unwrap_or(deployed.global),
            per_tenant: self.per_tenant.unwrap_or(deployed.per_tenant),
            tenants,
            blocked: self.blocked.iter().map(Tenant::lowercased).collect(),
        }
    }
}

impl Change {
    /// Each override is an attribute of its own, so two operators do not undo each other.
    pub async fn apply(&self, backend: &Backend, deadline: Timestamp) -> Result<(), CallError> {
        let (name, value) = match self {
            Self::Admission(admission) => ("admission".into(), admission.map(|it| it.to_string())),
            Self::Global(limit) => ("fleet".into(), limit.map(|it| it.to_string())),
            Self::PerTenant(limit) => ("per_tenant".into(), limit.map(|it| it.to_string())),
            Self::Tenant(tenant, limit) => {
                (format!("limit#{}", tenant.lowercased()), limit.map(|it| format!("{tenant}={it}")))
            }
            Self::Block(tenant, is_blocked) => {
                (format!("block#{}", tenant.lowercased()), is_blocked.then(|| tenant.to_string()))
            }
        };
        let write = match value {
            Some(value) => {
                Write::update(KEY, "SET v = :v, #name = :value").value(":value", value.as_str())
            }
            None => Write::update(KEY, "SET v = :v REMOVE #name"),
        };
        let write = write.name("#name", &name).value(":v", FORMAT_VERSION);
        backend.retry_until(deadline, || backend.counters.write(&write)).await.map(drop)
    }
}
