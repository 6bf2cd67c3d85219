//! `tidegate explain`

use std::collections::BTreeSet;
use std::fmt;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use tidegate::internal::ops::{Deployment, EventHistory, EventQuery, EventState, RateUse};

use crate::output::{Format, log_query, plain, progress, rate_use};

const NO_RECORD: &str =
    "There is no record. One is first written when a worker takes the event, so it may be:
  - still waiting, on a work queue or parked (`tidegate status`);
  - in the dead-letter queue, never having run (`tidegate dlq show <event id>`);
  - rejected, blocked, filtered out, the bot's own, or passed straight through;
  - never delivered, or refused for its signature;
  - over 45 days old.";

#[derive(clap::Args)]
pub struct Options {
    /// X-Tidegate-Event, Slack's event_id, a Slack permalink, or a Linear session, activity or entity id
    #[arg(value_name = "EVENT")]
    what: String,
}

#[derive(Serialize)]
struct Explanation {
    records: Vec<Shown>,
    /// Those of the records' tenants.
    rates: Vec<RateUse>,
    log_query: String,
}

#[derive(Serialize)]
struct Shown {
    event: String,
    /// None while it is unfinished.
    outcome: Option<&'static str>,
    state: String,
    attempts: u32,
    last_error: Option<String>,
    rejected_deliveries: usize,
    batched_into: Option<String>,
}

pub async fn run(deployment: &Deployment, options: Options, format: Format) -> Result<()> {
    let query: EventQuery = options.what.parse()?;
    let bar = progress("records searched", 0);
    let count = |searched| {
        bar.inc_length(searched);
        bar.inc(searched);
    };
    let found = deployment.explain(&query, count).await;
    bar.finish_and_clear();
    let id = json!(query.id());
    let filter = format!("filter event like {id} or source_id = {id} | sort @timestamp asc");
    let found = found?;
    let rates = deployment
        .rates_of(BTreeSet::from_iter(found.iter().filter_map(|it| it.event.tenant())))
        .await?;
    let records = found.into_iter().map(Shown::from).collect();
    format.print(&Explanation { records, rates, log_query: log_query(deployment, &filter) })
}

impl From<EventHistory> for Shown {
    fn from(history: EventHistory) -> Self {
        let EventHistory { event, state, attempts, last_error, rejected_deliveries, batched_into } =
            history;
        let (outcome, state) = match state {
            EventState::Ended { outcome, at } => {
                let outcome = outcome.into();
                (Some(outcome), format!("{outcome} at {at}"))
            }
            EventState::Rejected => {
                (None, "answered busy, and no later delivery has reached a worker".into())
            }
            EventState::Leased { until } => {
                (None, format!("running, or cut off; its lease ends at {until}"))
            }
            EventState::AwaitingRetry => (None, "waiting for another attempt".into()),
            EventState::Answered => (None, "answered in its burst, and waiting to end".into()),
        };
        let (event, batched_into) = (event.to_string(), batched_into.map(|it| it.to_string()));
        Self { event, outcome, state, attempts, last_error, rejected_deliveries, batched_into }
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for record in &self.records {
            writeln!(
                f,
                "{}\n  state       {}\n  attempts    {}",
                plain(&record.event),
                record.state,
                record.attempts
            )?;
            record
                .last_error
                .iter()
                .try_for_each(|error| writeln!(f, "  last error  {}", plain(error)))?;
            record
                .batched_into
                .iter()
                .try_for_each(|event| writeln!(f, "  ran with    {}", plain(event)))?;
        }
        for it in &self.rates {
            writeln!(f, "{}\n  rate        {}", it.tenant, rate_use(it))?;
        }
        if self.records.is_empty() {
            writeln!(f, "{NO_RECORD}")?;
        }
        write!(f, "\nEvery delivery is logged. Look {}", plain(&self.log_query))
    }
}
