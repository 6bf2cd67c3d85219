//! How much may be in flight. `config` reads these from the variables, `store` holds the live
//! overrides of them, and `admission` enforces them.

use std::collections::{BTreeMap, BTreeSet};

use super::Tenant;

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
    /// Lowercased. Only an override blocks.
    pub blocked: BTreeSet<Tenant>,
}

impl Limits {
    /// The highest that any of them may be.
    pub const MAX: u32 = 1_000_000;

    /// The stops that may be in flight. The template gives them as many workers, so that none waits.
    pub const STOPS: u32 = 48;
    pub const STOPS_PER_TENANT: u32 = Self::STOPS / 4;

    /// None if the tenant has no ceiling, and so no counter.
    pub fn ceiling(&self, tenant: &Tenant) -> Option<u32> {
        let limit =
            self.tenants.get(&tenant.lowercased()).map_or(self.per_tenant, |(_, limit)| *limit);
        (limit > 0).then_some(limit)
    }
}
