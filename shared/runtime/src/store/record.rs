//! An event's record, as read: which of its deliveries owns it, and how it ended. The record is
//! kept under the event's id, and outlives the state that is kept under each ticket.

use crate::model::{EventId, Outcome, Ticket, Timestamp};
use crate::ports::Item;

const REPLAY_PREFIX: &str = "replay#";

#[derive(Clone, Debug, Default)]
pub struct Record {
    pub owner: Option<Ticket>,
    /// Whether the owner's state is kept under its ticket. Release 0.1 kept it in the record.
    pub is_taken_in: bool,
    pub revoked: Vec<Ticket>,
    pub outcome: Option<Outcome>,
    /// This and the next three are written with the outcome.
    pub finished_at: Option<Timestamp>,
    pub attempts: u32,
    pub last_error: Option<String>,
    /// The event whose run saw this one in its burst, and succeeded.
    pub batched_into: Option<EventId>,
    /// When each replay was admitted, and its ticket, oldest first. No claim reads these.
    pub replays: Vec<(Timestamp, Ticket)>,
    /// The ticket that the first of those replaced.
    pub first_ticket: Option<Ticket>,
}

impl Record {
    /// A scan's filter for the records whose id holds `:id` or `:lower`, or whose source begins
    /// with one of those or with `:source`.
    pub const SEARCH_FILTER: &str = "contains(pk, :id) OR contains(pk, :lower) OR begins_with(source_id, :id) OR begins_with(source_id, :lower) OR begins_with(source_id, :source)";
    /// The same, for those whose sender's id is `:source`.
    pub const SOURCE_FILTER: &str = "source_id = :source";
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
        let owner = item.ticket("ticket");
        Self {
            owner,
            is_taken_in: owner.is_some() && item.ticket("taken_in") == owner,
            revoked: item.tickets("revoked"),
            // An outcome from a later release is still an end.
            outcome: item.text("outcome").map(|it| it.parse().unwrap_or(Outcome::Handled)),
            finished_at: item.time("finished_at"),
            attempts: item.number("attempts").unwrap_or(0) as u32,
            last_error: item.text("last_error").filter(|it| !it.is_empty()).map(str::to_owned),
            batched_into: item.text("batched_into").map(EventId::existing),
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
        let can_take_over =
            self.outcome.is_none_or(|it| it.leaves_a_letter() || it == Outcome::Parked);
        (can_take_over && self.owner != Some(newest)).then_some(newest)
    }

    /// Whether another delivery has the event, or has ended it. One that was parked has given it up.
    pub fn is_anothers(&self, ticket: Ticket) -> bool {
        self.owner.is_some_and(|it| it != ticket) && self.outcome != Some(Outcome::Parked)
    }

    /// Whether a run that succeeded has seen the event.
    pub fn is_answered(&self) -> bool {
        self.outcome == Some(Outcome::Handled) || self.batched_into.is_some()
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
