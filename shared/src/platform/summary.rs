//! All that admission needs to know of an event. It holds no message text.

use serde::{Deserialize, Serialize};

use crate::clock::{CLOCK_SKEW, Timestamp};
use crate::name;
use crate::tenant::{Adapter, Tenant};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    pub tenant: Tenant,
    /// The same for every delivery of the event: `<tenant>/<app>/<identifying fields>`.
    pub id: String,
    /// Slack's own `event_id`, for looking the event up.
    pub source_id: Option<String>,
    pub shape: Shape,
    /// The platform's name for the type, such as `app_mention` or `Comment`.
    pub kind: String,
    /// The subtype, action, command or action id.
    pub detail: Option<String>,
    pub conversation: Option<String>,
    pub role: Role,
    /// A Slack `message` that mentions the bot, and whose `app_mention` twin is merged with it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stands_for_mention: bool,
}

/// How a delivery must be answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Shape {
    /// A Slack event or a Linear webhook, which the platform retries.
    Event,
    Command,
    Interaction,
}

/// An event's part in its conversation, with the platform's own time in microseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// A new message from a person.
    Message(u64),
    /// The start of a Linear agent session. It carries the context, so no strategy skips it.
    Opening(u64),
    Stop(u64),
    Other,
}

impl Role {
    /// The time of anything that a stop can cancel.
    pub fn message_time(self) -> Option<u64> {
        match self {
            Self::Message(time) | Self::Opening(time) => Some(time),
            Self::Stop(_) | Self::Other => None,
        }
    }

    /// Nothing happens after it arrives. A stop that was dated ahead would cancel messages not yet
    /// written, and such a message would supersede them.
    pub fn arrived_at(mut self, arrival: Timestamp) -> Self {
        if let Self::Message(time) | Self::Opening(time) | Self::Stop(time) = &mut self
            && *time > (arrival + CLOCK_SKEW).micros()
        {
            *time = arrival.micros();
        }
        self
    }
}

impl Summary {
    pub(super) fn new(tenant: Tenant, shape: Shape, kind: &str, detail: Option<&str>) -> Self {
        Self {
            tenant,
            id: String::new(),
            source_id: None,
            shape,
            kind: name::part(kind),
            detail: detail.map(name::part),
            conversation: None,
            role: Role::Other,
            stands_for_mention: false,
        }
    }

    /// Scopes both names to the tenant and the app, which may share ids with any other.
    pub(super) fn named(mut self, app: &str, identity: &[&str], conversation: &[&str]) -> Self {
        let scope = name::path(&self.tenant.to_string(), &[app]);
        self.id = name::path(&scope, identity);
        self.conversation = (!conversation.is_empty()).then(|| name::path(&scope, conversation));
        self
    }

    pub fn is_mention(&self) -> bool {
        self.kind == "app_mention" || self.stands_for_mention
    }

    pub fn is_stop(&self) -> bool {
        matches!(self.role, Role::Stop(_))
    }

    /// Whether it takes access away from the app, which must hear of that to delete what it keeps.
    pub fn withdraws_access(&self) -> bool {
        match self.tenant.adapter() {
            Adapter::Slack => matches!(
                &*self.kind,
                "app_uninstalled"
                    | "app_uninstalled_team"
                    | "app_deleted"
                    | "tokens_revoked"
                    | "team_access_revoked"
            ),
            Adapter::Linear => {
                matches!(&*self.kind, "OAuthApp" | "OAuthAuthorization" | "PermissionChange")
            }
        }
    }
}
