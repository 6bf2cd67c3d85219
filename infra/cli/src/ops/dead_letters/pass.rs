//! One pass over the dead letters, or over those of some tenants.

use std::collections::{BTreeSet, HashSet};

use futures::{StreamExt, stream};
use tidegate_runtime::model::ConversationId;
use tidegate_runtime::ports::Queue;
use tidegate_runtime::store::{Entry, OpenShelf, Shelf, dead_letters};

use super::names::Names;
use super::replay::Replayer;
use super::{Action, CutShort, LetterSummary, Observer, Obstacle, PassReport, Progress, Selection};
use crate::ops::{Deployment, OperationError, failed};

const PAGE: usize = 100;
const CONVERSATIONS_AT_ONCE: usize = 10;

impl Deployment {
    pub async fn visit_dead_letters(
        &self,
        selection: &Selection,
        action: Action,
        observer: &dyn Observer,
    ) -> PassReport {
        let replayer = Replayer::new(self.gate(), observer);
        let (report, read) = Default::default();
        let mut pass =
            Pass { deployment: self, selection, action, observer, replayer, report, read };
        let cut_short = pass.run().await.err();
        PassReport { cut_short, ..pass.report }
    }

    /// The sweeper does this each minute, but may be failing for the same reason that the workers were.
    pub async fn collect_dead_letters(
        &self,
        should_stop: impl Fn() -> bool,
    ) -> Result<u64, OperationError> {
        let mut left = self.depth(Queue::DeadLetters).await?.total();
        while left > 0 && !should_stop() {
            let collected = dead_letters::collect(&self.backend, self.deadline()).await;
            match collected.map_err(failed("cannot read the dead-letter queue"))? {
                0 => return Ok(left.min(self.depth(Queue::DeadLetters).await?.total())),
                count => left = left.saturating_sub(count as u64),
            }
        }
        Ok(left)
    }
}

struct Pass<'a> {
    deployment: &'a Deployment,
    selection: &'a Selection,
    action: Action,
    observer: &'a dyn Observer,
    replayer: Replayer<'a>,
    report: PassReport,
    read: u64,
}

type Chooser<'a> = dyn FnMut(&LetterSummary, &Entry) -> bool + Send + 'a;

impl Pass<'_> {
    async fn run(&mut self) -> Result<(), CutShort> {
        let (selection, mut taken) = (self.selection, HashSet::new());
        let mut names = Names::read(&selection.ids).map_err(OperationError::Invalid)?;
        self.report.not_seen =
            self.deployment.collect_dead_letters(|| self.observer.should_stop()).await?;
        let mut choose = |summary: &LetterSummary, letter: &Entry| {
            let is_chosen = selection.matches(summary) && names.note(summary, letter);
            taken.extend((is_chosen && !selection.ids.is_empty()).then(|| summary.id.clone()));
            is_chosen
        };
        self.visit(&mut choose, selection.letters.clone()).await?;

        let is_harmless = matches!(self.action, Action::List | Action::ListWithBodies);
        let saw_enough = self.report.not_seen == 0 || is_harmless;
        let rest = &names.resolve(&mut self.report, saw_enough) - &taken;
        self.visit(&mut |summary, _| rest.contains(&summary.id), Some(rest.clone())).await
    }

    /// It ends early once it has had all that are `wanted`.
    async fn visit(
        &mut self,
        choose: &mut Chooser<'_>,
        mut wanted: Option<HashSet<String>>,
    ) -> Result<(), CutShort> {
        let tenants = self.selection.tenants.iter();
        let tenants = BTreeSet::from_iter(
            tenants.flat_map(|it| [Shelf::start_of(it), Shelf::start_of_blameless(it)]),
        );
        let starts =
            if tenants.is_empty() { vec![None] } else { tenants.into_iter().map(Some).collect() };
        for start in starts {
            let mut next = Some(start.clone());
            while let Some(after) = next.filter(|_| !wanted.as_ref().is_some_and(HashSet::is_empty))
            {
                let page = self.shelf().page(after.as_deref(), PAGE).await;
                let page = page.map_err(failed("cannot read the dead letters"))?;
                next = page.next.map(Some);
                let mut chosen = Vec::new();
                for letter in page.entries {
                    let summary = LetterSummary::of(&letter, self.deployment.backend.now());
                    if start.is_some() && start != letter.start() {
                        next = None;
                        break;
                    }
                    self.read += 1;
                    if choose(&summary, &letter) && self.show(&summary, &letter).await? {
                        wanted.iter_mut().for_each(|ids| _ = ids.remove(&summary.id));
                        chosen.push(letter);
                    }
                }
                self.take(chosen).await;
                if self.observer.should_stop() {
                    return Err(CutShort::Stopped);
                }
            }
        }
        self.report.unmatched_ids.extend(wanted.into_iter().flatten());
        Ok(())
    }

    /// False if it turns out to be gone.
    async fn show(&self, summary: &LetterSummary, letter: &Entry) -> Result<bool, OperationError> {
        let mut text = None;
        if matches!(self.action, Action::ListWithBodies) {
            text = self.deployment.body_of(letter).await?;
            if text.is_none() {
                return Ok(false);
            }
        }
        self.observer.letter(summary, text);
        Ok(true)
    }

    /// Conversations go at once, and each one's letters in the order in which they were admitted.
    async fn take(&mut self, mut letters: Vec<Entry>) {
        letters.sort_by_cached_key(|it| conversation_of(it).cloned());
        let threads = letters.chunk_by(|one, next| {
            conversation_of(one).is_some() && conversation_of(one) == conversation_of(next)
        });
        let takes = Vec::from_iter(threads.map(|thread| self.take_in_order(thread)));
        let results: Vec<_> =
            stream::iter(takes).buffer_unordered(CONVERSATIONS_AT_ONCE).collect().await;
        for result in results.into_iter().flatten() {
            match result {
                Ok(()) => self.report.removed += 1,
                Err(obstacle) => *self.report.left.entry(obstacle).or_default() += 1,
            }
        }
        self.observer.progress(Progress { read: self.read, removed: self.report.removed });
    }

    /// Gives a result for each letter that it tried to remove.
    async fn take_in_order(&self, letters: &[Entry]) -> Vec<Result<(), Obstacle>> {
        let mut results = Vec::new();
        for letter in letters {
            let result = match self.action {
                Action::List | Action::ListWithBodies => break,
                _ if self.observer.should_stop() => break,
                Action::Replay { .. } if self.replayer.has_replayed(letter) => continue,
                Action::Replay { wait } => self.replayer.replay(letter, wait).await,
                Action::Drop => self.shelf().discard(letter).await.map_err(Obstacle::NotRemoved),
            };
            results.push(result.inspect(|()| self.observer.removed(&letter.id)));
        }
        results
    }

    fn shelf(&self) -> OpenShelf<'_> {
        Shelf::DeadLetters.open(&self.deployment.backend, self.deployment.deadline())
    }
}

fn conversation_of(letter: &Entry) -> Option<&ConversationId> {
    letter.envelope()?.event.conversation.as_ref()
}
