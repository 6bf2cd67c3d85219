//! This month's spend, for the fleet or for one tenant.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use http::Uri;
use serde_json::Value;
use tidegate_runtime::model::Day;

use super::api::{Named, Shared};
use super::monitor::Monitor;
use super::source::until_read;

pub async fn of_the_fleet(State(console): Shared, request: Uri) -> Json<Value> {
    let read = |monitor: Arc<Monitor>| async move {
        let today = Day::of(monitor.deployment.backend.now());
        // Without the plans, each customer would be weighed against the default plan's budget.
        let (plans, totals) = futures::join!(
            until_read(|| monitor.read_plans()),
            monitor.deployment.customers_totals(today)
        );
        Ok(monitor.deployment.fleet_spend(&totals?, &*plans?, today).await?)
    };
    console.monitor().await.view(&request, read).await
}

pub async fn of_a_tenant(
    State(console): Shared,
    request: Uri,
    Named { tenant }: Named,
) -> Json<Value> {
    let read =
        |monitor: Arc<Monitor>| async move { Ok(monitor.deployment.tenant_spend(&tenant).await?) };
    console.monitor().await.view(&request, read).await
}
