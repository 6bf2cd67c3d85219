//! A job's dealings with a pause, and with the fair scheduler.

use std::ops::ControlFlow::{self, Break, Continue};

use super::Next;
use super::job::Job;
use super::turn::Turn;
use crate::dispatch::RunEnd;
use crate::handler::RetryPolicy;
use crate::model::{CLOCK_SKEW, Outcome, Tag, Terms, Ticket, Timestamp};
use crate::ports::CallError;
use crate::scheduler::{Candidate, Ending, PAUSED_FOR, RunResult, Scheduler, Verdict, return_time};
use crate::store::{Lease, Permit, Place, Record, Schedule};
use crate::telemetry;

/// Whether a job may run its handler.
pub(super) enum Leave<'a> {
    /// It may, and has no permit to give back.
    Free,
    Permitted(Scheduler<'a>, Permit, Terms),
    /// It may not. It looked as if it would end without running, and so did not wait for a turn.
    NotAsked,
}

impl<'a> Job<'a> {
    pub async fn ask_leave(
        &self,
        turn: &Turn,
        run: Ticket,
    ) -> Result<ControlFlow<Next, Leave<'a>>, CallError> {
        let (worker, event, receives) = (self.worker, &self.envelope.event, self.message.receives);
        let schedule = Schedule::of(&worker.backend, self.queue, self.call_deadline());
        let Some(schedule) = schedule.filter(|_| !event.is_stop()) else {
            return Ok(Continue(Leave::Free));
        };
        let (limits, terms) = worker.limits.for_tenant(&event.tenant, schedule.deadline).await?;
        let is_fair = worker.settings.is_fair();
        if !is_fair && !terms.is_paused {
            return Ok(Continue(Leave::Free));
        }
        // A first receipt has no record of its own yet.
        let record = if receives > 1 {
            worker.ledger.read(&event.id, schedule.deadline).await?
        } else {
            Record::default()
        };
        let (scheduler, candidate) =
            (Scheduler { schedule, workers: limits.workers }, self.candidate(terms, &record));
        if !self.would_run(turn, &record) {
            if is_fair
                && receives > 1
                && let Err(cause) = scheduler.withdraw(&candidate).await
            {
                telemetry::call_failed("leave the line", self.envelope, &cause);
            }
            return Ok(Continue(Leave::NotAsked));
        }
        if !is_fair {
            return Ok(Break(Next::ReturnAt(return_time(
                PAUSED_FOR,
                receives,
                self.latest_start(),
                self.now(),
            ))));
        }
        Ok(match scheduler.ask(&candidate, run).await? {
            Some(permit) => Continue(Leave::Permitted(scheduler, permit, terms)),
            None => Break(Next::InLine),
        })
    }

    /// Tells the scheduler how the run ended, and learns whose fault that was.
    pub async fn end_leave(
        &self,
        leave: &mut Leave<'_>,
        end: &RunEnd,
        started: Timestamp,
        lease: &Lease,
    ) -> Verdict {
        let Leave::Permitted(scheduler, permit, terms) = std::mem::replace(leave, Leave::Free)
        else {
            return Verdict::default();
        };
        let ending = Ending {
            keeps_permit: matches!(end, RunEnd::Unfinished { .. }),
            result: self.result_of(end),
            started,
            retry_after: if let RunEnd::Failed(failure) = end {
                failure.asked_wait()
            } else {
                None
            },
            troubled_at: lease.setback.map(|it| it.at),
            ..self.ending(&permit, terms)
        };
        scheduler.until(self.follow_up_deadline()).end(ending).await
    }

    /// For a permit on which nothing ran.
    pub async fn give_up_unused(&self, leave: Leave<'_>) {
        if let Leave::Permitted(scheduler, permit, terms) = leave {
            scheduler.until(self.record_deadline()).end(self.ending(&permit, terms)).await;
        }
    }

    fn ending<'p>(&'p self, permit: &'p Permit, terms: Terms) -> Ending<'p> {
        Ending {
            tenant: &self.envelope.event.tenant,
            terms,
            permit,
            keeps_permit: false,
            result: RunResult::Nothing,
            started: self.now(),
            retry_after: None,
            troubled_at: None,
        }
    }

    fn result_of(&self, end: &RunEnd) -> RunResult {
        match end {
            RunEnd::Answered(_)
            | RunEnd::NoListener
            | RunEnd::Unfinished { ends_as: Some(Outcome::Handled), .. } => RunResult::Success,
            RunEnd::Cancelled | RunEnd::Unfinished { ends_as: Some(_), .. } => RunResult::Nothing,
            RunEnd::Failed(failure) if failure.retry_policy == RetryPolicy::Never => {
                RunResult::Nothing
            }
            RunEnd::Failed(failure) if failure.is_apps_trouble => RunResult::Trouble,
            RunEnd::NotStarted(_) => RunResult::Trouble,
            RunEnd::Failed(_) | RunEnd::Unfinished { .. } => {
                RunResult::Failure(Tag::of(self.envelope.event.id.as_str()))
            }
        }
    }

    fn candidate(&self, terms: Terms, record: &Record) -> Candidate<'a> {
        let setback = record.setback.filter(|_| record.owner == Some(self.envelope.ticket));
        Candidate {
            tenant: &self.envelope.event.tenant,
            terms,
            place: Place::of(self.envelope, setback.map(|it| it.at)),
            receipt: &self.message.receipt,
            receives: self.message.receives,
            latest_start: self.latest_start(),
            lapsed_run: record.run.filter(|_| self.has_lapsed(record)),
        }
    }

    /// A forecast of what the claim will decide, so that what is only to be ended does not wait.
    fn would_run(&self, turn: &Turn, record: &Record) -> bool {
        let Record { owner, attempts, outcome, ends_as, setback, .. } = *record;
        let (is_wanted, is_first) = if owner == Some(self.envelope.ticket) {
            let is_open =
                outcome.or(ends_as).is_none() && attempts < self.worker.settings.max_attempts;
            (is_open && self.has_lapsed(record), attempts == 0 && setback.is_none())
        } else {
            let is_revoked = record.revoked.contains(&self.envelope.ticket);
            ((owner.is_none() || self.envelope.is_replay()) && !is_revoked, true)
        };
        is_wanted && turn.skip(is_first).is_none() && self.now() <= self.latest_start()
    }

    fn has_lapsed(&self, record: &Record) -> bool {
        record.lease_until + CLOCK_SKEW < self.now()
    }
}
