//! A run is given the last checkpoint that the gate said it had saved, or a later one that was sent.

use std::collections::BTreeMap;

use tidegate_runtime::model::EventId;

use super::Promises;

/// The number of the run that sent it, and how many that run had sent. So a later one is greater.
pub type Save = (usize, usize);

#[derive(Default)]
pub(super) struct Checkpoints {
    sent_by_run: BTreeMap<usize, usize>,
    last_taken: BTreeMap<EventId, Save>,
}

impl Promises {
    pub fn checkpoint_sent(&mut self, run: usize) -> Save {
        self.runs[run].reporting.as_mut().unwrap().may_have_saved = true;
        let sent = self.checkpoints.sent_by_run.entry(run).or_default();
        *sent += 1;
        (run, *sent)
    }

    pub fn checkpoint_was_taken(&mut self, save: Save) {
        let event = self.event_of_run(save.0).clone();
        let last = self.checkpoints.last_taken.entry(event).or_default();
        *last = save.max(*last);
    }

    pub fn checkpoint_given(&self, run: usize, given: Option<Save>) {
        let id = self.event_of_run(run);
        let last = self.checkpoints.last_taken.get(id).copied();
        promise!(
            self,
            given >= last && given.is_none_or(|(saver, _)| self.event_of_run(saver) == id),
            "Checkpoints: {id} is given {given:?}, and had saved {last:?}"
        );
    }

    pub fn event_of_run(&self, run: usize) -> &EventId {
        &self.envelope(self.runs[run].ticket).event.id
    }
}
