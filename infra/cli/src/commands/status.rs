//! `tidegate status`

use std::fmt;
use std::io::IsTerminal;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use tidegate::Tenant;
use tidegate::internal::ops::{Deployment, Dispatch, Limits, Status};

use crate::output::{Format, age, log_query, say, table};

const BUSIEST_TENANTS: &str =
    r#"filter ispresent(status) | stats count() as deliveries by tenant | sort deliveries desc"#;
const TENANTS_SHOWN: usize = 10;
const BAR_WIDTH: u64 = 24;
const WATCH_INTERVAL: Duration = Duration::from_secs(2);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(clap::Args)]
pub struct Options {
    /// Show it again every two seconds, until interrupted
    #[arg(long)]
    watch: bool,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    status: Status,
    /// For when the logs must say who is busy.
    #[serde(skip_serializing_if = "Option::is_none")]
    log_query: Option<String>,
}

pub async fn run(deployment: &Deployment, options: Options, format: Format) -> Result<()> {
    if !options.watch {
        return format.print(&report(deployment).await?);
    }
    loop {
        let status = report(deployment).await;
        if !format.json {
            let clear = if std::io::stdout().is_terminal() { CLEAR_SCREEN } else { "\n" };
            say(format_args!("{clear}{}", deployment.backend.now()))?;
        }
        match status {
            Ok(status) => format.print(&status)?,
            // Trouble is when someone is watching.
            Err(error) => eprintln!("error: {error:#}"),
        }
        tokio::time::sleep(WATCH_INTERVAL).await;
    }
}

async fn report(deployment: &Deployment) -> Result<Report> {
    let status = deployment.status().await?;
    let log_query = (!status.counts_every_tenant).then(|| log_query(deployment, BUSIEST_TENANTS));
    Ok(Report { status, log_query })
}

fn gauge(name: impl fmt::Display, used: u64, limit: Option<u32>) -> [String; 3] {
    let Some(limit) = limit.map(u64::from) else {
        return [name.to_string(), used.to_string(), String::new()];
    };
    let filled = (used * BAR_WIDTH).div_ceil(limit.max(1)).min(BAR_WIDTH) as usize;
    let bar = "█".repeat(filled) + &"░".repeat(BAR_WIDTH as usize - filled);
    [name.to_string(), format!("{used} of {limit}"), bar]
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let status = &self.status;
        write!(f, "Admission is {}.", status.admission)?;
        if status.dispatch == Dispatch::Sync {
            write!(f, " Dispatch is sync, so the limits are not in use.")?;
        }
        if let Some(oldest) = status.oldest_ticket_ms {
            write!(f, " The oldest ticket is {} old.", age(Duration::from_millis(oldest)))?;
        }
        let mut gauges = vec![gauge("fleet", status.in_flight, Some(status.limit))];
        gauges.extend(
            (status.stops_in_flight > 0)
                .then(|| gauge("stops", status.stops_in_flight, Some(Limits::STOPS))),
        );
        gauges.extend(
            status
                .tenants
                .iter()
                .take(TENANTS_SHOWN)
                .map(|it| gauge(&it.tenant, it.in_flight, it.limit)),
        );
        write!(f, "\n\n{}", table(["counter", "in flight", ""], gauges))?;
        if status.tenants.len() > TENANTS_SHOWN {
            write!(
                f,
                "\nand {} more tenants, which --json lists",
                status.tenants.len() - TENANTS_SHOWN
            )?;
        }
        let depths = status
            .queues
            .iter()
            .map(|(name, it)| [name.clone(), it.waiting.to_string(), it.hidden.to_string()]);
        write!(f, "\n\n{}", table(["queue", "waiting", "taken"], depths))?;
        if !status.blocked.is_empty() {
            write!(
                f,
                "\n\nBlocked: {}",
                Vec::from_iter(status.blocked.iter().map(Tenant::to_string)).join(", ")
            )?;
        }
        self.log_query.iter().try_for_each(|query| {
            write!(
                f,
                "\n\nTenants with no ceiling are not counted. To see the busiest, look {query}"
            )
        })
    }
}
