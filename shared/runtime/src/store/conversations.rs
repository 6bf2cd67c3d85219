//! Conversation records: the latest stop and deletions, and the run of messages from bots.

use std::cmp::Reverse;

use super::RECORD_LIFE;
use crate::model::{ConversationId, EventId, PlatformTime, Summary, Tag, Ticket, Timestamp};
use crate::ports::{Backend, CallError, Item, MAX_WRITE_DELAY, Write};

const FORMAT_VERSION: u32 = 1;

/// Each deleted message is an attribute, whose value is when that was learnt.
const DELETED: &str = "deleted#";
/// More than a burst can hold.
const DELETIONS_KEPT: usize = 32;

/// A conversation's record, as read.
#[derive(Debug, Default)]
pub struct ConversationRecord {
    pub stopped_at: Option<PlatformTime>,
    /// The time of the newest revision that the gate has accepted.
    pub revised_at: Option<PlatformTime>,
    /// The platform's ids for messages that have been deleted, the latest first.
    pub deleted: Vec<String>,
    /// The messages from bots since the last from a person.
    pub bot_turns: Vec<Ticket>,
}

impl ConversationRecord {
    /// A stop after `latest` is left out.
    fn read(item: &Item, latest: PlatformTime) -> Self {
        let mut deleted = Vec::from_iter(item.0.keys().filter_map(|it| it.strip_prefix(DELETED)));
        deleted.sort_by_cached_key(|id| Reverse((item.time(&format!("{DELETED}{id}")), *id)));
        Self {
            stopped_at: item.platform_time("stopped_at").filter(|time| *time <= latest),
            revised_at: item.platform_time("revised_at"),
            deleted: deleted.into_iter().map(str::to_owned).collect(),
            bot_turns: item.tickets("bot_turns"),
        }
    }

    pub fn has_deleted(&self, message: &EventId) -> bool {
        self.deleted.iter().any(|id| message.has_part(id))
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
        conversation: &ConversationId,
        deadline: Timestamp,
    ) -> Result<ConversationRecord, CallError> {
        let key = key(conversation);
        let item = self.backend.retry_until(deadline, || self.backend.events.get(&key)).await?;
        Ok(ConversationRecord::read(&item, self.latest_plausible()))
    }

    pub async fn note_deletion(
        &self,
        event: &Summary,
        message: &str,
        deadline: Timestamp,
    ) -> Result<(), CallError> {
        let complete = |write: Write| {
            write.name("#deleted", &format!("{DELETED}{message}")).value(":now", self.backend.now())
        };
        let record = self.write(event, ", #deleted = :now", complete, deadline).await?;
        if let Some(oldest) = record.deleted.get(DELETIONS_KEPT..).and_then(<[_]>::last) {
            let complete = |write: Write| write.name("#deleted", &format!("{DELETED}{oldest}"));
            self.write(event, " REMOVE #deleted", complete, deadline).await?;
        }
        Ok(())
    }

    pub async fn raise_stop(
        &self,
        stop: &Summary,
        time: PlatformTime,
        deadline: Timestamp,
    ) -> Result<(), CallError> {
        let complete = |write: Write| {
            write
                .only_if("attribute_not_exists(stopped_at) OR stopped_at < :time OR stopped_at > :latest")
                .value(":time", time)
                .value(":latest", self.latest_plausible())
        };
        for conversation in &stop.stopped_conversations() {
            self.write_to(conversation, ", stopped_at = :time", complete, deadline).await?;
        }
        Ok(())
    }

    pub async fn raise_revision(
        &self,
        event: &Summary,
        time: PlatformTime,
        deadline: Timestamp,
    ) -> Result<(), CallError> {
        let complete = |write: Write| {
            write
                .only_if("attribute_not_exists(revised_at) OR revised_at < :time")
                .value(":time", time)
        };
        self.write(event, ", revised_at = :time", complete, deadline).await.map(drop)
    }

    /// False if bots have had all their turns. It is a set, so that twins and resends count once.
    pub async fn take_bot_turn(
        &self,
        event: &Summary,
        most: u32,
        deadline: Timestamp,
    ) -> Result<bool, CallError> {
        let turn = Tag::of(event.message_id().as_str()).as_member();
        let complete = |write: Write| {
            let write = write.only_if("attribute_not_exists(bot_turns) OR size(bot_turns) < :most");
            write.value(":turn", [turn]).value(":most", most)
        };
        let record = self.write(event, " ADD bot_turns :turn", complete, deadline).await?;
        Ok(event.conversation.is_none() || record.bot_turns.contains(&turn))
    }

    /// It names the turns, so that a write which lands late forgives no others.
    pub async fn forget_bot_turns(
        &self,
        event: &Summary,
        turns: &[Ticket],
        deadline: Timestamp,
    ) -> Result<(), CallError> {
        let complete = |write: Write| write.value(":turns", turns);
        self.write(event, " DELETE bot_turns :turns", complete, deadline).await.map(drop)
    }

    /// A record can hold a time far ahead, from a release that stored whatever the platform said.
    /// The margin keeps a write that lands late from taking a true time for one of those.
    fn latest_plausible(&self) -> PlatformTime {
        (self.backend.now() + MAX_WRITE_DELAY).into()
    }

    async fn write(
        &self,
        event: &Summary,
        rest: &str,
        complete: impl FnOnce(Write) -> Write,
        deadline: Timestamp,
    ) -> Result<ConversationRecord, CallError> {
        match &event.conversation {
            Some(conversation) => self.write_to(conversation, rest, complete, deadline).await,
            None => Ok(ConversationRecord::default()),
        }
    }

    /// Gives the record as it then is, whether the write was applied or refused.
    async fn write_to(
        &self,
        conversation: &ConversationId,
        rest: &str,
        complete: impl FnOnce(Write) -> Write,
        deadline: Timestamp,
    ) -> Result<ConversationRecord, CallError> {
        let write =
            Write::update(&key(conversation), format!("SET v = :v, expires_at = :expires{rest}"))
                .value(":v", FORMAT_VERSION)
                .value(":expires", (self.backend.now() + RECORD_LIFE).seconds());
        let write = complete(write);
        let written = self.backend.retry_until(deadline, || self.backend.events.write(&write));
        Ok(ConversationRecord::read(&written.await?.into_item(), self.latest_plausible()))
    }
}

fn key(conversation: &ConversationId) -> String {
    format!("conversation#{conversation}")
}
