//! The peaks of the traffic in some log lines.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap, HashSet};
use std::time::Duration;

use serde::Serialize;
use tidegate_runtime::model::{Tenant, Timestamp};

use crate::ops::logs::LogLine;

const MINUTE: Duration = Duration::from_secs(60);

#[derive(Serialize)]
pub struct Peaks {
    /// Each counts once, whether it was admitted, rejected or both.
    pub events: u64,
    pub tenants: u64,
    pub rejected: u64,
    pub would_reject: u64,
    pub events_in_a_minute: u64,
    pub busiest_minute: String,
    pub in_flight: u64,
    pub running: u64,
    /// The most that any one tenant had in flight, and whose that was.
    pub tenant_in_flight: u64,
    pub busiest_tenant: Option<Tenant>,
    /// All of an event's runs together.
    pub mean_work_ms: u64,
    pub longest_run_ms: u64,
    pub longest_wait_ms: u64,
}

pub struct Demand<'a> {
    pub from: Timestamp,
    pub until: Timestamp,
    pub peaks: Peaks,
    /// Each event's first delivery, oldest first.
    arrivals: Vec<(Timestamp, &'a Tenant)>,
}

pub struct Forecast {
    pub in_flight: u64,
    pub tenant_in_flight: u64,
    pub longest_wait: Duration,
}

/// Whose it was, and when it began and ended.
type Span<'a> = (&'a Tenant, Timestamp, Timestamp);

impl<'a> Demand<'a> {
    /// None unless something has both arrived and run.
    pub fn of(lines: &'a [LogLine], now: Timestamp) -> Option<Self> {
        let mut seen = HashSet::new();
        let deliveries = lines
            .iter()
            .filter(|it| it.is_admission() || it.is_rejection() || it.message == "parked");
        let firsts = deliveries.filter(|it| seen.insert(&it.event));
        let arrivals = Vec::from_iter(firsts.filter_map(|it| Some((it.at, it.tenant.as_ref()?))));
        let in_a_minute =
            |at: usize| arrivals[at..].partition_point(|it| it.0 < arrivals[at].0 + MINUTE);
        let busiest = (0..arrivals.len()).rev().max_by_key(|at| in_a_minute(*at))?;

        let runs = lines.iter().filter_map(|it| Some((it, it.run_ms?)));
        let events_run =
            HashSet::<_>::from_iter(runs.clone().map(|(it, _)| &it.event)).len() as u64;
        let running = runs.clone().filter_map(|(it, ms)| {
            Some((it.tenant.as_ref()?, it.at - Duration::from_millis(ms), it.at))
        });
        let in_flight = in_flight(lines, now);
        let (busiest_tenant, tenant_in_flight) = tenants_peak(&in_flight).unzip();
        let count = |message: &str| lines.iter().filter(|it| it.message == message).count() as u64;
        let peaks = Peaks {
            events: arrivals.len() as u64,
            tenants: HashSet::<_>::from_iter(arrivals.iter().map(|it| it.1)).len() as u64,
            rejected: count("admission_rejected"),
            would_reject: count("would_reject"),
            events_in_a_minute: in_a_minute(busiest) as u64,
            busiest_minute: arrivals[busiest].0.to_string(),
            running: most_at_once(&Vec::from_iter(running)),
            in_flight: most_at_once(&in_flight),
            tenant_in_flight: tenant_in_flight.unwrap_or(0),
            busiest_tenant: busiest_tenant.cloned(),
            mean_work_ms: runs.clone().map(|it| it.1).sum::<u64>().checked_div(events_run)?,
            longest_run_ms: runs.map(|it| it.1).max()?,
            longest_wait_ms: lines.iter().filter_map(|it| it.wait_ms).max().unwrap_or(0),
        };
        Some(Self { from: lines.first()?.at, until: lines.last()?.at, peaks, arrivals })
    }

    /// If every event had been admitted at once, and run in its turn by so many workers.
    pub fn forecast(&self, workers: u32) -> Forecast {
        let work = Duration::from_millis(self.peaks.mean_work_ms);
        let mut free_at = BinaryHeap::from(vec![Reverse(Timestamp(0)); workers as usize]);
        let spans = Vec::from_iter(self.arrivals.iter().map(|(at, tenant)| {
            let start = free_at.pop().map_or(*at, |Reverse(free)| free.max(*at));
            let end = start + work;
            free_at.push(Reverse(end));
            (*tenant, *at, end)
        }));
        Forecast {
            in_flight: most_at_once(&spans),
            tenant_in_flight: tenants_peak(&spans).map_or(0, |it| it.1),
            longest_wait: spans
                .iter()
                .map(|(_, at, end)| end.since(*at) - work)
                .max()
                .unwrap_or_default(),
        }
    }
}

/// An event with no end in the logs was in flight until its ticket expired.
fn in_flight(lines: &[LogLine], now: Timestamp) -> Vec<Span<'_>> {
    let ends = lines.iter().filter(|it| it.is_end()).map(|it| (it.ticket, it.at));
    let ends = HashMap::<_, _>::from_iter(ends);
    let admissions = lines.iter().filter(|it| it.is_admission());
    Vec::from_iter(admissions.filter_map(|it| {
        let end = ends.get(&it.ticket).copied().unwrap_or(it.ticket?.deadline().min(now));
        Some((it.tenant.as_ref()?, it.at, end))
    }))
}

fn most_at_once<'a>(spans: impl IntoIterator<Item = &'a Span<'a>>) -> u64 {
    let mut changes = Vec::from_iter(
        spans.into_iter().flat_map(|(_, start, end)| [(*start, 1), (*end.max(start), -1)]),
    );
    changes.sort_unstable();
    let counts = changes.iter().scan(0i64, |count, (_, change)| {
        *count += change;
        Some(*count)
    });
    counts.max().unwrap_or(0) as u64
}

fn tenants_peak<'a>(spans: &[Span<'a>]) -> Option<(&'a Tenant, u64)> {
    let mut by_tenant = BTreeMap::<_, Vec<_>>::new();
    spans.iter().for_each(|span| by_tenant.entry(span.0).or_default().push(span));
    by_tenant.into_iter().map(|(tenant, spans)| (tenant, most_at_once(spans))).max_by_key(|it| it.1)
}
