//! What a burst may hold, and that its other messages end only once it has succeeded.

use std::collections::BTreeSet;

use tidegate::internal::ports::{Envelope, EventId, Item, Strategy, Summary};

use super::{Check, Promises, Run, is_mention};

impl Promises {
    pub(super) fn burst_is_sound(&self, run: &Run, first: &Envelope) -> Check {
        let (id, messages) = (&first.event.id, messages_of(run));
        promise!(
            messages.len() == run.burst.len() && messages.len() <= 20,
            "Bursts: {id}'s holds a message twice, or too many"
        );
        promise!(
            run.burst.is_sorted_by_key(|it| it.role.message_time())
                && (messages.is_empty() || messages.contains(first.event.message_id())),
            "Bursts: {id}'s is out of order, or lacks that message"
        );
        for (earlier, _) in
            self.runs_related_to(&first.event).filter(|(it, _)| it.ticket == run.ticket)
        {
            promise!(
                messages.is_subset(&messages_of(earlier)),
                "Bursts: {id}'s has grown under one key"
            );
        }
        run.burst.iter().try_for_each(|member| self.may_be_in(run, member))
    }

    fn may_be_in(&self, run: &Run, member: &Summary) -> Check {
        let id = &member.id;
        let deliveries =
            self.queued.values().map(|it| &it.envelope).filter(|it| it.event.id == *id);
        let accepted = Vec::from_iter(deliveries.filter(|it| !self.was_told_busy(it.ticket)));
        promise!(
            !accepted.is_empty(),
            "Honest rejection: {id} is in a burst, and was not accepted"
        );
        promise!(
            !self.was_deleted(member, run.invoked)
                && !accepted.iter().all(|it| self.was_stopped(it, run.invoked)),
            "Conversations: {id} is in a burst after it was stopped or deleted"
        );

        let has_answered = |earlier: &Run| {
            let (event, life) =
                (&self.envelope(earlier.ticket).event, &self.tickets[&earlier.ticket]);
            let is_last =
                self.runs.iter().rfind(|it| self.envelope(it.ticket).event.id == event.id);
            // An app that listens only for mentions has not answered their twins.
            let saw_it = |it: &Summary| {
                it.message_id() == member.message_id() && (is_mention(it) || !is_mention(member))
            };
            // The marks are not made again if SQS takes the message away, nor after an answer that stalls.
            let may_be_unmarked = life.was_redriven
                || (earlier.may_go_on && earlier.reporting.is_none() && life.faults > 0);
            is_last.is_some_and(|it| std::ptr::eq(it, earlier))
                && self.events[&event.id].success_is_recorded
                && earlier.burst.iter().any(saw_it)
                && !may_be_unmarked
        };
        promise!(
            !self.runs_related_to(member).any(|(earlier, _)| has_answered(earlier)),
            "Once: {id} is in a burst after it was answered"
        );
        Ok(())
    }

    /// Whether two others in its conversation have been dead-lettered, or its twin has.
    pub(super) fn bursts_have_died(&self, member: &Envelope) -> bool {
        let others = self.queued.values().map(|it| &it.envelope.event).filter(|it| {
            it.conversation == member.event.conversation
                && it.id != member.event.id
                && self.events.get(&it.id).is_some_and(|it| it.was_dead_lettered)
        });
        let weights =
            others.map(|it| 1 + usize::from(it.message_id() == member.event.message_id()));
        self.settings.strategy == Strategy::Burst
            && !member.is_replay()
            && weights.sum::<usize>() >= 2
    }

    pub fn burst_succeeded(&mut self, run: usize) {
        let run = &self.runs[run];
        let seen = run.burst.iter().chain([&self.queued[&run.ticket].envelope.event]);
        self.answered.extend(seen.map(|it| it.message_id().clone()));
    }

    pub(super) fn was_answered(&self, event: &Summary) -> Check {
        promise!(
            self.answered.contains(event.message_id()),
            "No silent loss: {} is batched, and no successful run saw it",
            event.id
        );
        Ok(())
    }

    /// Nothing is queued or running.
    pub fn bodies_at_rest(&self, schedule: &[Item]) -> Check {
        for item in schedule.iter().filter(|it| it.key().starts_with("burst#")) {
            let ticket = Envelope::decode(item.text("envelope").unwrap()).unwrap().ticket;
            promise!(
                self.faults > 0 && item.number("expires_at") == Some(ticket.deadline().seconds()),
                "No leak: a body is kept in {}",
                item.key()
            );
        }
        Ok(())
    }
}

fn messages_of(run: &Run) -> BTreeSet<&EventId> {
    run.burst.iter().map(Summary::message_id).collect()
}
