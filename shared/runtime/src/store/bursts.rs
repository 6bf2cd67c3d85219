//! The messages of a conversation that wait under `burst`, each with its body, in the schedule
//! table. These are only copies: a message with none runs apart from the rest.

use std::time::Duration;

use crate::model::{Envelope, Timestamp};
use crate::ports::{Backend, CallError, Start, Write};

const FORMAT_VERSION: u32 = 1;

/// The most that a burst's bodies may add up to.
pub const MAX_BURST_BYTES: usize = 256 << 10;

/// Room for a full burst, with its twins and some of the platform's retries.
const READ_AT_ONCE: usize = 64;

/// How much earlier than another a message can be admitted, and still be queued behind it.
const OVERTAKING: Duration = Duration::from_secs(5);

/// As one message sees them.
pub struct Bursts<'a> {
    backend: &'a Backend,
    own: &'a Envelope,
    key: String,
    deadline: Timestamp,
}

impl<'a> Bursts<'a> {
    /// None for an event that can be in no burst.
    pub fn of(backend: &'a Backend, own: &'a Envelope, deadline: Timestamp) -> Option<Self> {
        own.skippable_time()?;
        let key = format!("burst#{}", own.event.conversation.as_ref()?);
        Some(Self { backend, own, key, deadline })
    }

    /// Only for a message that is on the queue, or the text of a rejected delivery would be run.
    pub async fn add_own(&self) -> Result<(), CallError> {
        if !self.own.body.unpack().is_ok_and(|body| body.len() <= MAX_BURST_BYTES) {
            return Ok(());
        }
        let add =
            Write::update(&self.key, "SET v = :v, envelope = :envelope, expires_at = :expires")
                .value(":v", FORMAT_VERSION)
                .value(":envelope", &*self.own.encode())
                .value(":expires", self.own.ticket.deadline().seconds());
        self.write(add.without_new_item()).await
    }

    pub async fn remove_own(&self) -> Result<(), CallError> {
        self.write(Write::delete(&self.key)).await
    }

    pub async fn latest_admission(&self) -> Result<Option<Timestamp>, CallError> {
        Ok(self.read(Start::Last, 1).await?.pop().map(|it| it.admitted_at))
    }

    /// Those that may be queued behind it, in the order admitted.
    pub async fn others(&self) -> Result<Vec<Envelope>, CallError> {
        let from = sort_key(self.own.admitted_at - OVERTAKING, "");
        let mut others = self.read(Start::After(&from), READ_AT_ONCE).await?;
        others.retain(|it| it.ticket != self.own.ticket);
        Ok(others)
    }

    async fn read(&self, from: Start<'_>, most: usize) -> Result<Vec<Envelope>, CallError> {
        let query = || self.backend.schedule.query(&self.key, from, most);
        let items = self.backend.retry_until(self.deadline, query).await?.items;
        Ok(items.iter().filter_map(|it| Envelope::decode(it.text("envelope")?).ok()).collect())
    }

    async fn write(&self, write: Write) -> Result<(), CallError> {
        let write = write.at(&sort_key(self.own.admitted_at, &self.own.ticket.to_string()));
        self.backend
            .retry_until(self.deadline, || self.backend.schedule.write(&write))
            .await
            .map(drop)
    }
}

fn sort_key(admitted_at: Timestamp, ticket: &str) -> String {
    format!("{:015}#{ticket}", admitted_at.0)
}
