//! Live overrides of the limits. They are one item in the counters table, which has no TTL and
//! whose clean-up deletes only tenants' counters.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::lock::Mutex;

use crate::backend::{Backend, CallError};
use crate::clock::Timestamp;
use crate::config::{Admission, Limits};
use crate::table::{Item, Write};
use crate::telemetry;
use crate::tenant::Tenant;

const KEY: &str = "control";
const FORMAT_VERSION: u32 = 1;

/// With a read's own time, this keeps an instance within five seconds of a change.
const FRESH_FOR: Duration = Duration::from_secs(3);
/// With limits in hand, a slow read is not worth much of a delivery's time.
const REFRESH_PATIENCE: Duration = Duration::from_millis(500);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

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
        Ok(Self::of(&backend.persist(deadline, || backend.counters.get(KEY)).await?))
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

    pub fn over(&self, variables: &Limits) -> Limits {
        let mut tenants = variables.tenants.clone();
        tenants.extend(
            self.tenants.iter().map(|(tenant, limit)| (tenant.folded(), (tenant.clone(), *limit))),
        );
        Limits {
            admission: self.admission.unwrap_or(variables.admission),
            global: self.global.unwrap_or(variables.global),
            per_tenant: self.per_tenant.unwrap_or(variables.per_tenant),
            tenants,
            blocked: self.blocked.iter().map(Tenant::folded).collect(),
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
                (format!("limit#{}", tenant.folded()), limit.map(|it| format!("{tenant}={it}")))
            }
            Self::Block(tenant, is_blocked) => {
                (format!("block#{}", tenant.folded()), is_blocked.then(|| tenant.to_string()))
            }
        };
        let write = match value {
            Some(value) => {
                Write::update(KEY, "SET v = :v, #name = :value").value(":value", value.as_str())
            }
            None => Write::update(KEY, "SET v = :v REMOVE #name"),
        };
        let write = write.name("#name", &name).value(":v", FORMAT_VERSION);
        backend.persist(deadline, || backend.counters.write(&write)).await.map(drop)
    }
}

/// One instance's view of the limits in force.
pub struct Controls {
    backend: Backend,
    variables: Limits,
    /// Held across a read, so that a burst of deliveries makes one.
    known: Mutex<Option<Known>>,
}

struct Known {
    limits: Arc<Limits>,
    fresh_until: Timestamp,
}

impl Controls {
    pub fn new(backend: Backend, variables: Limits) -> Self {
        Self { backend, variables, known: Mutex::new(None) }
    }

    /// Starts from overrides that were read while the function started.
    pub async fn adopt(&self, overrides: &Overrides, read_at: Timestamp) {
        let limits = Arc::new(overrides.over(&self.variables));
        *self.known.lock().await = Some(Known { limits, fresh_until: read_at + FRESH_FOR });
    }

    /// Fails only if the overrides have never been read. After that, the last known ones hold.
    pub async fn in_force(&self, deadline: Timestamp) -> Result<Arc<Limits>, CallError> {
        let mut known = self.known.lock().await;
        let now = self.backend.now();
        if let Some(known) = known.as_ref().filter(|it| now < it.fresh_until) {
            return Ok(known.limits.clone());
        }
        let deadline =
            if known.is_some() { deadline.min(now + REFRESH_PATIENCE) } else { deadline };
        let (limits, fresh_until) = match Overrides::read(&self.backend, deadline).await {
            Ok(overrides) => (Arc::new(overrides.over(&self.variables)), now + FRESH_FOR),
            Err(cause) => {
                telemetry::upkeep_failed("read the overrides", &cause);
                (
                    known.as_ref().ok_or(cause)?.limits.clone(),
                    self.backend.now() + PAUSE_AFTER_FAILURE,
                )
            }
        };
        *known = Some(Known { limits: limits.clone(), fresh_until });
        Ok(limits)
    }
}
