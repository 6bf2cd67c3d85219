//! A job's dealings with a pause, and with the scheduler.

use std::ops::ControlFlow::{self, Break, Continue};

use super::Next;
use super::job::Job;
use super::turn::Turn;
use crate::dispatch::RunEnd;
use crate::handler::RetryPolicy;
use crate::model::{CLOCK_SKEW, Delay, Outcome, Tag, Terms, Ticket, Timestamp};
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
    /// `record` is the event's, if that has been read.
    pub async fn ask_leave(
        &self,
        turn: &Turn,
        record: Option<Record>,
        run: Ticket,
    ) -> Result<ControlFlow<Next, Leave<'a>>, CallError> {
        let Some((scheduler, terms)) = self.scheduler().await? else {
            return Ok(Continue(Leave::Free));
        };
        let (uses_permits, receives) = (self.worker.settings.uses_permits(), self.message.receives);
        if !uses_permits && !terms.is_paused {
            return Ok(Continue(Leave::Free));
        }
        let record = match record {
            Some(record) => record,
            None => self.read_record().await?,
        };
        let (candidate, would_run) =
            (self.candidate(scheduler, terms, &record), self.would_run(turn, &record));
        // With only one line, what is paused has to wait outside it.
        if would_run && (scheduler.is_fair || !terms.is_paused) {
            return Ok(match scheduler.ask(&candidate, run).await? {
                Some(permit) => Continue(Leave::Permitted(scheduler, permit, terms)),
                None => {
                    self.tell_of_delay(terms, &record).await;
                    Break(Next::Hidden)
                }
            });
        }
        if uses_permits
            && receives > 1
            && let Err(cause) = scheduler.withdraw(&candidate).await
        {
            telemetry::call_failed("leave the line", self.envelope, &cause);
        }
        if !would_run {
            return Ok(Continue(Leave::NotAsked));
        }
        self.tell_of_delay(terms, &record).await;
        let wait = self.next_look().map_or(PAUSED_FOR, |it| it.since(self.now()).min(PAUSED_FOR));
        Ok(Break(Next::ReturnAt(return_time(wait, receives, self.latest_start(), self.now()))))
    }

    async fn tell_of_delay(&self, terms: Terms, record: &Record) {
        let delay = match (terms.is_paused, record.setback) {
            (true, _) => Delay::Paused,
            (false, Some(_)) => Delay::AppInTrouble,
            (false, None) => Delay::Busy,
        };
        if self.message.receives > 1 {
            self.tell_of_wait(delay, self.now()).await;
        }
    }

    /// The leave of a run that was handed to the app, whatever the settings have become since.
    pub async fn find_leave(&self, run: Ticket) -> Result<Leave<'a>, CallError> {
        let Some((scheduler, terms)) = self.scheduler().await? else { return Ok(Leave::Free) };
        let permit = scheduler.find(run, &self.envelope.event.tenant).await?;
        Ok(Leave::Permitted(scheduler, permit, terms))
    }

    /// With the tenant's terms. None for a stop or a notice.
    async fn scheduler(&self) -> Result<Option<(Scheduler<'a>, Terms)>, CallError> {
        let (worker, event) = (self.worker, &self.envelope.event);
        if event.is_outside_the_limits() {
            return Ok(None);
        }
        let schedule = Schedule::of(&worker.backend, self.queue, self.call_deadline());
        let (limits, terms) = worker.limits().for_tenant(&event.tenant, schedule.deadline).await?;
        Ok(Some((
            Scheduler { schedule, workers: limits.workers, is_fair: worker.settings.is_fair() },
            terms,
        )))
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
            ..self.ending(scheduler, &permit, terms)
        };
        scheduler.until(self.follow_up_deadline()).end(ending).await
    }

    /// For a permit on which nothing ran.
    pub async fn give_up_unused(&self, leave: Leave<'_>) {
        if let Leave::Permitted(scheduler, permit, terms) = leave {
            scheduler
                .until(self.record_deadline())
                .end(self.ending(scheduler, &permit, terms))
                .await;
        }
    }

    fn ending<'p>(
        &'p self,
        scheduler: Scheduler<'_>,
        permit: &'p Permit,
        terms: Terms,
    ) -> Ending<'p> {
        let (tenant, terms) = scheduler.line_of(&self.envelope.event.tenant, terms);
        Ending {
            tenant,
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

    fn candidate(&self, scheduler: Scheduler<'_>, terms: Terms, record: &Record) -> Candidate<'a> {
        let (tenant, terms) = scheduler.line_of(&self.envelope.event.tenant, terms);
        let setback = record.setback.filter(|_| record.owner == Some(self.envelope.ticket));
        Candidate {
            tenant,
            terms,
            place: Place::of(self.envelope, setback.map(|it| it.at)),
            receipt: &self.message.receipt,
            receives: self.message.receives,
            latest_start: self.latest_start(),
            next_look: self.next_look(),
            lapsed_run: record.run.filter(|_| self.has_lapsed(record) && record.underway.is_none()),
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
        is_wanted
            && !record.is_settled_by_burst()
            && turn.skip(is_first).is_none()
            && !self.is_too_late()
    }

    fn has_lapsed(&self, record: &Record) -> bool {
        record.lease_until + CLOCK_SKEW < self.now()
    }
}
