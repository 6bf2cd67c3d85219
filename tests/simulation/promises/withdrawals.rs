//! What must keep a message from running: a stop, its deletion, or under `drop`, a busy conversation.

use std::collections::BTreeMap;
use std::time::Duration;

use tidegate_runtime::model::{
    Envelope, EventId, PlatformTime, Role, Strategy, Summary, Ticket, Timestamp,
};

use super::allowances::{DELAY, LOST_BELL, MISSED_WITHDRAWAL, NOT_DROPPED};
use super::{CLOCK_SKEW, Caller, Promises, Queued, Run, Subject, timestamp_in};

/// A stop's handler first leaves the run that it cancels a moment to see it. The poller's own
/// time does not count.
const STOP_STARTS_WITHIN: Duration = Duration::from_secs(3);

/// Each may count as soon as it is listed here, and must count from its time, once it has one.
#[derive(Default)]
pub(super) struct Withdrawals {
    stops: BTreeMap<Ticket, Option<Timestamp>>,
    /// By the conversation, and the platform's id for the message.
    deletions: BTreeMap<(String, String), Option<Timestamp>>,
}

impl Withdrawals {
    pub fn queued(&mut self, envelope: &Envelope) {
        self.stops.extend(envelope.event.is_stop().then_some((envelope.ticket, None)));
    }

    pub fn takes_effect(&mut self, stop: Ticket, now: Timestamp) {
        self.stops.entry(stop).and_modify(|from| _ = from.get_or_insert(now));
    }

    pub fn deletion_delivered(&mut self, event: &Summary) {
        if let Some(message) = deleted_by(event) {
            self.deletions.entry(message).or_default();
        }
    }

    fn deletion_of(&self, event: &Summary) -> Option<Option<Timestamp>> {
        let (Some(conversation), Role::Message(_)) = (&event.conversation, event.role) else {
            return None;
        };
        self.deletions.get(&(conversation.to_string(), timestamp_in(&event.id).into())).copied()
    }
}

/// Whether it is in the stop's conversation, is unthreaded in its channel, or was sent by its installation.
fn is_within(event: &Summary, stop: &Summary) -> bool {
    let Some(stopped) = stop.conversation.as_ref() else { return false };
    let own = event.conversation.as_ref().map(ToString::to_string);
    let as_unthreaded = format!("{stopped}/{}", timestamp_in(&event.id));
    !event.is_outside_the_limits()
        && if ["app_uninstalled", "installation"].contains(&&*stop.kind) {
            event.tenant == stop.tenant
        } else {
            own.is_some_and(|own| {
                own == stopped.as_str()
                    || own == as_unthreaded
                    || (event.is_on_unthreaded && own.starts_with(&format!("{stopped}/")))
            })
        }
}

fn covers(stop: &Envelope, message: &Envelope) -> bool {
    let Role::Stop(time) = stop.event.role else { return false };
    let (event, admitted) = (&message.event, PlatformTime::from(message.admitted_at));
    let happened = event.happened_at.unwrap_or(admitted).min(admitted);
    let began = event.role.message_time().unwrap_or(happened);
    let began = if message.is_replay() { began.max(admitted) } else { began };
    began <= time.min((stop.admitted_at + CLOCK_SKEW).into()) && is_within(event, &stop.event)
}

fn deleted_by(event: &Summary) -> Option<(String, String)> {
    Some((event.conversation.as_ref()?.to_string(), event.deletes.clone()?))
}

impl Promises {
    /// If a fault gets in the way, the stop takes effect only by the time that it runs.
    pub(super) fn stop_admitted(&mut self, ticket: Ticket, by: Caller, now: Timestamp) {
        let (invocation, issued) =
            (Subject::Invocation(by.invocation), self.tickets[&ticket].issued_at);
        if self.withdrawals.stops.contains_key(&ticket)
            && !self.excuses(MISSED_WITHDRAWAL, invocation, issued..=now)
        {
            self.withdrawals.takes_effect(ticket, now);
        }
    }

    pub(super) fn deletion_answered(&mut self, event: &Summary, by: Caller, now: Timestamp) {
        if let Some(message) = deleted_by(event)
            && !self.excuses_caller(MISSED_WITHDRAWAL, by, now)
        {
            self.withdrawals.deletions.entry(message).or_default().get_or_insert(now);
        }
    }

    pub(super) fn was_stopped(&self, message: &Envelope, before: Timestamp) -> bool {
        self.was_cancelled(message, before)
            || self.stops_of(message).any(|from| from.is_some_and(|time| time < before))
    }

    pub(super) fn may_be_stopped(&self, message: &Envelope) -> bool {
        self.may_be_cancelled(message) || self.may_be_covered(message)
    }

    /// A stop that is parked has been accepted too.
    fn may_be_covered(&self, message: &Envelope) -> bool {
        self.stops_of(message).next().is_some()
            || self.parked.values().any(|it| covers(it, message))
    }

    pub(super) fn cancelled_while_parked(&mut self, id: &EventId) {
        let mut parked = self.parked.values().filter(|it| it.event.id == *id);
        let has_a_cause = parked.any(|it| {
            self.may_be_covered(it)
                || self.may_be_deleted(&it.event)
                || self.may_be_cancelled_on_the_shelf(it)
        });
        promise!(
            self,
            has_a_cause,
            "No silent loss: {id} was cancelled for no reason as it left parking"
        );
        self.history(id).was_skipped_while_parked = true;
    }

    pub(super) fn was_deleted(&self, message: &Summary, before: Timestamp) -> bool {
        self.withdrawals.deletion_of(message).flatten().is_some_and(|time| time < before)
    }

    pub(super) fn may_be_deleted(&self, message: &Summary) -> bool {
        self.withdrawals.deletion_of(message).is_some()
    }

    /// From when each stop that covers the message must count.
    fn stops_of<'a>(&'a self, message: &'a Envelope) -> impl Iterator<Item = Option<Timestamp>> {
        let counts = move |stop: &Ticket| {
            covers(self.envelope(*stop), message) && !self.tickets[stop].was_told_busy
        };
        self.withdrawals.stops.iter().filter(move |(stop, _)| counts(stop)).map(|(_, from)| *from)
    }

    pub(super) fn was_not_withdrawn(&self, run: &Run, message: &Envelope) {
        let (id, invoked) = (&message.event.id, run.worker.began);
        promise!(
            self,
            !self.was_deleted(&message.event, invoked),
            "Conversations: {id} starts after it was deleted"
        );
        promise!(
            self,
            !self.was_stopped(message, invoked),
            "Conversations: {id} starts after it was stopped"
        );
    }

    pub(super) fn stop_is_prompt(&self, stop: &Envelope, now: Timestamp) {
        let life = &self.tickets[&stop.ticket];
        let has_had_room_since =
            self.target_has_had_room_since(&self.queued[&stop.ticket]).unwrap_or(now);
        let waited = now.since(life.issued_at.max(has_had_room_since) + life.time_on_queues);
        promise!(
            self,
            waited <= STOP_STARTS_WITHIN
                || life.first_tried.is_some()
                || stop.is_replay()
                || (self.is_for_a_connector(stop.ticket)
                    && self.excuses(LOST_BELL, Subject::Stack, now..=now))
                || self.excuses(DELAY, Subject::Ticket(stop.ticket), now..=now),
            "Conversations: the stop {} waited {waited:?}",
            stop.event.id
        );
    }

    /// Under `drop`, a message that came while an earlier one waited for its turn is not run.
    pub(super) fn is_not_to_be_dropped(&self, queued: &Queued, now: Timestamp) {
        let message @ Envelope { event, admitted_at, ticket, .. } = &queued.envelope;
        let (Strategy::Drop, Role::Message(time)) = (self.configured.strategy, event.role) else {
            return;
        };
        let is_first_try = self.tickets[ticket].first_tried.is_none() && !message.is_replay();
        // The last to run may be this message itself, or its twin.
        let messages = self
            .runs_in_line_with(queued)
            .filter(|(_, other)| other.envelope.event.role.message_time().is_some());
        let Some((last, Queued { envelope: other, .. })) = messages.last() else { return };
        // Its own message, or one that was ahead of it on the queue, was late in reaching a worker.
        let was_held_up = || {
            self.in_conversation(message).any(|it| {
                self.excuses(
                    NOT_DROPPED,
                    Subject::Ticket(it.ticket),
                    it.admitted_at - CLOCK_SKEW..=now,
                )
            })
        };
        promise!(
            self,
            !is_first_try
                || self.may_be_stopped(other)
                || other.event.role.message_time() == Some(time)
                || last.started < *admitted_at + CLOCK_SKEW
                || was_held_up(),
            "Conversations: {} runs, though it came while {} waited",
            event.id,
            other.event.id
        );
    }
}
