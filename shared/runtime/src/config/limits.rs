//! Reads the limits from the variables.

use std::collections::BTreeMap;

use super::{Dispatch, Scheduling};
use crate::model::{Admission, Limits, Tenant};
use crate::ports::parse::{choice, items, number};
use crate::ports::{Reader, Variables};

#[derive(Clone, Copy)]
pub(super) struct Workers {
    pub scheduler: Scheduling,
    pub concurrency: u32,
    pub invocations: u32,
}

impl Workers {
    pub fn read(reader: &mut Reader<'_>) -> Self {
        let scheduler = reader.or("SCHEDULER", "fifo", choice);
        let concurrency = reader.or("WORKER_CONCURRENCY", "50", number(1..=Limits::MAX_WORKERS));
        let given = reader.optional("WORKER_INVOCATIONS", number(2..=Limits::MAX_WORKERS));
        let invocations = match scheduler {
            Scheduling::Fifo => concurrency,
            Scheduling::Fair => given.unwrap_or((2 * concurrency).clamp(100, Limits::MAX_WORKERS)),
        };
        Self { scheduler, concurrency, invocations }
    }

    /// If runs took every invocation, the scheduler would have none to see who else has come.
    fn most(self) -> u32 {
        match self.scheduler {
            Scheduling::Fifo => self.invocations,
            Scheduling::Fair => self.invocations * 9 / 10,
        }
    }
}

impl Limits {
    pub(super) fn read(reader: &mut Reader<'_>, dispatch: Dispatch, workers: Workers) -> Self {
        let admission = reader.or("ADMISSION", "open", choice);
        match dispatch {
            Dispatch::Deferred => Self::read_numbers(reader, admission, workers),
            Dispatch::Sync => {
                Self::read_numbers(&mut Reader::new(&Variables::default()), admission, workers)
            }
        }
    }

    fn read_numbers(reader: &mut Reader<'_>, admission: Admission, workers: Workers) -> Self {
        let mut limits = Self {
            admission,
            global: reader.or("MAX_DETACHED", "1024", number(1..=Limits::MAX)),
            per_tenant: reader.or("MAX_DETACHED_PER_TENANT", "0", number(0..=Limits::MAX)),
            tenants: BTreeMap::new(),
            workers: workers.concurrency.min(workers.most()),
            most_workers: workers.most(),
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
