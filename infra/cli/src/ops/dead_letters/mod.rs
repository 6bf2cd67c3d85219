//! Listing, replaying and dropping dead letters. Each is one pass over the queue, which reports to
//! an [`Observer`] as it goes, so that a long queue needs no more memory than a short one.

mod letter;
mod names;
mod pass;
mod queue;
mod replay;

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use futures::future::join_all;
pub use letter::{Letter, LetterSummary, Selection};
use names::Names;
use pass::Pass;
pub use queue::{DeadLetters, Obstacle};
use replay::Replayer;
use tidegate_runtime::ports::{Backend, Queue};

use super::{Deployment, OperationError, failed};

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

    /// Is given each letter that has been replayed or dropped.
    fn removed(&self, _: &Letter) {}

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
    /// Those that are the start of several events' ids, or may be. Nothing was taken for them.
    pub ambiguous_ids: Vec<String>,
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
        let (mut report, mut taken) = (PassReport::default(), HashSet::new());
        let visits = async {
            let mut names = Names::read(&selection.ids).map_err(OperationError::Invalid)?;
            let mut missing = selection.letters.clone();
            let mut choose = |summary: &LetterSummary, letter: &Letter| {
                let is_chosen = selection.matches(summary) && names.note(summary, letter);
                taken.extend((is_chosen && !selection.ids.is_empty()).then(|| summary.id.clone()));
                is_chosen
            };
            self.visit(&mut choose, &mut missing, action, observer, &mut report).await?;
            report.unmatched_ids.extend(missing.into_iter().flatten());

            let saw_enough = report.not_seen == 0 || matches!(action, Action::List);
            let rest = &names.resolve(&mut report, saw_enough) - &taken;
            if !rest.is_empty() {
                let mut missing = Some(rest.clone());
                let mut choose = |summary: &LetterSummary, _: &Letter| rest.contains(&summary.id);
                self.visit(&mut choose, &mut missing, action, observer, &mut report).await?;
                report.unmatched_ids.extend(missing.into_iter().flatten());
            }
            Ok(())
        };
        let cut_short = visits.await.err();
        PassReport { cut_short, ..report }
    }

    /// One pass. It takes the chosen letters out of `missing`, and ends early if that empties.
    async fn visit(
        &self,
        choose: &mut Chooser<'_>,
        missing: &mut Option<HashSet<String>>,
        action: Action,
        observer: &dyn Observer,
        report: &mut PassReport,
    ) -> Result<(), CutShort> {
        let expected = self.depth(Queue::DeadLetters).await?.total();
        let queue = &DeadLetters::new(self.backend.clone(), self.settings.clone());
        let (pass, replayer) =
            (Pass::new(queue, expected, observer), Replayer::new(queue, observer));
        let mut visit = Visit { pass, queue, action, replayer, observer, report };
        let ended = visit.all(choose, missing, &self.backend).await;
        let Visit { pass, report, .. } = visit;
        let has_all = missing.as_ref().is_some_and(HashSet::is_empty);
        (report.not_seen, report.hidden_for) =
            (if has_all { 0 } else { pass.not_seen() }, pass.hide_for);
        report.not_put_back += pass.put_back().await;
        ended
    }
}

type Chooser<'a> = dyn FnMut(&LetterSummary, &Letter) -> bool + Send + 'a;

/// Applies an action to the chosen letters of a pass.
struct Visit<'a> {
    pass: Pass<'a>,
    queue: &'a DeadLetters,
    action: Action,
    replayer: Replayer<'a>,
    observer: &'a dyn Observer,
    report: &'a mut PassReport,
}

impl Visit<'_> {
    async fn all(
        &mut self,
        choose: &mut Chooser<'_>,
        missing: &mut Option<HashSet<String>>,
        backend: &Backend,
    ) -> Result<(), CutShort> {
        while !missing.as_ref().is_some_and(HashSet::is_empty)
            && let mut batch =
                self.pass.next().await.map_err(failed("cannot read the dead-letter queue"))?
            && !batch.is_empty()
        {
            batch.retain(|letter| {
                let summary = letter.summary(backend.now());
                let is_chosen = choose(&summary, letter);
                if is_chosen {
                    missing.iter_mut().for_each(|ids| _ = ids.remove(&summary.id));
                    self.observer.letter(&summary, letter);
                }
                is_chosen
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
            let result = match self.action {
                Action::List => Ok(false),
                Action::Replay { .. } if self.replayer.has_replayed(letter) => Ok(false),
                Action::Replay { wait } => self.replayer.replay(letter, wait).await.map(|()| true),
                Action::Drop => {
                    let removed = self.queue.remove(&letter.message.receipt).await;
                    removed.map(|()| true).map_err(Obstacle::NotRemoved)
                }
            };
            if result == Ok(true) {
                self.observer.removed(letter);
            }
            results.push(result);
        }
        results
    }
}
