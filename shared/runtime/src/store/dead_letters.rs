//! The ways into the dead-letter queue. The way out is in `ops`.

use crate::model::{Death, Envelope, Timestamp, Unreadable, name};
use crate::ports::{Backend, CallError, Outgoing, Queue, Received};
use crate::telemetry;

pub async fn send(
    backend: &Backend,
    envelope: &Envelope,
    death: Death,
    deadline: Timestamp,
) -> Result<(), CallError> {
    let mut letter = envelope.clone();
    letter.death = Some(death.clone());
    backend.send(Queue::DeadLetters, &Outgoing::of(&letter, None), deadline).await?;
    telemetry::dead_lettered(envelope, &death);
    Ok(())
}

/// Moves a message as it is, for a release that can read it.
pub async fn send_unreadable(
    backend: &Backend,
    message: &Received,
    why: &Unreadable,
    deadline: Timestamp,
) -> Result<(), CallError> {
    let id = name::digest(&message.body);
    let letter = Outgoing { group: id.clone(), deduplication_id: id, body: message.body.clone() };
    backend.send(Queue::DeadLetters, &letter, deadline).await?;
    telemetry::unreadable(&message.id, why);
    Ok(())
}
