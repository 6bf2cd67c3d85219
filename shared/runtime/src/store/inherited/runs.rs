//! The callbacks of runs that release 0.1 began. They are written to the event's record as that
//! release's ingress writes them, since both can be serving during a deploy.

use tidegate_core::{EndKind, RunEnd};

use super::Permit;
use crate::model::{CLOCK_SKEW, EventId, Timestamp, millis};
use crate::ports::{Backend, CallError, Queue, Write};
use crate::store::{Record, Schedule};

const END_NAMES: [(EndKind, &str); 7] = [
    (EndKind::Done, "done"),
    (EndKind::Unhandled, "unhandled"),
    (EndKind::Failed, "retry"),
    (EndKind::FailedForGood, "fail"),
    (EndKind::Stopped, "stopped"),
    (EndKind::TimedOut, "timed_out"),
    (EndKind::Silent, "silent"),
];

/// How a run stands after a write, whether that was applied, refused or resent.
#[derive(Default)]
struct Progress {
    /// None once the run is over.
    renewed_until: Option<Timestamp>,
    /// Its first end. It is `Failed` for any `retry`.
    end: Option<EndKind>,
    /// With which its old worker hid its message.
    receipt: Option<String>,
}

/// For one callback, all of whose calls share a deadline.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub backend: &'a Backend,
    pub event: &'a EventId,
    pub queue: Queue,
    pub permit: Permit,
    pub deadline: Timestamp,
}

impl Run<'_> {
    /// For a run that is over, it gives how that ended, if that is still known.
    pub async fn renew(self, until: Timestamp) -> Result<Result<(), Option<EndKind>>, CallError> {
        let condition = "AND lease_until >= :now AND (attribute_not_exists(renewed_until) OR renewed_until <= :until)";
        let renew = self.update("renewed_until = :until, lease_until = :until", condition);
        let run =
            self.write(renew.value(":until", until).value(":now", self.backend.now())).await?;
        if run.renewed_until < Some(until) {
            return Ok(Err(run.end));
        }
        Schedule::of(self.backend, self.queue, self.deadline)
            .renew_inherited(self.permit, until)
            .await?;
        self.show_at(&run, until + CLOCK_SKEW).await;
        Ok(Ok(()))
    }

    /// Gives the run's first end, which may be an earlier one.
    pub async fn end(self, end: &RunEnd) -> Result<Option<EndKind>, CallError> {
        let name =
            END_NAMES.iter().find(|(kind, _)| *kind == end.kind).map_or("retry", |(_, name)| name);
        let ending = "run_end = :end, run_ended_at = :at, last_error = :error";
        let with_outcome = |outcome: &str| {
            self.update(&format!("{ending}, outcome = :outcome, finished_at = :at"), "")
                .value(":outcome", outcome)
        };
        let write = match (end.kind, end.retry_after) {
            (EndKind::Done, _) => with_outcome("handled"),
            (EndKind::Unhandled, _) => with_outcome("unhandled"),
            (_, Some(wait)) => self
                .update(&format!("{ending}, retry_after = :wait"), "")
                .value(":wait", millis(wait)),
            (_, None) => self.update(ending, ""),
        };
        let error = end.error.as_deref().unwrap_or_default();
        let run = self
            .write(write.value(":end", name).value(":at", end.at).value(":error", error))
            .await?;
        self.show_at(&run, Timestamp(0)).await;
        Ok(run.end)
    }

    /// Only a hint. Without it, the run's message comes back when its lease would lapse.
    async fn show_at(self, run: &Progress, time: Timestamp) {
        if let Some(receipt) = &run.receipt {
            _ = self.backend.set_visible_at(self.queue, receipt, time, self.deadline).await;
        }
    }

    fn update(self, assignments: &str, condition: &str) -> Write {
        Write::update(&Record::key(self.event), format!("SET {assignments}"))
            .only_if(format!("run_id = :run AND reporting_run = :run AND attribute_not_exists(run_end) {condition}"))
            .value(":run", self.permit.run)
    }

    async fn write(self, write: Write) -> Result<Progress, CallError> {
        let written = self.backend.retry_until(self.deadline, || self.backend.events.write(&write));
        let item = written.await?.into_item();
        if item.ticket("run_id") != Some(self.permit.run) {
            return Ok(Progress::default());
        }
        let end = END_NAMES
            .iter()
            .find(|(_, name)| item.text("run_end") == Some(name))
            .map(|(kind, _)| *kind);
        let is_open = item.ticket("reporting_run") == Some(self.permit.run);
        Ok(Progress {
            renewed_until: item.time("renewed_until").filter(|_| is_open && end.is_none()),
            end,
            receipt: item.text("receipt").filter(|_| is_open).map(str::to_owned),
        })
    }
}
