//! The port to the queues.

use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::CallError;
use crate::model::{Envelope, Shape, Summary};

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
    /// Events that hold no slots, grouped by tenant, on their way to the table.
    Parked,
    /// What no worker could take in, until the sweeper moves it to the table.
    DeadLetters,
    /// "Start this run", for an event that has its permit. This and the rest are not FIFO.
    Runs,
    /// "Look at this event, or this pool", at once or after a delay.
    Steps,
    /// "There is something to take", for whichever connector is waiting. No worker reads it.
    Bells,
}

impl Queue {
    /// The most messages that SQS takes or gives in one call.
    pub const BATCH_SIZE: usize = 10;

    /// The intake queues' `maxReceiveCount`, past which SQS itself dead-letters a message. With any
    /// more, a message whose worker cannot start would outlast its queue's retention.
    pub const MAX_RECEIVES: u32 = 500;

    /// How long a receive waits, unless it is for a bell. A receive that does not wait can miss messages that are there.
    pub const RECEIVE_WAIT: Duration = Duration::from_secs(1);

    /// The longest that SQS allows.
    const LONG_POLL: Duration = Duration::from_secs(20);

    /// Those on which admitted events reach the workers.
    pub const INTAKE: [Self; 3] = [Self::Main, Self::Express, Self::Stops];

    /// All that workers read.
    pub const WORK: [Self; 6] =
        [Self::Main, Self::Express, Self::Stops, Self::Parked, Self::Runs, Self::Steps];

    /// Those that each have a pool of permits. A stop needs none.
    pub const POOLS: [Self; 2] = [Self::Main, Self::Express];

    pub fn for_intake_of(event: &Summary) -> Self {
        match event.shape {
            _ if event.is_outside_the_limits() => Self::Stops,
            Shape::Event => Self::Main,
            Shape::Command | Shape::Interaction => Self::Express,
        }
    }

    /// None for a stop or a notice.
    pub fn pool_of(event: &Summary) -> Option<Self> {
        Some(Self::for_intake_of(event)).filter(|it| Self::POOLS.contains(it))
    }

    pub fn is_fifo(self) -> bool {
        !matches!(self, Self::Runs | Self::Steps | Self::Bells)
    }

    pub fn receive_wait(self) -> Duration {
        if self == Self::Bells { Self::LONG_POLL } else { Self::RECEIVE_WAIT }
    }

    /// The most invocations that a queue in `WORK` has at once, as in the template. Permits bound the
    /// runs, so their queue has only Lambda's own limit. The rest are over in a moment.
    pub fn most_invocations(self) -> usize {
        if self == Self::Runs { 1250 } else { 100 }
    }

    /// The variable that holds this queue's URL.
    pub fn variable(self) -> &'static str {
        match self {
            Self::Main => "QUEUE_URL",
            Self::Express => "EXPRESS_QUEUE_URL",
            Self::Stops => "STOP_QUEUE_URL",
            Self::Parked => "PARKED_QUEUE_URL",
            Self::DeadLetters => "DEAD_LETTER_QUEUE_URL",
            Self::Runs => "RUN_QUEUE_URL",
            Self::Steps => "STEP_QUEUE_URL",
            Self::Bells => "BELL_QUEUE_URL",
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
    pub body: String,
}

/// Each method makes exactly one request.
#[async_trait]
pub trait Queues: Send + Sync {
    async fn send(&self, queue: Queue, message: &Outgoing) -> Result<(), CallError>;
    /// For a queue that is not FIFO. The delay is rounded up to whole seconds.
    async fn send_after(&self, queue: Queue, body: &str, delay: Duration) -> Result<(), CallError>;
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
