//! How much may be in flight.

use std::collections::{BTreeMap, BTreeSet};

use super::reader::{Reader, choice, items, number};
use super::{Dispatch, Variables};
use crate::tenant::Tenant;

pub const LARGEST_LIMIT: u32 = 1_000_000;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::VariantNames, strum::Display,
)]
#[strum(serialize_all = "lowercase")]
pub enum Admission {
    Open,
    Closed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limits {
    pub admission: Admission,
    pub global: u32,
    /// 0 is off.
    pub per_tenant: u32,
    /// Exceptions to `per_tenant`, under folded names, each with its name as written.
    pub tenants: BTreeMap<Tenant, (Tenant, u32)>,
    /// Folded. Only an override blocks.
    pub blocked: BTreeSet<Tenant>,
}

impl Limits {
    pub(super) fn read(reader: &mut Reader<'_>, dispatch: Dispatch) -> Self {
        let admission = reader.or("ADMISSION", "open", choice);
        match dispatch {
            Dispatch::Deferred => Self::read_numbers(reader, admission),
            Dispatch::Sync => {
                Self::read_numbers(&mut Reader::new(&Variables::default()), admission)
            }
        }
    }

    fn read_numbers(reader: &mut Reader<'_>, admission: Admission) -> Self {
        let mut limits = Self {
            admission,
            global: reader.or("MAX_DETACHED", "1024", number(1..=LARGEST_LIMIT)),
            per_tenant: reader.or("MAX_DETACHED_PER_TENANT", "0", number(0..=LARGEST_LIMIT)),
            tenants: BTreeMap::new(),
            blocked: BTreeSet::new(),
        };
        for entry in items(reader.text("TENANT_LIMITS").unwrap_or_default()) {
            if let Err(why) = limits.add_exception(entry) {
                reader.mistake("TENANT_LIMITS", why);
            }
        }
        limits
    }

    fn add_exception(&mut self, entry: &str) -> Result<(), String> {
        let parts = entry.split_once('=');
        let (tenant, limit) = parts.ok_or(format!("{entry:?} is not written as slack:T123=200"))?;
        let tenant = tenant.parse::<Tenant>().map_err(|error| error.to_string())?;
        let limit =
            number(1..=LARGEST_LIMIT)(limit).map_err(|why| format!("for {tenant}, {why}"))?;
        match self.tenants.insert(tenant.folded(), (tenant.clone(), limit)) {
            Some(_) => Err(format!("{tenant} is listed twice")),
            None => Ok(()),
        }
    }

    /// None if the tenant has no ceiling, and so no counter.
    pub fn ceiling(&self, tenant: &Tenant) -> Option<u32> {
        let limit = self.tenants.get(&tenant.folded()).map_or(self.per_tenant, |(_, limit)| *limit);
        (limit > 0).then_some(limit)
    }
}
