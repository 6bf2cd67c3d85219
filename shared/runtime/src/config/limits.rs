//! Reads the limits from the variables.

use std::collections::BTreeMap;

use super::Dispatch;
use crate::model::{Admission, Limits, Tenant};
use crate::ports::parse::{choice, items, number};
use crate::ports::{Reader, Variables};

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
            global: reader.or("MAX_DETACHED", "1024", number(1..=Limits::MAX)),
            per_tenant: reader.or("MAX_DETACHED_PER_TENANT", "0", number(0..=Limits::MAX)),
            tenants: BTreeMap::new(),
            workers: reader.or("WORKER_CONCURRENCY", "50", number(1..=Limits::MAX_WORKERS)),
            running_per_tenant: reader.or(
                "MAX_RUNNING_PER_TENANT",
                "0",
                number(0..=Limits::MAX_WORKERS),
            ),
            rate: reader.or("TENANT_RATE", "none", str::parse),
            is_paused: false,
            plans: BTreeMap::new(),
            rules: BTreeMap::new(),
            has_stored_rules: false,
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
        let limit = number(1..=Limits::MAX)(limit).map_err(|why| format!("for {tenant}, {why}"))?;
        match self.tenants.insert(tenant.lowercased(), (tenant.clone(), limit)) {
            Some(_) => Err(format!("{tenant} is listed twice")),
            None => Ok(()),
        }
    }
}
