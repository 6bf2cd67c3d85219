//! One page of the tenants, searched and sorted here so that the browser is never sent them all; and
//! one tenant in full.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{Query, State};
use http::Uri;
use serde::Deserialize;
use serde_json::{Value, json};
use tidegate::Tenant;

use super::api::{Named, Paging, Shared, Span};
use super::lock;
use super::monitor::Monitor;
use crate::ops::{Status, TenantRow, tenant_with_whole_id};

#[derive(Deserialize)]
pub struct Wanted {
    #[serde(default)]
    search: String,
    sort: Column,
    descending: bool,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Column {
    Pressure,
    Tenant,
    State,
    Plan,
    InFlight,
    Running,
    Waiting,
    Oldest,
    Admitted,
    TurnedAway,
    DeadLetters,
}

pub async fn list(
    State(console): Shared,
    request: Uri,
    Query(span): Query<Span>,
    Query(paging): Query<Paging>,
    Query(wanted): Query<Wanted>,
) -> Json<Value> {
    let read = |monitor: Arc<Monitor>| async move {
        let counters = monitor.counters_for_a_view().await?;
        let status = &counters.status;
        let mut rows = matching(all_rows(&monitor, status, span.length()), &wanted.search, status);
        // They come in order of name, which then breaks ties.
        rows.sort_by(|one, other| {
            let order = match wanted.sort {
                Column::Tenant => one.tenant.cmp(&other.tenant),
                Column::Plan => one.plan.cmp(&other.plan),
                column => figures(one, column).cmp(&figures(other, column)),
            };
            if wanted.descending { order.reverse() } else { order }
        });
        let mut page = paging.of(rows);
        page.rows = monitor.deployment.with_present_plans(page.rows, status).await?;
        Ok(json!({ "as_of": status.read_at, "page": page, "plans": status.plans() }))
    };
    console.monitor().await.view(&request, read).await
}

pub async fn one(
    State(console): Shared,
    request: Uri,
    Query(span): Query<Span>,
    Named { tenant }: Named,
) -> Json<Value> {
    let read = |monitor: Arc<Monitor>| async move {
        let counters = monitor.counters_for_a_view().await?;
        let status = &counters.status;
        let row = row_of(&tenant, &mut all_rows(&monitor, status, span.length()));
        let row = row.unwrap_or_else(|| status.row_of_a_stranger(&tenant));
        let brakes = status.brakes.iter().filter(|it| match &it.tenant {
            Some(tenant) => *tenant == row.tenant,
            None => it.target == row.tenant.adapter(),
        });
        let brakes = Vec::from_iter(brakes);
        let people = monitor.deployment.people(status, std::slice::from_ref(&row.tenant)).await?;
        let rows = monitor.deployment.with_present_plans(vec![row], status).await?;
        Ok(json!({
            "as_of": status.read_at,
            "row": rows[0],
            "plans": status.plans(),
            "brakes": brakes,
            "people": people,
            "people_in_all": status.count_people(&rows[0].tenant),
        }))
    };
    console.monitor().await.view(&request, read).await
}

fn all_rows(monitor: &Monitor, status: &Status, span: Duration) -> Vec<TenantRow> {
    let traffic = lock(&monitor.recent).traffic(span);
    let plans = monitor.plans.latest().value.unwrap_or_default();
    let letters = monitor.dead_letters.latest().value.unwrap_or_default();
    status.tenant_rows(&traffic, &plans, &letters.by_tenant)
}

/// Takes it out of `rows`.
fn row_of(tenant: &Tenant, rows: &mut Vec<TenantRow>) -> Option<TenantRow> {
    let at = rows.iter().position(|it| it.tenant.lowercased() == tenant.lowercased())?;
    Some(rows.remove(at))
}

/// A whole id finds that tenant alone, though it may be the start of others' ids.
fn matching(mut rows: Vec<TenantRow>, search: &str, status: &Status) -> Vec<TenantRow> {
    let named = tenant_with_whole_id(search);
    if let Some(row) = named.as_ref().and_then(|it| row_of(it, &mut rows)) {
        return vec![row];
    }
    let search = search.trim().to_lowercase();
    rows.retain(|row| {
        let customer = row.customer.as_ref().map_or("", |it| it.as_str());
        let names = [&row.tenant.to_string(), row.plan.as_str(), customer];
        names.iter().any(|it| it.to_lowercase().contains(&search))
            || states(row).any(|it| it == search)
    });
    // A tenant that has never been heard from can still be given a rule.
    rows.extend(named.map(|it| status.row_of_a_stranger(&it)));
    rows
}

fn states(row: &TenantRow) -> impl Iterator<Item = &'static str> {
    let states = [
        (row.blocked, "blocked"),
        (row.paused, "paused"),
        (row.activity.held, "held"),
        (row.recent.over_rate > 0, "over rate"),
        (row.recent.over_budget > 0, "over budget"),
    ];
    states.into_iter().filter(|(holds, _)| *holds).map(|(_, name)| name)
}

/// The column's own figure, and then how busy the tenant is.
fn figures(row: &TenantRow, column: Column) -> (Option<u64>, u64, u64) {
    let own = match column {
        Column::State => Some(states(row).count() as u64),
        Column::InFlight => Some(row.in_flight),
        Column::Running => Some(row.activity.running),
        Column::Waiting => Some(row.activity.waiting),
        Column::Oldest => row.activity.oldest_wait_ms,
        Column::Admitted => Some(row.recent.admitted),
        Column::TurnedAway => Some(row.recent.turned_away()),
        Column::DeadLetters => Some(row.dead_letters),
        Column::Pressure | Column::Tenant | Column::Plan => None,
    };
    (own, row.pressure(), row.recent.admitted)
}
