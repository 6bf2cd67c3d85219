//! What each connector last said of itself. These are hints: a wrong one can delay work until that
//! connector next asks, and cannot break a promise.

use std::time::Duration;

use futures::future::try_join_all;

use super::Need;
use crate::model::connect::{Presence, Takes};
use crate::model::{Adapter, Timestamp};
use crate::ports::{Backend, CallError, Item, Queue, Write};

const FORMAT_VERSION: u32 = 1;
const KEY: &str = "connectors";

/// For so long, `status` still lists one that has gone. The last of all is listed until it expires.
const LISTED_FOR: Duration = Duration::from_secs(3600);
const ITEM_LIFE: Duration = Duration::from_secs(14 * 24 * 3600);

#[derive(Clone, Debug)]
pub struct SeenConnector {
    pub presence: Presence,
    pub seen_at: Timestamp,
}

impl SeenConnector {
    /// A connector asks again after each long poll, which lasts 25 s at most.
    pub const GONE_AFTER: Duration = Duration::from_secs(35);

    pub fn is_there(&self, now: Timestamp) -> bool {
        !self.presence.is_leaving && now < self.seen_at + Self::GONE_AFTER
    }

    pub fn serves(&self, platform: Adapter, now: Timestamp) -> bool {
        self.is_there(now) && self.presence.apps.get(platform.name()).is_some_and(|it| it.is_up)
    }

    pub fn room_for(&self, platform: Adapter, pool: Queue, now: Timestamp) -> u32 {
        if self.serves(platform, now) { self.presence.room.of(Takes::of(pool)) } else { 0 }
    }

    pub fn can_meet(&self, platform: Adapter, need: Need, now: Timestamp) -> bool {
        match need {
            Need::RoomFor(pool) => self.room_for(platform, pool, now) > 0,
            Need::Nothing => self.serves(platform, now),
        }
    }

    fn read(item: &Item) -> Option<Self> {
        let presence = serde_json::from_str(item.text("presence")?).ok()?;
        Some(Self { presence, seen_at: item.time("seen_at")? })
    }
}

impl Takes {
    pub fn of(pool: Queue) -> Self {
        if pool == Queue::Express { Self::Commands } else { Self::Events }
    }
}

/// For one step of work, all of whose calls share a deadline.
#[derive(Clone, Copy)]
pub struct Connectors<'a> {
    backend: &'a Backend,
    deadline: Timestamp,
}

impl<'a> Connectors<'a> {
    pub fn of(backend: &'a Backend, deadline: Timestamp) -> Self {
        Self { backend, deadline }
    }

    pub async fn all(self) -> Result<Vec<SeenConnector>, CallError> {
        let items = self.backend.query_all(&*self.backend.schedule, KEY, self.deadline).await?;
        Ok(items.iter().filter_map(SeenConnector::read).collect())
    }

    pub async fn note(self, connector: &SeenConnector) -> Result<(), CallError> {
        let mut presence = connector.presence.clone();
        // Only the request that gave it needs a relay's address.
        presence.apps.values_mut().for_each(|app| app.relay = None);
        let update = "SET v = :v, presence = :presence, seen_at = :now, expires_at = :expires";
        let note = Write::update(KEY, update)
            .at(&presence.id)
            .value(":v", FORMAT_VERSION)
            .value(":presence", &*serde_json::to_string(&presence).expect("it is plain data"))
            .value(":now", connector.seen_at)
            .value(":expires", (connector.seen_at + ITEM_LIFE).seconds());
        self.write(note.without_new_item()).await
    }

    /// Every look at a pool reads them all, so those that have gone must not pile up. A connector
    /// that has started again under its name replaces its earlier self.
    pub async fn forget_the_gone(self, all: &[SeenConnector]) -> Result<(), CallError> {
        let now = self.backend.now();
        let is_needless = |gone: &&SeenConnector| {
            let mut later = all.iter().filter(|it| it.seen_at > gone.seen_at);
            !gone.is_there(now)
                && later.any(|it| {
                    it.presence.name == gone.presence.name || now > gone.seen_at + LISTED_FOR
                })
        };
        let delete = |gone: &SeenConnector| {
            let delete = Write::delete(KEY).at(&gone.presence.id).only_if("seen_at = :seen");
            self.write(delete.value(":seen", gone.seen_at))
        };
        try_join_all(Vec::from_iter(all.iter().filter(is_needless).map(delete))).await.map(drop)
    }

    async fn write(self, write: Write) -> Result<(), CallError> {
        let written =
            self.backend.retry_until(self.deadline, || self.backend.schedule.write(&write));
        written.await.map(drop)
    }
}
