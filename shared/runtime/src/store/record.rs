//! An event's record, as read: which ticket owns the event, who is running it, and how it ended.

use super::ReportingRun;
use crate::model::{Envelope, EventId, Outcome, Ticket, Timestamp};
use crate::ports::Item;

/// The first message of a burst may be what made it fail, so the rest get one more. With a try for
/// each, twenty messages would cost sixty runs.
const BURSTS_TRIED: usize = 2;
const REPLAY_PREFIX: &str = "replay#";

#[derive(Clone, Debug, Default)]
pub struct Record {
    pub owner: Option<Ticket>,
    pub run: Option<Ticket>,
    pub lease_until: Timestamp,
    pub attempts: u32,
    pub outcome: Option<Outcome>,
    pub ends_as: Option<Outcome>,
    pub finished_at: Option<Timestamp>,
    pub last_error: Option<String>,
    pub revoked: Vec<Ticket>,
    pub setback: Option<Setback>,
    /// The last run, if it reports back and no worker has acted on its end.
    pub underway: Option<ReportingRun>,
    /// The tickets of the other messages in its burst, and the last run that was given them.
    pub members: Vec<Ticket>,
    pub members_run: Option<Ticket>,
    /// The event whose run saw this one in its burst, and succeeded.
    pub batched_into: Option<EventId>,
    /// Bursts that held it have been dead-lettered so often that it is too.
    pub is_given_up: bool,
    /// It has been counted against its tenant's rate, or its conversation's turns for bots.
    pub is_counted: bool,
    /// When each replay was admitted, and its ticket, oldest first. No claim reads these.
    pub replays: Vec<(Timestamp, Ticket)>,
    /// The ticket that the first of those replaced.
    pub first_ticket: Option<Ticket>,
}

impl Record {
    /// A scan's filter for the records whose id holds `:id` or `:lower`, or whose source begins
    /// with `:id`.
    pub const SEARCH_FILTER: &str =
        "contains(pk, :id) OR contains(pk, :lower) OR begins_with(source_id, :id)";
    /// The same, for those with a ticket that begins with `:bytes`, or with the attribute `#replay`.
    pub const TICKET_FILTER: &str = "begins_with(ticket, :bytes) OR begins_with(first_ticket, :bytes) OR attribute_exists(#replay)";

    pub fn replay_attribute(ticket: &str) -> String {
        format!("{REPLAY_PREFIX}{ticket}")
    }

    pub fn key(event_id: &EventId) -> String {
        format!("event#{event_id}")
    }

    pub fn event_id(key: &str) -> Option<EventId> {
        key.strip_prefix("event#").map(EventId::existing)
    }

    pub fn read(item: &Item) -> Self {
        Self {
            owner: item.ticket("ticket"),
            run: item.ticket("run_id"),
            lease_until: item.time("lease_until").unwrap_or_default(),
            attempts: item.number("attempts").unwrap_or(0) as u32,
            // An outcome from a later release is still an end.
            outcome: item.text("outcome").map(|it| it.parse().unwrap_or(Outcome::Handled)),
            ends_as: item.text("ends_as").and_then(|it| it.parse().ok()),
            finished_at: item.time("finished_at"),
            last_error: item.text("last_error").filter(|it| !it.is_empty()).map(str::to_owned),
            revoked: item.tickets("revoked"),
            setback: item
                .time("troubled_at")
                .map(|at| Setback { at, strikes: item.number("strikes").unwrap_or(0) as u32 }),
            underway: ReportingRun::read(item),
            members: item.tickets("members"),
            members_run: item.ticket("members_run"),
            batched_into: item.text("batched_into").map(EventId::existing),
            is_given_up: item.tickets("failed_in").len() >= BURSTS_TRIED,
            is_counted: item.time("counted_at").is_some(),
            replays: replays_in(item),
            first_ticket: item.ticket("first_ticket"),
        }
    }

    /// Every ticket of the event's that it tells of.
    pub fn tickets(&self) -> impl Iterator<Item = Ticket> {
        let replays = self.replays.iter().map(|(_, ticket)| *ticket);
        replays.chain(self.owner).chain(self.first_ticket).chain(self.revoked.iter().copied())
    }

    /// A replay that has been admitted, and that no worker has claimed.
    pub fn waiting_replay(&self) -> Option<Ticket> {
        let (_, newest) = *self.replays.last()?;
        let can_take_over = matches!(self.outcome, None | Some(Outcome::DeadLettered));
        (can_take_over && self.owner != Some(newest)).then_some(newest)
    }

    /// Whether a run that succeeded has seen the event.
    pub fn is_answered(&self) -> bool {
        self.outcome == Some(Outcome::Handled) || self.batched_into.is_some()
    }

    /// Whether its burst has left it nothing to do but end.
    pub fn is_settled_by_burst(&self) -> bool {
        self.batched_into.is_some() || self.is_given_up
    }

    /// A worker of another release, or under another strategy, runs a message alone.
    pub fn members_of_last_run(&self) -> &[Ticket] {
        if self.members_run == self.run { &self.members } else { &[] }
    }

    /// The run that this message has left with the app, if there is one.
    pub fn underway_for(&self, envelope: &Envelope) -> Option<(Lease, ReportingRun)> {
        let underway = self.underway.clone().filter(|_| self.owner == Some(envelope.ticket))?;
        Some((self.lease(envelope, underway.run), underway))
    }

    pub(super) fn lease(&self, envelope: &Envelope, run: Ticket) -> Lease {
        let Self { attempts: attempt, ends_as, setback, is_counted, is_given_up, .. } = *self;
        let (key, last_error) = (Self::key(&envelope.event.id), self.last_error.clone());
        let ends_as = ends_as.or(self.batched_into.as_ref().map(|_| Outcome::Batched));
        let (members, has_members) = (self.members.clone(), self.members_run == Some(run));
        Lease {
            key,
            run,
            attempt,
            last_error,
            ends_as,
            setback,
            members,
            has_members,
            is_counted,
            is_given_up,
        }
    }
}

fn replays_in(item: &Item) -> Vec<(Timestamp, Ticket)> {
    let replay = |name: &String| {
        let ticket = name.strip_prefix(REPLAY_PREFIX)?.to_owned().try_into().ok()?;
        Some((item.time(name)?, ticket))
    };
    let mut replays = Vec::from_iter(item.0.keys().filter_map(replay));
    replays.sort();
    replays
}

/// The right to run an event, until its run's deadline or for as long as the app renews it.
#[derive(Debug)]
pub struct Lease {
    pub(super) key: String,
    pub run: Ticket,
    /// From 1.
    pub attempt: u32,
    pub last_error: Option<String>,
    /// An earlier run has decided this: its own, whose lease had to lapse, or its burst's.
    pub ends_as: Option<Outcome>,
    pub setback: Option<Setback>,
    /// The other messages of its burst, if an earlier run or this one has fixed them.
    pub members: Vec<Ticket>,
    pub(super) has_members: bool,
    pub is_given_up: bool,
    pub is_counted: bool,
}

/// An event's failures under the fair scheduler.
#[derive(Clone, Copy, Debug)]
pub struct Setback {
    /// The latest.
    pub at: Timestamp,
    /// Those that were taken for the app's trouble, though its tenant's other events succeeded.
    pub strikes: u32,
}

impl Lease {
    /// Those that this run was given.
    pub fn members_of_run(&self) -> &[Ticket] {
        if self.has_members { &self.members } else { &[] }
    }

    pub fn set_members_of_run(&mut self, members: Vec<Ticket>) {
        (self.members, self.has_members) = (members, true);
    }

    /// Whether none of the event's runs has come before this one.
    pub fn is_first(&self) -> bool {
        self.attempt == 1 && self.setback.is_none()
    }
}
