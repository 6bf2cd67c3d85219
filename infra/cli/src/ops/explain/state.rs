//! How an event stands now. The table is believed over the logs, which can be late.

use std::fmt;

use tidegate_core::{End, State};
use tidegate_runtime::admission::can_be_cancelled;
use tidegate_runtime::model::{Outcome, Ticket, Timestamp};
use tidegate_runtime::store::{Record, StoredEvent};

use crate::ops::logs::LogLine;

pub enum EventState {
    /// It was answered busy, and no later delivery has been admitted.
    Rejected,
    Parked,
    /// It is on its queue, and no worker has taken it in.
    Admitted {
        ticket: Ticket,
        is_replay: bool,
    },
    Stored(Box<StoredEvent>),
    /// Its ticket ran out then, and no worker had taken it in.
    Overdue(Timestamp),
    Ended {
        outcome: String,
        at: Timestamp,
    },
    Unknown,
}

impl EventState {
    /// `stored` is the state of the record's owner.
    pub fn of(
        record: &Record,
        stored: Option<StoredEvent>,
        lines: &[LogLine],
        now: Timestamp,
    ) -> Self {
        let has_ended = |ticket| lines.iter().any(|it| it.is_end() && it.ticket == Some(ticket));
        let state = match (record.waiting_replay(), record.outcome, stored, record.owner) {
            (Some(ticket), ..) if !has_ended(ticket) => Self::Admitted { ticket, is_replay: true },
            (_, Some(Outcome::Parked), ..) => Self::Parked,
            (_, Some(outcome), ..) => Self::Ended {
                outcome: <&str>::from(outcome).into(),
                at: record.finished_at.unwrap_or_default(),
            },
            (.., Some(event), _) => Self::Stored(event.into()),
            (.., Some(ticket)) => Self::Admitted { ticket, is_replay: false },
            (.., None) => Self::before_any_claim(record, lines),
        };
        match state {
            Self::Admitted { ticket, .. } if ticket.deadline() < now => {
                Self::Overdue(ticket.deadline())
            }
            state => state,
        }
    }

    fn before_any_claim(record: &Record, lines: &[LogLine]) -> Self {
        if let Some(ticket) = lines.iter().filter(|it| it.is_admission()).find_map(|it| it.ticket) {
            return Self::Admitted { ticket, is_replay: false };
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

    pub fn can_be_cancelled(&self) -> bool {
        match self {
            Self::Stored(it) => {
                !it.life.is_over() && !it.is_cancelled && can_be_cancelled(&it.envelope.event)
            }
            other => matches!(other, Self::Parked | Self::Admitted { .. }),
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
            Self::Admitted { is_replay, .. } => not_started(*is_replay, f),
            Self::Stored(event) => match &event.life.state {
                State::Running(run) => {
                    let (attempt, until) = (event.life.attempt(), run.lease_ends());
                    write!(
                        f,
                        "attempt {attempt} is running, or was cut off; its lease ends at {until}"
                    )
                }
                State::Ending(End::Batched(_)) => {
                    f.write_str("answered in its burst, and waiting to end")
                }
                State::Ending(end) => write!(f, "ending as {}", <&str>::from(end.outcome())),
                State::Ended(outcome) => {
                    write!(f, "{} at {}", <&str>::from(*outcome), event.life.since)
                }
                _ if event.life.tries.runs > 0 => f.write_str("waiting for another attempt"),
                _ => not_started(event.envelope.is_replay(), f),
            },
            Self::Overdue(at) => write!(
                f,
                "its ticket expired at {at}: it is a dead letter, or will be when a worker next takes it"
            ),
            Self::Ended { outcome, at } => write!(f, "{outcome} at {at}"),
            Self::Unknown => f.write_str("no worker has taken it"),
        }
    }
}

fn not_started(is_replay: bool, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    write!(f, "{}, and not yet started", if is_replay { "replayed" } else { "admitted" })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn ticket(number: u128) -> Ticket {
        Ticket::new(Timestamp(20), number)
    }

    #[test]
    fn an_event_that_is_not_taken_in_waits_until_its_ticket_runs_out() {
        let record = Record { owner: Some(ticket(0)), ..Record::default() };
        let state = |now| EventState::of(&record, None, &[], Timestamp(now));
        assert_eq!(state(20).to_string(), "admitted, and not yet started");
        assert!(matches!(state(21), EventState::Overdue(Timestamp(20))));
    }
    #[test]
    fn a_replay_waits_only_if_it_can_still_take_the_event_over() {
        let state = |outcome, owner| {
            let (owner, replays) = (Some(ticket(owner)), vec![(Timestamp(5), ticket(1))]);
            let record = Record { owner, outcome: Some(outcome), replays, ..Record::default() };
            EventState::of(&record, None, &[], Timestamp(9))
        };
        assert_eq!(state(Outcome::DeadLettered, 0).to_string(), "replayed, and not yet started");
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
            .map(|count| EventState::of(&Record::default(), None, &lines[..count], Timestamp(9)));
        assert!(matches!(
            states,
            [
                EventState::Unknown,
                EventState::Rejected,
                EventState::Parked,
                EventState::Admitted { is_replay: false, .. }
            ]
        ));
    }
}
