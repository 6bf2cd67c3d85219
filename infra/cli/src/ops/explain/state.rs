//! How an event stands now. The record is believed over the logs, which can be late.

use std::fmt;

use tidegate_runtime::model::{Ticket, Timestamp};
use tidegate_runtime::store::Record;

use crate::ops::logs::LogLine;

#[derive(Debug, PartialEq, Eq)]
pub enum EventState {
    /// It was answered busy, and no later delivery has been admitted.
    Rejected,
    Parked,
    /// No worker has claimed it under this ticket.
    Queued {
        ticket: Ticket,
        is_replay: bool,
    },
    /// It is running, or its worker has died.
    Leased {
        attempt: u32,
        until: Timestamp,
    },
    AwaitingRetry(Ticket),
    /// Its burst's run has succeeded, and it has yet to have its turn.
    Answered,
    /// Its ticket ran out then, with no end on record.
    Overdue(Timestamp),
    Ended {
        outcome: String,
        at: Timestamp,
    },
    Unknown,
}

impl EventState {
    pub fn of(record: &Record, lines: &[LogLine], now: Timestamp) -> Self {
        let has_ended = |ticket| lines.iter().any(|it| it.is_end() && it.ticket == Some(ticket));
        let state = match (record.waiting_replay(), record.outcome, record.owner) {
            (Some(ticket), ..) if !has_ended(ticket) => Self::Queued { ticket, is_replay: true },
            (_, Some(outcome), _) => Self::Ended {
                outcome: <&str>::from(outcome).into(),
                at: record.finished_at.unwrap_or_default(),
            },
            _ if record.batched_into.is_some() => Self::Answered,
            (.., Some(_)) if record.lease_until > now => {
                Self::Leased { attempt: record.attempts, until: record.lease_until }
            }
            (.., Some(owner)) => Self::AwaitingRetry(owner),
            (.., None) => Self::before_any_claim(record, lines),
        };
        match state {
            Self::Queued { ticket, .. } | Self::AwaitingRetry(ticket)
                if ticket.deadline() < now =>
            {
                Self::Overdue(ticket.deadline())
            }
            state => state,
        }
    }

    fn before_any_claim(record: &Record, lines: &[LogLine]) -> Self {
        if let Some(ticket) = lines.iter().filter(|it| it.is_admission()).find_map(|it| it.ticket) {
            return Self::Queued { ticket, is_replay: false };
        }
        // A rejection does not undo what an earlier delivery got.
        let mut outcomes = lines.iter().rev().filter(|it| !it.is_rejection());
        match outcomes.find_map(|line| Some((line.outcome.as_deref()?, line.at))) {
            Some(("parked", _)) => Self::Parked,
            Some((outcome, at)) => Self::Ended { outcome: outcome.into(), at },
            None if lines.iter().any(LogLine::is_rejection) || !record.revoked.is_empty() => {
                Self::Rejected
            }
            None => Self::Unknown,
        }
    }

    pub fn outcome(&self) -> Option<&str> {
        if let Self::Ended { outcome, .. } = self { Some(outcome) } else { None }
    }
}

impl fmt::Display for EventState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rejected => f.write_str("answered busy, and no later delivery has been admitted"),
            Self::Parked => f.write_str("parked"),
            Self::Queued { is_replay: false, .. } => f.write_str("admitted, and not yet started"),
            Self::Queued { is_replay: true, .. } => f.write_str("replayed, and not yet started"),
            Self::Leased { attempt, until } => {
                write!(f, "attempt {attempt} is running, or was cut off; its lease ends at {until}")
            }
            Self::AwaitingRetry(_) => f.write_str("waiting for another attempt"),
            Self::Answered => f.write_str("answered in its burst, and waiting to end"),
            Self::Overdue(at) => write!(
                f,
                "its ticket expired at {at}: it is in the dead-letter queue, or will be when a worker next takes it"
            ),
            Self::Ended { outcome, at } => write!(f, "{outcome} at {at}"),
            Self::Unknown => f.write_str("no worker has taken it"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tidegate_runtime::model::Outcome;

    use super::*;

    fn ticket(number: u128) -> Ticket {
        Ticket::new(Timestamp(20), number)
    }

    #[test]
    fn an_unfinished_event_is_leased_until_its_lease_ends_and_waits_until_its_ticket_does() {
        let record =
            Record { owner: Some(ticket(0)), lease_until: Timestamp(10), ..Record::default() };
        let state = |now| EventState::of(&record, &[], Timestamp(now));
        assert_eq!(state(9), EventState::Leased { attempt: 0, until: Timestamp(10) });
        assert_eq!(state(10), EventState::AwaitingRetry(ticket(0)));
        assert_eq!(state(21), EventState::Overdue(Timestamp(20)));
    }

    #[test]
    fn a_replay_waits_only_if_it_can_still_take_the_event_over() {
        let state = |outcome, owner| {
            let (owner, replays) = (Some(ticket(owner)), vec![(Timestamp(5), ticket(1))]);
            let record = Record { owner, outcome: Some(outcome), replays, ..Record::default() };
            EventState::of(&record, &[], Timestamp(9))
        };
        assert_eq!(
            state(Outcome::DeadLettered, 0),
            EventState::Queued { ticket: ticket(1), is_replay: true }
        );
        assert_eq!(state(Outcome::DeadLettered, 1).outcome(), Some("dead-lettered"));
        assert_eq!(state(Outcome::Handled, 0).outcome(), Some("handled"));
    }

    #[test]
    fn with_no_claim_the_delivery_that_got_furthest_decides() {
        let lines = [
            json!({ "message": "admission_rejected", "outcome": "admission-rejected" }),
            json!({ "message": "parked", "outcome": "parked" }),
            json!({ "message": "admission_rejected", "outcome": "admission-rejected" }),
            json!({ "message": "unparked", "ticket": ticket(0) }),
        ];
        let lines = lines.map(|fields| LogLine::at(1, fields));
        let states = [0, 1, 3, 4]
            .map(|count| EventState::of(&Record::default(), &lines[..count], Timestamp(9)));
        let queued = EventState::Queued { ticket: ticket(0), is_replay: false };
        assert_eq!(states, [EventState::Unknown, EventState::Rejected, EventState::Parked, queued]);
    }
}
