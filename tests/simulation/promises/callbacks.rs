//! What an app that reports back must be told.

use std::ops::Range;
use std::time::Duration;

use tidegate::internal::ports::Timestamp;

use super::{CLOCK_SKEW, Check, Promises, Run, short};

/// The gate's answer to a callback.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Heard {
    Wanted,
    Stopped,
    Unwanted,
}

/// A run that reports back, as its app knows it.
pub struct Reporting {
    pub lease: Duration,
    pub deadline: Timestamp,
    /// The latest time from which the gate may be counting its lease.
    pub heard_at: Option<Timestamp>,
    /// The first that was answered.
    pub end: Option<(&'static str, Heard)>,
}

impl Promises {
    pub fn works_until(&mut self, number: usize, until: Timestamp) {
        self.runs[number].until = until;
    }

    pub fn callback_answered(
        &mut self,
        number: usize,
        verb: &'static str,
        heard: Option<Heard>,
        call: Range<Timestamp>,
    ) -> Check {
        let is_alive = verb == "alive";
        match heard {
            Some(Heard::Wanted) => self.was_wanted(&self.runs[number], verb, call.start)?,
            Some(_) => self.was_unwanted(&self.runs[number], verb, call.end)?,
            None => {}
        }
        let reporting = self.runs[number].reporting.as_mut().unwrap();
        if is_alive && (heard == Some(Heard::Wanted) || reporting.heard_at.is_some()) {
            reporting.heard_at = Some(call.end);
        }
        reporting.end = reporting.end.or(heard.filter(|_| !is_alive).map(|it| (verb, it)));
        Ok(())
    }

    fn was_wanted(&self, run: &Run, verb: &str, sent: Timestamp) -> Check {
        let (reporting, name) = (run.reporting.as_ref().unwrap(), short(run.ticket));
        if let Some(first) = reporting.end {
            promise!(
                first == (verb, Heard::Wanted),
                "Once: {name}'s {verb} is taken after {first:?}"
            );
            return Ok(());
        }
        let envelope = self.envelope(run.ticket);
        let mut others = self.runs_related_to(&envelope.event);
        promise!(
            !others.any(|(other, it)| it.envelope.event.id == envelope.event.id
                && other.started > run.started
                && other.started < sent),
            "Once: {name}'s {verb} is taken after another run has started"
        );
        // An end may be a resend of one that was recorded in time.
        if verb != "alive" && self.faults > 0 {
            return Ok(());
        }
        promise!(
            sent <= reporting.deadline + CLOCK_SKEW,
            "Bound: {name}'s {verb} is taken after its deadline"
        );
        promise!(
            verb != "alive"
                || reporting
                    .heard_at
                    .is_none_or(|time| sent <= time + reporting.lease + CLOCK_SKEW),
            "Once: {name} is revived after its lease has lapsed"
        );
        promise!(
            self.faults > 0 || !self.was_stopped(envelope, sent),
            "Conversations: {name} is not told that it was stopped"
        );
        Ok(())
    }

    fn was_unwanted(&self, run: &Run, verb: &str, now: Timestamp) -> Check {
        let reporting = run.reporting.as_ref().unwrap();
        let has_cause = match reporting.end {
            // Its event's next run may have been claimed.
            Some(first) => first != ("done", Heard::Wanted) || verb != "done",
            None => {
                self.faults > 0
                    || now + CLOCK_SKEW > reporting.deadline
                    || self.was_stopped(self.envelope(run.ticket), now)
            }
        };
        promise!(has_cause, "Progress: {}'s {verb} is refused for no reason", short(run.ticket));
        Ok(())
    }
}
