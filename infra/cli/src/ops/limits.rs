//! The limits in force, and where each comes from.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use tidegate_runtime::config::Settings;
use tidegate_runtime::model::{Admission, Limits, Tenant};
use tidegate_runtime::store::Overrides;

use super::{Deployment, OperationError, failed};

#[derive(Serialize)]
pub struct LimitsInForce {
    pub admission: Admission,
    pub limits: Vec<Limit>,
    pub blocked: Vec<Tenant>,
    /// The whole fleet.
    pub paused: bool,
    pub paused_tenants: Vec<Tenant>,
}

#[derive(Serialize)]
pub struct Limit {
    /// `fleet`, `per-tenant`, `workers`, or a tenant.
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

impl Deployment {
    pub async fn overrides(&self) -> Result<Overrides, OperationError> {
        let mut overrides = self.overrides_item().await?;
        let added = overrides.add_rules(&self.backend, self.deadline()).await;
        added.map(|()| overrides).map_err(failed("cannot read the schedule table"))
    }

    /// Without the tenants' rules that are in the schedule table.
    pub async fn overrides_item(&self) -> Result<Overrides, OperationError> {
        let overrides = Overrides::read(&self.backend, self.deadline()).await;
        overrides.map_err(failed("cannot read the overrides"))
    }

    /// Those in force, without those rules either.
    pub(super) async fn fleet_limits(&self) -> Result<Limits, OperationError> {
        Ok(self.overrides_item().await?.over(&self.settings.limits))
    }

    pub async fn limits(&self) -> Result<LimitsInForce, OperationError> {
        Ok(LimitsInForce::of(&self.settings, self.overrides().await?))
    }
}

impl LimitsInForce {
    pub(super) fn of(settings: &Settings, overrides: Overrides) -> Self {
        let in_force = overrides.over(&settings.limits);
        let row = |subject: &dyn fmt::Display, limit, is_live| Limit {
            subject: subject.to_string(),
            limit,
            source: if is_live { Source::Override } else { Source::Deployed },
        };
        let mut limits = vec![
            row(&"fleet", in_force.global, overrides.global.is_some()),
            row(&"per-tenant", in_force.per_tenant, overrides.per_tenant.is_some()),
            row(&"workers", in_force.workers, overrides.workers.is_some()),
        ];
        let deployed = in_force.tenants.values().map(|(tenant, limit)| (tenant, limit, false));
        let live = overrides.tenants.iter().map(|(tenant, limit)| (tenant, limit, true));
        let tenants = deployed
            .chain(live)
            .map(|(it, limit, is_live)| (it.lowercased(), row(it, *limit, is_live)));
        limits.extend(BTreeMap::from_iter(tenants).into_values());
        Self {
            admission: in_force.admission,
            limits,
            blocked: overrides.blocked.into_iter().collect(),
            paused: overrides.is_paused,
            paused_tenants: overrides.paused.into_iter().collect(),
        }
    }
}
