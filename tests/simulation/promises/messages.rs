//! What a run may be given of the messages that wait behind it. `ends.rs` checks that none is batched unseen.

use tidegate_runtime::model::{Envelope, Summary};

use super::{Caller, Promises, short};

impl Promises {
    /// `given` is one answer's whole list. The app has not seen them, unless it takes them.
    pub fn messages_given(&self, number: usize, given: &[Summary], by: Caller) {
        let (run, name) = (&self.runs[number], short(self.runs[number].ticket));
        let own = &self.envelope(run.ticket).event;
        promise!(
            self,
            given
                .iter()
                .zip(&run.taken)
                .all(|(now, before)| now.message_id() == before.message_id()),
            "Messages: {name} is given others in the places of those that it has had"
        );
        for (at, message) in given.iter().enumerate().skip(run.taken.len()) {
            let had = given[..at].iter().chain(&run.burst).chain([own]);
            promise!(
                self,
                had.clone().all(|it| it.message_id() != message.message_id()),
                "Messages: {name} is given {} twice",
                message.id
            );
            promise!(
                self,
                message.person == own.person && message.conversation == own.conversation,
                "Messages: {name} is given someone else's"
            );
            let mut admissions = self.admissions().filter(|it| it.event.id == message.id);
            promise!(
                self,
                admissions.any(|it| !self.was_stopped(it, by.began)),
                "Messages: {name} is given {}, which was refused or stopped",
                message.id
            );
        }
    }

    pub fn messages_taken(&mut self, number: usize, given: Vec<Summary>) {
        let taken = &mut self.runs[number].taken;
        taken.extend(given.into_iter().skip(taken.len()));
    }

    /// For a run that is about to start.
    pub(super) fn was_not_taken(&self, message: &Envelope) {
        let related = || self.runs_related_to(&message.event);
        for (earlier, leader) in related() {
            let leader = &leader.envelope.event.id;
            let last = related().filter(|(_, other)| other.envelope.event.id == *leader).last();
            promise!(
                self,
                !(last.is_some_and(|(last, _)| std::ptr::eq(last, earlier))
                    && self.events[leader].success_is_confirmed
                    && earlier.taken.iter().any(|it| it.id == message.event.id)),
                "Once: {} runs after another run took it, and succeeded",
                message.event.id
            );
        }
    }
}
