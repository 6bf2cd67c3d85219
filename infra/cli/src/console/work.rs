//! What is running, waiting and parked now, and cancelling it.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use http::Uri;
use serde::Deserialize;
use serde_json::{Value, json};
use tidegate_runtime::store::Shelf;

use super::api::{Answer, DAY, Id, Paging, Problem, Shared, tenants_named};
use super::monitor::Monitor;
use crate::ops::Work;

const ROWS: usize = 20;

/// Each list has a page of its own.
#[derive(Deserialize)]
pub struct Wanted {
    #[serde(default)]
    tenant: String,
    running: usize,
    waiting: usize,
    parked: usize,
}

pub async fn list(
    State(console): Shared,
    request: Uri,
    Query(wanted): Query<Wanted>,
) -> Answer<Value> {
    let named = tenants_named(&wanted.tenant)?;
    let read = |monitor: Arc<Monitor>| async move {
        let (counters, parked) =
            futures::join!(monitor.counters_for_a_view(), monitor.read_shelf(Shelf::Parked));
        let (counters, shelf, deployment) =
            (counters?, parked.value.unwrap_or_default(), &monitor.deployment);
        let (status, unserved) = (&counters.status, &counters.connections.unserved);
        let plans = monitor.plans.latest().value.unwrap_or_default();
        let Work { running, waiting } = deployment.work(status, &named);
        let running = Paging { page: wanted.running, size: ROWS }.of(running);
        let waiting = Paging { page: wanted.waiting, size: ROWS }.of(waiting);
        let (running_rows, waiting_rows) = futures::try_join!(
            deployment.describe_work(&running.rows, status, &plans, unserved),
            deployment.describe_work(&waiting.rows, status, &plans, unserved),
        )?;
        let envelopes = shelf.entries.iter().filter_map(|it| it.envelope());
        let parked = envelopes.filter(|it| {
            named.is_empty()
                || named.iter().any(|named| named.lowercased() == it.event.tenant.lowercased())
        });
        let parked = Paging { page: wanted.parked, size: ROWS }.of(parked.collect());
        Ok(json!({
            "as_of": status.read_at,
            "running": running.with(running_rows),
            "waiting": waiting.with(waiting_rows),
            "parked": parked.map(|it| deployment.describe_parked(it, status)),
        }))
    };
    Ok(console.monitor().await.view(&request, read).await)
}

/// Gives what came of it, in words.
pub async fn cancel(State(console): Shared, Json(Id { id }): Json<Id>) -> Answer<String> {
    let monitor = console.monitor().await;
    // A task of its own, so that closing the page cannot leave it half done.
    let cancel = async move {
        let target = monitor.deployment.target(&id.parse()?, DAY).await?;
        if let Some(outcome) = target.ended {
            return Ok(Json(format!("It had already ended as {outcome}, so nothing changed.")));
        }
        let cancelled = monitor.deployment.cancel_event(&target).await?;
        if cancelled.parked > 0 {
            monitor.parked.outdate();
        }
        monitor.note_a_change();
        Ok(Json(match (cancelled.running, cancelled.waiting + cancelled.parked) {
            (0, 0) => "It ended before it could be cancelled.".into(),
            (0, _) => "It is cancelled, and will not run.".into(),
            _ => "It is cancelled. Its run ends once the app has heard of it.".into(),
        }))
    };
    tokio::spawn(cancel).await.map_err(Problem::invalid)?
}
