//! `tidegate dlq`

mod filters;
mod find;
mod listing;
mod terminal;

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use anyhow::{Result, ensure};
use filters::Filters;
pub use find::find;
use serde::Serialize;
use terminal::{Terminal, View};
use tidegate_runtime::model::Refusal;
use tidegate_runtime::ports::parse::parse_duration;

use crate::ops::Deployment;
use crate::ops::dead_letters::{Action, Obstacle, PassReport, Selection};
use crate::output::{Format, plain, tell};

pub const NOT_SEEN: &str =
    "they are on their way from SQS's dead-letter queue, or its count lags: try again in a minute";

#[derive(clap::Subcommand)]
pub enum Command {
    /// List dead letters
    List(Filters),
    /// Show dead letters in full
    Show {
        #[command(flatten)]
        filters: Filters,
        /// Print the request body too. It holds users' text, and can hold secrets
        #[arg(long)]
        body: bool,
    },
    /// Admit dead letters again, through the gate
    Replay {
        #[command(flatten)]
        removal: Removal,
        /// How long to wait for a slot before leaving the rest
        #[arg(long, default_value = "15s", value_name = "DURATION", value_parser = parse_duration)]
        wait: Duration,
    },
    /// Delete dead letters for good
    Drop(Removal),
}

#[derive(clap::Args)]
pub struct Removal {
    #[command(flatten)]
    filters: Filters,
    /// List what would be taken, and change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Serialize)]
struct Report {
    action: &'static str,
    done: u64,
    /// How many are still there, for each cause.
    left: BTreeMap<String, u64>,
}

pub async fn run(deployment: &Deployment, command: Command, format: Format) -> Result<()> {
    match command {
        Command::List(filters) => list(deployment, &filters.selection(), format).await,
        Command::Show { filters, body } => {
            show(deployment, &filters.require_any()?, body, format).await
        }
        Command::Replay { removal, .. } | Command::Drop(removal) if removal.dry_run => {
            let selection = removal.filters.require_any()?;
            tell("A dry run: these would be taken, and nothing is changed.");
            list(deployment, &selection, format).await
        }
        Command::Replay { removal, wait } => {
            remove(deployment, &removal.filters.require_any()?, Action::Replay { wait }, format)
                .await
        }
        Command::Drop(removal) => {
            remove(deployment, &removal.filters.require_any()?, Action::Drop, format).await
        }
    }
}

async fn list(deployment: &Deployment, selection: &Selection, format: Format) -> Result<()> {
    let mut pass = visit(deployment, selection, Action::List, View::Rows, format).await?;
    check_is_complete(&mut pass)?;
    if pass.not_seen > 0 {
        tell(format_args!("{} more were not seen, because {NOT_SEEN}", pass.not_seen));
    }
    Ok(())
}

/// This may be someone's only copy of the letters, so to miss one is a failure.
async fn show(
    deployment: &Deployment,
    selection: &Selection,
    with_body: bool,
    format: Format,
) -> Result<()> {
    let action = if with_body { Action::ListWithBodies } else { Action::List };
    let mut pass = visit(deployment, selection, action, View::InFull, format).await?;
    check_is_complete(&mut pass)?;
    let not_seen = pass.not_seen;
    ensure!(
        not_seen == 0 || !selection.ids.is_empty(),
        "{not_seen} more were not seen, because {NOT_SEEN}"
    );
    Ok(())
}

async fn remove(
    deployment: &Deployment,
    selection: &Selection,
    action: Action,
    format: Format,
) -> Result<()> {
    let done = if matches!(action, Action::Drop) { "dropped" } else { "replayed" };
    let mut pass = visit(deployment, selection, action, View::Count(done), format).await?;
    let completeness = check_is_complete(&mut pass);
    let mut left = BTreeMap::new();
    for (obstacle, count) in &pass.left {
        *left.entry(format!("{obstacle}: {}", advice(obstacle))).or_default() += count;
    }
    if completeness.is_ok() && pass.not_seen > 0 {
        left.insert(NOT_SEEN.into(), pass.not_seen);
    }
    let causes = Vec::from_iter(
        left.iter().map(|(cause, count)| format!("{count} left, because {}", plain(cause))),
    );
    format.print(&Report { action: done, done: pass.removed, left }).and(completeness)?;
    ensure!(causes.is_empty(), "{}", causes.join("\n"));
    Ok(())
}

async fn visit(
    deployment: &Deployment,
    selection: &Selection,
    action: Action,
    view: View,
    format: Format,
) -> Result<PassReport> {
    let terminal = Terminal::new(view, format)?;
    let pass = deployment.visit_dead_letters(selection, action, &terminal).await;
    let printed = terminal.end(pass.cut_short.is_none() && pass.ambiguous_ids.is_empty());

    printed.map(|()| pass)
}

fn check_is_complete(pass: &mut PassReport) -> Result<()> {
    pass.cut_short.take().map_or(Ok(()), Err)?;
    let ids = plain(&pass.ambiguous_ids.join(", "));
    ensure!(
        pass.ambiguous_ids.is_empty(),
        "{ids} may name more than one event, so none was taken for it: give more of the id"
    );
    let ids = plain(&pass.unmatched_ids.join(", "));
    ensure!(
        pass.unmatched_ids.is_empty(),
        "no letter matches {ids}: `tidegate dlq list` shows their ids"
    );
    Ok(())
}

/// What the operator can do about it.
pub fn advice(obstacle: &Obstacle) -> &'static str {
    match obstacle {
        Obstacle::Refused(
            Refusal::GlobalLimit
            | Refusal::TenantLimit
            | Refusal::FairShare
            | Refusal::PersonShare
            | Refusal::StopLimit,
        ) => "give a longer --wait, or raise the limit with `tidegate limit set`",
        Obstacle::Refused(Refusal::Closed) => "run `tidegate open` first",
        Obstacle::Refused(Refusal::Blocked) => "run `tidegate unblock` first",
        Obstacle::Unreadable => {
            "use the release that wrote it, or `tidegate dlq show --body` and `drop`"
        }
        Obstacle::TooManyReplays => "fix the handler, and send its body again with `tidegate send`",
        Obstacle::NotRemoved(_) => "run this again",
        Obstacle::Refused(_) | Obstacle::AdmittedAndNotRemoved(_) => {
            "run this again, which runs nothing twice"
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}.", self.done, self.action)
    }
}
