//! The ways into the dead-letter queue.

pub mod recovery;

use crate::backend::{Backend, CallError};
use crate::clock::Timestamp;
use crate::envelope::{Death, Envelope, Unreadable};
use crate::queue::{Outgoing, Queue, Received};
use crate::{name, telemetry};

pub async fn bury(
    backend: &Backend,
    envelope: &Envelope,
    death: Death,
    deadline: Timestamp,
) -> Result<(), CallError> {
    let mut letter = envelope.clone();
    letter.death = Some(death.clone());
    backend.send(Queue::DeadLetters, &letter.to_message(None), deadline).await?;
    telemetry::buried(envelope, &death);
    Ok(())
}

/// Moves a message as it is, for a release that can read it.
pub async fn set_aside(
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
