//! The port to the FIFO queues.

use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::CallError;
use crate::model::Envelope;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Queue {
    /// Events, grouped by conversation.
    Main,
    /// Commands and interactions, which must not wait behind slow handlers.
    Express,
    /// Stop signals and forwarded notices, which must not wait even behind slow commands.
    Stops,
    Parked,
    DeadLetters,
}

impl Queue {
    /// The most messages that SQS takes or gives in one call.
    pub const BATCH_SIZE: usize = 10;

    /// The work queues' `maxReceiveCount`, past which SQS itself dead-letters a message. With any
    /// more, a message whose worker cannot start would outlast its queue's retention.
    pub const MAX_RECEIVES: u32 = 500;

    /// However long a message waits for its turn, it has a fifth of them left for what goes wrong.
    pub const RECEIVES_FOR_FAILURES: u32 = Self::MAX_RECEIVES / 5;

    /// How long a receive waits. A receive that does not wait can miss messages that are there.
    pub const RECEIVE_WAIT: Duration = Duration::from_secs(1);

    /// Those that workers read.
    pub const WORK: [Self; 3] = [Self::Main, Self::Express, Self::Stops];

    /// Those that each have a pool of permits. A stop needs none.
    pub const POOLS: [Self; 2] = [Self::Main, Self::Express];

    /// The variable that holds this queue's URL.
    pub fn variable(self) -> &'static str {
        match self {
            Self::Main => "QUEUE_URL",
            Self::Express => "EXPRESS_QUEUE_URL",
            Self::Stops => "STOP_QUEUE_URL",
            Self::Parked => "PARKED_QUEUE_URL",
            Self::DeadLetters => "DEAD_LETTER_QUEUE_URL",
        }
    }
}

#[derive(Clone)]
pub struct Outgoing {
    pub group: String,
    pub deduplication_id: String,
    pub body: String,
}

impl Outgoing {
    /// With no group, the message is a group of its own. The ticket makes a resend harmless.
    pub fn of(envelope: &Envelope, group: Option<String>) -> Self {
        let ticket = envelope.ticket.to_string();
        let group = group.unwrap_or_else(|| ticket.clone());
        Self { group, deduplication_id: ticket, body: envelope.encode() }
    }
}

#[derive(Clone)]
pub struct Received {
    pub id: String,
    pub receipt: String,
    pub group: String,
    /// How many times SQS has given it out, this one included.
    pub receives: u32,
    pub body: String,
}

/// Each method makes exactly one request.
#[async_trait]
pub trait Queues: Send + Sync {
    async fn send(&self, queue: Queue, message: &Outgoing) -> Result<(), CallError>;
    async fn receive(
        &self,
        queue: Queue,
        most: usize,
        hide_for: Duration,
    ) -> Result<Vec<Received>, CallError>;
    async fn delete(&self, queue: Queue, receipt: &str) -> Result<(), CallError>;
    /// Makes a received message visible again after `delay`, rounded up to whole seconds.
    async fn set_visible_after(
        &self,
        queue: Queue,
        receipt: &str,
        delay: Duration,
    ) -> Result<(), CallError>;
}
