//! One page of the tenants, searched and sorted here so that the browser is never sent them all.

use std::time::Duration;

use axum::Json;
use axum::extract::{Query, State};
use serde::{Deserialize, Serialize};

use super::Console;
use super::api::Shared;
use super::overview::Span;
use crate::ops::{Status, TenantRow};

const MOST_ROWS: usize = 200;

#[derive(Deserialize)]
pub struct Wanted {
    #[serde(default)]
    search: String,
    sort: Column,
    descending: bool,
    offset: usize,
    count: usize,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Column {
    Tenant,
    State,
    Plan,
    InFlight,
    Running,
    Admitted,
    Rejected,
    Wait,
}

#[derive(Serialize)]
pub struct Page {
    rows: Vec<TenantRow>,
    offset: usize,
    matching: usize,
}

pub async fn list(
    State(console): Shared,
    Query(span): Query<Span>,
    Query(wanted): Query<Wanted>,
) -> Json<Page> {
    let search = wanted.search.trim().to_ascii_lowercase();
    let mut rows = all_rows(&console, span.length());
    rows.retain(|row| {
        let names = [&row.tenant.to_string().to_ascii_lowercase(), row.plan.as_str()];
        names.into_iter().any(|name| name.contains(&search)) || states(row).any(|it| it == search)
    });
    // A tenant that has never been heard from can still be given a rule.
    if let (true, Ok(tenant)) = (rows.is_empty(), wanted.search.parse()) {
        let seen = console.monitor.seen();
        rows.extend(seen.status.as_ref().map(|it| it.row_of_a_stranger(&tenant)));
    }
    // They come in order of name, which then breaks ties.
    rows.sort_by(|one, other| {
        let order = match wanted.sort {
            Column::Tenant => one.tenant.cmp(&other.tenant),
            Column::Plan => one.plan.cmp(&other.plan),
            column => figures(one, column).cmp(&figures(other, column)),
        };
        if wanted.descending { order.reverse() } else { order }
    });
    let (matching, count) = (rows.len(), wanted.count.clamp(1, MOST_ROWS));
    let offset = wanted.offset.min(matching.saturating_sub(1) / count * count);
    Json(Page { rows: rows.into_iter().skip(offset).take(count).collect(), offset, matching })
}

fn all_rows(console: &Console, span: Duration) -> Vec<TenantRow> {
    let seen = console.monitor.seen();
    let rows = |status: &Status| status.tenant_rows(&seen.recent.traffic(span), &seen.assignments);
    seen.status.as_ref().map(rows).unwrap_or_default()
}

fn states(row: &TenantRow) -> impl Iterator<Item = &'static str> {
    let states = [(row.blocked, "blocked"), (row.paused, "paused"), (row.held, "held")];
    states.into_iter().filter(|(holds, _)| *holds).map(|(_, name)| name)
}

/// The column's own figure, and then how busy the tenant is.
fn figures(row: &TenantRow, column: Column) -> (Option<u64>, u64) {
    let recent = &row.recent;
    let own = match column {
        Column::State => Some(states(row).count() as u64),
        Column::InFlight => row.in_flight,
        Column::Running => row.running,
        Column::Rejected => Some(recent.rejected + recent.would_reject),
        Column::Wait => recent.median_wait_ms,
        Column::Admitted | Column::Tenant | Column::Plan => None,
    };
    (own, recent.admitted)
}
