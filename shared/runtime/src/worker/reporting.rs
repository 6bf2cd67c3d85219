//! A run that reports back. One invocation hands it to the app and leaves its message hidden. The
//! message comes back when the app has reported or fallen silent, and that invocation ends the run.

use std::time::Duration;

use super::Next;
use super::burst::Burst;
use super::job::{Job, Step};
use super::leave::Leave;
use super::turn::Turn;
use crate::dispatch::{Callback, Forwarder, Handover, RunEnd};
use crate::handler::{Answer, Failure, RetryPolicy};
use crate::model::{CLOCK_SKEW, Report, ReportKind, Timestamp, truncate_error};
use crate::scheduler::return_time;
use crate::store::{Lease, Permit, ReportingRun, Reports, RunState};
use crate::telemetry;

const NEVER_HEARD: &str = "the app sent no callback within HEARTBEAT_TIMEOUT: it may have crashed, \
    lack Tidegate's helper, or be unable to reach CALLBACK_URL";
const FELL_SILENT: &str =
    "the app's heartbeats stopped for HEARTBEAT_TIMEOUT, so it may have crashed";

impl Job<'_> {
    pub fn reporting_target(&self) -> Option<&Forwarder> {
        let event = &self.envelope.event;
        self.worker.dispatcher.reporting_target(event.tenant.adapter()).filter(|_| !event.is_notice)
    }

    pub async fn hand_over(
        &self,
        target: &Forwarder,
        burst: Burst,
        mut lease: Lease,
        turn: &Turn,
        leave: &mut Leave<'_>,
    ) -> Step {
        // From here the app may be working, so no failure of this invocation may free the permit.
        let permit = match std::mem::replace(leave, Leave::Free) {
            Leave::Permitted(_, permit, _) => permit,
            Leave::Free | Leave::NotAsked => Permit::none(lease.run),
        };
        let (callback, is_retry) =
            (self.callback(permit), !lease.is_first() || self.envelope.is_replay());
        let answer_by = self.run_deadline().min(lease.run.deadline() - callback.lease());
        let event = self.event_of(burst, lease.attempt, callback.deadline);
        let handover = target.hand_over(event, &callback, is_retry, answer_by).await;
        // The app had the request before it answered, so its own count of the lease ends sooner.
        let until = self.now() + callback.lease();
        match handover {
            Handover::Started(answer) => {
                telemetry::handed_over(self.envelope, lease.attempt, answer.error().as_deref());
                futures::join!(self.relay(&answer, &mut lease), self.take_back_notice());
                self.await_report(lease, until, turn).await
            }
            Handover::Refused(end) => {
                let report = self.report_of(&end);
                match self.reports(&lease).end_if_unheard(&report).await? {
                    RunState::Underway(run) if run.report.as_ref() == Some(&report) => {
                        self.end_run(lease, run.started_at, report.at, end, turn).await
                    }
                    RunState::Underway(run) => self.follow(lease, run, turn).await,
                    RunState::Closed(_) | RunState::TakenOver => Ok(self.look_again()),
                }
            }
        }
    }

    /// For a message whose run an earlier invocation started.
    pub async fn follow(&self, lease: Lease, run: ReportingRun, turn: &Turn) -> Step {
        let mut state = RunState::Underway(run.clone());
        if run.report.is_none() && run.lapses_at() < self.now() {
            state = self.reports(&lease).end_if_silent(&self.silence_of(&run)).await?;
        }
        match state {
            RunState::Underway(ReportingRun { report: None, lease_until, .. }) => {
                self.await_report(lease, lease_until, turn).await
            }
            ended => self.end_as_reported(lease, ended, turn).await,
        }
    }

    /// The order matters, as for a waiter: a hide that came last could undo the wake, and the report
    /// may have come before there was a receipt to wake.
    async fn await_report(&self, lease: Lease, lease_until: Timestamp, turn: &Turn) -> Step {
        let (now, lapses, receipt) = (self.now(), lease_until + CLOCK_SKEW, &self.message.receipt);
        // If heartbeats cannot keep it hidden, its receives must still outlast the run.
        let over_by = lapses.max(self.deadline_of_run(now));
        let due = return_time(lapses.since(now), self.message.receives, over_by, now);
        self.worker
            .backend
            .set_visible_at(self.queue, receipt, due, self.follow_up_deadline())
            .await?;
        let state = self.reports(&lease).publish(receipt, lease_until).await?;
        self.end_as_reported(lease, state, turn).await
    }

    async fn end_as_reported(&self, mut lease: Lease, state: RunState, turn: &Turn) -> Step {
        let RunState::Underway(run) = state else { return Ok(self.look_again()) };
        let Some(Report { kind, at, error, retry_after }) = run.report else {
            return Ok(Next::Hidden);
        };
        // A second receipt of the message may have read the record before the burst was gathered.
        if !run.members.is_empty() {
            lease.set_members_of_run(run.members);
        }
        let end = match (kind, retry_after) {
            (ReportKind::Done, _) => RunEnd::Answered(Answer::empty()),
            (ReportKind::Unhandled, _) => RunEnd::NoListener,
            (ReportKind::Stopped, _) => RunEnd::Cancelled,
            (ReportKind::Silent, _) if turn.is_stopped => RunEnd::Cancelled,
            (ReportKind::Fail, _) => RunEnd::Failed(Failure::permanent(error)),
            (ReportKind::TimedOut, _) => RunEnd::Failed(Failure::retry(RunEnd::TIMED_OUT)),
            (ReportKind::Retry, Some(wait)) => RunEnd::Failed(Failure::retry_after(wait, error)),
            (ReportKind::Retry | ReportKind::Silent, _) => RunEnd::Failed(Failure::retry(error)),
        };
        self.end_run(lease, run.started_at, at, end, turn).await
    }

    async fn end_run(
        &self,
        lease: Lease,
        started: Timestamp,
        ended: Timestamp,
        end: RunEnd,
        turn: &Turn,
    ) -> Step {
        let mut leave = self.find_leave(lease.run).await?;
        self.note_run(&lease, turn, started..ended, &end).await;
        self.act_on(end, lease, started, &mut leave).await
    }

    /// Another receipt of the message has ended the run.
    fn look_again(&self) -> Next {
        Next::ReturnAt(self.now() + self.worker.delay_after_outage(self.message.receives))
    }

    fn callback(&self, permit: Permit) -> Callback {
        let (event, deadline) = (&self.envelope.event, self.deadline_of_run(self.now()));
        let mut callback =
            Callback::new(event.id.clone(), self.queue, permit, deadline, self.lease_length());
        callback.stoppable = event.conversation.clone().zip(self.envelope.stoppable_from());
        callback
    }

    /// What the app's answer would have been, had it been a callback.
    fn report_of(&self, end: &RunEnd) -> Report {
        let kind = match end {
            RunEnd::NoListener => ReportKind::Unhandled,
            RunEnd::Failed(failure) if failure.retry_policy == RetryPolicy::Never => {
                ReportKind::Fail
            }
            _ => ReportKind::Retry,
        };
        let error = truncate_error(&end.error().unwrap_or_default()).to_owned();
        // A second receipt of the message may end the run from this alone, and must spend no attempt
        // that the first would not.
        let is_apps_trouble = matches!(end, RunEnd::Failed(failure) if failure.is_apps_trouble);
        let retry_after = is_apps_trouble.then_some(Duration::ZERO);
        Report { error, retry_after, ..Report::new(kind, self.now()) }
    }

    fn silence_of(&self, run: &ReportingRun) -> Report {
        let error = match run.was_heard {
            false => NEVER_HEARD,
            true if run.lease_until > self.deadline_of_run(run.started_at) => RunEnd::TIMED_OUT,
            true => FELL_SILENT,
        };
        Report { error: error.into(), ..Report::new(ReportKind::Silent, run.lease_until) }
    }

    fn reports(&self, lease: &Lease) -> Reports<'_> {
        let (backend, event) = (&self.worker.backend, &self.envelope.event.id);
        Reports { backend, event, run: lease.run, deadline: self.record_deadline() }
    }
}
