//! Conversation records: the newest message, the latest stop, and when a handler was busy.

use super::RECORD_LIFE;
use crate::model::{ConversationId, Envelope, EventId, PlatformTime, Summary, Timestamp};
use crate::ports::{Backend, CallError, Item, MAX_WRITE_DELAY, Write};

const FORMAT_VERSION: u32 = 1;

/// A conversation's record, as read.
#[derive(Debug, Default)]
pub struct Conversation {
    /// The newest queued message's time and id.
    pub newest: Option<(PlatformTime, EventId)>,
    pub stopped_at: Option<PlatformTime>,
    pub busy: Option<Busy>,
}

/// The latest stretch in which some message of the conversation was waiting or running.
#[derive(Clone, Copy, Debug)]
pub struct Busy {
    pub from: Timestamp,
    pub until: Timestamp,
    /// The time of the last message that ran in it.
    pub with: PlatformTime,
}

impl Conversation {
    /// Times after `latest` are left out.
    fn read(item: &Item, latest: PlatformTime) -> Self {
        let time = |name| item.platform_time(name).filter(|time| *time <= latest);
        let busy = || {
            let (from, until) = (item.time("busy_from")?, item.time("busy_until")?);
            Some(Busy { from, until, with: item.platform_time("busy_with")? })
        };
        Self {
            newest: time("newest").zip(item.text("newest_event").map(EventId::existing)),
            stopped_at: time("stopped_at"),
            busy: busy(),
        }
    }

    pub fn cancels(&self, envelope: &Envelope) -> bool {
        envelope.stoppable_from().is_some_and(|time| self.is_stopped_since(time))
    }

    pub fn is_stopped_since(&self, time: PlatformTime) -> bool {
        self.stopped_at >= Some(time)
    }
}

pub struct Conversations {
    backend: Backend,
}

impl Conversations {
    pub fn new(backend: Backend) -> Self {
        Self { backend }
    }

    pub async fn read(
        &self,
        conversation: Option<&ConversationId>,
        deadline: Timestamp,
    ) -> Result<Conversation, CallError> {
        let Some(key) = conversation.map(key) else { return Ok(Conversation::default()) };
        let item = self.backend.retry_until(deadline, || self.backend.events.get(&key)).await?;
        Ok(Conversation::read(&item, self.latest_plausible()))
    }

    /// Only for a message that is on the queue, or older ones would give way to nothing.
    pub async fn raise_newest(
        &self,
        event: &Summary,
        time: PlatformTime,
        deadline: Timestamp,
    ) -> Result<(), CallError> {
        let complete = |write: Write| {
            self.only_forward(write, "newest", time).value(":event", event.id.as_str())
        };
        self.write(event, "newest = :time, newest_event = :event", complete, deadline).await
    }

    pub async fn raise_stop(
        &self,
        event: &Summary,
        time: PlatformTime,
        deadline: Timestamp,
    ) -> Result<(), CallError> {
        let complete = |write: Write| self.only_forward(write, "stopped_at", time);
        self.write(event, "stopped_at = :time", complete, deadline).await
    }

    pub async fn note_busy(
        &self,
        event: &Summary,
        busy: Busy,
        deadline: Timestamp,
    ) -> Result<(), CallError> {
        let complete = |write: Write| {
            let write = write.only_if("attribute_not_exists(busy_until) OR busy_until <= :until");
            write.value(":from", busy.from).value(":until", busy.until).value(":with", busy.with)
        };
        self.write(
            event,
            "busy_from = :from, busy_until = :until, busy_with = :with",
            complete,
            deadline,
        )
        .await
    }

    fn only_forward(&self, write: Write, field: &str, time: PlatformTime) -> Write {
        write
            .only_if(format!(
                "attribute_not_exists({field}) OR {field} < :time OR {field} > :latest"
            ))
            .value(":time", time)
            .value(":latest", self.latest_plausible())
    }

    /// A record can hold a time far ahead, from a release that stored whatever the platform said.
    /// The margin keeps a write that lands late from taking a true time for one of those.
    fn latest_plausible(&self) -> PlatformTime {
        (self.backend.now() + MAX_WRITE_DELAY).into()
    }

    /// Every write only moves its field forward, so a refusal is as good as a success.
    async fn write(
        &self,
        event: &Summary,
        assignments: &str,
        complete: impl FnOnce(Write) -> Write,
        deadline: Timestamp,
    ) -> Result<(), CallError> {
        let Some(key) = event.conversation.as_ref().map(key) else { return Ok(()) };
        let write =
            Write::update(&key, format!("SET v = :v, expires_at = :expires, {assignments}"))
                .value(":v", FORMAT_VERSION)
                .value(":expires", (self.backend.now() + RECORD_LIFE).seconds());
        let write = complete(write);
        self.backend.retry_until(deadline, || self.backend.events.write(&write)).await.map(drop)
    }
}

fn key(conversation: &ConversationId) -> String {
    format!("conversation#{conversation}")
}
