//! `tidegate status`

use std::fmt;
use std::io::IsTerminal;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use tidegate::Tenant;
use tidegate::internal::ops::{Activity, Deployment, Dispatch, Limits, Status};

use crate::output::{Format, age, log_query, rate_use, say, table};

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

fn activity_row(name: impl fmt::Display, activity: Activity, is_paused: bool) -> [String; 4] {
    let held = activity.held_ms.map(|it| format!("held for {}", age(Duration::from_millis(it))));
    let slowed = activity.window.map(|it| format!("slowed to {it} at once"));
    let states = is_paused.then(|| "paused".to_owned()).into_iter().chain(held.or(slowed));
    [
        name.to_string(),
        activity.running.to_string(),
        activity.waiting.to_string(),
        Vec::from_iter(states).join(", "),
    ]
}

impl Report {
    /// A tenant that is held or paused is shown however little it has in flight.
    fn write_activity(&self, f: &mut fmt::Formatter<'_>, fleet: Activity) -> fmt::Result {
        let status = &self.status;
        let mut tenants =
            Vec::from_iter(status.tenants.iter().filter_map(|it| Some((it, it.activity?))));
        tenants.sort_by_key(|(it, activity)| !activity.held && it.paused != Some(true));
        let tenants = tenants
            .iter()
            .take(TENANTS_SHOWN)
            .map(|(it, activity)| activity_row(&it.tenant, *activity, it.paused == Some(true)));
        let mut fleet = activity_row("fleet", fleet, status.paused);
        fleet[1] += &format!(" of {}", status.workers);
        write!(
            f,
            "\n\n{}",
            table(["for", "running", "waiting", "state"], [fleet].into_iter().chain(tenants))
        )
    }

    fn write_pauses(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let status = &self.status;
        let fleet = status.paused.then_some(None).into_iter();
        for whom in fleet.chain(status.paused_tenants.iter().map(Some)).take(TENANTS_SHOWN) {
            write!(f, "\n{} is paused.", whom.map_or("Every run".into(), Tenant::to_string))?;
            if let Some(left) = status.first_expiry_ms(whom).map(Duration::from_millis) {
                write!(
                    f,
                    " The oldest event expires into the dead-letter queue in {}.",
                    age(left)
                )?;
            }
        }
        Ok(())
    }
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
        self.write_pauses(f)?;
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
        status.activity.into_iter().try_for_each(|fleet| self.write_activity(f, fleet))?;
        if status.tenants.len() > TENANTS_SHOWN {
            write!(
                f,
                "\nand {} more tenants, which --json lists",
                status.tenants.len() - TENANTS_SHOWN
            )?;
        }
        if !status.rates.is_empty() {
            let rates = status
                .rates
                .iter()
                .take(TENANTS_SHOWN)
                .map(|it| [it.tenant.to_string(), rate_use(it)]);
            write!(f, "\n\n{}", table(["tenant", "rate"], rates))?;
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
