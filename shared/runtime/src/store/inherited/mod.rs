//! What release 0.1 stored of unfinished events.
//!
//! That release kept an event on its queue until it ended, and kept the rest in the event's record.
//! A run that it began goes on in that form, with its message still on the queue and so still holding
//! its conversation. When that run is over, the message is taken in like any other, and [`life_of`]
//! says in what state.

mod permits;
mod runs;

pub use permits::{Permit, Permits};
pub use runs::Run;
use tidegate_core::{End, Life, State, Tries};

use super::Record;
use crate::model::{DeathReason, Envelope, Outcome, Summary, Timestamp};
use crate::ports::{Backend, CallError, Item};

/// The state in which an event begins, given its record. For a new event, that says nothing.
pub fn life_of(item: &Item, now: Timestamp) -> Life {
    let record = Record::read(item);
    let end = match (outcome_of(item), record.batched_into, item.text("run_end")) {
        (Some(outcome), ..) => Some(End::As(outcome)),
        (_, Some(leader), _) => Some(End::Batched(leader.to_string())),
        (.., Some("fail")) => Some(End::Dead(DeathReason::PermanentFailure)),
        _ => None,
    };
    // A run was counted as it began, and given back only once a worker had seen it to be refused.
    let is_refusal_unseen = item.text("receipt").is_some() && item.number("retry_after").is_some();
    let last_ended_at = item.time("troubled_at");
    let tries = Tries {
        runs: record.attempts.max(last_ended_at.is_some().into()),
        attempts: record.attempts.saturating_sub(is_refusal_unseen.into()),
        last_ended_at,
        ..Tries::default()
    };
    let mut life = Life {
        tries,
        last_error: record.last_error,
        failed_bursts: item.tickets("failed_in"),
        is_counted: item.time("counted_at").is_some(),
        // It may have an hourglass, which must then be taken back.
        was_told_of_wait: tries.runs > 0,
        ..Life::new(State::Queued, now)
    };
    let end =
        end.or(life.has_failed_in_its_bursts().then_some(End::Dead(DeathReason::AttemptsSpent)));
    life.state = end.map_or(State::Queued, State::Ending);
    life
}

fn outcome_of(item: &Item) -> Option<Outcome> {
    Record::read(item).outcome.or(item.text("ends_as").and_then(|it| it.parse().ok()))
}

/// The other messages that the event's last run answered, if it was a burst's and succeeded.
pub async fn answered_members(
    backend: &Backend,
    event: &Summary,
    record: &Item,
    deadline: Timestamp,
) -> Result<Vec<Summary>, CallError> {
    let has_members =
        record.ticket("run_id").is_some_and(|run| record.ticket("members_run") == Some(run));
    let (Some(conversation), true) =
        (&event.conversation, has_members && outcome_of(record) == Some(Outcome::Handled))
    else {
        return Ok(Vec::new());
    };
    let (members, key) = (record.tickets("members"), format!("burst#{conversation}"));
    let copies = backend.query_all(&*backend.schedule, &key, deadline).await?;
    let copies = copies.iter().filter_map(|copy| Envelope::decode(copy.text("envelope")?).ok());
    Ok(copies
        .filter(|it| members.contains(&it.ticket) && it.event.id != event.id)
        .map(|it| it.event)
        .collect())
}
