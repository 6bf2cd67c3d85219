//! The steps that take one letter, or one batch, from the dead-letter queue.

use std::sync::Arc;
use std::time::Duration;

use tidegate_runtime::admission::{Budget, Gate};
use tidegate_runtime::config::Settings;
use tidegate_runtime::model::{Applicant, Envelope, Refusal, Ticket, Timestamp, name};
use tidegate_runtime::ports::{Backend, CallError, Outgoing, Queue};
use tidegate_runtime::store::Ledger;

use super::Letter;

/// A replay's claim names every ticket it replaces, and an expression may be 4 KB.
const MAX_REPLAYS: usize = 50;
const CALL_TIMEOUT: Duration = Duration::from_secs(10);

/// Why a letter is still on the queue.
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

pub struct DeadLetters {
    backend: Backend,
    gate: Gate,
}

impl DeadLetters {
    pub fn new(backend: Backend, settings: Arc<Settings>) -> Self {
        Self { gate: Gate::new(backend.clone(), settings), backend }
    }

    /// SQS cannot peek, so letters are hidden for `hide_for` or until they are put back.
    pub async fn receive(&self, hide_for: Duration) -> Result<Vec<Letter>, CallError> {
        loop {
            let messages =
                self.backend.receive(Queue::DeadLetters, hide_for, self.deadline()).await?;
            let (received, mut letters) = (messages.len(), Vec::new());
            for message in messages {
                let letter = Letter { envelope: Envelope::decode(&message.body), message };
                if !self.regroup(&letter).await? {
                    letters.push(letter);
                }
            }
            if received == 0 || !letters.is_empty() {
                return Ok(letters);
            }
        }
    }

    /// The queue's own redrive leaves a letter in its conversation's group, where it would hide
    /// those behind it. True if this one was moved to a group of its own, to be received later.
    async fn regroup(&self, Letter { message, envelope }: &Letter) -> Result<bool, CallError> {
        let group = envelope
            .as_ref()
            .map_or_else(|_| name::digest(&message.body), |it| it.ticket.to_string());
        if message.group == group {
            return Ok(false);
        }
        let moved = Outgoing {
            group,
            deduplication_id: name::digest(&message.id),
            body: message.body.clone(),
        };
        self.backend.send(Queue::DeadLetters, &moved, self.deadline()).await?;
        self.remove(&message.receipt).await.map(|()| true)
    }

    /// Admits the event under a new ticket, and only then removes its letter. `on_admitted` is
    /// told the ticket even if the removal then fails.
    pub async fn replay(
        &self,
        letter: &Letter,
        on_admitted: impl FnOnce(Ticket),
    ) -> Result<(), Obstacle> {
        let dead = letter.envelope.as_ref().map_err(|_| Obstacle::Unreadable)?;
        if dead.replaces.len() >= MAX_REPLAYS {
            return Err(Obstacle::TooManyReplays);
        }
        let replaces = [&dead.replaces[..], &[dead.ticket]].concat();
        let (first, now) = (replaces[0], self.backend.now());
        let applicant = Applicant { event: dead.event.clone(), body: dead.body.clone(), replaces };
        let budget = Budget::between(now, self.deadline());
        let ticket = self.gate.admit(applicant, budget).await.map_err(Obstacle::Refused)?;
        on_admitted(ticket);
        let removed = self.remove(&letter.message.receipt).await;
        // Only `explain` reads the note, so the replay stands without it.
        let ledger = Ledger::new(self.backend.clone());
        _ = ledger.note_replay(&dead.event, first, (now, ticket), self.deadline()).await;
        removed.map_err(Obstacle::AdmittedAndNotRemoved)
    }

    pub async fn remove(&self, receipt: &str) -> Result<(), CallError> {
        self.backend.delete(Queue::DeadLetters, receipt, self.deadline()).await
    }

    pub async fn set_visible_after(&self, receipt: &str, delay: Duration) -> Result<(), CallError> {
        self.backend
            .set_visible_at(
                Queue::DeadLetters,
                receipt,
                self.backend.now() + delay,
                self.deadline(),
            )
            .await
    }

    fn deadline(&self) -> Timestamp {
        self.backend.now() + CALL_TIMEOUT
    }
}
