//! This month's spend, for the fleet or for one tenant.

use axum::Json;
use axum::extract::State;
use http::Uri;
use serde_json::Value;

use super::api::{Named, Shared};
use super::source::until_read;

pub async fn of_the_fleet(State(console): Shared, request: Uri) -> Json<Value> {
    let monitor = console.monitor().await;
    let own = monitor.clone();
    let read = async move {
        // Without the plans, each customer would be weighed against the default plan's budget.
        let (plans, totals) =
            futures::join!(until_read(|| own.read_plans()), own.deployment.customers_totals());
        Ok(own.deployment.fleet_spend(&totals?, &*plans?).await?)
    };
    monitor.view(&request, read).await
}

pub async fn of_a_tenant(
    State(console): Shared,
    request: Uri,
    Named { tenant }: Named,
) -> Json<Value> {
    let monitor = console.monitor().await;
    let own = monitor.clone();
    monitor.view(&request, async move { Ok(own.deployment.tenant_spend(&tenant).await?) }).await
}
