//! What a burst may hold.

use std::collections::BTreeSet;

use tidegate_runtime::model::{Envelope, EventId, Strategy, Summary};

use super::{Promises, Run, is_mention};

const MOST_MESSAGES: usize = 20;

impl Promises {
    pub(super) fn burst_is_sound(&self, run: &Run, first: &Envelope) {
        let (id, messages) = (&first.event.id, messages_of(run));
        promise!(
            self,
            messages.len() == run.burst.len() && messages.len() <= MOST_MESSAGES,
            "Bursts: {id}'s holds a message twice, or too many"
        );
        promise!(
            self,
            run.burst.is_sorted_by_key(|message| message.role.message_time())
                && (messages.is_empty() || messages.contains(first.event.message_id())),
            "Bursts: {id}'s is out of order, or lacks that message"
        );
        promise!(
            self,
            run.burst.iter().all(|message| message.person == first.event.person),
            "Bursts: {id}'s holds someone else's message"
        );
        for earlier in self.runs_of(first).filter(|it| self.reached_the_app(it)) {
            promise!(
                self,
                messages.is_subset(&messages_of(earlier)),
                "Bursts: {id}'s has grown under one key"
            );
        }
        for member in &run.burst {
            self.is_wanted_in(run, member);
            self.is_unanswered(member);
        }
    }

    fn is_wanted_in(&self, run: &Run, member: &Summary) {
        let (id, invoked) = (&member.id, run.worker.began);
        let admissions =
            Vec::from_iter(self.admissions().filter(|envelope| envelope.event.id == *id));
        if admissions.is_empty() {
            return promise!(
                self,
                false,
                "Honest rejection: {id} is in a burst, and was not accepted"
            );
        }
        promise!(
            self,
            !self.was_deleted(member, invoked)
                && !admissions.iter().all(|envelope| self.was_stopped(envelope, invoked)),
            "Conversations: {id} is in a burst after it was stopped or deleted"
        );
    }

    fn is_unanswered(&self, member: &Summary) {
        // An app that listens only for mentions has not answered their twins.
        let is_member = |seen: &Summary| {
            seen.message_id() == member.message_id() && (is_mention(seen) || !is_mention(member))
        };
        for (earlier, queued) in self.runs_related_to(member) {
            let leader = &queued.envelope.event.id;
            let its_runs = self
                .runs_related_to(member)
                .filter(|(_, other)| other.envelope.event.id == *leader);
            let is_last = its_runs.last().is_some_and(|(last, _)| std::ptr::eq(last, earlier));
            promise!(
                self,
                !(is_last
                    && self.events[leader].success_is_confirmed
                    && earlier.burst.iter().any(is_member)),
                "Once: {} is in a burst after it was answered",
                member.id
            );
        }
    }

    /// Whether two bursts that held it have been dead-lettered, or one that its twin began.
    pub(super) fn bursts_have_died(&self, member: &Envelope) -> bool {
        let own = &member.event;
        let deliveries = self.admissions().filter(|envelope| envelope.event.id == own.id);
        let came = deliveries.map(|envelope| self.tickets[&envelope.ticket].issued_at).min();
        // What a burst held is not seen if it never reached a handler, but it gains nothing once tried.
        let held_it = |first: &&Envelope| {
            let life = &self.tickets[&first.ticket];
            first.event.id != own.id
                && life.failed_for_good.is_some_and(|at| life.first_tried.or(Some(at)) >= came)
                && self
                    .runs_of(first)
                    .take(1)
                    .all(|run| messages_of(run).contains(own.message_id()))
        };
        let dead = self.in_conversation(member).filter(held_it);
        let tries = dead.map(|first| 1 + usize::from(first.event.message_id() == own.message_id()));
        self.configured.strategy == Strategy::Burst
            && !member.is_replay()
            && tries.sum::<usize>() >= 2
    }
}

fn messages_of(run: &Run) -> BTreeSet<&EventId> {
    run.burst.iter().map(Summary::message_id).collect()
}
