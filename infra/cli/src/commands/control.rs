//! `tidegate limit`, `close`, `open`, `block` and `unblock`

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::Serialize;
use tidegate::Tenant;
use tidegate::internal::{Admission, Change, LARGEST_LIMIT, Overrides};

use crate::deployment::Deployment;
use crate::output::{Format, table, tell};

const GLANCE: Duration = Duration::from_secs(2);

#[derive(clap::Subcommand)]
pub enum LimitCommand {
    /// Override a limit
    #[command(allow_negative_numbers = true)]
    Set {
        /// fleet, per-tenant, or a tenant such as slack:T123
        subject: Subject,
        #[arg(value_parser = clap::value_parser!(u32).range(0..=i64::from(LARGEST_LIMIT)))]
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
    fn change(self, limit: Option<u32>) -> Result<Change> {
        Ok(match (self, limit) {
            (Self::Fleet, Some(0)) => {
                bail!("the fleet's limit must be positive; to admit nothing, use `tidegate close`")
            }
            (Self::Tenant(tenant), Some(0)) => bail!(
                "a tenant's limit must be positive; to run nothing, use `tidegate block {tenant}`"
            ),
            (Self::Fleet, _) => Change::Global(limit),
            (Self::PerTenant, _) => Change::PerTenant(limit),
            (Self::Tenant(tenant), _) => Change::Tenant(tenant, limit),
        })
    }
}

#[derive(Serialize)]
struct InForce {
    admission: String,
    limits: Vec<Limit>,
    blocked: Vec<Tenant>,
}

#[derive(Serialize)]
struct Limit {
    subject: String,
    limit: u32,
    source: &'static str,
}

pub async fn limit(deployment: &Deployment, command: LimitCommand, format: Format) -> Result<()> {
    match command {
        LimitCommand::Set { subject, limit } => {
            apply(deployment, subject.change(Some(limit))?, format).await
        }
        LimitCommand::Unset { subject } => apply(deployment, subject.change(None)?, format).await,
        LimitCommand::List => list(deployment, deployment.overrides().await?, format),
    }
}

/// Opening leaves no override behind unless it must, so that a later deploy can still close.
pub async fn open(deployment: &Deployment, format: Format) -> Result<()> {
    let is_deployed_closed = deployment.settings.limits.admission == Admission::Closed;
    apply(deployment, Change::Admission(is_deployed_closed.then_some(Admission::Open)), format)
        .await
}

pub async fn apply(deployment: &Deployment, change: Change, format: Format) -> Result<()> {
    let before = deployment.overrides().await?;
    let caveat = match &change {
        Change::PerTenant(Some(0)) => Some("The ceiling is now off: one tenant can take every slot. To admit nothing, use `tidegate close`.".into()),
        Change::Block(tenant, true) | Change::Tenant(tenant, Some(_)) => doubt_about(deployment, tenant).await,
        _ => None,
    };
    let applied = change.apply(&deployment.backend, deployment.deadline()).await;
    applied
        .context("cannot write the override; it needs dynamodb:UpdateItem on the counters table")?;
    let after = deployment.overrides().await?;
    if after == before {
        eprintln!("Nothing changed: it was so already.");
    } else {
        eprintln!(
            "Done. Every instance will have it within 5 seconds. What is in flight drains as it was admitted."
        );
    }
    caveat.into_iter().for_each(tell);
    list(deployment, after, format)
}

/// Tidegate keeps no list of tenants, so this goes by the id's form and by the events on record.
async fn doubt_about(deployment: &Deployment, tenant: &Tenant) -> Option<String> {
    let prefix = format!("event#{tenant}/").to_ascii_lowercase();
    let scan = || deployment.backend.events.scan(None);
    // A courtesy, so neither its failure nor its slowness may hold the change up.
    let page = deployment.backend.persist(deployment.backend.now() + GLANCE, scan).await.ok();
    let mut keys = page.iter().flat_map(|page| &page.items).map(|it| it.key().to_ascii_lowercase());
    if keys.any(|key| key.starts_with(&prefix)) {
        return None;
    }
    let is_whole_table = page.is_some_and(|page| page.next.is_none());
    let why = tenant
        .misshapen()
        .or_else(|| is_whole_table.then(|| format!("no event of {tenant} is on record")))?;
    Some(format!("warning: {why}. Check it against the `tenant` field in the logs."))
}

fn list(deployment: &Deployment, overrides: Overrides, format: Format) -> Result<()> {
    let in_force = overrides.over(&deployment.settings.limits);
    let row = |subject: &dyn fmt::Display, limit, is_live| Limit {
        subject: subject.to_string(),
        limit,
        source: if is_live { "override" } else { "deployed" },
    };
    let mut limits = vec![
        row(&"fleet", in_force.global, overrides.global.is_some()),
        row(&"per-tenant", in_force.per_tenant, overrides.per_tenant.is_some()),
    ];
    let exceptions = in_force.tenants.values();
    limits.extend(
        exceptions
            .map(|(tenant, limit)| row(tenant, *limit, overrides.tenants.contains_key(tenant))),
    );
    let blocked = overrides.blocked.into_iter().collect();
    format.print(&InForce { admission: in_force.admission.to_string(), limits, blocked })
}

impl fmt::Display for InForce {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = |limit: u32| if limit == 0 { "none".into() } else { limit.to_string() };
        let limits =
            self.limits.iter().map(|it| [it.subject.clone(), shown(it.limit), it.source.into()]);
        let blocked =
            self.blocked.iter().map(|it| [it.to_string(), "blocked".into(), "override".into()]);
        write!(
            f,
            "Admission is {}.\n\n{}",
            self.admission,
            table(["for", "limit", "source"], limits.chain(blocked))
        )
    }
}
