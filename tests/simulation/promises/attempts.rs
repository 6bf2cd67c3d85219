//! An event is given up as `attempts_spent` only if each of its attempts can be accounted for.

use std::collections::BTreeSet;

use tidegate_runtime::model::{Envelope, Timestamp};

use super::allowances::{DIED_BEFORE_THE_HANDLER, OWN_TROUBLE, REFUSED_STOP, SPENT_ATTEMPT};
use super::{Caller, Miss, Promises, Subject};

/// So many of an event's tries come before a refusal can be taken for its own trouble.
const TRIES_IN_GOOD_FAITH: usize = 3;

/// One request to the app, whether or not it reached a handler.
struct Try {
    worker: Caller,
    at: Timestamp,
    was_refused: bool,
    /// Whom a fault must touch for a refusal to go unrecorded. None once its report has got 200.
    recorder: Option<Subject>,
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

        let (id, life) = (&dead.event.id, &self.tickets[&dead.ticket]);
        // A worker that got nothing written, such as one that only waited, began no attempt.
        let writers = life.record_writes.iter().map(|(worker, _)| worker.invocation);
        let mut unsent = BTreeSet::from_iter(writers);
        unsent.retain(|worker| {
            self.was_touched(&Subject::Invocation(*worker))
                && tries.iter().all(|it| it.worker.invocation != *worker)
        });
        let died = unsent.iter().filter(|worker| {
            let worker = Subject::Invocation(**worker);
            self.configured.is_local
                && self.excuses(DIED_BEFORE_THE_HANDLER, worker, life.issued_at..=now)
        });
        if spent + died.count() >= most {
            return true;
        }

        let late = life.record_writes.iter().filter(|(writer, landed)| {
            tries.iter().any(|it| it.worker.invocation > writer.invocation && it.at < *landed)
        });
        let known_fault = if spent + unsent.len() >= most {
            "attempts that were never sent to the app"
        } else if spent + unsent.len() + late.count() >= most {
            "an attempt that a late write spent"
        } else {
            return false;
        };
        promise!(self, false, "Progress: {id} is dead-lettered for {known_fault}");
        true
    }

    /// Oldest first.
    fn tries_of(&self, envelope: &Envelope) -> Vec<Try> {
        let runs = self.runs_of(envelope).map(|run| Try {
            worker: run.worker,
            at: run.started,
            was_refused: matches!(run.status(), Some(429 | 503)),
            recorder: match &run.reporting {
                None => Some(Subject::Invocation(run.worker.invocation)),
                Some(reporting) if reporting.end_was_taken() => None,
                Some(_) => Some(Subject::Ticket(run.ticket)),
            },
        });
        let misses = self.tickets[&envelope.ticket].misses.iter();
        let misses = misses.map(|&(miss, worker, at)| Try {
            worker,
            at,
            was_refused: miss != Miss::WrongPath,
            recorder: Some(Subject::Invocation(worker.invocation)),
        });
        let mut tries = Vec::from_iter(runs.chain(misses));
        tries.sort_by_key(|it| it.at);
        tries
    }

    /// Whether the refusal at `place` can have spent an attempt.
    fn refusal_counts(&self, dead: &Envelope, tries: &[Try], place: usize, now: Timestamp) -> bool {
        let refusal = &tries[place];
        let until_the_next = refusal.at..=tries.get(place + 1).map_or(now, |next| next.at);
        (dead.event.is_stop() && self.allow(REFUSED_STOP))
            || (place >= TRIES_IN_GOOD_FAITH
                && self.others_get_through(dead)
                && self.allow(OWN_TROUBLE))
            || refusal
                .recorder
                .clone()
                .is_some_and(|it| self.excuses(SPENT_ATTEMPT, it, until_the_next))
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
