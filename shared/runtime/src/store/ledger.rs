//! The writes to event records, whose conditions decide who may run an event.

use std::time::Duration;

use super::{Lease, Record, ReportingRun, Setback};
use crate::model::{
    CLOCK_SKEW, Envelope, EventId, Outcome, Summary, Ticket, Timestamp, truncate_error,
};
use crate::ports::{Backend, CallError, Write, Written};

const FORMAT_VERSION: u32 = 1;

/// Longer than a copy of an event can be kept: parked, queued, dead-lettered, regrouped and
/// replayed. If its record expired first, the event would run again.
pub const RECORD_LIFE: Duration = Duration::from_secs(45 * 24 * 3600);

#[derive(Debug)]
pub enum Claim {
    Granted(Lease),
    /// The ingress answered busy, so it must not run.
    Revoked,
    /// This ticket's work is over. Only its slots may remain, and the marks of these members.
    Finished(Outcome, Vec<Ticket>),
    Duplicate,
    /// Another run may be alive until then.
    Leased(Timestamp),
    /// This ticket's last run reports back, and no worker has acted on its end.
    Underway(Lease, ReportingRun),
}

#[derive(Debug, PartialEq, Eq)]
pub enum Revocation {
    Revoked,
    /// A worker has the ticket or a replay of it, so the send did succeed.
    TooLate,
}

pub struct Ledger {
    backend: Backend,
}

impl Ledger {
    pub fn new(backend: Backend) -> Self {
        Self { backend }
    }

    pub async fn read(&self, event_id: &EventId, deadline: Timestamp) -> Result<Record, CallError> {
        let key = Record::key(event_id);
        Ok(Record::read(
            &self.backend.retry_until(deadline, || self.backend.events.get(&key)).await?,
        ))
    }

    /// Asks to run an event, with a lease until `run`'s deadline.
    pub async fn claim(
        &self,
        envelope: &Envelope,
        run: Ticket,
        reports_back: bool,
        deadline: Timestamp,
    ) -> Result<Claim, CallError> {
        if envelope.is_replay() {
            // `ends_as` stays: the app has done the work, and only its message was dead-lettered.
            let earlier = [
                "outcome",
                "finished_at",
                "last_error",
                "troubled_at",
                "strikes",
                "members",
                "failed_in",
            ];
            // The first ticket's ingress may yet try to revoke it, and must find that it is too late.
            // `first_ticket` names the same ticket, but in a separate write that is allowed to fail.
            let restart = ", attempts = :one, taken_from = :old0";
            let takeover = as_takeover(
                self.claim_write(envelope, run, reports_back, restart, &earlier),
                envelope,
            );
            let record = self.write_and_read(&takeover, deadline).await?;
            // Once a replay is the owner, its later attempts claim as any other ticket's do.
            if record.run == Some(run) || record.owner != Some(envelope.ticket) {
                return Ok(interpret(record, envelope, run));
            }
        }
        let claim =
            self.claim_write(envelope, run, reports_back, "ADD attempts :one", &[]).only_if(
                "NOT contains(revoked, :ticket) AND attribute_not_exists(outcome) \
             AND (attribute_not_exists(reporting_run) OR reporting_run <> run_id) \
             AND (attribute_not_exists(ticket) \
                  OR (ticket = :ticket AND lease_until < :lapsed AND run_id <> :run))",
            );
        Ok(interpret(self.write_and_read(&claim, deadline).await?, envelope, run))
    }

    /// Makes sure that a ticket never runs, unless a worker already has it or a replay of it.
    pub async fn revoke(
        &self,
        event: &Summary,
        ticket: Ticket,
        deadline: Timestamp,
    ) -> Result<Revocation, CallError> {
        let revoke = self
            .record_write(event, "ADD revoked :tickets")
            .only_if(
                "(attribute_not_exists(ticket) OR ticket <> :ticket) \
                 AND (attribute_not_exists(taken_from) OR taken_from <> :ticket)",
            )
            .value(":tickets", [ticket])
            .value(":ticket", ticket);
        Ok(match self.write(&revoke, deadline).await? {
            Written::Applied(_) => Revocation::Revoked,
            Written::Refused(_) => Revocation::TooLate,
        })
    }

    /// Records which other messages a run is about to be given.
    pub async fn fix_members(
        &self,
        lease: &mut Lease,
        members: Vec<Ticket>,
        deadline: Timestamp,
    ) -> Result<(), CallError> {
        let fix = Write::update(&lease.key, "SET members = :members, members_run = :run")
            .only_if("run_id = :run")
            .value(":members", members.as_slice())
            .value(":run", lease.run);
        self.write_as_holder(&fix, deadline).await?;
        lease.set_members_of_run(members);
        Ok(())
    }

    /// So that the event's later runs are free.
    pub async fn note_counted(&self, lease: &Lease, deadline: Timestamp) -> Result<(), CallError> {
        let note = Write::update(&lease.key, "SET counted_at = :now")
            .only_if("attribute_exists(run_id)")
            .value(":now", self.backend.now());
        self.write(&note, deadline).await.map(drop)
    }

    /// Whichever of the member's deliveries next has its turn then ends without running.
    pub async fn mark_batched(
        &self,
        member: &Summary,
        into: &EventId,
        deadline: Timestamp,
    ) -> Result<(), CallError> {
        let mark = self
            .record_write(member, ", batched_into = :into")
            .only_if("attribute_not_exists(outcome)")
            .value(":into", into.as_str());
        self.write(&mark, deadline).await.map(drop)
    }

    /// Counts dead-lettered bursts against a member, by the tickets that led them.
    pub async fn mark_failed(
        &self,
        member: &Summary,
        bursts: &[Ticket],
        deadline: Timestamp,
    ) -> Result<(), CallError> {
        let mark = self
            .record_write(member, "ADD failed_in :bursts")
            .only_if("attribute_not_exists(ticket)")
            .value(":bursts", bursts);
        self.write(&mark, deadline).await.map(drop)
    }

    /// Lets `explain` see a replay that no worker has taken yet. `first` is the event's first ticket.
    pub async fn note_replay(
        &self,
        event: &Summary,
        first: Ticket,
        (admitted_at, replay): (Timestamp, Ticket),
        deadline: Timestamp,
    ) -> Result<(), CallError> {
        let note = self
            .record_write(event, ", first_ticket = :first, #replay = :at")
            .name("#replay", &Record::replay_attribute(&replay.to_string()))
            .value(":first", first)
            .value(":at", admitted_at);
        self.write(&note.without_new_item(), deadline).await.map(drop)
    }

    /// Records the end of an event, after `runs` calls of its handler.
    pub async fn finish(
        &self,
        lease: &Lease,
        outcome: Outcome,
        runs: u32,
        deadline: Timestamp,
    ) -> Result<(), CallError> {
        let finish = self
            .lease_write(lease, runs, "outcome = :outcome, finished_at = :now")
            .value(":outcome", <&str>::from(outcome))
            .value(":now", self.backend.now());
        self.write_as_holder(&finish, deadline).await
    }

    /// Ends a run that leaves the event unfinished. No other run starts before `lease_until`.
    pub async fn suspend(
        &self,
        lease: Lease,
        runs: u32,
        lease_until: Timestamp,
        deadline: Timestamp,
    ) -> Result<(), CallError> {
        let assignments = [
            Some("lease_until = :until"),
            lease.ends_as.map(|_| "ends_as = :end"),
            lease.setback.map(|_| "troubled_at = :troubled, strikes = :strikes"),
        ];
        let assignments = Vec::from_iter(assignments.into_iter().flatten()).join(", ");
        let mut suspend = self.lease_write(&lease, runs, &assignments).value(":until", lease_until);
        if let Some(outcome) = lease.ends_as {
            suspend = suspend.value(":end", <&str>::from(outcome));
        }
        if let Some(Setback { at, strikes }) = lease.setback {
            suspend = suspend.value(":troubled", at).value(":strikes", strikes);
        }
        self.write_as_holder(&suspend, deadline).await
    }

    fn record_write(&self, event: &Summary, rest: &str) -> Write {
        let update = format!("SET v = :v, expires_at = :expires, source_id = :source {rest}");
        Write::update(&Record::key(&event.id), update)
            .value(":v", FORMAT_VERSION)
            .value(":expires", self.expiry())
            .value(":source", event.source_id.as_deref().unwrap_or_default())
    }

    fn claim_write(
        &self,
        envelope: &Envelope,
        run: Ticket,
        reports_back: bool,
        counting: &str,
        removed: &[&str],
    ) -> Write {
        let (opening, stale) = if reports_back {
            (ReportingRun::OPENING, ReportingRun::LATER_ATTRIBUTES)
        } else {
            ("", &[][..])
        };
        let removed = [removed, stale].concat().join(", ");
        let removal = if removed.is_empty() { removed } else { format!("REMOVE {removed}") };
        let claim = format!(
            ", ticket = :ticket, run_id = :run, lease_until = :until {opening} {counting} {removal}"
        );
        let write = self.record_write(&envelope.event, &claim);
        let write = if reports_back { write.value(":now", self.backend.now()) } else { write };
        write
            .value(":ticket", envelope.ticket)
            .value(":run", run)
            .value(":until", run.deadline())
            .value(":lapsed", self.backend.now() - CLOCK_SKEW)
            .value(":one", 1)
    }

    /// Conditional on the run, since a write can land long after its run was given up for dead.
    fn lease_write(&self, lease: &Lease, runs: u32, rest: &str) -> Write {
        let error = lease.last_error.as_deref().unwrap_or_default();
        let update = format!(
            "SET attempts = :runs, last_error = :error, expires_at = :expires, {rest} {}",
            ReportingRun::CLOSING
        );
        Write::update(&lease.key, update)
            .only_if("run_id = :run")
            .value(":run", lease.run)
            .value(":runs", runs)
            .value(":error", truncate_error(error))
            .value(":expires", self.expiry())
    }

    async fn write_as_holder(&self, write: &Write, deadline: Timestamp) -> Result<(), CallError> {
        match self.write(write, deadline).await? {
            Written::Applied(_) => Ok(()),
            Written::Refused(_) => Err(CallError::Failed("another run has taken over".into())),
        }
    }

    async fn write_and_read(
        &self,
        write: &Write,
        deadline: Timestamp,
    ) -> Result<Record, CallError> {
        Ok(Record::read(&self.write(write, deadline).await?.into_item()))
    }

    async fn write(&self, write: &Write, deadline: Timestamp) -> Result<Written, CallError> {
        self.backend.retry_until(deadline, || self.backend.events.write(write)).await
    }

    fn expiry(&self) -> u64 {
        (self.backend.now() + RECORD_LIFE).seconds()
    }
}

/// A replay's first claim. It takes the event from a ticket that it replaces, if that one is dead or
/// has no live run. With no owner, a revoked ticket means the platform was told busy.
fn as_takeover(claim: Write, envelope: &Envelope) -> Write {
    let names: Vec<_> = (0..envelope.replaces.len()).map(|at| format!(":old{at}")).collect();
    let none_revoked: String =
        names.iter().map(|old| format!(" AND NOT contains(revoked, {old})")).collect();
    let condition = format!(
        "NOT contains(revoked, :ticket) AND ((attribute_not_exists(ticket){none_revoked}) \
         OR (ticket IN ({}) AND (outcome = :dead \
             OR (attribute_not_exists(outcome) AND lease_until < :lapsed))))",
        names.join(", ")
    );
    let write = claim.only_if(condition).value(":dead", <&str>::from(Outcome::DeadLettered));
    names.iter().zip(&envelope.replaces).fold(write, |write, (name, old)| write.value(name, *old))
}

/// What the record says to a claim, whether that claim was applied, refused or resent.
fn interpret(record: Record, envelope: &Envelope, run: Ticket) -> Claim {
    if record.run == Some(run) {
        return Claim::Granted(record.lease(envelope, run));
    }
    if let Some((lease, underway)) = record.underway_for(envelope) {
        return Claim::Underway(lease, underway);
    }
    let Some(owner) = record.owner.filter(|_| !record.revoked.contains(&envelope.ticket)) else {
        return Claim::Revoked;
    };
    match record.outcome {
        Some(outcome) if owner == envelope.ticket => {
            Claim::Finished(outcome, record.members_of_last_run().to_vec())
        }
        None if owner == envelope.ticket || envelope.replaces.contains(&owner) => {
            Claim::Leased(record.lease_until + CLOCK_SKEW)
        }
        _ => Claim::Duplicate,
    }
}

#[cfg(test)]
mod tests {
    use tidegate_tests::template::template;

    use super::RECORD_LIFE;
    use crate::ports::Queue;

    #[test]
    fn records_outlive_every_queue_that_can_hold_their_event() {
        let template = template();
        let retention = |queue: Queue| {
            let variable =
                &template["Globals"]["Function"]["Environment"]["Variables"][queue.variable()];
            let resource = &template["Resources"][variable["!Ref"].as_str().unwrap()];
            resource["Properties"]["MessageRetentionPeriod"].as_u64().unwrap()
        };
        let work = Queue::WORK.map(retention).into_iter().max().unwrap();
        let longest = retention(Queue::Parked) + 2 * (work + retention(Queue::DeadLetters));
        assert!(RECORD_LIFE.as_secs() > longest);
    }
}
