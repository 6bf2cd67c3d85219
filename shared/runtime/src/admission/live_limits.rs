//! The limits in force: the deployed ones, under the operators' overrides as last read.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::model::{Limits, Rule, Tenant, Terms, Timestamp};
use crate::ports::{Backend, CallError, Consistency};
use crate::store::{Overrides, rules};
use crate::telemetry;

/// With a read's own time, this keeps an instance within five seconds of a change.
pub const FRESH_FOR: Duration = Duration::from_secs(3);
/// With limits in hand, a slow read is not worth much of a delivery's time.
const REFRESH_TIMEOUT: Duration = Duration::from_millis(500);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);
/// An instance can be thawed after any length of time. If it then cannot read the overrides, it must
/// not go by ones from before a close, a block or a pause.
const GREATEST_AGE: Duration = Duration::from_secs(60);
const RULES_REMEMBERED: usize = 4096;

/// One instance's view of the limits in force.
pub struct LiveLimits {
    backend: Backend,
    deployed: Limits,
    /// Held across a read, so that a burst of deliveries makes one.
    known: futures::lock::Mutex<Option<Known<Arc<Limits>>>>,
    rules: Mutex<HashMap<Tenant, Known<Rule>>>,
}

#[derive(Clone)]
struct Known<T> {
    value: T,
    read_at: Timestamp,
    fresh_until: Timestamp,
}

impl LiveLimits {
    pub fn new(backend: Backend, deployed: Limits) -> Self {
        Self { backend, deployed, known: None.into(), rules: Mutex::default() }
    }

    /// Starts from overrides that were read while the function started.
    pub async fn adopt(&self, overrides: &Overrides, read_at: Timestamp) {
        let value = Arc::new(overrides.over(&self.deployed));
        *self.known.lock().await = Some(Known { value, read_at, fresh_until: read_at + FRESH_FOR });
    }

    /// If the overrides cannot be read, those that were read within the last minute hold.
    pub async fn in_force(&self, deadline: Timestamp) -> Result<Arc<Limits>, CallError> {
        Ok(self.known_limits(deadline).await?.value)
    }

    /// As `in_force`, with a tenant's terms.
    pub async fn for_tenant(
        &self,
        tenant: &Tenant,
        deadline: Timestamp,
    ) -> Result<(Arc<Limits>, Terms), CallError> {
        let Known { value: limits, fresh_until, .. } = self.known_limits(deadline).await?;
        let mut rule = Rule::default();
        if limits.has_stored_rules {
            let last = self.rules().get(tenant).cloned();
            // Half a read unit, so that the ingress and the worker together use one.
            let read =
                |deadline| rules::read(&self.backend, tenant, Consistency::Eventual, deadline);
            let mut known = match self.refreshed(last, deadline, read).await {
                Ok(known) => known,
                // No rule could change that.
                Err(_) if limits.terms(tenant, &rule).is_blocked => {
                    Known { value: rule, read_at: Timestamp(0), fresh_until: Timestamp(0) }
                }
                Err(cause) => return Err(cause),
            };
            // A rule that moves out of the overrides must be looked for as soon as it has gone.
            known.fresh_until = known.fresh_until.min(fresh_until);
            rule = known.value.clone();
            let mut remembered = self.rules();
            if remembered.len() >= RULES_REMEMBERED {
                remembered.clear();
            }
            remembered.insert(tenant.clone(), known);
        }
        let terms = limits.terms(tenant, &rule);
        Ok((limits, terms))
    }

    /// As `for_tenant`, going by what was last read, however long ago.
    pub async fn as_far_as_known(
        &self,
        tenant: &Tenant,
        deadline: Timestamp,
    ) -> (Arc<Limits>, Terms) {
        if let Ok(in_force) = self.for_tenant(tenant, deadline).await {
            return in_force;
        }
        let known = self.known.lock().await.as_ref().map(|it| it.value.clone());
        let limits = known.unwrap_or_else(|| self.deployed.clone().into());
        let terms = limits.terms(tenant, &Rule::default());
        (limits, terms)
    }

    /// Read afresh, before a block is acted on. One that has just been lifted must cancel nothing.
    pub async fn is_blocked(
        &self,
        tenant: &Tenant,
        deadline: Timestamp,
    ) -> Result<bool, CallError> {
        // In this order, since a block moves from the overrides to the rule.
        let limits = Overrides::read(&self.backend, deadline).await?.over(&self.deployed);
        Ok(limits.terms(tenant, &Rule::default()).is_blocked
            || rules::read(&self.backend, tenant, Consistency::Strong, deadline).await?.is_blocked)
    }

    async fn known_limits(&self, deadline: Timestamp) -> Result<Known<Arc<Limits>>, CallError> {
        let mut known = self.known.lock().await;
        let read = |deadline| async move {
            Ok(Arc::new(Overrides::read(&self.backend, deadline).await?.over(&self.deployed)))
        };
        let refreshed = self.refreshed(known.clone(), deadline, read).await?;
        Ok(known.insert(refreshed).clone())
    }

    async fn refreshed<T, Read: Future<Output = Result<T, CallError>>>(
        &self,
        last: Option<Known<T>>,
        deadline: Timestamp,
        read: impl FnOnce(Timestamp) -> Read,
    ) -> Result<Known<T>, CallError> {
        let now = self.backend.now();
        let last = last.filter(|last| now < last.read_at + GREATEST_AGE);
        let deadline = match last {
            Some(last) if now < last.fresh_until => return Ok(last),
            Some(_) => deadline.min(now + REFRESH_TIMEOUT),
            None => deadline,
        };
        match read(deadline).await {
            Ok(value) => Ok(Known { value, read_at: now, fresh_until: now + FRESH_FOR }),
            Err(cause) => {
                telemetry::step_failed("read the overrides", &cause);
                let fresh_until = self.backend.now() + PAUSE_AFTER_FAILURE;
                Ok(Known { fresh_until, ..last.ok_or(cause)? })
            }
        }
    }

    fn rules(&self) -> MutexGuard<'_, HashMap<Tenant, Known<Rule>>> {
        self.rules.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
