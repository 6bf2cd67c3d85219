//! What an event's record says of a run that reports back: its renewals, its first end, and the
//! receipt that wakes its message. The claim opens such a run, and the worker that acts on its end
//! closes it. In between, the app and the workers race, and these conditions decide.

use std::time::Duration;

use super::Record;
use crate::model::{
    CLOCK_SKEW, EventId, Report, ReportKind, Ticket, Timestamp, millis, truncate_error,
};
use crate::ports::{Backend, CallError, Item, Write};

/// A release that knows nothing of these runs changes `run_id` alone when it takes one over.
const IS_OPEN: &str = "run_id = :run AND reporting_run = :run";

#[derive(Clone, Debug)]
pub struct ReportingRun {
    pub run: Ticket,
    pub started_at: Timestamp,
    pub lease_until: Timestamp,
    /// Whether the app has sent a heartbeat.
    pub was_heard: bool,
    /// None until a worker has hidden the message.
    pub receipt: Option<String>,
    pub report: Option<Report>,
    /// The other messages of its burst.
    pub members: Vec<Ticket>,
}

impl ReportingRun {
    /// The claim's part of an update expression.
    pub(super) const OPENING: &str = ", reporting_run = :run, started_at = :now";
    /// The claim removes these, which an earlier run may have left.
    pub(super) const LATER_ATTRIBUTES: &[&str] =
        &["renewed_until", "receipt", "run_end", "run_ended_at", "retry_after"];
    /// `run_end` stays, so that a callback that is repeated gets the same answer.
    pub(super) const CLOSING: &str = "REMOVE reporting_run, receipt";

    pub(super) fn read(item: &Item) -> Option<Self> {
        let run = item.ticket("reporting_run").filter(|run| item.ticket("run_id") == Some(*run))?;
        let has_members = item.ticket("members_run") == Some(run);
        Some(Self {
            run,
            started_at: item.time("started_at")?,
            lease_until: item.time("lease_until")?,
            was_heard: item.time("renewed_until").is_some(),
            receipt: item.text("receipt").map(str::to_owned),
            report: report_in(item),
            members: if has_members { item.tickets("members") } else { Vec::new() },
        })
    }

    /// When another run may start, if the app says no more.
    pub fn lapses_at(&self) -> Timestamp {
        self.lease_until + CLOCK_SKEW
    }
}

fn report_in(item: &Item) -> Option<Report> {
    Some(Report {
        // An end from a later release is still an end.
        kind: item.text("run_end")?.parse().unwrap_or(ReportKind::Retry),
        at: item.time("run_ended_at")?,
        error: item.text("last_error").unwrap_or_default().to_owned(),
        retry_after: item.number("retry_after").map(Duration::from_millis),
    })
}

/// How one run stands after a write, whether that was applied, refused or resent.
pub enum RunState {
    Underway(ReportingRun),
    /// A worker has acted on its end.
    Closed(Option<ReportKind>),
    TakenOver,
}

/// The writes for one run, all of which share a deadline.
#[derive(Clone, Copy)]
pub struct Reports<'a> {
    pub backend: &'a Backend,
    pub event: &'a EventId,
    pub run: Ticket,
    pub deadline: Timestamp,
}

impl Reports<'_> {
    /// For a heartbeat. One that lands late does not shorten the lease, nor revive one that has lapsed.
    pub async fn renew(self, until: Timestamp) -> Result<RunState, CallError> {
        let condition = "AND attribute_not_exists(run_end) AND lease_until >= :now \
            AND (attribute_not_exists(renewed_until) OR renewed_until <= :until)";
        let renew = self.update("renewed_until = :until, lease_until = :until", condition);
        self.write(renew.value(":until", until).value(":now", self.backend.now())).await
    }

    /// Says how to wake the message. The lease lasts `until`, unless the app has renewed it.
    pub async fn publish(self, receipt: &str, until: Timestamp) -> Result<RunState, CallError> {
        let assignments = "lease_until = if_not_exists(renewed_until, :until), receipt = :receipt";
        // Otherwise this worker is about to end the run, and a wake would bring a second.
        let publish = self.update(assignments, "AND attribute_not_exists(run_end)");
        self.write(publish.value(":receipt", receipt).value(":until", until)).await
    }

    /// Records what the app has reported.
    pub async fn end(self, report: &Report) -> Result<RunState, CallError> {
        self.write(self.ending(report, "")).await
    }

    /// Records what the app's own answer said, unless its heartbeats say that it is working.
    pub async fn end_if_unheard(self, report: &Report) -> Result<RunState, CallError> {
        self.write(self.ending(report, "AND attribute_not_exists(renewed_until)")).await
    }

    pub async fn end_if_silent(self, report: &Report) -> Result<RunState, CallError> {
        let ending = self.ending(report, "AND lease_until < :lapsed");
        self.write(ending.value(":lapsed", self.backend.now() - CLOCK_SKEW)).await
    }

    fn ending(self, report: &Report, condition: &str) -> Write {
        let Report { kind, at, error, retry_after } = report;
        // A success is recorded as the outcome at once, where a replay looks.
        let assignments = [
            Some("run_end = :end, run_ended_at = :at, last_error = :error"),
            retry_after.map(|_| "retry_after = :wait"),
            report.outcome().map(|_| "outcome = :outcome, finished_at = :at"),
        ];
        let assignments = Vec::from_iter(assignments.into_iter().flatten()).join(", ");
        let mut ending = self
            .update(&assignments, &format!("AND attribute_not_exists(run_end) {condition}"))
            .value(":end", <&str>::from(kind))
            .value(":at", *at)
            .value(":error", truncate_error(error));
        if let Some(wait) = retry_after {
            ending = ending.value(":wait", millis(*wait));
        }
        if let Some(outcome) = report.outcome() {
            ending = ending.value(":outcome", <&str>::from(outcome));
        }
        ending
    }

    fn update(self, assignments: &str, condition: &str) -> Write {
        Write::update(&Record::key(self.event), format!("SET {assignments}"))
            .only_if(format!("{IS_OPEN} {condition}"))
            .value(":run", self.run)
    }

    async fn write(self, write: Write) -> Result<RunState, CallError> {
        let written = self.backend.retry_until(self.deadline, || self.backend.events.write(&write));
        let item = written.await?.into_item();
        Ok(match ReportingRun::read(&item) {
            _ if item.ticket("run_id") != Some(self.run) => RunState::TakenOver,
            Some(underway) => RunState::Underway(underway),
            None => RunState::Closed(report_in(&item).map(|it| it.kind)),
        })
    }
}
