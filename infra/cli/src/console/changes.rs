//! The overrides that one button makes.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use tidegate::Tenant;
use tidegate_runtime::model::Admission;
use tidegate_runtime::store::Change;

use super::api::{Answer, Problem, Shared};
use super::monitor::Monitor;
use crate::output::{caveat_words, uncancelled_words};

#[derive(Deserialize)]
#[serde(tag = "change", rename_all = "snake_case")]
pub enum Wanted {
    Open,
    Pause { tenant: Option<Tenant>, to: bool },
    Block { tenant: Tenant, to: bool },
}

/// Gives why it may not do what was meant.
pub async fn make(State(console): Shared, Json(wanted): Json<Wanted>) -> Answer<Vec<String>> {
    let monitor = console.monitor().await;
    let change = match wanted {
        Wanted::Open => monitor.deployment.admission_change(Admission::Open),
        Wanted::Pause { tenant, to } => Change::Pause(tenant, to),
        Wanted::Block { tenant, to } => Change::Block(tenant, to),
    };
    // A task of its own, since the page may be closed before a block's second cancel is due.
    tokio::spawn(apply(monitor, change)).await.map_err(Problem::invalid)?
}

async fn apply(monitor: Arc<Monitor>, change: Change) -> Answer<Vec<String>> {
    let changed = monitor.deployment.change(change.clone()).await;
    monitor.note_a_change();
    let mut caveats = Vec::from_iter(changed?.caveat.as_ref().map(caveat_words));
    if let Change::Block(tenant, true) = change {
        let failure = monitor.deployment.cancel_blocked(&tenant, false).await.err();
        caveats.extend(failure.map(|error| uncancelled_words(&tenant, &error)));
        monitor.parked.outdate();
        monitor.note_a_change();
    }
    Ok(Json(caveats))
}
