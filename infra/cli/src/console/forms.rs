//! The page's two forms: the fleet's limits, and one tenant's plan and limit.
//!
//! A form is filled from what is stored, and saved by comparing it with what is stored then. It is
//! applied whole, or not at all.

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tidegate::Tenant;
use tidegate_runtime::model::PlanName;
use tidegate_runtime::store::Change;

use super::api::{Answer, Named, Problem, Shared};
use super::monitor::Monitor;
use crate::ops::{Deployment, OperationError};
use crate::output::caveat_words;

/// No limit is no override.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct FleetForm {
    admission: String,
    backlog: Option<u32>,
    per_tenant: Option<u32>,
    workers: Option<u32>,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct TenantForm {
    plan: String,
    limit: Option<u32>,
}

#[derive(Deserialize)]
pub struct Edited<Form> {
    /// What the person was shown as stored.
    was: Form,
    to: Form,
}

#[derive(Serialize)]
pub struct Saved {
    had_effect: bool,
    caveats: Vec<String>,
}

pub async fn fleet(State(console): Shared) -> Answer<Value> {
    let deployment = &console.monitor().await.deployment;
    let limits = &deployment.settings.limits;
    Ok(Json(json!({
        "stored": FleetForm::stored(deployment).await?,
        "deployed": { "backlog": limits.global, "per_tenant": limits.per_tenant, "workers": limits.workers },
    })))
}

pub async fn save_fleet(
    State(console): Shared,
    Json(edited): Json<Edited<FleetForm>>,
) -> Answer<Saved> {
    let monitor = console.monitor().await;
    let stored = FleetForm::stored(&monitor.deployment).await?;
    let to = edited.unless_overtaken_by(&stored)?;
    let admission = to.admission.parse().map_err(Problem::invalid)?;
    let changes = [
        (to.admission != stored.admission, monitor.deployment.admission_change(admission)),
        (to.backlog != stored.backlog, Change::Global(to.backlog)),
        (to.per_tenant != stored.per_tenant, Change::PerTenant(to.per_tenant)),
        (to.workers != stored.workers, Change::Workers(to.workers)),
    ];
    save(&monitor, changes, async { Ok(FleetForm::stored(&monitor.deployment).await? == stored) })
        .await
}

pub async fn tenant(State(console): Shared, Named { tenant }: Named) -> Answer<Value> {
    let deployment = &console.monitor().await.deployment;
    let (stored, plans) =
        (TenantForm::stored(deployment, &tenant).await?, deployment.plans().await?);
    Ok(Json(json!({ "stored": stored, "plans": plans })))
}

pub async fn save_tenant(
    State(console): Shared,
    Named { tenant }: Named,
    Json(edited): Json<Edited<TenantForm>>,
) -> Answer<Saved> {
    let monitor = console.monitor().await;
    let stored = TenantForm::stored(&monitor.deployment, &tenant).await?;
    let to = edited.unless_overtaken_by(&stored)?;
    let plan: PlanName = to.plan.parse().map_err(Problem::invalid)?;
    let changes = [
        (to.plan != stored.plan, Change::Assign(tenant.clone(), plan.clone())),
        (to.limit != stored.limit, Change::Tenant(tenant.clone(), to.limit)),
    ];
    let is_as_read =
        async { Ok(TenantForm::stored(&monitor.deployment, &tenant).await? == stored) };
    let saved = save(&monitor, changes, is_as_read).await?;
    monitor.plans.patch(|plans| plans.set_plan(&tenant, plan));
    Ok(saved)
}

/// Makes those of the changes that are needed.
async fn save(
    monitor: &Monitor,
    changes: impl IntoIterator<Item = (bool, Change)>,
    is_as_read: impl Future<Output = Result<bool, OperationError>>,
) -> Answer<Saved> {
    let changes =
        Vec::from_iter(changes.into_iter().filter_map(|(is_needed, it)| is_needed.then_some(it)));
    if changes.is_empty() {
        return Ok(Json(Saved { had_effect: false, caveats: Vec::new() }));
    }
    let caveats = monitor.deployment.change_together(&changes, is_as_read).await;
    monitor.note_a_change();
    Ok(Json(Saved { had_effect: true, caveats: caveats?.iter().map(caveat_words).collect() }))
}

impl<Form: PartialEq> Edited<Form> {
    /// Saving over a change that the person has not seen would undo it without their knowing.
    fn unless_overtaken_by(self, stored: &Form) -> Result<Form, OperationError> {
        (*stored == self.was || *stored == self.to)
            .then_some(self.to)
            .ok_or(OperationError::Overtaken)
    }
}

impl FleetForm {
    async fn stored(deployment: &Deployment) -> Result<Self, OperationError> {
        let overrides = deployment.overrides_item().await?;
        Ok(Self {
            admission: overrides
                .admission
                .unwrap_or(deployment.settings.limits.admission)
                .to_string(),
            backlog: overrides.global,
            per_tenant: overrides.per_tenant,
            workers: overrides.workers,
        })
    }
}

impl TenantForm {
    async fn stored(deployment: &Deployment, tenant: &Tenant) -> Result<Self, OperationError> {
        let (plan, limit) = deployment.plan_and_limit_of(tenant).await?;
        Ok(Self { plan: plan.to_string(), limit })
    }
}
