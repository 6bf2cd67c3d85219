//! The connectors that have called the gate.

use std::cmp::Reverse;

use serde::Serialize;
use tidegate_runtime::model::{Adapter, millis};
use tidegate_runtime::store::{Connectors, SeenConnector};

use super::{Deployment, OperationError, failed};

#[derive(Default)]
pub struct Connections {
    /// Those that are connected come first.
    pub all: Vec<ConnectorUse>,
    /// The platforms whose target is `connect`, and whose runs no connector can take now.
    pub unserved: Vec<Adapter>,
}

#[derive(Serialize)]
pub struct ConnectorUse {
    pub name: String,
    pub state: ConnectorState,
    pub platforms: Vec<String>,
    /// How many more events it can take, of `concurrency`.
    pub room: u32,
    pub room_for_commands: u32,
    pub concurrency: u32,
    pub last_seen_ms: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ConnectorState {
    Connected,
    /// One of its apps refuses connections.
    AppDown,
    /// It has not been heard from.
    Gone,
    Stopped,
}

impl Deployment {
    pub async fn connections(&self) -> Result<Connections, OperationError> {
        let (seen, now) = (self.seen_connectors().await?, self.backend.now());
        let describe = |seen: SeenConnector| {
            let state = match &seen.presence {
                presence if presence.is_leaving => ConnectorState::Stopped,
                _ if !seen.is_there(now) => ConnectorState::Gone,
                presence if presence.apps.values().all(|it| it.is_up) => ConnectorState::Connected,
                _ => ConnectorState::AppDown,
            };
            let can_take = Adapter::ALL.iter().any(|it| seen.serves(*it, now));
            let room = if can_take { seen.presence.room } else { Default::default() };
            ConnectorUse {
                name: seen.presence.name,
                state,
                platforms: seen.presence.apps.into_keys().collect(),
                room: room.events,
                room_for_commands: room.commands,
                concurrency: seen.presence.concurrency,
                last_seen_ms: millis(now.since(seen.seen_at)),
            }
        };
        let lacks_one = |platform: &Adapter| !seen.iter().any(|it| it.serves(*platform, now));
        let platforms = self.settings.platforms().filter(|it| it.targets_connectors());
        let unserved = platforms.map(|it| it.adapter).filter(lacks_one).collect();
        let mut all = Vec::from_iter(seen.into_iter().map(describe));
        all.sort_by_key(|it| (it.state, it.name.clone(), Reverse(it.last_seen_ms)));
        Ok(Connections { all, unserved })
    }

    async fn seen_connectors(&self) -> Result<Vec<SeenConnector>, OperationError> {
        if !self.settings.has_connectors() {
            return Ok(Vec::new());
        }
        let all = Connectors::of(&self.backend, self.deadline()).all().await;
        all.map_err(failed("cannot read the connectors"))
    }
}
