//! `tidegate limit`, `close`, `open`, `block` and `unblock`

use std::fmt;
use std::str::FromStr;

use anyhow::Result;
use serde::Serialize;
use tidegate::Tenant;
use tidegate::internal::ops::{Caveat, Change, Changed, Deployment, Limits, LimitsInForce};

use crate::output::{Format, table, tell};

#[derive(clap::Subcommand)]
pub enum LimitCommand {
    /// Override a limit
    #[command(allow_negative_numbers = true)]
    Set {
        /// fleet, per-tenant, or a tenant such as slack:T123
        subject: Subject,
        #[arg(value_parser = clap::value_parser!(u32).range(0..=i64::from(Limits::MAX)))]
        limit: u32,
    },
    /// Go back to the deployed limit
    Unset {
        /// fleet, per-tenant, or a tenant such as slack:T123
        subject: Subject,
    },
    /// Show the limits in force, and where each comes from
    List,
}

#[derive(Clone)]
pub enum Subject {
    Fleet,
    PerTenant,
    Tenant(Tenant),
}

impl FromStr for Subject {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().to_ascii_lowercase().as_str() {
            "fleet" | "global" => Ok(Self::Fleet),
            "per-tenant" => Ok(Self::PerTenant),
            _ => text
                .parse()
                .map(Self::Tenant)
                .map_err(|error| format!("{error}; or write fleet or per-tenant")),
        }
    }
}

impl Subject {
    fn change(self, limit: Option<u32>) -> Change {
        match self {
            Self::Fleet => Change::Global(limit),
            Self::PerTenant => Change::PerTenant(limit),
            Self::Tenant(tenant) => Change::Tenant(tenant, limit),
        }
    }
}

#[derive(Serialize)]
struct Report(LimitsInForce);

pub async fn limit(deployment: &Deployment, command: LimitCommand, format: Format) -> Result<()> {
    let change = match command {
        LimitCommand::Set { subject, limit } => subject.change(Some(limit)),
        LimitCommand::Unset { subject } => subject.change(None),
        LimitCommand::List => return format.print(&Report(deployment.limits().await?)),
    };
    report(deployment.change(change).await?, format)
}

pub fn report(Changed { had_effect, caveat, in_force }: Changed, format: Format) -> Result<()> {
    tell(if had_effect {
        "Done. Every instance will have it within 5 seconds. What is in flight drains as it was admitted."
    } else {
        "Nothing changed: it was so already."
    });
    match caveat {
        Some(Caveat::CeilingIsOff) => tell(
            "The ceiling is now off: one tenant can take every slot. To admit nothing, use `tidegate close`.",
        ),
        Some(Caveat::UnknownTenant(why)) => {
            tell(format_args!("warning: {why}. Check it against the `tenant` field in the logs."))
        }
        None => {}
    }
    format.print(&Report(in_force))
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let LimitsInForce { admission, limits, blocked } = &self.0;
        let shown = |limit: u32| if limit == 0 { "none".into() } else { limit.to_string() };
        let limits =
            limits.iter().map(|it| [it.subject.clone(), shown(it.limit), it.source.to_string()]);
        let blocked =
            blocked.iter().map(|it| [it.to_string(), "blocked".into(), "override".into()]);
        let table = table(["for", "limit", "source"], limits.chain(blocked));
        write!(f, "Admission is {admission}.\n\n{table}")
    }
}
