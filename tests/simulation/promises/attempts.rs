//! Bounded cost, and its other side: an event is given up as `attempts_spent` only if each of its
//! attempts can be accounted for.

use tidegate_runtime::model::{Envelope, Timestamp};

use super::allowances::{NEVER_SENT, REFUSED_STOP, SPENT_ATTEMPT, UNRECORDED_SUCCESS};
use super::{HANDED_BACK, Miss, Promises, Run, Subject};

const INTERRUPTIONS: usize = 5;

/// The most of each that the gate can have counted.
#[derive(Default)]
pub(super) struct Cost {
    pub refusals: usize,
    pub interruptions: usize,
    pub attempts: usize,
}

impl Run {
    fn says_retry_later(&self) -> bool {
        matches!(self.status(), Some(429 | 503 | HANDED_BACK))
    }

    fn was_refused(&self) -> bool {
        self.says_retry_later()
            && self.status() != Some(HANDED_BACK)
            && self.end.is_some_and(|(_, at)| at.since(self.started).as_millis() < 2000)
    }

    /// Whom a fault must touch for its end to go unrecorded. None once its report has got 200.
    fn recorder(&self) -> Option<Subject> {
        match &self.reporting {
            None => Some(Subject::Invocation(self.worker.invocation)),
            Some(reporting) if reporting.end_was_taken() => None,
            Some(_) => Some(Subject::Ticket(self.ticket)),
        }
    }
}

impl Promises {
    /// For a run that is about to start.
    pub(super) fn cost_is_bounded(&self, envelope: &Envelope, now: Timestamp) {
        let (id, most) = (&envelope.event.id, self.configured.max_attempts);
        let paid_for = Vec::from_iter(self.runs_of(envelope).filter(|run| !run.was_refused()));
        // A failure whose end the gate never learnt may be taken for an interruption.
        let is_known_to_have_failed = |run: &&&Run| match &run.reporting {
            _ if run.is_cut_off || run.says_retry_later() => false,
            Some(reporting) => reporting.was_heard_from(),
            None => {
                self.configured.is_local
                    || !self.excuses(
                        UNRECORDED_SUCCESS,
                        Subject::Invocation(run.worker.invocation),
                        run.started..=now,
                    )
            }
        };
        let failed = paid_for.iter().filter(is_known_to_have_failed).count();
        promise!(self, failed < most, "Bounded cost: {id} runs again after {failed} failures");
        promise!(
            self,
            paid_for.len() < most + INTERRUPTIONS,
            "Bounded cost: {id} runs again after {} runs",
            paid_for.len()
        );
    }

    pub(super) fn has_spent_its_attempts(&self, dead: &Envelope) -> bool {
        self.most_spent_by(dead).attempts >= self.configured.max_attempts
            || self.bursts_have_died(dead)
    }

    pub(super) fn most_spent_by(&self, envelope: &Envelope) -> Cost {
        let (life, mut cost) = (&self.tickets[&envelope.ticket], Cost::default());
        let met_a_fault = |allowance, subject| {
            self.excuses(allowance, subject, life.issued_at..=Timestamp(u64::MAX))
        };
        let mut silent_starters = life.starters.clone();
        // Nothing is excused for a run that a connector never confirmed.
        silent_starters.retain(|_| !self.is_for_a_connector(envelope.ticket));
        // A worker that dies in a Rust handler's process cannot be told from one that the handler killed.
        let count_a_lost_worker = |cost: &mut Cost| {
            cost.interruptions += usize::from(!self.configured.is_local);
            cost.attempts += usize::from(self.configured.is_local);
        };
        for run in self.runs_of(envelope) {
            silent_starters.remove(&run.worker.invocation);
            let may_be_unrecorded =
                || run.recorder().is_some_and(|it| met_a_fault(SPENT_ATTEMPT, it));
            if run.was_refused() {
                cost.refusals += 1;
                // If the gate was held up, or the report was, it can have seemed to come late.
                let is_late = met_a_fault(SPENT_ATTEMPT, Subject::Ticket(run.ticket));
                let may_have_begun = run
                    .reporting
                    .as_ref()
                    .is_some_and(|it| it.may_have_saved || it.loses_its_answer);
                cost.interruptions += usize::from(is_late || may_have_begun);
            } else if run.says_retry_later()
                || run.is_cut_off
                || run.reporting.as_ref().is_some_and(|it| !it.was_heard_from())
            {
                cost.interruptions += 1;
            } else {
                cost.interruptions += usize::from(may_be_unrecorded());
            }
            let is_free = (run.says_retry_later() || run.is_cut_off)
                && !(run.says_retry_later() && may_be_unrecorded());
            let is_past_its_time =
                run.may_go_on || run.until.since(run.started) >= self.configured.handler_timeout;
            cost.attempts += usize::from(!is_free || is_past_its_time);
        }
        for (miss, worker, _) in &life.misses {
            silent_starters.remove(&worker.invocation);
            cost.attempts += usize::from(*miss == Miss::WrongPath);
            cost.refusals += usize::from(*miss != Miss::WrongPath);
            if met_a_fault(SPENT_ATTEMPT, Subject::Invocation(worker.invocation)) {
                count_a_lost_worker(&mut cost);
            }
        }
        for _ in silent_starters
            .into_iter()
            .filter(|it| met_a_fault(NEVER_SENT, Subject::Invocation(*it)))
        {
            count_a_lost_worker(&mut cost);
        }
        cost.attempts += cost.interruptions.saturating_sub(INTERRUPTIONS);
        if envelope.event.is_stop()
            && !envelope.event.is_uninstall()
            && cost.refusals + cost.interruptions > 0
            && self.allow(REFUSED_STOP)
        {
            cost.attempts += cost.refusals + cost.interruptions;
        }
        cost
    }
}
