//! The ways onto the shelf of dead letters. The CLI has the ways off it.

use std::time::Duration;

use futures::future::try_join_all;

use super::Shelf;
use crate::model::{Death, Envelope, Timestamp, Unreadable, name};
use crate::ports::{Backend, CallError, Outgoing, Queue, Received};
use crate::telemetry;

/// What one batch may take to be received and shelved. After that, SQS gives it again.
const BATCH_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn keep<Body>(
    backend: &Backend,
    envelope: &Envelope<Body>,
    body: &[u8],
    death: Death,
    deadline: Timestamp,
) -> Result<(), CallError> {
    let mut letter = envelope.with_body(());
    letter.death = Some(death.clone());
    // Two workers can look at one event at once.
    if Shelf::DeadLetters.open(backend, deadline).put(&letter, body).await? {
        telemetry::dead_lettered(envelope, &death);
    }
    Ok(())
}

/// Moves a message as it is to the dead-letter queue, where SQS too puts what no worker can take in.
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

/// Shelves one batch of that queue. Gives how many there were.
pub async fn collect(backend: &Backend, deadline: Timestamp) -> Result<usize, CallError> {
    let deadline = deadline.min(backend.now() + BATCH_TIMEOUT);
    let shelf = Shelf::DeadLetters.open(backend, deadline);
    let shelve = async |message: Received| {
        match Envelope::open(&message.body) {
            Ok((envelope, body)) => _ = shelf.put(&envelope, &body).await?,
            Err(why) => shelf.put_unreadable(&message.body, &why).await?,
        }
        backend.delete(Queue::DeadLetters, &message.receipt, deadline).await
    };
    let messages = backend.receive(Queue::DeadLetters, BATCH_TIMEOUT, deadline).await?;
    Ok(try_join_all(Vec::from_iter(messages.into_iter().map(shelve))).await?.len())
}
