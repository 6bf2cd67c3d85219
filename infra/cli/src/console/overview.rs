//! The fleet's figures and charts, which every view of the page asks for.

use std::time::Duration;

use axum::Json;
use axum::extract::{Query, State};
use serde_json::{Value, json};
use tidegate_runtime::model::{Adapter, Tenant};
use tidegate_runtime::store::Shelf;

use super::api::{Shared, Span};
use super::monitor::{Counters, Monitor};
use super::samples::{buckets, with_sweeps};
use super::{Console, lock};
use crate::ops::{EventFilter, Status};

/// For the sources that the first view can do without. Their reads go on, for the next request.
const A_MOMENT: Duration = Duration::from_millis(150);
const TENANTS_NAMED: usize = 3;

pub async fn get(State(console): Shared, Query(span): Query<Span>) -> Json<Value> {
    let monitor = console.monitor().await;
    let others = async {
        let shelves = [Shelf::DeadLetters, Shelf::Parked].map(|it| monitor.read_shelf(it));
        futures::join!(
            monitor.read_logs(),
            monitor.read_plans(),
            futures::future::join_all(shelves)
        )
    };
    _ = futures::join!(monitor.read_counters(), tokio::time::timeout(A_MOMENT, others));
    Json(overview(&console, &monitor, span.length()))
}

fn overview(console: &Console, monitor: &Monitor, span: Duration) -> Value {
    let (deployment, now) = (&monitor.deployment, monitor.deployment.backend.now());
    let (counters, logs) = (monitor.counters.latest(), monitor.logs.latest());
    let (letters, parked) = (monitor.dead_letters.latest(), monitor.parked.latest());
    let (samples, recent) = (lock(&monitor.samples), lock(&monitor.recent));
    // A console that has just started would otherwise squeeze what it has into a corner.
    let firsts = samples.front().map(|it| it.at).into_iter().chain(recent.first_line_at());
    let from = firsts.min().unwrap_or(now).clamp(now - span, now - Span::SHORTEST);
    json!({
        "name": console.name,
        "is_local": deployment.is_local(),
        "now": now,
        "from": from,
        "sources": {
            "stack": console.search.latest().freshness,
            "counters": counters.freshness,
            "logs": logs.freshness,
            "dead_letters": letters.freshness,
            "parked": parked.freshness,
            "plans": monitor.plans.latest().freshness,
        },
        "fleet": counters.value.as_deref().map(fleet),
        "dead_letters": letters.value.map(|it| json!({ "count": it.total(), "is_whole": it.is_whole })),
        "parked": parked.value.map(|it| json!({ "count": it.total(), "is_whole": it.is_whole })),
        "longest_wait_ms": deployment.settings.longest_wait().as_millis() as u64,
        "outcomes": EventFilter::OUTCOMES,
        "samples": with_sweeps(&samples, &recent, from),
        "buckets": buckets(&recent, from, now),
        "over_budget": some_of(recent.tenants_with("over-budget", span).into_iter()),
        "traffic": logs.value.map(|_| recent.fleet_traffic(span)),
    })
}

/// `Status` itself lists every tenant.
fn fleet(Counters { status, connections, of_unknown_tenants }: &Counters) -> Value {
    json!({
        "admission": status.admission,
        "dispatch": status.dispatch,
        "backlog": status.backlog(),
        "limit": status.limit,
        "excess": status.excess,
        "of_unknown_tenants": of_unknown_tenants,
        "workers": status.workers,
        "activity": status.activity,
        "paused": status.paused,
        "paused_tenants": some_of(status.paused_tenants.iter()),
        "blocked_tenants": some_of(status.blocked.iter()),
        "oldest_expires_in_ms": status.oldest_expires_in_ms,
        "targets": Vec::from_iter(Adapter::ALL.iter().map(|it| target(*it, status))),
        "connectors": connections.all,
        "unserved": connections.unserved,
    })
}

fn target(target: Adapter, status: &Status) -> Value {
    let tenants = status.tenants.iter().filter(|it| it.tenant.adapter() == target);
    let brakes = status.brakes.iter().filter(|it| it.target == target);
    let (own, tenants_brakes): (Vec<_>, Vec<_>) = brakes.partition(|it| it.tenant.is_none());
    json!({
        "target": target,
        "running": status.running_at(target),
        "waiting": tenants.clone().map(|it| it.activity.waiting).sum::<u64>(),
        "brakes": own,
        "tenants_brakes": tenants_brakes[..tenants_brakes.len().min(TENANTS_NAMED)],
        "tenants_braked": tenants_brakes.len(),
        "held_tenants": some_of(tenants.filter(|it| it.activity.held).map(|it| &it.tenant)),
    })
}

fn some_of<'a>(tenants: impl Iterator<Item = &'a Tenant>) -> Value {
    let all = Vec::from_iter(tenants);
    json!({ "count": all.len(), "first": all[..all.len().min(TENANTS_NAMED)] })
}
