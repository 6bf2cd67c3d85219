//! Every accepted event reaches a logged end, and each end but a success has a cause.

use std::collections::BTreeSet;

use tidegate_core::Outcome;
use tidegate_runtime::model::{Envelope, EventId, Role, Ticket, Timestamp};

use super::allowances::{DELAY, UNLOGGED_END};
use super::{CLOCK_SKEW, Caller, History, Promises, Subject, is_mention};

pub(super) struct End {
    pub outcome: String,
    ticket: Ticket,
    /// The earliest that it can have been decided.
    decided_after: Timestamp,
    logged_at: Timestamp,
}

impl History {
    /// A duplicate's end is no end of the event, nor is being parked, and a dead letter is one only while it is kept.
    fn is_a_click_over_a_budget(&self) -> bool {
        self.event.as_ref().is_some_and(|it| it.is_a_click())
            && self.ends.iter().any(|end| end.outcome == "over-budget")
    }

    fn was_skipped(&self) -> bool {
        self.ends.iter().any(|end| {
            !["handled", "duplicate", "parked", "dead-lettered", "over-rate", "over-budget"]
                .contains(&&*end.outcome)
        })
    }
}

impl Promises {
    pub(super) fn end_logged(&mut self, ticket: Ticket, outcome: &str, by: Caller, now: Timestamp) {
        self.said_to_be_over(ticket, by, now);
        let (event, issued_at) =
            (self.envelope(ticket).event.clone(), self.tickets[&ticket].issued_at);
        let id = &event.id;
        let is_first = self
            .events
            .get(id)
            .is_none_or(|history| history.ends.iter().all(|end| end.ticket != ticket));
        if event.is_notice || !is_first {
            return;
        }
        let (is_handled, has_succeeded) = (outcome == "handled", self.history(id).has_succeeded);
        promise!(
            self,
            !is_handled || has_succeeded,
            "No silent loss: {id} is logged as handled, and was not"
        );
        promise!(
            self,
            outcome != "batched" || self.answered.contains(event.message_id()),
            "No silent loss: {id} is batched, and no successful run saw it"
        );
        let was_delayed = self.excuses(DELAY, Subject::Ticket(ticket), by.began..=now);
        let decided_after = if was_delayed { issued_at } else { by.began };
        let history = self.history(id);
        history.success_is_confirmed |= is_handled;
        history.ends.push(End { outcome: outcome.into(), ticket, decided_after, logged_at: now });
    }

    pub(super) fn superseded_while_parked(&mut self, id: &EventId) {
        let is_outdated = |older: &Envelope| {
            self.admissions().chain(self.parked.values()).any(|newer| outdates(newer, older))
        };
        let has_a_cause = self.parked.values().any(|it| it.event.id == *id && is_outdated(it));
        promise!(
            self,
            has_a_cause,
            "No silent loss: {id} was superseded for no reason as it left parking"
        );
        self.history(id).was_skipped_while_parked = true;
    }

    pub(super) fn was_handled(&self, envelope: &Envelope) -> bool {
        let mut ends = self.events.get(&envelope.event.id).into_iter().flat_map(|it| &it.ends);
        ends.any(|end| end.ticket == envelope.ticket && end.outcome == "handled")
    }

    pub fn end_stored(&mut self, ticket: Ticket, outcome: Outcome) {
        self.life(ticket).has_a_stored_end =
            outcome != Outcome::Parked && !outcome.leaves_a_letter();
    }

    /// Nothing is queued or running. `dead_letters` are those that an operator would now find.
    pub fn events_at_rest(&self, dead_letters: &[EventId], now: Timestamp) {
        let ran = self
            .runs
            .iter()
            .flat_map(|run| run.burst.iter().chain([&self.envelope(run.ticket).event]));
        let ran_as_mentions =
            BTreeSet::from_iter(ran.filter(|event| is_mention(event)).map(|event| &event.id));
        for (id, history) in self.events.iter().filter(|(_, history)| history.was_accepted) {
            let was_set_aside = history.was_skipped()
                || history.was_blocked
                || history.was_skipped_while_parked
                || history.is_a_click_over_a_budget()
                || dead_letters.contains(id)
                || self.may_be_deleted_by_an_operator(id);
            let was_handled = history.ends.iter().any(|end| end.outcome == "handled");
            let is_in_the_table = || {
                self.admissions()
                    .any(|it| it.event.id == *id && self.tickets[&it.ticket].has_a_stored_end)
            };
            promise!(
                self,
                was_handled
                    || was_set_aside
                    || (is_in_the_table() && self.end_may_be_unlogged(id, now)),
                "No silent loss: {id} was accepted, and reached no end"
            );
            promise!(
                self,
                !history.was_accepted_as_mention
                    || !was_handled
                    || was_set_aside
                    || ran_as_mentions.contains(id),
                "No silent loss: {id} was accepted as a mention, and never ran as one"
            );
        }
        for (id, history) in &self.events {
            for end in &history.ends {
                promise!(
                    self,
                    self.has_a_cause(end),
                    "No silent loss: {id} was {} for no reason",
                    end.outcome
                );
            }
        }
    }

    pub(super) fn end_may_be_unlogged(&self, id: &EventId, now: Timestamp) -> bool {
        let has_given_all_back = |it: &Envelope| {
            self.tickets[&it.ticket].taken_in_at.is_some()
                && self.keys_holding(it.ticket).is_empty()
        };
        let is_excused = |it: &Envelope| {
            let life = &self.tickets[&it.ticket];
            life.has_lost_a_step
                || (life.was_redriven && life.has_a_stored_end)
                || self.excuses(UNLOGGED_END, Subject::Event(id.clone()), Timestamp(0)..=now)
        };
        self.admissions().any(|it| it.event.id == *id && has_given_all_back(it) && is_excused(it))
    }

    fn has_a_cause(&self, end: &End) -> bool {
        let ended = self.envelope(end.ticket);
        let mut others = self.in_conversation(ended);
        match &*end.outcome {
            // Each of these is judged as it is logged, or by the end that its event still needs.
            "handled" | "batched" | "dead-lettered" | "duplicate" => true,
            "parked" => self.may_be_forfeit(end.ticket, end.logged_at),
            "unhandled" => self.events[&ended.event.id].has_no_listener,
            "over-rate" => self.is_blameless(ended, end.logged_at),
            "over-budget" => self.may_be_over_a_budget(&ended.event),
            "bot-loop" => self.is_in_a_bot_loop(ended),
            "cancelled" => {
                self.may_be_deleted(&ended.event)
                    || self.may_be_stopped(ended)
                    || self.may_be_blocked(ended, end.logged_at)
            }
            "superseded" => {
                others.any(|other| {
                    self.supersedes(other, ended, end.decided_after) || outdates(other, ended)
                }) || self.parked.values().any(|other| outdates(other, ended))
            }
            "dropped" => others.any(|other| self.was_in_the_way(other, ended)),
            _ => false,
        }
    }

    /// So the newest accepted message of a conversation is never superseded.
    fn supersedes(&self, newer: &Envelope, older: &Envelope, at: Timestamp) -> bool {
        older.skippable_time().is_some()
            && newer.event.person == older.event.person
            && newer.skippable_time() > older.skippable_time()
            && (is_mention(&newer.event) || !is_mention(&older.event))
            && !self.was_deleted(&newer.event, at)
    }

    /// Whether `other` was waiting or running when `dropped` was admitted, give or take the clocks.
    fn was_in_the_way(&self, other: &Envelope, dropped: &Envelope) -> bool {
        let (Role::Message(written) | Role::Opening(written)) = other.event.role else {
            return false;
        };
        dropped.skippable_time().is_some_and(|time| time != written)
            && other.admitted_at <= dropped.admitted_at + CLOCK_SKEW
            && self.tickets[&other.ticket]
                .ended
                .is_none_or(|time| time + CLOCK_SKEW >= dropped.admitted_at)
    }
}

/// So the newest push to a pull request is never superseded, nor is a replay.
fn outdates(newer: &Envelope, older: &Envelope) -> bool {
    let is_a_push = |it: &Envelope| it.event.detail.as_deref() == Some("synchronize");
    is_a_push(newer)
        && is_a_push(older)
        && newer.event.conversation == older.event.conversation
        && !older.is_replay()
        && newer.event.revised_at > older.event.revised_at
}
