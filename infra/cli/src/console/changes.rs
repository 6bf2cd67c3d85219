//! The overrides that the page can make.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use tidegate::Tenant;
use tidegate_runtime::store::Change;

use super::Console;
use super::api::{Answer, Problem, Shared};
use crate::output::{caveat_words, uncancelled_words};

/// No limit takes the override away.
#[derive(Deserialize)]
#[serde(tag = "change", rename_all = "snake_case")]
pub enum Wanted {
    Admission { to: String },
    FleetLimit { to: Option<u32> },
    Workers { to: Option<u32> },
    TenantLimit { tenant: Tenant, to: Option<u32> },
    Pause { tenant: Option<Tenant>, to: bool },
    Block { tenant: Tenant, to: bool },
    Plan { tenant: Tenant, to: String },
}

#[derive(Serialize)]
pub struct Made {
    caveat: Option<String>,
}

pub async fn make(State(console): Shared, Json(wanted): Json<Wanted>) -> Answer<Made> {
    let deployment = &console.deployment;
    let changed = match wanted {
        Wanted::Plan { tenant, to } => {
            deployment.assign(to.parse().map_err(Problem::invalid)?, &[tenant], || {}).await?;
            console.monitor.read_again(true).await;
            return Ok(Json(Made { caveat: None }));
        }
        Wanted::Block { tenant, to: true } => {
            // A task of its own, since the page may be closed before the second cancel is due.
            return tokio::spawn(block(console, tenant)).await.map_err(Problem::invalid)?;
        }
        Wanted::Admission { to } => {
            deployment.set_admission(to.parse().map_err(Problem::invalid)?).await
        }
        Wanted::FleetLimit { to } => deployment.change(Change::Global(to)).await,
        Wanted::Workers { to } => deployment.change(Change::Workers(to)).await,
        Wanted::TenantLimit { tenant, to } => deployment.change(Change::Tenant(tenant, to)).await,
        Wanted::Pause { tenant, to } => deployment.change(Change::Pause(tenant, to)).await,
        Wanted::Block { tenant, to: false } => {
            deployment.change(Change::Block(tenant, false)).await
        }
    };
    let caveat = changed?.caveat.as_ref().map(caveat_words);
    console.monitor.read_again(false).await;
    Ok(Json(Made { caveat }))
}

async fn block(console: Arc<Console>, tenant: Tenant) -> Answer<Made> {
    let changed = console.deployment.change(Change::Block(tenant.clone(), true)).await?;
    let failure = console.deployment.cancel_blocked(&tenant, false).await.err();
    let caveat = failure.map(|error| uncancelled_words(&tenant, &error));
    console.monitor.read_again(false).await;
    Ok(Json(Made { caveat: caveat.or(changed.caveat.as_ref().map(caveat_words)) }))
}
