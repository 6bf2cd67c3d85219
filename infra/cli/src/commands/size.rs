//! `tidegate size`

use std::fmt;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use tidegate_runtime::ports::parse::parse_duration;

use crate::ops::{Deployment, Peaks, Sizing};
use crate::output::{Format, milliseconds, spinner, table};

/// With fewer, one slow run or one burst decides everything.
const ENOUGH_EVENTS: u64 = 200;

#[derive(clap::Args)]
pub struct Options {
    /// How far back to look. Include your busiest hour
    #[arg(long, default_value = "24h", value_name = "DURATION", value_parser = parse_duration)]
    since: Duration,
    /// The longest that an event should wait for a worker
    #[arg(long, default_value = "10s", value_name = "DURATION", value_parser = parse_duration)]
    wait: Duration,
}

#[derive(Serialize)]
struct Report(Sizing);

pub async fn run(deployment: &Deployment, options: Options, format: Format) -> Result<()> {
    let reading = spinner("reading the logs");
    let sizing = deployment.size(options.since, options.wait).await?;
    drop(reading);
    format.print(&Report(sizing))
}

fn peak_rows(peaks: &Peaks) -> [[String; 2]; 7] {
    let time = |it| milliseconds(Some(it));
    let whose = peaks.busiest_tenant.as_ref().map(|it| format!(", for {it}")).unwrap_or_default();
    [
        (
            "events in a minute",
            format!("{}, from {}", peaks.events_in_a_minute, peaks.busiest_minute),
        ),
        ("in flight", peaks.in_flight.to_string()),
        ("one tenant's in flight", format!("{}{whose}", peaks.tenant_in_flight)),
        ("running", peaks.running.to_string()),
        ("wait", time(peaks.longest_wait_ms)),
        ("run", time(peaks.longest_run_ms)),
        ("work for an event", format!("{} on average", time(peaks.mean_work_ms))),
    ]
    .map(|(name, value)| [name.into(), value])
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Sizing { from, until, complete, peaks, proposals } = &self.0;
        let Peaks { events, tenants, rejected, would_reject, .. } = peaks;
        writeln!(f, "From {from} to {until}:")?;
        writeln!(
            f,
            "events {events}, tenants {tenants}, rejections {rejected}, would-be rejections {would_reject}."
        )?;
        if !complete {
            writeln!(
                f,
                "The logs are too long to read at once, so a peak before that time is not counted."
            )?;
        }
        if *events < ENOUGH_EVENTS {
            writeln!(f, "That is little to go on: run this again after a busy day.")?;
        }
        let shown = |limit: u64| if limit == 0 { "none".into() } else { limit.to_string() };
        let rows = proposals
            .iter()
            .map(|it| [it.setting.into(), shown(it.now), shown(it.proposed), it.why.clone()]);
        writeln!(f, "\n{}", table(["peak", ""], peak_rows(peaks)))?;
        writeln!(f, "\n{}", table(["setting", "now", "proposed", "why"], rows))?;
        write!(f, "\nNothing was changed. Deploy these settings, or try some of them at once:")?;
        for it in proposals {
            let subject = match it.setting {
                "MAX_DETACHED" => "fleet",
                "MAX_DETACHED_PER_TENANT" if it.proposed != it.now => "per-tenant",
                "WORKER_CONCURRENCY" => "workers",
                _ => continue,
            };
            write!(f, "\n  tidegate limit set {subject} {}", it.proposed)?;
        }
        Ok(())
    }
}
