//! `tidegate cancel`

use std::fmt;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use tidegate::Tenant;
use tidegate_runtime::model::EventId;
use tidegate_runtime::ports::parse::parse_duration;

use super::consent::Consent;
use crate::ops::{CancelledWork, Deployment};
use crate::output::{Format, cancelled_words, plain, spinner};

#[derive(clap::Args)]
pub struct Options {
    /// Any name that `explain` takes
    #[arg(value_name = "EVENT", required_unless_present = "tenant", conflicts_with = "tenant")]
    what: Option<String>,
    /// All of this tenant's work, such as slack:T123. Its new events are still admitted
    #[arg(long)]
    tenant: Option<Tenant>,
    /// How far back to search the logs for an event that no worker has taken
    #[arg(long, default_value = "24h", value_name = "DURATION", value_parser = parse_duration)]
    since: Duration,
    #[command(flatten)]
    consent: Consent,
}

#[derive(Default, Serialize)]
struct Report {
    tenant: Option<Tenant>,
    event: Option<EventId>,
    /// The outcome that the event had already.
    ended: Option<String>,
    cancelled: CancelledWork,
}

pub async fn run(deployment: &Deployment, options: Options, format: Format) -> Result<()> {
    let Options { what, tenant, since, consent } = options;
    if let Some(tenant) = tenant {
        consent.ask(&format!("Cancel all that {tenant} has running, waiting and parked?"))?;
        let cancelled = deployment.cancel_tenant(&tenant).await?;
        return format.print(&Report { tenant: Some(tenant), cancelled, ..Report::default() });
    }
    let searching = spinner("searching");
    let target = deployment.target(&what.unwrap_or_default().parse()?, since).await?;
    drop(searching);
    let mut cancelled = CancelledWork::default();
    if target.ended.is_none() {
        consent.ask(&format!("Cancel {} ({})?", plain(target.event.as_str()), target.state))?;
        cancelled = deployment.cancel_event(&target).await?;
    }
    let (tenant, event) = (target.event.tenant(), Some(target.event));
    format.print(&Report { tenant, event, ended: target.ended, cancelled })
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(event) = &self.event else { return f.write_str(&cancelled_words(self.cancelled)) };
        let event = plain(event.as_str());
        match (&self.ended, self.cancelled) {
            (Some(outcome), _) => {
                write!(f, "{event} has already ended as {}, so nothing changed.", plain(outcome))
            }
            (_, CancelledWork { waiting: 0, running: 0, parked: 0 }) => {
                write!(f, "{event} ended before it could be cancelled.")
            }
            (_, CancelledWork { running: 0, .. }) => write!(f, "Cancelled {event}."),
            _ => write!(f, "Cancelled {event}. Its run ends once the app has heard of it."),
        }
    }
}
