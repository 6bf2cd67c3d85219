//! `tidegate dlq`

mod listing;
mod replay;
mod selection;
mod walk;

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::join_all;
use futures::{StreamExt, stream};
use listing::Listing;
use replay::Replayer;
use selection::{Row, Selection};
use serde::Serialize;
use tidegate::internal::{DeadLetters, Letter, parse_duration};
use tokio_util::sync::CancellationToken;
use walk::Walk;

use crate::deployment::Deployment;
use crate::interrupts::Interrupts;
use crate::output::{Format, plain, tell};

const NOT_SEEN: &str =
    "another command has them hidden, or SQS's count lags: try again in a minute";

#[derive(clap::Subcommand)]
pub enum Command {
    /// List dead letters
    List(Selection),
    /// Show dead letters in full
    Show {
        #[command(flatten)]
        selection: Selection,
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
    selection: Selection,
    /// List what would be taken, and change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Serialize)]
struct Report {
    action: &'static str,
    done: u64,
    /// How many are still on the queue, for each cause.
    left: BTreeMap<String, u64>,
}

/// What every subcommand needs to go through the queue.
struct Pass<'a> {
    deployment: &'a Deployment,
    dead_letters: &'a DeadLetters,
    interrupted: CancellationToken,
    format: Format,
}

pub async fn run(deployment: &Deployment, command: Command, format: Format) -> Result<()> {
    let dead_letters = &DeadLetters::new(deployment.backend.clone(), deployment.settings.clone());
    let pass =
        Pass { deployment, dead_letters, interrupted: Interrupts::listen()?.into_token(), format };
    if let Command::Show { selection, .. }
    | Command::Replay { removal: Removal { selection, .. }, .. }
    | Command::Drop(Removal { selection, .. }) = &command
    {
        ensure!(
            selection.is_given(),
            "say which letters: give ids, a filter such as --tenant, or --all"
        );
    }
    match command {
        Command::List(selection) => pass.list(&selection).await,
        Command::Show { selection, body } => pass.show(&selection, body).await,
        Command::Replay { removal, .. } | Command::Drop(removal) if removal.dry_run => {
            eprintln!("A dry run: these would be taken, and nothing is changed.");
            pass.list(&removal.selection).await
        }
        Command::Replay { removal, wait } => {
            let replayer = Replayer::new(dead_letters, wait, pass.interrupted.clone());
            let replay = async |letter: &Letter| {
                if replayer.has_replayed(letter) {
                    return Ok(false);
                }
                replayer
                    .replay(letter)
                    .await
                    .map(|()| true)
                    .map_err(|why| format!("{why}: {}", replay::mend(&why)))
            };
            pass.remove("replayed", &removal.selection, replay).await
        }
        Command::Drop(removal) => {
            let drop = async |letter: &Letter| {
                dead_letters
                    .remove(&letter.message.receipt)
                    .await
                    .map(|()| true)
                    .map_err(|why| format!("{why}: run this again"))
            };
            pass.remove("dropped", &removal.selection, drop).await
        }
    }
}

impl Pass<'_> {
    async fn list(&self, selection: &Selection) -> Result<()> {
        if let not_seen @ 1.. = self.print(selection, |listing, row, _| listing.add(row)).await? {
            tell(format_args!("{not_seen} more were not seen, because {NOT_SEEN}"));
        }
        Ok(())
    }

    /// This may be someone's only copy of the letters, so to miss one is a failure.
    async fn show(&self, selection: &Selection, with_body: bool) -> Result<()> {
        let not_seen = self
            .print(selection, |listing, row, letter| listing.add_in_full(row, letter, with_body))
            .await?;
        ensure!(
            not_seen == 0 || !selection.ids.is_empty(),
            "{not_seen} more were not seen, because {NOT_SEEN}"
        );
        Ok(())
    }

    /// Gives how many it did not get to see.
    async fn print(
        &self,
        selection: &Selection,
        add: impl Fn(&mut Listing, &Row, &Letter) -> Result<()>,
    ) -> Result<u64> {
        let mut listing = Listing::new(self.format);
        let print = async |walk: &mut Walk<'_>, batch: &[(Row, Letter)]| {
            walk.bar.suspend(|| {
                batch.iter().try_for_each(|(row, letter)| add(&mut listing, row, letter))
            })
        };
        let walked = self.each_batch(selection, print).await;
        listing.end()?;
        walked
    }

    /// `take` gives whether it removed the letter, or why it could not.
    async fn remove(
        &self,
        action: &'static str,
        selection: &Selection,
        take: impl AsyncFn(&Letter) -> Result<bool, String>,
    ) -> Result<()> {
        let mut report = Report { action, done: 0, left: BTreeMap::new() };
        let take_all = async |walk: &mut Walk<'_>, batch: &[(Row, Letter)]| {
            let mut letters = Vec::from_iter(batch.iter().map(|(_, letter)| letter));
            letters.sort_by_key(|letter| {
                (conversation(letter), letter.envelope.as_ref().ok().map(|it| it.admitted_at))
            });
            // Conversations go at once, and each one's letters in order.
            let threads = letters.chunk_by(|one, next| {
                conversation(one).is_some() && conversation(one) == conversation(next)
            });
            let takes = threads
                .map(|thread| stream::iter(thread).then(|letter| take(letter)).collect::<Vec<_>>());
            let results = walk.holding(&letters, join_all(takes)).await;
            for (letter, result) in letters.iter().zip(results.concat()) {
                match result {
                    Ok(true) => {
                        walk.forget(letter);
                        report.done += 1;
                    }
                    Ok(false) => {}
                    Err(cause) => *report.left.entry(cause).or_default() += 1,
                }
            }
            walk.bar.set_message(format!("{} {action}", report.done));
            Ok(())
        };
        let walked = self.each_batch(selection, take_all).await;
        if let Ok(not_seen @ 1..) = walked {
            report.left.insert(NOT_SEEN.into(), not_seen);
        }
        self.format.print(&report).and(walked)?;
        let left = Vec::from_iter(
            report
                .left
                .iter()
                .map(|(cause, count)| format!("{count} left, because {}", plain(cause))),
        );
        ensure!(left.is_empty(), "{}", left.join("\n"));
        Ok(())
    }

    /// However it ends, the letters that are left are put back. Gives how many it did not get to see.
    async fn each_batch(
        &self,
        selection: &Selection,
        mut visit: impl AsyncFnMut(&mut Walk<'_>, &[(Row, Letter)]) -> Result<()>,
    ) -> Result<u64> {
        let mut walk = Walk::begin(self.deployment, self.dead_letters).await?;
        let mut unfound = selection.ids.clone();
        let walked = async {
            while let batch = walk.next().await?
                && !batch.is_empty()
            {
                let rows = batch
                    .into_iter()
                    .map(|letter| (Row::of(&letter, self.deployment.backend.now()), letter));
                let selected = Vec::from_iter(rows.filter(|(row, _)| selection.matches(row)));
                unfound.retain(|id| !selected.iter().any(|(row, _)| row.is_named(id)));
                visit(&mut walk, &selected).await?;
                ensure!(
                    !self.interrupted.is_cancelled(),
                    "interrupted; the rest are still on the queue"
                );
            }
            Ok(walk.missed())
        }
        .await;
        walk.end().await;
        let not_seen = walked?;
        ensure!(
            unfound.is_empty(),
            "no letter matches {}: `tidegate dlq list` shows their ids",
            plain(&unfound.join(", "))
        );
        Ok(not_seen)
    }
}

fn conversation(letter: &Letter) -> Option<&str> {
    letter.envelope.as_ref().ok()?.event.conversation.as_deref()
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}.", self.done, self.action)
    }
}
