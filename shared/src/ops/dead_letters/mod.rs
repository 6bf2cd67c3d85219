//! Listing, replaying and dropping dead letters. Each is one pass over the queue, which reports to
//! an [`Observer`] as it goes, so that a long queue needs no more memory than a short one.

mod letter;
mod pass;
mod queue;
mod replay;

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;
pub use letter::{Letter, LetterSummary, Selection};
use pass::Pass;
pub use queue::{DeadLetters, Obstacle};
use replay::Replayer;

use super::failed;
use super::{Deployment, OperationError};
use crate::ports::{Backend, Queue};

/// What to do with each letter that is selected.
#[derive(Clone, Copy)]
pub enum Action {
    List,
    /// It gives up on a full gate once nothing has been admitted for `wait`.
    Replay {
        wait: Duration,
    },
    Drop,
}

pub trait Observer: Sync {
    /// Is given each selected letter, before anything is done with it.
    fn letter(&self, summary: &LetterSummary, letter: &Letter);

    fn progress(&self, progress: Progress);

    /// Asked between batches, and while a replay waits for room.
    fn should_stop(&self) -> bool;
}

#[derive(Clone, Copy)]
pub enum Progress {
    /// `of` is what the queue said that it held at the start.
    Read {
        letters: u64,
        of: u64,
    },
    Removed {
        letters: u64,
    },
    PutBack {
        letters: u64,
        of: u64,
    },
}

#[derive(Default)]
pub struct PassReport {
    /// How many were replayed or dropped.
    pub removed: u64,
    /// How many of the selected letters are still on the queue, for each cause.
    pub left: BTreeMap<Obstacle, u64>,
    /// How many the queue counted that the pass did not get: another pass has them hidden, or the
    /// count lags.
    pub not_seen: u64,
    /// The selection's ids that no letter had.
    pub unmatched_ids: Vec<String>,
    /// How many letters stay hidden, for up to `hidden_for`.
    pub not_put_back: u64,
    pub hidden_for: Duration,
    /// Set if the pass ended before the queue did.
    pub cut_short: Option<CutShort>,
}

#[derive(Debug, thiserror::Error)]
pub enum CutShort {
    #[error("interrupted; the rest are still on the queue")]
    Stopped,
    #[error(transparent)]
    Failed(#[from] OperationError),
}

impl Deployment {
    /// However the pass ends, the letters that are left are put back. If this future is dropped,
    /// they stay hidden for a while instead, so stop it through the observer.
    pub async fn visit_dead_letters(
        &self,
        selection: &Selection,
        action: Action,
        observer: &dyn Observer,
    ) -> PassReport {
        let expected = match self.depth(Queue::DeadLetters).await {
            Ok(depth) => depth.total(),
            Err(error) => {
                return PassReport { cut_short: Some(error.into()), ..PassReport::default() };
            }
        };
        let queue = &DeadLetters::new(self.backend.clone(), self.settings.clone());
        let mut visit = Visit {
            pass: Pass::new(queue, expected, observer),
            queue,
            action,
            replayer: Replayer::new(queue, observer),
            observer,
            report: PassReport { unmatched_ids: selection.ids.clone(), ..PassReport::default() },
        };
        let cut_short = visit.all(selection, &self.backend).await.err();
        let Visit { pass, report, .. } = visit;
        let (not_seen, hidden_for) = (pass.not_seen(), pass.hide_for);
        let not_put_back = pass.put_back().await;
        PassReport { not_seen, hidden_for, not_put_back, cut_short, ..report }
    }
}

/// Applies an action to the selected letters of a pass.
struct Visit<'a> {
    pass: Pass<'a>,
    queue: &'a DeadLetters,
    action: Action,
    replayer: Replayer<'a>,
    observer: &'a dyn Observer,
    report: PassReport,
}

impl Visit<'_> {
    async fn all(&mut self, selection: &Selection, backend: &Backend) -> Result<(), CutShort> {
        while let mut batch =
            self.pass.next().await.map_err(failed("cannot read the dead-letter queue"))?
            && !batch.is_empty()
        {
            batch.retain(|letter| {
                let summary = letter.summary(backend.now());
                let is_selected = selection.matches(&summary);
                if is_selected {
                    self.report.unmatched_ids.retain(|id| !summary.is_named(id));
                    self.observer.letter(&summary, letter);
                }
                is_selected
            });
            self.take(batch).await;
            if self.observer.should_stop() {
                return Err(CutShort::Stopped);
            }
        }
        Ok(())
    }

    /// Conversations go at once, and each one's letters in the order in which they were admitted.
    async fn take(&mut self, mut letters: Vec<Letter>) {
        letters.sort_by_cached_key(|it| {
            (it.conversation().cloned(), it.envelope.as_ref().ok().map(|it| it.admitted_at))
        });
        let threads = letters.chunk_by(|one, next| {
            one.conversation().is_some() && one.conversation() == next.conversation()
        });
        let takes = Vec::from_iter(threads.map(|thread| self.take_in_order(thread)));
        let results = self.pass.keep_hidden(&letters, join_all(takes)).await;
        for (letter, result) in letters.iter().zip(results.into_iter().flatten()) {
            match result {
                Ok(true) => {
                    self.pass.forget(letter);
                    self.report.removed += 1;
                }
                Ok(false) => {}
                Err(obstacle) => *self.report.left.entry(obstacle).or_default() += 1,
            }
        }
        self.observer.progress(Progress::Removed { letters: self.report.removed });
    }

    /// For each letter, whether it has left the queue.
    async fn take_in_order(&self, letters: &[Letter]) -> Vec<Result<bool, Obstacle>> {
        let mut results = Vec::new();
        for letter in letters {
            results.push(match self.action {
                Action::List => Ok(false),
                Action::Replay { .. } if self.replayer.has_replayed(letter) => Ok(false),
                Action::Replay { wait } => self.replayer.replay(letter, wait).await.map(|()| true),
                Action::Drop => {
                    let removed = self.queue.remove(&letter.message.receipt).await;
                    removed.map(|()| true).map_err(Obstacle::NotRemoved)
                }
            });
        }
        results
    }
}
