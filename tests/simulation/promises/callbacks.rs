//! What an app that reports back must be told.

use std::time::Duration;

use tidegate_runtime::model::Timestamp;

use super::allowances::{DELAY, MISSED_WITHDRAWAL, UNCONFIRMED};
use super::{CLOCK_SKEW, Caller, Promises, Run, Subject, short};

/// The gate's answer to a callback.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Heard {
    Wanted,
    Stopped,
    OverBudget,
    Unwanted,
}

/// A run that reports back, as its app knows it.
pub struct Reporting {
    pub lease: Duration,
    pub deadline: Timestamp,
    pub may_have_saved: bool,
    was_offered: bool,
    pub(super) loses_its_answer: bool,
    /// When the last heartbeat that renewed its lease was sent, or else when it started.
    renewed_at: Timestamp,
    /// The latest time from which the gate may be counting its lease.
    heard_at: Option<Timestamp>,
    /// The first that was answered.
    end: Option<(&'static str, Heard)>,
    ended_at: Timestamp,
    /// It has posted an end that got no answer, and that may have been recorded all the same.
    may_have_ended: bool,
}

impl Reporting {
    pub fn new(
        lease: Duration,
        started: Timestamp,
        deadline: Timestamp,
        was_offered: bool,
    ) -> Self {
        Self {
            lease,
            deadline,
            may_have_saved: false,
            was_offered,
            loses_its_answer: false,
            renewed_at: started,
            heard_at: None,
            end: None,
            ended_at: started,
            may_have_ended: false,
        }
    }

    fn lapses_at(&self) -> Timestamp {
        self.deadline.min(self.renewed_at + self.lease)
    }

    fn has_posted_an_end(&self) -> bool {
        self.end.is_some() || self.may_have_ended
    }

    pub(super) fn was_heard_from(&self) -> bool {
        self.heard_at.is_some() || self.end_was_taken()
    }

    /// And it has had no answer to an end since.
    pub(super) fn end_was_taken_by(&self, time: Timestamp) -> bool {
        self.end_was_taken() && self.ended_at < time
    }

    pub(super) fn end_was_taken(&self) -> bool {
        self.end.is_some_and(|(_, heard)| heard == Heard::Wanted)
    }
}

impl Promises {
    pub fn answer_will_be_lost(&mut self, number: usize) {
        self.runs[number].reporting.as_mut().unwrap().loses_its_answer = true;
    }

    pub fn end_may_have_been_taken(&mut self, number: usize) {
        self.runs[number].reporting.as_mut().unwrap().may_have_ended = true;
    }

    pub fn callback_answered(
        &mut self,
        number: usize,
        verb: &'static str,
        heard: Option<Heard>,
        by: Caller,
        now: Timestamp,
    ) {
        let (run, is_alive) = (&self.runs[number], verb == "alive");
        match heard {
            Some(Heard::Wanted) => self.was_wanted(run, verb, by, now),
            Some(Heard::OverBudget) => promise!(
                self,
                self.may_be_over_a_budget(&self.envelope(run.ticket).event)
                    && (verb != "done"
                        || run.reporting.as_ref().is_some_and(
                            |it| it.has_posted_an_end() || now + CLOCK_SKEW > it.lapses_at()
                        )),
                "Budgets: {}'s {verb} is refused for its cost, for no reason",
                short(run.ticket)
            ),
            Some(_) => self.was_unwanted(run, verb, now),
            None => promise!(
                self,
                self.excuses_caller(UNCONFIRMED, by, now),
                "Progress: {}'s {verb} is not taken, with no fault to blame",
                short(run.ticket)
            ),
        }
        if (verb, heard) == ("done", Some(Heard::Wanted)) {
            let event = self.envelope(run.ticket).event.id.clone();
            self.history(&event).success_is_confirmed = true;
        }
        let reporting = self.runs[number].reporting.as_mut().unwrap();
        if !is_alive {
            reporting.end = reporting.end.or(heard.map(|heard| (verb, heard)));
            (reporting.may_have_ended, reporting.ended_at) =
                (reporting.may_have_ended || heard.is_none(), now);
        } else if heard == Some(Heard::Wanted) {
            (reporting.renewed_at, reporting.heard_at) = (by.began, Some(now));
        } else if reporting.heard_at.is_some() {
            reporting.heard_at = Some(now);
        }
    }

    fn was_wanted(&self, run: &Run, verb: &str, by: Caller, now: Timestamp) {
        let (reporting, name, sent) =
            (run.reporting.as_ref().unwrap(), short(run.ticket), by.began);
        if let Some(first) = reporting.end {
            return promise!(
                self,
                first == (verb, Heard::Wanted),
                "Once: {name}'s {verb} is taken after {first:?}"
            );
        }
        let envelope = self.envelope(run.ticket);
        let is_taken_over = self.runs_related_to(&envelope.event).any(|(other, queued)| {
            queued.envelope.event.id == envelope.event.id
                && other.started > run.started
                && other.started < sent
        });
        promise!(
            self,
            !is_taken_over,
            "Once: {name}'s {verb} is taken after another run has started"
        );
        // It may be a resend of an end that was recorded in time.
        if verb != "alive" && reporting.may_have_ended {
            return;
        }
        promise!(
            self,
            sent <= reporting.deadline + CLOCK_SKEW,
            "Bound: {name}'s {verb} is taken after its deadline"
        );
        promise!(
            self,
            verb != "alive"
                || reporting
                    .heard_at
                    .is_none_or(|time| sent <= time + reporting.lease + CLOCK_SKEW),
            "Once: {name} is revived after its lease has lapsed"
        );
        promise!(
            self,
            !self.was_stopped(envelope, sent) || self.excuses_caller(MISSED_WITHDRAWAL, by, now),
            "Conversations: {name} is not told that it was stopped"
        );
    }

    fn was_unwanted(&self, run: &Run, verb: &str, now: Timestamp) {
        let reporting = run.reporting.as_ref().unwrap();
        let has_a_cause = match reporting.end {
            // Its event's next run may have begun.
            Some(first) => first != ("done", Heard::Wanted) || verb != "done",
            None => {
                reporting.may_have_ended
                    // Its answer, or the loss of that, may have come first.
                    || (reporting.was_offered && !reporting.was_heard_from() && (reporting.loses_its_answer || run.end.is_some() || self.excuses(DELAY, Subject::Ticket(run.ticket), now..=now)))
                    || now + CLOCK_SKEW > reporting.lapses_at()
                    || self.may_be_stopped(self.envelope(run.ticket))
            }
        };
        promise!(
            self,
            has_a_cause,
            "Progress: {}'s {verb} is refused for no reason",
            short(run.ticket)
        );
    }
}
