//! The writes to event records, whose conditions decide which of an event's deliveries may run.

use std::time::Duration;

use tidegate_core::Life;

use super::Record;
use crate::model::{CLOCK_SKEW, Envelope, EventId, Outcome, Summary, Ticket, Timestamp};
use crate::ports::{Backend, CallError, Item, Write, Written};

const FORMAT_VERSION: u32 = 1;

/// Longer than a copy of an event can be kept: parked, queued, set aside by SQS, kept as a dead
/// letter and replayed. If its record expired first, the event would run again.
pub const RECORD_LIFE: Duration = Duration::from_secs(45 * 24 * 3600);

/// With no lease to wait out, a worker of release 0.1 cannot claim the event, and its runs cannot report.
const CLOSE_TO_OLD_WORKERS: &str = "REMOVE lease_until, reporting_run";

/// What a replay must not inherit. `ends_as` stays: it says that the app has done the work.
const OF_EARLIER_TICKETS: &str = "outcome, finished_at, attempts, last_error, \
    run_id, run_end, troubled_at, strikes, members, failed_in";

#[derive(Debug)]
pub enum Claim {
    /// The event is this ticket's. The record is given whole, since release 0.1 may have left work in it.
    Granted(Item),
    /// The ingress answered busy, so it must not run.
    Revoked,
    Duplicate,
    /// It is a replay, and this ticket that it replaces owns the event and has recorded no end.
    Unfinished(Ticket),
    /// This other ticket was parked without running, and any delivery may take its place.
    Vacated(Ticket),
    /// A run that release 0.1 began may be alive until then.
    Leased(Timestamp),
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

    /// Makes the envelope's ticket the event's owner, unless another is. It is safe to repeat.
    pub async fn claim(
        &self,
        envelope: &Envelope,
        deadline: Timestamp,
    ) -> Result<Claim, CallError> {
        if envelope.is_replay() {
            // The first ticket's ingress may yet try to revoke it, and must find that it is too late.
            // `first_ticket` names the same ticket, but in a separate write that is allowed to fail.
            let restart =
                format!(", taken_from = :old0 {CLOSE_TO_OLD_WORKERS}, {OF_EARLIER_TICKETS}");
            let takeover = as_takeover(self.claim_write(envelope, &restart), envelope);
            let item = self.write(&takeover, deadline).await?.into_item();
            if item.ticket("ticket") != Some(envelope.ticket) || Record::read(&item).is_taken_in {
                return Ok(interpret(item, envelope));
            }
        }
        let claim = self.claim_write(envelope, CLOSE_TO_OLD_WORKERS).only_if(
            "NOT contains(revoked, :ticket) AND (attribute_not_exists(ticket) OR (ticket = :ticket \
             AND (attribute_exists(outcome) OR lease_until < :lapsed \
                  OR (reporting_run = run_id AND attribute_exists(run_end)))))",
        );
        Ok(interpret(self.write(&claim, deadline).await?.into_item(), envelope))
    }

    /// For [`Claim::Vacated`]. The condition names that owner, so that a write which lands late cannot
    /// take the event from a later one.
    pub async fn succeed(
        &self,
        owner: Ticket,
        envelope: &Envelope,
        deadline: Timestamp,
    ) -> Result<(), CallError> {
        let first = envelope.replaces.first().unwrap_or(&owner);
        let takeover = self
            .record_write(
                &envelope.event,
                &format!(", ticket = :ticket, taken_in = :ticket, taken_from = :first {CLOSE_TO_OLD_WORKERS}, {OF_EARLIER_TICKETS}"),
            )
            .only_if("ticket = :owner AND NOT contains(revoked, :ticket)")
            .value(":ticket", envelope.ticket)
            .value(":first", *first)
            .value(":owner", owner);
        self.write(&takeover, deadline).await.map(drop)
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

    /// For a member of a burst that release 0.1 ran. It then ends as soon as it is taken in.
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

    /// Records how `ticket` ended the event. It does nothing once a replay has taken the event over.
    pub async fn finish(
        &self,
        event: &Summary,
        ticket: Ticket,
        life: &Life,
        batched_into: Option<&str>,
        deadline: Timestamp,
    ) -> Result<(), CallError> {
        let outcome = life.outcome().expect("only an event that is over is finished");
        let ending =
            ", outcome = :outcome, finished_at = :at, attempts = :attempts, last_error = :error";
        let finish = match batched_into {
            Some(leader) => self
                .record_write(event, &format!("{ending}, batched_into = :into"))
                .value(":into", leader),
            None => self.record_write(event, ending),
        };
        let finish = finish
            .only_if("ticket = :ticket")
            .value(":ticket", ticket)
            .value(":outcome", <&str>::from(outcome))
            .value(":at", life.since)
            .value(":attempts", life.tries.attempts)
            .value(":error", life.last_error.as_deref().unwrap_or_default());
        self.write(&finish.without_new_item(), deadline).await.map(drop)
    }

    /// For a parked event, which has no owner unless it was forfeit. A later delivery is then a duplicate.
    pub async fn end_parked(
        &self,
        event: &Summary,
        ticket: Ticket,
        outcome: Outcome,
        deadline: Timestamp,
    ) -> Result<(), CallError> {
        let end = self
            .record_write(event, ", ticket = :ticket, outcome = :outcome, finished_at = :at")
            .only_if("attribute_not_exists(ticket) OR outcome = :parked")
            .value(":ticket", ticket)
            .value(":outcome", <&str>::from(outcome))
            .value(":parked", <&str>::from(Outcome::Parked))
            .value(":at", self.backend.now());
        self.write(&end.without_new_item(), deadline).await.map(drop)
    }

    pub async fn forget_error(
        &self,
        event_id: &EventId,
        deadline: Timestamp,
    ) -> Result<(), CallError> {
        let forget = Write::update(&Record::key(event_id), "REMOVE last_error");
        self.write(&forget.only_if("attribute_exists(last_error)"), deadline).await.map(drop)
    }

    fn record_write(&self, event: &Summary, rest: &str) -> Write {
        let update = format!("SET v = :v, expires_at = :expires, source_id = :source {rest}");
        Write::update(&Record::key(&event.id), update)
            .value(":v", FORMAT_VERSION)
            .value(":expires", self.expiry())
            .value(":source", event.source_id.as_deref().unwrap_or_default())
    }

    fn claim_write(&self, envelope: &Envelope, rest: &str) -> Write {
        self.record_write(
            &envelope.event,
            &format!(", ticket = :ticket, taken_in = :ticket {rest}"),
        )
        .value(":ticket", envelope.ticket)
        .value(":lapsed", self.backend.now() - CLOCK_SKEW)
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
         OR (ticket IN ({}) AND (outcome IN (:dead, :over_rate, :over_budget) \
             OR (attribute_not_exists(outcome) AND lease_until < :lapsed))))",
        names.join(", ")
    );
    let write = claim
        .only_if(condition)
        .value(":dead", <&str>::from(Outcome::DeadLettered))
        .value(":over_rate", <&str>::from(Outcome::OverRate))
        .value(":over_budget", <&str>::from(Outcome::OverBudget));
    names.iter().zip(&envelope.replaces).fold(write, |write, (name, old)| write.value(name, *old))
}

/// What the record says to a claim, whether that claim was applied, refused or resent.
fn interpret(item: Item, envelope: &Envelope) -> Claim {
    let record = Record::read(&item);
    let Some(owner) = record.owner.filter(|_| !record.revoked.contains(&envelope.ticket)) else {
        return Claim::Revoked;
    };
    let is_its_own = owner == envelope.ticket;
    if is_its_own && record.is_taken_in {
        Claim::Granted(item)
    } else if record.outcome == Some(Outcome::Parked)
        && !envelope.replaces.iter().any(|it| record.revoked.contains(it))
    {
        Claim::Vacated(owner)
    } else if record.outcome.is_some() || !(is_its_own || envelope.replaces.contains(&owner)) {
        Claim::Duplicate
    } else if record.is_taken_in {
        Claim::Unfinished(owner)
    } else {
        Claim::Leased(item.time("lease_until").unwrap_or_default() + CLOCK_SKEW)
    }
}

#[cfg(test)]
mod tests {
    use tidegate_tests::template::template;

    use super::RECORD_LIFE;
    use crate::ports::Queue;
    use crate::store::SHELF_LIFE;

    #[test]
    fn records_outlive_every_queue_that_can_hold_their_event() {
        let template = template();
        let retention = |queue: Queue| {
            let variable =
                &template["Globals"]["Function"]["Environment"]["Variables"][queue.variable()];
            let resource = &template["Resources"][variable["!Ref"].as_str().unwrap()];
            resource["Properties"]["MessageRetentionPeriod"].as_u64().unwrap()
        };
        let work = Queue::INTAKE.map(retention).into_iter().max().unwrap();
        let longest = retention(Queue::Parked)
            + 2 * work
            + retention(Queue::DeadLetters)
            + SHELF_LIFE.as_secs();
        assert!(RECORD_LIFE.as_secs() > longest);
    }
}
