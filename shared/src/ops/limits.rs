//! Reading the limits in force, and overriding them without a deploy.

use std::fmt;
use std::time::Duration;

use serde::Serialize;

use super::{Deployment, OperationError, failed};
use crate::model::{Admission, Limits, Tenant};
use crate::platform;
use crate::store::{Change, Overrides, Record};

/// Looking for a tenant's events is a courtesy, and must not hold a change up.
const TENANT_SEARCH_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Serialize)]
pub struct LimitsInForce {
    pub admission: Admission,
    pub limits: Vec<Limit>,
    pub blocked: Vec<Tenant>,
}

#[derive(Serialize)]
pub struct Limit {
    /// `fleet`, `per-tenant`, or a tenant.
    pub subject: String,
    /// 0 is none.
    pub limit: u32,
    pub source: Source,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Source {
    Deployed,
    Override,
}

pub struct Changed {
    /// False if it was so already.
    pub had_effect: bool,
    pub caveat: Option<Caveat>,
    pub in_force: LimitsInForce,
}

/// Why a change that was made may not do what was meant.
#[derive(Debug, PartialEq, Eq)]
pub enum Caveat {
    /// A per-tenant limit of 0 is no ceiling, and does not shut anyone out.
    CeilingIsOff,
    /// The id is probably no tenant's, for this reason.
    UnknownTenant(String),
}

impl Deployment {
    pub async fn overrides(&self) -> Result<Overrides, OperationError> {
        let overrides = Overrides::read(&self.backend, self.deadline()).await;
        overrides.map_err(failed("cannot read the overrides"))
    }

    pub async fn limits(&self) -> Result<LimitsInForce, OperationError> {
        Ok(LimitsInForce::of(&self.settings.limits, self.overrides().await?))
    }

    /// Opening leaves no override behind unless it must, so that a later deploy can still close.
    pub async fn open(&self) -> Result<Changed, OperationError> {
        let is_deployed_closed = self.settings.limits.admission == Admission::Closed;
        self.change(Change::Admission(is_deployed_closed.then_some(Admission::Open))).await
    }

    pub async fn change(&self, change: Change) -> Result<Changed, OperationError> {
        check(&change).map_err(OperationError::Invalid)?;
        let before = self.overrides().await?;
        let caveat = match &change {
            Change::PerTenant(Some(0)) => Some(Caveat::CeilingIsOff),
            Change::Block(tenant, true) | Change::Tenant(tenant, Some(_)) => {
                self.check_is_known(tenant).await.err().map(Caveat::UnknownTenant)
            }
            _ => None,
        };
        change.apply(&self.backend, self.deadline()).await.map_err(failed(
            "cannot write the override; it needs dynamodb:UpdateItem on the counters table",
        ))?;
        let after = self.overrides().await?;
        let had_effect = after != before;
        Ok(Changed {
            had_effect,
            caveat,
            in_force: LimitsInForce::of(&self.settings.limits, after),
        })
    }

    /// Tidegate keeps no list of tenants, so this goes by the events on record and the id's form.
    async fn check_is_known(&self, tenant: &Tenant) -> Result<(), String> {
        let (backend, prefix) = (&self.backend, format!("{tenant}/").to_ascii_lowercase());
        let scan = || backend.events.scan(None);
        let page = backend.retry_until(backend.now() + TENANT_SEARCH_TIMEOUT, scan).await.ok();
        let items = page.iter().flat_map(|page| &page.items);
        let mut events = items.filter_map(|item| Record::event_id(item.key()));
        if events.any(|id| id.as_str().to_ascii_lowercase().starts_with(&prefix)) {
            return Ok(());
        }
        platform::check_tenant_id(tenant)?;
        let is_whole_table = page.is_some_and(|page| page.next.is_none());
        if is_whole_table { Err(format!("no event of {tenant} is on record")) } else { Ok(()) }
    }
}

fn check(change: &Change) -> Result<(), String> {
    match change {
        Change::Global(Some(0)) => {
            Err("the fleet's limit must be positive; to admit nothing, use `tidegate close`".into())
        }
        Change::Tenant(tenant, Some(0)) => Err(format!(
            "a tenant's limit must be positive; to run nothing, use `tidegate block {tenant}`"
        )),
        Change::Global(Some(limit))
        | Change::PerTenant(Some(limit))
        | Change::Tenant(_, Some(limit))
            if *limit > Limits::MAX =>
        {
            Err(format!("a limit may be at most {}", Limits::MAX))
        }
        _ => Ok(()),
    }
}

impl LimitsInForce {
    fn of(deployed: &Limits, overrides: Overrides) -> Self {
        let in_force = overrides.over(deployed);
        let row = |subject: &dyn fmt::Display, limit, is_live| Limit {
            subject: subject.to_string(),
            limit,
            source: if is_live { Source::Override } else { Source::Deployed },
        };
        let mut limits = vec![
            row(&"fleet", in_force.global, overrides.global.is_some()),
            row(&"per-tenant", in_force.per_tenant, overrides.per_tenant.is_some()),
        ];
        for (tenant, limit) in in_force.tenants.values() {
            limits.push(row(tenant, *limit, overrides.tenants.contains_key(tenant)));
        }
        Self {
            admission: in_force.admission,
            limits,
            blocked: overrides.blocked.into_iter().collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_must_be_in_range_and_only_the_shared_ceiling_may_be_zero() {
        let tenant: Tenant = "slack:T1".parse().unwrap();
        let taken = |limit| {
            [Change::Global(limit), Change::Tenant(tenant.clone(), limit), Change::PerTenant(limit)]
                .map(|change| check(&change).is_ok())
        };
        assert_eq!(taken(Some(0)), [false, false, true]);
        assert_eq!([taken(Some(Limits::MAX)), taken(None)], [[true; 3]; 2]);
        assert_eq!(taken(Some(Limits::MAX + 1)), [false; 3]);
    }
}
