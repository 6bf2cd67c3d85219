//! The way out of the dead-letter queue.

use std::sync::Arc;
use std::time::Duration;

use crate::backend::{Backend, CallError};
use crate::budget::Budget;
use crate::clock::Timestamp;
use crate::config::Settings;
use crate::envelope::{Applicant, Envelope, Unreadable};
use crate::gate::{Gate, Refusal};
use crate::name;
use crate::queue::{Outgoing, Queue, Received};
use crate::ticket::Ticket;

/// A replay's claim names every ticket it replaces, and an expression may be 4 KB.
const MOST_REPLAYS: usize = 50;
const PATIENCE: Duration = Duration::from_secs(10);

/// A dead letter that was received, and so is hidden until it is removed or put back.
pub struct Letter {
    pub message: Received,
    pub envelope: Result<Envelope, Unreadable>,
}

/// The letter is still on the queue.
#[derive(Debug, thiserror::Error)]
pub enum NotReplayed {
    #[error("it cannot be read")]
    Unreadable,
    #[error("it has been replayed {MOST_REPLAYS} times")]
    TooOften,
    #[error("the gate refused it ({0})")]
    Refused(Refusal),
    /// Replaying it again is harmless: only one of the two can take the event over.
    #[error("it was admitted, but its letter could not be removed: {1}")]
    NotRemoved(Ticket, CallError),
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

    /// Admits the event under a new ticket, and only then removes its letter.
    pub async fn replay(&self, letter: &Letter) -> Result<Ticket, NotReplayed> {
        let dead = letter.envelope.as_ref().map_err(|_| NotReplayed::Unreadable)?;
        if dead.replaces.len() >= MOST_REPLAYS {
            return Err(NotReplayed::TooOften);
        }
        let replaces = [&dead.replaces[..], &[dead.ticket]].concat();
        let applicant = Applicant { event: dead.event.clone(), body: dead.body.clone(), replaces };
        let budget = Budget::between(self.backend.now(), self.deadline());
        let ticket = self.gate.admit(applicant, budget).await.map_err(NotReplayed::Refused)?;
        self.remove(&letter.message.receipt)
            .await
            .map_err(|it| NotReplayed::NotRemoved(ticket, it))?;
        Ok(ticket)
    }

    pub async fn remove(&self, receipt: &str) -> Result<(), CallError> {
        self.backend.delete(Queue::DeadLetters, receipt, self.deadline()).await
    }

    pub async fn show_after(&self, receipt: &str, delay: Duration) -> Result<(), CallError> {
        self.backend
            .show_at(Queue::DeadLetters, receipt, self.backend.now() + delay, self.deadline())
            .await
    }

    fn deadline(&self) -> Timestamp {
        self.backend.now() + PATIENCE
    }
}
