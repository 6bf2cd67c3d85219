//! Puts one dead letter through the gate again.

use std::time::Duration;

use tidegate_runtime::admission::{Gate, Timetable};
use tidegate_runtime::model::{Applicant, Envelope, Refusal, Ticket};
use tidegate_runtime::ports::CallError;
use tidegate_runtime::store::{Entry, Shelf};

/// A replay's claim names every ticket it replaces, and an expression may be 4 KB.
const MAX_REPLAYS: usize = 50;
const CALL_TIMEOUT: Duration = Duration::from_secs(10);

/// Why a letter is still there.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Obstacle {
    #[error("it cannot be read")]
    Unreadable,
    #[error("it has been replayed {MAX_REPLAYS} times")]
    TooManyReplays,
    #[error("the gate refused it ({0})")]
    Refused(Refusal),
    /// Replaying it again is harmless: only one of the two can take the event over.
    #[error("it was admitted, but its letter could not be removed: {0}")]
    AdmittedAndNotRemoved(CallError),
    #[error("{0}")]
    NotRemoved(CallError),
}

/// Admits the event under a new ticket, and only then removes its letter. `on_admitted` is told the
/// ticket even if the removal then fails.
pub async fn readmit(
    gate: &Gate,
    letter: &Entry,
    on_admitted: impl FnOnce(Ticket),
) -> Result<(), Obstacle> {
    let deadline = || gate.backend.now() + CALL_TIMEOUT;
    let shelf = || Shelf::DeadLetters.open(&gate.backend, deadline());
    let Some(kept) = shelf().body(letter).await.map_err(Obstacle::NotRemoved)? else {
        return shelf().remove(letter).await.map_err(Obstacle::NotRemoved);
    };
    let (dead, body) = match letter.envelope() {
        Some(dead) => (dead.clone(), kept),
        // The release that shelved it could not read it, and this one may.
        None => {
            let opened = Envelope::open(&String::from_utf8_lossy(&kept));
            opened.map(|(it, body)| (it.with_body(()), body)).or(Err(Obstacle::Unreadable))?
        }
    };
    if dead.replaces.len() >= MAX_REPLAYS {
        return Err(Obstacle::TooManyReplays);
    }
    let replaces = [&dead.replaces[..], &[dead.ticket]].concat();
    let (first, now) = (replaces[0], gate.backend.now());
    let applicant = Applicant::returning(dead.event.clone(), &body, replaces);
    let ticket = gate
        .admit(applicant, Timetable::between(now, deadline()))
        .await
        .map_err(Obstacle::Refused)?;
    on_admitted(ticket);
    let removed = shelf().remove(letter).await;
    // Only `explain` reads the note, so the replay stands without it.
    _ = gate.ledger.note_replay(&dead.event, first, (now, ticket), deadline()).await;
    removed.map_err(Obstacle::AdmittedAndNotRemoved)
}
