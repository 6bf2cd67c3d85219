//! `tidegate status`

use std::fmt;
use std::io::IsTerminal;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use tidegate::Tenant;
use tidegate_runtime::config::Dispatch;
use tidegate_runtime::model::Limits;
use tidegate_runtime::ports::causes;

use crate::ops::{
    Activity, BudgetUse, Connections, ConnectorState, ConnectorUse, Deployment, Recent,
    RecentReader, Status, Tally, Traffic,
};
use crate::output::{
    Format, admission_words, age, budget_use, customer_name, log_query, milliseconds, plain,
    rate_use, say, table, tell,
};

const BUSIEST_TENANTS: &str =
    r#"filter ispresent(status) | stats count() as deliveries by tenant | sort deliveries desc"#;
const TENANTS_SHOWN: usize = 10;
const RECENT: Duration = Duration::from_secs(300);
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
    /// None if they cannot be read.
    budgets: Option<Vec<BudgetUse>>,
    /// None if the logs cannot be read.
    recent: Option<Traffic>,
    connectors: Vec<ConnectorUse>,
    /// What is amiss with the app.
    warnings: Vec<String>,
    /// For when the logs must say who is busy.
    #[serde(skip_serializing_if = "Option::is_none")]
    log_query: Option<String>,
}

pub async fn run(deployment: &Deployment, options: Options, format: Format) -> Result<()> {
    let mut logs = (RecentReader::new(RECENT), Recent::default());
    if !options.watch {
        return format.print(&report(deployment, &mut logs).await?);
    }
    loop {
        let status = report(deployment, &mut logs).await;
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

async fn report(
    deployment: &Deployment,
    (reader, recent): &mut (RecentReader, Recent),
) -> Result<Report> {
    let (status, budgets, connections, newer) = futures::join!(
        deployment.status(),
        deployment.budgets(),
        deployment.connections(),
        reader.read(deployment)
    );
    let Connections { all: connectors, unserved } = connections?;
    let why_they_wait = |it| {
        format!(
            "no connector can take {it}'s runs, so its events wait. Run `tidegate connect` beside an app that is up"
        )
    };
    let (status, mut warnings) = (status?, Vec::from_iter(unserved.into_iter().map(why_they_wait)));
    // The rest must not need a permission that it once did without.
    let recent = match newer {
        Ok(newer) => {
            recent.add(newer);
            warnings.extend(recent.bare_acknowledgements());
            Some(recent.traffic(RECENT))
        }
        Err(error) => {
            tell(format_args!("warning: recent traffic is left out: {}", plain(&causes(&error))));
            None
        }
    };
    let budgets = budgets
        .inspect_err(|it| {
            tell(format_args!("warning: budgets are left out: {}", plain(&causes(it))))
        })
        .ok();
    let log_query = (!status.counts_every_tenant).then(|| log_query(deployment, BUSIEST_TENANTS));
    Ok(Report { status, budgets, recent, connectors, warnings, log_query })
}

fn gauge(name: impl fmt::Display, used: u64, limit: Option<u32>) -> [String; 3] {
    let Some(limit) = limit.map(u64::from) else {
        return [name.to_string(), used.to_string(), String::new()];
    };
    let filled = (used * BAR_WIDTH).div_ceil(limit.max(1)).min(BAR_WIDTH) as usize;
    let bar = "█".repeat(filled) + &"░".repeat(BAR_WIDTH as usize - filled);
    [name.to_string(), format!("{used} of {limit}"), bar]
}

fn activity_row(name: impl fmt::Display, activity: Activity, is_paused: bool) -> [String; 5] {
    let held = activity.held_ms.map(|it| format!("held for {}", age(Duration::from_millis(it))));
    let slowed = activity.brake_limit.map(|it| format!("slowed to {it} at once"));
    let states = is_paused.then(|| "paused".to_owned()).into_iter().chain(held.or(slowed));
    [
        name.to_string(),
        activity.running.to_string(),
        activity.waiting.to_string(),
        activity.oldest_wait_ms.map_or("-".into(), |it| age(Duration::from_millis(it))),
        Vec::from_iter(states).join(", "),
    ]
}

fn traffic_table(traffic: &Traffic) -> String {
    let row = |name: String, it: &Tally| {
        let rejected = match it.would_reject {
            0 => it.rejected.to_string(),
            spared => format!("{} ({spared} would be)", it.rejected),
        };
        let [median, longest] = [it.median_wait_ms, it.longest_wait_ms].map(milliseconds);
        [
            name,
            it.admitted.to_string(),
            rejected,
            it.parked.to_string(),
            it.blocked.to_string(),
            it.failed_runs.to_string(),
            median,
            longest,
        ]
    };
    let tenants =
        traffic.tenants.iter().take(TENANTS_SHOWN).map(|it| row(it.tenant.to_string(), &it.tally));
    let part = if traffic.complete { "" } else { ", in part" };
    let last = format!("last {}{part}", age(Duration::from_secs(traffic.seconds)));
    let header = [
        &*last,
        "admitted",
        "rejected",
        "parked",
        "blocked",
        "failed runs",
        "median wait",
        "longest wait",
    ];
    table(header, [row("fleet".into(), &traffic.total)].into_iter().chain(tenants))
        + &more_tenants(traffic.tenants.len())
}

/// Its first rows, or nothing if it has none.
fn section<const N: usize>(
    header: [&str; N],
    rows: impl ExactSizeIterator<Item = [String; N]>,
) -> String {
    let more = match rows.len() {
        0 => return String::new(),
        1..=TENANTS_SHOWN => "",
        _ => "\nand more, which --json lists",
    };
    format!("\n\n{}{more}", table(header, rows.take(TENANTS_SHOWN)))
}

fn more_tenants(count: usize) -> String {
    match count.saturating_sub(TENANTS_SHOWN) {
        0 => String::new(),
        more => format!("\nand {more} more tenants, which --json lists"),
    }
}

impl Report {
    /// A tenant that is held or paused is shown however little it has in flight.
    fn write_activity(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let status = &self.status;
        let mut tenants = Vec::from_iter(&status.tenants);
        tenants.sort_by_key(|it| !it.activity.held && !it.paused);
        let tenants = tenants
            .iter()
            .take(TENANTS_SHOWN)
            .map(|it| activity_row(&it.tenant, it.activity, it.paused));
        // One target's brake is not the fleet's, so the targets' are told below.
        let unbraked = Activity { held_ms: None, brake_limit: None, ..status.activity };
        let mut fleet = activity_row("fleet", unbraked, status.paused);
        fleet[1] += &format!(" of {}", status.workers);
        write!(
            f,
            "\n\n{}",
            table(
                ["for", "running", "waiting", "oldest", "state"],
                [fleet].into_iter().chain(tenants)
            )
        )?;
        let mut targets = status.brakes.iter().filter(|it| it.tenant.is_none());
        targets
            .try_for_each(|it| write!(f, "\n{}, in the {} pool: {}", it.target, it.pool, it.words))
    }

    fn write_connectors(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = |it: &ConnectorUse| {
            let state = match it.state {
                ConnectorState::Connected => "connected",
                ConnectorState::AppDown => "its app refuses connections",
                ConnectorState::Gone => "not heard from",
                ConnectorState::Stopped => "draining, or stopped",
            };
            [
                plain(&it.name),
                plain(&it.platforms.join(", ")),
                format!("{} of {}", it.room, it.concurrency),
                format!("{} ago", age(Duration::from_millis(it.last_seen_ms))),
                state.into(),
            ]
        };
        let header = ["connector", "for", "room left", "last seen", "state"];
        match &self.connectors[..] {
            [] => Ok(()),
            all => write!(f, "\n\n{}", table(header, all.iter().map(row))),
        }
    }

    fn write_people(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let people = self.status.people.iter().map(|it| {
            let person = it.person.as_deref().map_or("(not yet known)".into(), plain);
            [person, it.tenant.to_string(), it.running.to_string(), it.in_flight.to_string()]
        });
        f.write_str(&section(["person", "tenant", "running", "in flight"], people))
    }

    fn write_allowances(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let budgets = self.budgets.as_deref().unwrap_or_default().iter();
        let budgets = budgets.map(|it| [customer_name(&it.customer, &it.tenant), budget_use(it)]);
        let rates = self.status.rates.iter();
        let rates = rates.map(|it| [customer_name(&it.customer, &it.tenant), rate_use(it)]);
        f.write_str(&section(["customer", "spend"], budgets))?;
        f.write_str(&section(["customer", "rate"], rates))
    }

    fn write_pauses(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let status = &self.status;
        let fleet = status.paused.then_some(None).into_iter();
        for whom in fleet.chain(status.paused_tenants.iter().map(Some)).take(TENANTS_SHOWN) {
            write!(f, "\n{} is paused.", whom.map_or("Every run".into(), Tenant::to_string))?;
            if let Some(left) = status.first_expiry_ms(whom).map(Duration::from_millis) {
                let whose = if whom.is_some() && !status.counts_every_tenant {
                    " of any tenant"
                } else {
                    ""
                };
                write!(
                    f,
                    " The oldest event{whose} expires into the dead letters in {}.",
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
        f.write_str(admission_words(status.admission))?;
        if status.excess > 0 {
            write!(f, " {} are in flight past the limits.", status.excess)?;
        }
        if status.dispatch == Dispatch::Sync {
            write!(f, " Dispatch is sync, so the limits are not in use.")?;
        }
        if let Some(oldest) = status.oldest_ticket_ms {
            write!(f, " The oldest ticket is {} old.", age(Duration::from_millis(oldest)))?;
        }
        self.write_pauses(f)?;
        self.warnings.iter().try_for_each(|warning| write!(f, "\nWarning: {warning}."))?;
        let mut gauges = vec![gauge("fleet", status.backlog(), Some(status.limit))];
        gauges.extend(
            (status.stops_in_flight > 0)
                .then(|| gauge("stops", status.stops_in_flight, Some(Limits::STOPS))),
        );
        gauges.extend(
            status
                .tenants
                .iter()
                .take(TENANTS_SHOWN)
                .map(|it| gauge(&it.tenant, it.backlog(), it.limit)),
        );
        write!(f, "\n\n{}", table(["counter", "in flight", ""], gauges))?;
        self.write_activity(f)?;
        f.write_str(&more_tenants(status.tenants.len()))?;
        self.write_connectors(f)?;
        self.write_people(f)?;
        self.recent.iter().try_for_each(|traffic| write!(f, "\n\n{}", traffic_table(traffic)))?;
        self.write_allowances(f)?;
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
        self.log_query.iter().filter(|_| self.recent.is_none()).try_for_each(|query| {
            write!(
                f,
                "\n\nTenants with no ceiling are not counted. To see the busiest, look {query}"
            )
        })
    }
}
