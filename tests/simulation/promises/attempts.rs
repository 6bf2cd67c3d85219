//! An event is given up as `attempts_spent` only if each of its attempts can be accounted for.

use tidegate::internal::ports::{Envelope, Timestamp};

use super::allowances::{OWN_TROUBLE, REFUSED_STOP, SPENT_ATTEMPT};
use super::{Caller, Miss, Promises, Subject};

/// So many of an event's tries come before a refusal can be taken for its own trouble.
const TRIES_IN_GOOD_FAITH: usize = 3;

/// One request to the app, whether or not it reached a handler.
struct Try {
    worker: Caller,
    at: Timestamp,
    was_refused: bool,
    reports_back: bool,
}

impl Promises {
    pub(super) fn has_spent_its_attempts(&self, dead: &Envelope, now: Timestamp) -> bool {
        let (tries, most) = (self.tries_of(dead), self.configured.max_attempts);
        let failures = tries.iter().filter(|it| !it.was_refused).count();
        if failures >= most || self.bursts_have_died(dead) {
            return true;
        }
        let refusals = (0..tries.len()).filter(|at| tries[*at].was_refused);
        let spent =
            failures + refusals.filter(|at| self.refusal_counts(dead, &tries, *at, now)).count();
        if spent >= most {
            return true;
        }

        let span = self.tickets[&dead.ticket].issued_at..=now;
        let mut unsent =
            self.faulty_invocations(SPENT_ATTEMPT, Subject::Workers(dead.ticket), span);
        unsent.retain(|worker| tries.iter().all(|it| it.worker.invocation != *worker));
        if spent + unsent.len() < most {
            let was_late =
                spent + unsent.len() + self.late_writes(Subject::Workers(dead.ticket)) >= most;
            promise!(
                self,
                !was_late,
                "Progress: {} is dead-lettered for an attempt that a late write spent",
                dead.event.id
            );
            return was_late;
        }
        promise!(
            self,
            self.configured.is_local,
            "Progress: {} is dead-lettered for attempts that were never sent to the app",
            dead.event.id
        );
        true
    }

    /// Oldest first.
    fn tries_of(&self, envelope: &Envelope) -> Vec<Try> {
        let runs = self.runs_of(envelope).map(|run| Try {
            worker: run.worker,
            at: run.started,
            was_refused: matches!(run.status(), Some(429 | 503)),
            reports_back: run.reporting.is_some(),
        });
        let misses = self.tickets[&envelope.ticket].misses.iter();
        let misses = misses.map(|&(miss, worker, at)| Try {
            worker,
            at,
            was_refused: miss != Miss::WrongPath,
            reports_back: false,
        });
        let mut tries = Vec::from_iter(runs.chain(misses));
        tries.sort_by_key(|it| it.at);
        tries
    }

    /// Whether the refusal at `place` can have spent an attempt.
    fn refusal_counts(&self, dead: &Envelope, tries: &[Try], place: usize, now: Timestamp) -> bool {
        let refusal = &tries[place];
        // A report of it passes through the app, the ingress and a later worker.
        let recorder = if refusal.reports_back {
            Subject::Ticket(dead.ticket)
        } else {
            Subject::Invocation(refusal.worker.invocation)
        };
        let until_the_next = refusal.at..=tries.get(place + 1).map_or(now, |next| next.at);
        (dead.event.is_stop() && self.allow(REFUSED_STOP))
            || (place >= TRIES_IN_GOOD_FAITH
                && self.others_get_through(dead)
                && self.allow(OWN_TROUBLE))
            || self.excuses(SPENT_ATTEMPT, recorder, until_the_next)
    }

    /// Whether the gate can have heard of a success of the tenant's since this event was first tried.
    fn others_get_through(&self, dead: &Envelope) -> bool {
        self.runs.iter().any(|run| {
            matches!(run.status(), Some(200 | 404))
                && self.envelope(run.ticket).event.tenant == dead.event.tenant
                && Some(self.permit_lapses_at(run)) >= self.tickets[&dead.ticket].first_tried
        })
    }
}
