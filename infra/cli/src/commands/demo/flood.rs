//! The demo's first act: a quiet tenant beside one that floods.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use indicatif::ProgressBar;
use serde::Serialize;
use serde_json::Value;
use tidegate::{Adapter, Bot, Event, Failure};
use tidegate_runtime::platform::Draft;
use tidegate_runtime::telemetry::json_lines;
use tokio::time::sleep;

use crate::Stack;
use crate::ops::Webhook;
use crate::output::{progress, table};

const LIMIT: u32 = 40;
const WORKERS: u32 = 10;
const HANDLER_TIME: Duration = Duration::from_secs(1);
/// The platforms' retries come this many times sooner than they really do.
const SPEED_UP: u32 = 200;

/// A tenant, what it sends, how many, and how many milliseconds apart.
const TRAFFIC: [(&str, &str, u32, u64); 2] =
    [("TNOISY", "slack-mention", 60, 25), ("quiet", "linear-session", 5, 1400)];

#[derive(Default, Serialize)]
pub struct Report {
    tenants: BTreeMap<String, Tally>,
    limit: u32,
    workers: u32,
    peak_running: u64,
    peak_in_flight: u64,
    peak_for_one_tenant: u64,
    in_flight_at_end: u64,
    tenant_counters_at_end: usize,
}

#[derive(Clone, Default, Serialize)]
struct Tally {
    events: u32,
    admitted: u32,
    /// Busy answers, of which an event can get several.
    rejected: u32,
    /// Other 503s, from a machine too busy to run the engines in time. The event may still run.
    faults: u32,
    /// Kept on their last retry, and admitted when there was room.
    parked: u32,
    /// Events that were still rejected on their last retry.
    given_up: u32,
    handled: u32,
    /// From admission to the start of its run.
    waits_ms: Vec<u32>,
}

#[derive(Clone, Default)]
struct Tallies(Arc<Mutex<BTreeMap<String, Tally>>>);

impl Tallies {
    fn count(&self, tenant: &str, field: impl FnOnce(&mut Tally) -> &mut u32) {
        self.change(tenant, |tally| *field(tally) += 1);
    }

    fn change(&self, tenant: &str, change: impl FnOnce(&mut Tally)) {
        change(self.0.lock().expect("no counting panics").entry(tenant.to_owned()).or_default());
    }

    /// What the gate did is counted from its own log.
    fn count_logged(&self, line: &str) {
        let line: Value = serde_json::from_str(line).unwrap_or_default();
        let tenant = line["tenant"].as_str().unwrap_or_default();
        match line["message"].as_str() {
            Some("admitted") => self.count(tenant, |it| &mut it.admitted),
            Some("parked") => self.count(tenant, |it| &mut it.parked),
            Some("admission_unconfirmed") => self.count(tenant, |it| &mut it.faults),
            Some("admission_rejected")
                if line["reason"].as_str().is_some_and(|it| it.ends_with("unavailable")) =>
            {
                self.count(tenant, |it| &mut it.faults)
            }
            Some("admission_rejected") => self.count(tenant, |it| &mut it.rejected),
            Some("run_ended") => self.change(tenant, |it| {
                it.waits_ms.extend(line["wait_ms"].as_u64().map(|it| it as u32))
            }),
            _ => {}
        }
    }

    fn read(&self) -> BTreeMap<String, Tally> {
        self.0.lock().expect("no counting panics").clone()
    }
}

pub async fn run() -> Result<Report> {
    let tallies = Tallies::default();
    let logged = tallies.clone();
    tracing::subscriber::set_global_default(json_lines(move |line| logged.count_logged(line)))?;
    let stack = Stack::builder(slow_bot(tallies.clone()))
        .set("MAX_DETACHED", LIMIT.to_string())
        .set("WORKER_CONCURRENCY", WORKERS.to_string())
        .start()
        .await?;
    eprintln!(
        "A noisy Slack tenant and a quiet Linear one share a bot that takes {HANDLER_TIME:?} an event.\n\
         The gate holds {LIMIT} events, and has {WORKERS} workers. Retries come {SPEED_UP} times \
         sooner than they really do."
    );

    let mut report = Report { limit: LIMIT, workers: WORKERS, ..Report::default() };
    let bar = progress("answered", TRAFFIC.iter().map(|(.., count, _)| u64::from(*count)).sum());
    let traffic = async {
        flood(&stack, &tallies, &bar).await?;
        stack.drain().await
    };
    tokio::select! {
        ended = traffic => ended?,
        failed = watch(&stack, &mut report, &tallies, &bar) => failed?,
    }
    bar.finish_and_clear();

    let shards = stack.deployment().shards().await?;
    report.in_flight_at_end = shards.iter().map(|shard| shard.in_flight).sum();
    report.tenant_counters_at_end = shards.iter().filter(|it| it.scope.is_a_tenants()).count();
    report.tenants = tallies.read();
    report.tenants.values_mut().for_each(|tally| tally.waits_ms.sort());
    Ok(report)
}

impl Report {
    pub fn check(&self) -> Result<()> {
        let adds_up =
            |it: &Tally| (it.events..=it.events + it.faults).contains(&(it.handled + it.given_up));
        let is_whole = self.tenants.values().all(adds_up);
        ensure!(is_whole && self.in_flight_at_end == 0, "an event or a slot went missing");
        Ok(())
    }
}

fn slow_bot(tallies: Tallies) -> Bot {
    Bot::new(move |event: Event| {
        let tallies = tallies.clone();
        async move {
            sleep(HANDLER_TIME).await;
            tallies.count(&event.tenant().to_string(), |it| &mut it.handled);
            Ok::<_, Failure>(())
        }
    })
}

async fn flood(stack: &Stack, tallies: &Tallies, bar: &ProgressBar) -> Result<()> {
    let start = stack.deployment().backend.now();
    let events = TRAFFIC.into_iter().flat_map(|(id, sample, count, gap)| {
        (0..count).map(move |number| async move {
            let delay = Duration::from_millis(gap) * number;
            sleep(delay).await;
            let webhook = Draft::new(id, (start + delay).0 * 1000)
                .sent_by(&format!("U{number}"))
                .build(sample);
            let tenant = format!("{}:{id}", webhook.adapter);
            tallies.count(&tenant, |it| &mut it.events);
            if !deliver_with_retries(stack, &webhook).await? {
                tallies.count(&tenant, |it| &mut it.given_up);
            }
            bar.inc(1);
            anyhow::Ok(())
        })
    });
    try_join_all(events).await.map(drop)
}

pub async fn deliver_with_retries(stack: &Stack, webhook: &Webhook) -> Result<bool> {
    let waits =
        if webhook.adapter == Adapter::Slack { [0, 0, 60, 300] } else { [0, 60, 3600, 21600] };
    for (retry, seconds) in (0..).zip(waits) {
        sleep(Duration::from_secs(seconds) / SPEED_UP).await;
        if stack.deployment().client.deliver(&webhook.retried(retry)).await?.status() == 200 {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Samples the counters until it is dropped.
async fn watch(
    stack: &Stack,
    report: &mut Report,
    tallies: &Tallies,
    bar: &ProgressBar,
) -> Result<()> {
    for tick in 1.. {
        let status = stack.deployment().status().await?;
        let busiest = status.tenants.first().map_or(0, |tenant| tenant.in_flight);
        report.peak_in_flight = report.peak_in_flight.max(status.in_flight);
        report.peak_running = report.peak_running.max(status.activity.running);
        report.peak_for_one_tenant = report.peak_for_one_tenant.max(busiest);
        let handled: u32 = tallies.read().values().map(|tally| tally.handled).sum();
        bar.set_message(format!("{} in flight, {handled} handled", status.in_flight));
        if bar.is_hidden() && tick % 4 == 0 {
            eprintln!("  {} answered, {}", bar.position(), bar.message());
        }
        sleep(Duration::from_millis(250)).await;
    }
    Ok(())
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = self.tenants.iter().map(|(tenant, it)| {
            let counts = [it.events, it.admitted, it.rejected, it.parked, it.given_up, it.handled];
            let wait = it.waits_ms.get(it.waits_ms.len() / 2).map(|it| format!("{it} ms"));
            let mut cells =
                [tenant.clone()].into_iter().chain(counts.map(|it| it.to_string())).chain(wait);
            std::array::from_fn(|_| cells.next().unwrap_or_default())
        });
        let header = [
            "tenant",
            "events",
            "admitted",
            "rejected",
            "parked",
            "given up",
            "handled",
            "median wait",
        ];
        writeln!(f, "{}\n", table(header, rows))?;
        if let faults @ 1.. = self.tenants.values().map(|it| it.faults).sum::<u32>() {
            writeln!(f, "This machine was too busy to admit {faults} more deliveries in time.")?;
        }
        writeln!(
            f,
            "At the peak, {} of {} were in flight, {} of them one tenant's, and {} of {} workers ran.",
            self.peak_in_flight,
            self.limit,
            self.peak_for_one_tenant,
            self.peak_running,
            self.workers
        )?;
        write!(
            f,
            "Counters at the end: {} in flight, {} tenant items.",
            self.in_flight_at_end, self.tenant_counters_at_end
        )
    }
}
