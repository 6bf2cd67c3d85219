//! What the gate may admit and refuse, and what its answers commit it to.

use tidegate_runtime::model::{Envelope, EventId, PackedBody, Summary, Ticket, Timestamp};
use tidegate_runtime::ports::Queue;

use super::allowances::UNCONFIRMED;
use super::{Caller, Control, Promises, Queued, is_mention, short};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Accepted,
    Busy,
    Unconfirmed,
}

impl Promises {
    pub fn delivered(&mut self, event: &Summary) {
        self.history(&event.id).event = Some(event.clone());
        self.withdrawals.deletion_delivered(event);
    }

    pub fn answered(&mut self, event: &Summary, answer: Answer, by: Caller, now: Timestamp) {
        let history = self.history(&event.id);
        history.was_accepted |= answer == Answer::Accepted;
        history.was_accepted_as_mention |= answer == Answer::Accepted && is_mention(event);
        self.deletion_answered(event, by, now);
        promise!(
            self,
            answer != Answer::Unconfirmed || self.excuses_caller(UNCONFIRMED, by, now),
            "Honest rejection: {} is answered neither yes nor no, with no fault to blame",
            event.id
        );
        // A click that is tried as an approval has a second ticket.
        let mut issued = self.in_hand.get(&by.invocation).into_iter().flatten().rev().copied();
        let ticket = issued.find(|ticket| !self.tickets[ticket].is_for_a_notice);
        let (Answer::Busy, Some(ticket)) = (answer, ticket) else { return };
        let has_run = self.runs_related_to(event).any(|(run, queued)| {
            run.ticket == ticket || queued.envelope.replaces.contains(&ticket)
        });
        promise!(
            self,
            !has_run,
            "Honest rejection: {} ran, and was then answered busy",
            short(ticket)
        );
        self.life(ticket).was_told_busy = true;
        self.ticket_ended(ticket, now);
    }

    /// The gate sets out to queue an event.
    pub fn sending(&mut self, ticket: Ticket) {
        self.tickets.entry(ticket).and_modify(|life| life.may_be_queued = true);
    }

    /// The gate says that it has admitted an event, in the log or to whoever replays it.
    pub fn admitted(&mut self, ticket: Ticket, by: Caller, now: Timestamp) {
        self.life(ticket).was_admitted = true;
        self.stop_admitted(ticket, by, now);
    }

    /// An admitted event arrives on a work queue.
    pub fn queued(&mut self, queue: Queue, envelope: Envelope) {
        let (ticket, place) = (envelope.ticket, self.queued.len());
        if self.queued.contains_key(&ticket) {
            return;
        }
        self.gate_was_open(&envelope);
        self.withdrawals.queued(&envelope);
        self.unfinished.insert(place, ticket);
        self.queued.insert(ticket, Queued { envelope, queue, place });
    }

    pub fn parked<Body>(&mut self, envelope: &Envelope<Body>) {
        self.parked.insert(envelope.ticket, envelope.with_body(PackedBody::Text(String::new())));
        let first =
            self.history(&envelope.event.id).first_parked.get_or_insert(envelope.admitted_at);
        // The clocks differ, so the first to arrive need not have the earliest time.
        *first = envelope.admitted_at.min(*first);
    }

    fn gate_was_open(&self, Envelope { event, ticket, .. }: &Envelope) {
        let life = &self.tickets[ticket];
        for control in [Control::Closed, Control::Blocked(event.tenant.clone())] {
            if !event.is_outside_the_limits() {
                let heeded = self.heeds_switch(&control, false, life.issuer, life.issued_at);
                promise!(
                    self,
                    heeded.is_so(),
                    "Bound: {} is admitted though {control:?}{heeded}",
                    event.id
                );
            }
        }
    }

    pub(super) fn discarded_as_blocked(&mut self, id: &EventId, by: Caller, now: Timestamp) {
        let event = self.events[id].event.as_ref().unwrap();
        let heeded = self.heeds_switch(&Control::Blocked(event.tenant.clone()), true, by, now);
        promise!(
            self,
            heeded.is_so() && !event.is_stop(),
            "No silent loss: {id} was discarded as blocked{heeded}"
        );
        self.history(id).was_blocked = true;
    }

    pub(super) fn refused(&self, id: &EventId, reason: &str, by: Caller, now: Timestamp) {
        if reason == "closed" {
            let is_stop = self.events[id].event.as_ref().is_some_and(Summary::is_stop);
            promise!(self, !is_stop, "Conversations: the closed gate refused the stop {id}");
            let heeded = self.heeds_switch(&Control::Closed, true, by, now);
            promise!(
                self,
                heeded.is_so(),
                "Progress: {id} is refused as if the gate were closed{heeded}"
            );
        } else if reason.ends_with("_limit") || reason.ends_with("_share") {
            let heeded = self.heeds_switch(&Control::Trial, false, by, now);
            promise!(self, heeded.is_so(), "Trial: {id} is refused{heeded}");
            let click = self.events[id].event.as_ref().filter(|it| it.is_a_click());
            click.inspect(|click| self.was_no_approval(click, by, now));
        }
    }

    pub(super) fn admitted_past_the_limits(
        &mut self,
        id: &EventId,
        ticket: Ticket,
        by: Caller,
        now: Timestamp,
    ) {
        let heeded = self.heeds_switch(&Control::Trial, true, by, now);
        promise!(
            self,
            heeded.is_so(),
            "Bound: {} passes the limits, outside any trial{heeded}",
            short(ticket)
        );
        // If the counters could not be read, it has asked for no slot.
        self.issued(ticket, "excess", by, Some(id), now);
        self.life(ticket).is_excess = true;
    }
}
