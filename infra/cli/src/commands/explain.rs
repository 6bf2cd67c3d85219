//! `tidegate explain`

use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use aws_sdk_dynamodb::types::AttributeValue;
use serde::Serialize;
use serde_json::json;
use tidegate::Tenant;
use tidegate::internal::{Item, Record, Timestamp};
use url::Url;

use crate::deployment::Deployment;
use crate::output::{Format, plain, progress};

/// Less than this would match a good part of the table.
const SHORTEST_ID: usize = 6;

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
    records: Vec<Story>,
    log_query: String,
}

#[derive(Serialize)]
struct Story {
    event: String,
    /// None while it is unfinished.
    outcome: Option<&'static str>,
    state: String,
    attempts: u32,
    last_error: Option<String>,
    rejected_deliveries: usize,
}

pub async fn run(deployment: &Deployment, options: Options, format: Format) -> Result<()> {
    let what = options.what.trim().trim_matches(['<', '>']);
    let is_whole_id =
        what.split_once('/').is_some_and(|(tenant, _)| tenant.parse::<Tenant>().is_ok());
    let (needle, items) = if is_whole_id {
        let (backend, key) = (&deployment.backend, Record::key(what));
        let item = backend.persist(deployment.deadline(), || backend.events.get(&key)).await;
        (what.to_owned(), vec![item.context("cannot read the events table")?])
    } else {
        let needle = if what.starts_with("http") { message_at(what)? } else { what.to_owned() };
        ensure!(needle.len() >= SHORTEST_ID, "{what:?} is too short to be an id");
        let items = search(deployment, &needle).await?;
        (needle, items)
    };
    let now = deployment.backend.now();
    let mut records = Vec::from_iter(items.iter().filter_map(|item| Story::of(item, now)));
    records.sort_by(|one, other| one.event.cmp(&other.event));
    let needle = json!(needle);
    let log_query = deployment.log_query(&format!(
        "filter event like {needle} or source_id = {needle} | sort @timestamp asc"
    ));
    format.print(&Explanation { records, log_query })
}

/// The `<channel>/<ts>` that ends the id of the message that a permalink points to.
fn message_at(permalink: &str) -> Result<String> {
    let url = Url::parse(permalink).context("that is not a URL")?;
    let segments = Vec::from_iter(url.path().split('/').filter(|it| !it.is_empty()));
    if let ["archives", channel, message] = segments[..]
        && let Some(digits) = message.strip_prefix('p')
        && digits.len() > 6
        && digits.bytes().all(|it| it.is_ascii_digit())
    {
        let (seconds, fraction) = digits.split_at(digits.len() - 6);
        return Ok(format!("{}/{seconds}.{fraction}", channel.to_ascii_uppercase()));
    }
    bail!(
        "that is not a message's permalink: use Slack's \"Copy link\", which ends /archives/<channel>/p<digits>"
    )
}

/// Reads the whole table. An index would be quicker, and would double every event's writes.
async fn search(deployment: &Deployment, needle: &str) -> Result<Vec<Item>> {
    let scan = deployment
        .aws
        .dynamodb()
        .scan()
        .table_name(&deployment.resources.events_table)
        .filter_expression("contains(pk, :id) OR contains(pk, :lower) OR source_id = :id")
        .expression_attribute_values(":id", AttributeValue::S(needle.to_owned()))
        .expression_attribute_values(":lower", AttributeValue::S(needle.to_ascii_lowercase()));
    let (bar, mut items, mut start) = (progress("records searched", 0), Vec::new(), None);
    loop {
        let page =
            || async { Ok(scan.clone().set_exclusive_start_key(start.clone()).send().await?) };
        let page = deployment
            .backend
            .persist(deployment.deadline(), page)
            .await
            .context("cannot search the events table")?;
        bar.inc_length(page.scanned_count as u64);
        bar.inc(page.scanned_count as u64);
        items.extend(page.items.into_iter().flatten().map(Item));
        start = page.last_evaluated_key;
        if start.is_none() {
            bar.finish_and_clear();
            return Ok(items);
        }
    }
}

impl Story {
    fn of(item: &Item, now: Timestamp) -> Option<Self> {
        let (event, record) = (Record::event_id(item.key())?.to_owned(), Record::read(item));
        let outcome = record.outcome.map(<&str>::from);
        let state = match (outcome, record.owner) {
            (Some(outcome), _) => {
                format!("{outcome} at {}", record.finished_at.unwrap_or_default())
            }
            (None, None) => "answered busy, and no later delivery has reached a worker".into(),
            (None, Some(_)) if record.lease_until > now => {
                format!("running, or cut off; its lease ends at {}", record.lease_until)
            }
            (None, Some(_)) => "waiting for another attempt".into(),
        };
        let Record { attempts, last_error, revoked, .. } = record;
        Some(Self {
            event,
            outcome,
            state,
            attempts,
            last_error,
            rejected_deliveries: revoked.len(),
        })
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for story in &self.records {
            writeln!(
                f,
                "{}\n  state       {}\n  attempts    {}",
                plain(&story.event),
                story.state,
                story.attempts
            )?;
            story
                .last_error
                .iter()
                .try_for_each(|error| writeln!(f, "  last error  {}", plain(error)))?;
        }
        if self.records.is_empty() {
            writeln!(f, "{NO_RECORD}")?;
        }
        write!(f, "\nEvery delivery is logged. Look {}", plain(&self.log_query))
    }
}
