//! The fleet's figures and charts, which every view of the page asks for.

use std::time::Duration;

use axum::Json;
use axum::extract::{Query, State};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tidegate_runtime::model::Timestamp;

use super::Console;
use super::api::Shared;
use super::monitor::{HISTORY, Sample, Seen};
use crate::ops::{EventFilter, Recent, Status, Tally};

const SHORTEST_CHART: Duration = Duration::from_secs(60);
const BUCKETS: u64 = 60;
const TENANTS_NAMED: usize = 3;

#[derive(Deserialize)]
pub struct Span {
    minutes: u8,
}

#[derive(Serialize)]
struct Bucket {
    /// Its end.
    at: Timestamp,
    seconds: u64,
    #[serde(flatten)]
    tally: Tally,
}

impl Span {
    pub fn length(&self) -> Duration {
        Duration::from_secs(60 * u64::from(self.minutes)).clamp(SHORTEST_CHART, HISTORY)
    }
}

pub async fn get(State(console): Shared, Query(span): Query<Span>) -> Json<Value> {
    console.monitor.freshen().await;
    Json(overview(&console, &console.monitor.seen(), span.length()))
}

fn overview(console: &Console, seen: &Seen, span: Duration) -> Value {
    let (deployment, now) = (&console.deployment, console.deployment.backend.now());
    // A console that has just started would otherwise squeeze what it has into a corner.
    let firsts =
        seen.samples.front().map(|it| it.at).into_iter().chain(seen.recent.first_line_at());
    let from = firsts.min().unwrap_or(now).clamp(now - span, now - SHORTEST_CHART);
    let traffic = seen.logs.read_at.map(|_| seen.recent.fleet_traffic(span));
    json!({
        "name": console.name,
        "is_local": deployment.is_local(),
        "now": now,
        "from": from,
        "counters": seen.counters,
        "logs": seen.logs,
        "fleet": seen.status.as_ref().map(fleet),
        "longest_wait_ms": deployment.settings.longest_wait().as_millis() as u64,
        "plans": seen.status.as_ref().map(Status::plans).unwrap_or_default(),
        "outcomes": EventFilter::OUTCOMES,
        "samples": samples(seen, from),
        "buckets": buckets(&seen.recent, from, now),

        "traffic": traffic.map(|it| json!({ "seconds": it.seconds, "complete": it.complete, "total": it.total })),
    })
}

/// `Status` itself lists every tenant.
fn fleet(status: &Status) -> Value {
    let held = status.tenants.iter().filter(|it| it.activity.held);
    let held = Vec::from_iter(held.map(|it| &it.tenant));
    json!({
        "admission": status.admission,
        "dispatch": status.dispatch,

        "limit": status.limit,
        "excess": status.excess,
        "workers": status.workers,
        "activity": status.activity,
        "paused": status.paused,
        "held_tenants": { "count": held.len(), "first": held[..held.len().min(TENANTS_NAMED)] },
        "paused_tenants": {
            "count": status.paused_tenants.len(),
            "first": Vec::from_iter(status.paused_tenants.iter().take(TENANTS_NAMED)),
        },
        "oldest_expires_in_ms": status.oldest_expires_in_ms,
        "parked": status.queues.get("parked").map(|it| it.total()),
        "dead_letters": status.dead_letters,
    })
}

/// The sweeper's lines tell of the times when no page was asking.
fn samples(seen: &Seen, from: Timestamp) -> Vec<Sample> {
    let own = &seen.samples;
    let workers = own.back().map_or(0, |it| it.workers);
    let is_covered = |at: Timestamp| {
        let next = own.partition_point(|it| it.at < at - SHORTEST_CHART / 2);
        own.get(next).is_some_and(|it| it.at < at + SHORTEST_CHART / 2)
    };
    let sweeps = seen.recent.sweeps().filter(|it| !is_covered(it.at)).map(|it| Sample {
        at: it.at,
        backlog: it.in_flight,
        limit: it.limit,
        running: it.running,
        workers,
        trouble: None,
    });
    let mut samples = Vec::from_iter(own.iter().cloned().chain(sweeps).filter(|it| it.at >= from));
    samples.sort_by_key(|it| it.at);
    samples
}

/// One that has yet to end would look quieter than it is.
fn buckets(recent: &Recent, from: Timestamp, now: Timestamp) -> Vec<Bucket> {
    let seconds = (now.since(from).as_secs() / BUCKETS).max(2);
    let length = seconds * 1000;
    let starts = (from.max(recent.from).0.next_multiple_of(length)..).step_by(length as usize);
    let ends = starts.map(|start| Timestamp(start + length)).take_while(|end| *end <= recent.until);
    ends.map(|at| Bucket {
        at,
        seconds,
        tally: recent.tally(at - Duration::from_secs(seconds), at),
    })
    .collect()
}
