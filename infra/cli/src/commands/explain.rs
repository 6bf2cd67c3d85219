//! `tidegate explain`

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use tidegate_runtime::ports::parse::parse_duration;

use super::dlq;
use crate::ops::dead_letters::LetterSummary;
use crate::ops::{Deployment, EventHistory, EventQuery, Explanation, RateUse, TurnedAway};
use crate::output::{Format, age, budget_use, customer_name, log_query, plain, rate_use, spinner};

const NO_RECORD: &str = "It may have:
  - come moments ago, since a deployed stack's logs take some seconds to show it;
  - come earlier than that, and never reached a worker: give a longer --since;
  - gone to the dead letters without running: try `tidegate dlq show` with the same name;
  - never been delivered, or been refused for its signature;
  - ended over 45 days ago.";

#[derive(clap::Args)]
pub struct Options {
    /// Any id that a command prints or its start, X-Tidegate-Event, a Slack permalink, a GitHub URL, or the platform's id for a delivery
    #[arg(value_name = "EVENT")]
    what: String,
    /// How far back to search the logs for an event that no worker has taken
    #[arg(long, default_value = "24h", value_name = "DURATION", value_parser = parse_duration)]
    since: Duration,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    explanation: Explanation,
    /// Those that have this id, if nothing else does.
    letters: Vec<LetterSummary>,
    /// The requests that have this id, if no event does.
    turned_away: Vec<TurnedAway>,
    /// Those of the records' tenants.
    rates: Vec<RateUse>,
    log_query: String,
    #[serde(skip)]
    since: Duration,
}

pub async fn run(deployment: &Deployment, options: Options, format: Format) -> Result<()> {
    let (query, since): (EventQuery, _) = (options.what.parse()?, options.since);
    let searching = spinner("searching");
    let count = |searched| {
        searching.inc(searched);
        searching.set_message(format!("{} records searched", searching.position()));
    };
    let explanation = deployment.explain(&query, since, count).await?;
    drop(searching);
    // A letter may have no record, and outlast its log lines.
    let is_a_letters_id = query.id().chars().all(|it| it.is_ascii_hexdigit() || it == '-');
    let letters = match explanation.records.is_empty() && is_a_letters_id {
        true => dlq::find(deployment, query.id()).await?,
        false => Vec::new(),
    };
    let turned_away = match (&query, explanation.records.is_empty()) {
        (EventQuery::Part(_), true) => deployment.turned_away(&query, since).await,
        _ => Vec::new(),
    };
    let (id, source_id) = (json!(query.id()), json!(query.as_source_id()));
    let filter = format!(
        "filter event like {id} or source_id in [{id}, {source_id}] or ticket = {id} | sort @timestamp asc"
    );
    let tenants =
        BTreeSet::from_iter(explanation.records.iter().filter_map(|it| it.event.tenant()));
    let rates = deployment.rates_of(tenants).await?;
    format.print(&Report {
        explanation,
        letters,
        turned_away,
        rates,
        log_query: log_query(deployment, &filter),
        since,
    })
}

fn write_history(f: &mut fmt::Formatter<'_>, history: &EventHistory) -> fmt::Result {
    writeln!(f, "{}", plain(history.event.as_str()))?;
    for (name, value) in [
        ("person", history.person.clone()),
        ("state", Some(history.state.clone())),
        ("waiting for", history.waiting_for.clone()),
        ("attempts", Some(history.attempts.to_string())),
        ("last error", history.last_error.clone()),
        ("ran with", history.batched_into.as_ref().map(ToString::to_string)),
    ] {
        value.iter().try_for_each(|value| writeln!(f, "  {name:<11}  {}", plain(value)))?;
    }
    for budget in &history.budgets {
        let whose = match budget.budget {
            "event_spend" => "the event".into(),
            "person_spend" => "its person".into(),
            _ => customer_name(&budget.customer, &budget.tenant),
        };
        writeln!(f, "  {:<11}  {whose}: {}", "spend", budget_use(budget))?;
    }
    writeln!(f)?;
    for step in &history.timeline {
        writeln!(f, "  {}  {}", step.timestamp, plain(&step.what))?;
    }
    if history.timeline.is_empty() { Ok(()) } else { writeln!(f) }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Explanation { records, caveat }, letters) = (&self.explanation, &self.letters);
        records.iter().try_for_each(|history| write_history(f, history))?;
        for it in &self.rates {
            writeln!(
                f,
                "{}\n  rate         {}\n",
                customer_name(&it.customer, &it.tenant),
                rate_use(it)
            )?;
        }
        for letter in letters {
            let (id, reason) = (plain(&letter.id), letter.reason);
            writeln!(
                f,
                "It is a dead letter ({reason}) that never ran: `tidegate dlq show {id}`.\n"
            )?;
        }
        for TurnedAway { timestamp, why, .. } in &self.turned_away {
            writeln!(
                f,
                "It was turned away at {timestamp}: {}.\n",
                plain(why.as_deref().unwrap_or_default())
            )?;
        }
        if records.is_empty() && letters.is_empty() && self.turned_away.is_empty() {
            writeln!(
                f,
                "There is no record, and nothing in the last {} of the logs. {NO_RECORD}\n",
                age(self.since)
            )?;
        }
        // The timeline has all that the logs would tell, unless something went wrong.
        if caveat.is_some() || records.is_empty() {
            caveat.iter().try_for_each(|caveat| writeln!(f, "Note: {}.", plain(caveat)))?;
            write!(f, "For its log lines, look {}", plain(&self.log_query))?;
        }
        Ok(())
    }
}
