//! `tidegate limit`, `close`, `open`, `observe`, `block`, `unblock`, `pause` and `resume`

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use tidegate::Tenant;
use tidegate_runtime::model::Limits;
use tidegate_runtime::ports::causes;
use tidegate_runtime::store::Change;

use crate::ops::{CancelledWork, Changed, Deployment, LimitsInForce};
use crate::output::{
    Format, admission_words, age, cancelled_words, caveat_words, spinner, table, tell,
    uncancelled_words,
};

#[derive(clap::Subcommand)]
pub enum LimitCommand {
    /// Override a limit
    #[command(allow_negative_numbers = true)]
    Set {
        /// fleet, per-tenant, workers, or a tenant such as slack:T123
        subject: Subject,
        #[arg(value_parser = clap::value_parser!(u32).range(0..=i64::from(Limits::MAX)))]
        limit: u32,
    },
    /// Go back to the deployed limit
    Unset {
        /// fleet, per-tenant, workers, or a tenant such as slack:T123
        subject: Subject,
    },
    /// Show the limits in force, and where each comes from
    List,
}

#[derive(Clone)]
pub enum Subject {
    Fleet,
    PerTenant,
    Workers,
    Tenant(Tenant),
}

impl FromStr for Subject {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().to_ascii_lowercase().as_str() {
            "fleet" | "global" => Ok(Self::Fleet),
            "per-tenant" => Ok(Self::PerTenant),
            "workers" => Ok(Self::Workers),
            _ => text
                .parse()
                .map(Self::Tenant)
                .map_err(|error| format!("{error}; or write fleet, per-tenant or workers")),
        }
    }
}

impl Subject {
    fn change(self, limit: Option<u32>) -> Change {
        match self {
            Self::Fleet => Change::Global(limit),
            Self::PerTenant => Change::PerTenant(limit),
            Self::Workers => Change::Workers(limit),
            Self::Tenant(tenant) => Change::Tenant(tenant, limit),
        }
    }
}

#[derive(Serialize)]
struct Report(LimitsInForce);

#[derive(Serialize)]
struct Blocked {
    #[serde(flatten)]
    report: Report,
    /// None if that failed.
    cancelled: Option<CancelledWork>,
}

pub async fn limit(deployment: &Deployment, command: LimitCommand, format: Format) -> Result<()> {
    let change = match command {
        LimitCommand::Set { subject, limit } => subject.change(Some(limit)),
        LimitCommand::Unset { subject } => subject.change(None),
        LimitCommand::List => return format.print(&Report(deployment.limits().await?)),
    };
    report(deployment.change(change).await?, format)
}

pub async fn pause(deployment: &Deployment, tenant: Option<Tenant>, format: Format) -> Result<()> {
    let changed = deployment.change(Change::Pause(tenant.clone(), true)).await?;
    let whose = tenant.as_ref().map(|it| format!(" of {it}")).unwrap_or_default();
    announce(
        &changed,
        &format!("Paused. Within 5 seconds no run{whose} will start; those under way will finish."),
    );
    match deployment.in_flight(None).await {
        Ok(status) => {
            let (longest, first) =
                (deployment.settings.longest_wait(), status.first_expiry_ms(tenant.as_ref()));
            tell(format_args!(
                "Events are still admitted, and each is dead-lettered once it has waited {}.",
                age(longest)
            ));
            if let Some(left) = first.map(Duration::from_millis) {
                tell(format_args!("The oldest in flight reaches that in {}.", age(left)));
            }
        }
        // The pause has been made, so the command has not failed.
        Err(error) => {
            tell(format_args!("warning: cannot say when events will expire: {}", causes(&error)))
        }
    }
    format.print(&Report(changed.in_force))
}

pub async fn block(deployment: &Deployment, tenant: Tenant, format: Format) -> Result<()> {
    let changed = deployment.change(Change::Block(tenant.clone(), true)).await?;
    announce(&changed, "Blocked. Within 5 seconds its new events will be discarded.");
    let cancelling = spinner("cancelling its work");
    let cancelled = deployment.cancel_blocked(&tenant, false).await;
    drop(cancelling);
    // The block holds, so the command has not failed.
    tell(match &cancelled {
        Ok(work) => cancelled_words(*work),
        Err(error) => uncancelled_words(&tenant, error),
    });
    format.print(&Blocked { report: Report(changed.in_force), cancelled: cancelled.ok() })
}

pub async fn resume(deployment: &Deployment, tenant: Option<Tenant>, format: Format) -> Result<()> {
    let changed = deployment.change(Change::Pause(tenant, false)).await?;
    announce(&changed, "Resumed. Paused work will be back within 5 seconds.");
    format.print(&Report(changed.in_force))
}

pub fn report(changed: Changed, format: Format) -> Result<()> {
    announce(
        &changed,
        "Done. Every instance will have it within 5 seconds. What is in flight drains as it was admitted.",
    );
    format.print(&Report(changed.in_force))
}

pub fn announce(changed: &Changed, done: &str) {
    tell(if changed.had_effect { done } else { "Nothing changed: it was so already." });
    tell_of_moved_rules(changed.rules_moved);
    changed.caveat.iter().map(caveat_words).for_each(tell);
}

pub fn tell_of_moved_rules(count: usize) {
    if count > 0 {
        tell(format_args!(
            "{count} tenants' limits and blocks were moved into the schedule table. They hold as before."
        ));
    }
}

impl fmt::Display for Blocked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.report.fmt(f)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let LimitsInForce { admission, limits, blocked, paused, paused_tenants } = &self.0;
        let shown = |limit: u32| if limit == 0 { "none".into() } else { limit.to_string() };
        let limits =
            limits.iter().map(|it| [it.subject.clone(), shown(it.limit), it.source.to_string()]);
        let row = |state: &'static str| {
            move |it: &Tenant| [it.to_string(), state.into(), "override".into()]
        };
        let states =
            blocked.iter().map(row("blocked")).chain(paused_tenants.iter().map(row("paused")));
        let table = table(["for", "limit", "source"], limits.chain(states));
        let pause = if *paused { " Every run is paused." } else { "" };
        write!(f, "{}{pause}\n\n{table}", admission_words(*admission))
    }
}
