//! The names of events and of conversations. Both begin `<tenant>/<app>/`, since a platform's own
//! ids can repeat between tenants and apps.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Tenant;

/// The same for every delivery, attempt and replay of an event.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct EventId(pub(super) String);

/// Shared by the events that must run in order: a thread, or an agent session.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ConversationId(pub(super) String);

impl EventId {
    /// For an id that Tidegate made earlier, as read from the store or typed by an operator.
    pub fn existing(id: &str) -> Self {
        Self(id.to_owned())
    }

    pub fn tenant(&self) -> Option<Tenant> {
        self.0.split('/').next()?.parse().ok()
    }

    /// The installation that sent it, as a conversation that holds all of its events.
    pub fn installation(&self) -> ConversationId {
        ConversationId(Vec::from_iter(self.0.split('/').take(2)).join("/"))
    }

    pub fn last_part(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    pub fn has_part(&self, part: &str) -> bool {
        self.0.split('/').any(|it| it == part)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl ConversationId {
    /// The same conversation, as an event that names no app has it.
    pub fn of_no_app(&self) -> Self {
        let parts = self.0.split('/').enumerate().map(|(at, part)| if at == 1 { "" } else { part });
        Self(Vec::from_iter(parts).join("/"))
    }

    /// The platform's ids that name it, the widest first.
    pub fn parts(&self) -> Vec<&str> {
        self.0.split('/').skip(2).collect()
    }

    /// Another of the same installation's.
    pub fn with_parts(&self, parts: &[&str]) -> Self {
        Self(Vec::from_iter(self.0.split('/').take(2).chain(parts.iter().copied())).join("/"))
    }

    pub fn ends_with(&self, part: &str) -> bool {
        self.0.rsplit('/').next() == Some(part)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for EventId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Display for ConversationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
