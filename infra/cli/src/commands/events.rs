//! `tidegate events`

use std::time::Duration;

use anyhow::Result;
use tidegate::Tenant;
use tidegate_runtime::ports::causes;
use tidegate_runtime::ports::parse::parse_duration;

use crate::ops::{Deployment, EventFeed, EventFilter, EventRow};
use crate::output::{Format, age, milliseconds, plain, say, spinner, tell};

#[derive(clap::Args)]
pub struct Options {
    /// Only this tenant's, such as slack:T123
    #[arg(long, value_delimiter = ',')]
    tenant: Vec<Tenant>,
    /// Only this person's, by the platform's id, such as U123
    #[arg(long, value_name = "ID", value_delimiter = ',', value_parser = person)]
    person: Vec<String>,
    /// Only those with this outcome, such as handled, rejected, would-reject or dead-lettered
    #[arg(long, value_delimiter = ',', value_parser = EventFilter::outcome)]
    outcome: Vec<&'static str>,
    /// How far back to look
    #[arg(long, default_value = "1h", value_name = "DURATION", value_parser = parse_duration)]
    since: Duration,
    /// The most to list, of which the newest are taken
    #[arg(long, default_value_t = 1000, value_name = "N", value_parser = clap::value_parser!(u32).range(0..=100_000))]
    limit: u32,
    /// Go on printing new ones, until interrupted
    #[arg(long, short)]
    follow: bool,
}

pub async fn run(deployment: &Deployment, options: Options, format: Format) -> Result<()> {
    let Options {
        tenant: tenants,
        person: people,
        outcome: outcomes,
        since,
        limit,
        follow: follows,
    } = options;
    let reading = spinner("reading the logs");
    let (list, feed) =
        deployment.events(EventFilter { tenants, people, outcomes }, since, limit as usize).await?;
    drop(reading);
    if !format.json && (follows || !list.rows.is_empty()) {
        say(columns(
            ["time", "outcome", "wait", "run", "person", "event", "why"].map(String::from),
        ))?;
    }
    list.rows.iter().try_for_each(|row| print(row, format))?;
    match list.reached {
        Some(time) => tell(format_args!(
            "warning: the logs are too long to read at once, so nothing before {time} is listed. --tenant or --outcome reaches further back."
        )),
        None if follows => {}
        None if list.has_more => {
            tell(format_args!("These are the newest {limit}. --limit gives more."))
        }
        None if list.rows.is_empty() => {
            tell(format_args!("No events match in the last {}.", age(since)))
        }
        None => {}
    }
    if follows { follow(deployment, feed, format).await } else { Ok(()) }
}

/// Takes a mention as Slack writes it, too.
fn person(text: &str) -> Result<String, &'static str> {
    let id = text.trim().trim_start_matches(['<', '@']).trim_end_matches('>');
    let is_plain = id.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_.:%~".contains(&it));
    (is_plain && (1..=100).contains(&id.len()))
        .then(|| id.to_owned())
        .ok_or("give the platform's id for the person, such as U123")
}

async fn follow(deployment: &Deployment, mut feed: EventFeed, format: Format) -> Result<()> {
    let is_local = deployment.is_local();
    loop {
        tokio::time::sleep(Duration::from_millis(if is_local { 250 } else { 2000 })).await;
        match deployment.more_events(&mut feed).await {
            Ok(list) => {
                if let Some(time) = list.reached {
                    tell(format_args!(
                        "warning: events come faster than they can be read, so some before {time} are left out."
                    ));
                }
                list.rows.iter().try_for_each(|row| print(row, format))?;
            }
            // Trouble is when someone is watching, and the next read makes up for this one.
            Err(error) => tell(format_args!("error: {}", causes(&error))),
        }
    }
}

fn print(row: &EventRow, format: Format) -> Result<()> {
    if format.json {
        return say(serde_json::to_string(row)?);
    }
    let why = Vec::from_iter(row.reason.as_deref().into_iter().chain(row.error.as_deref()));
    say(columns([
        row.timestamp.clone(),
        row.outcome.clone(),
        milliseconds(row.wait_ms),
        milliseconds(row.run_ms),
        row.person.clone().unwrap_or("-".into()),
        row.event.as_ref().map_or("-".into(), ToString::to_string),
        why.join(": "),
    ]))
}

/// The widths are fixed, since rows that are followed come one at a time.
fn columns(cells: [String; 7]) -> String {
    let [time, outcome, wait, run, person, event, why] = cells.map(|cell| plain(&cell));
    format!("{time:<24}  {outcome:<18}  {wait:>7}  {run:>7}  {person:<11}  {event}  {why}")
        .trim_end()
        .into()
}
