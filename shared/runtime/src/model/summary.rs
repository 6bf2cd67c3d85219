//! All that admission needs to know of an event. It holds no message text.

use std::collections::BTreeMap;

use http::HeaderMap;
use serde::{Deserialize, Serialize};

use super::{
    CLOCK_SKEW, ConversationId, EventId, PersonTag, PlatformTime, Tenant, Timestamp, name,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    pub tenant: Tenant,
    pub id: EventId,
    /// The platform's own id for the delivery, if it has one, for looking the event up.
    pub source_id: Option<String>,
    pub shape: Shape,
    /// The platform's name for the type, such as `app_mention` or `Comment`.
    pub kind: String,
    /// The subtype, action, command or action id.
    pub detail: Option<String>,
    pub conversation: Option<ConversationId>,
    pub role: Role,
    /// The platform's id for whoever caused it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub person: Option<String>,
    /// By the platform's clock, for an event whose role has no time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub happened_at: Option<PlatformTime>,
    /// For a *revision*, which says only that its subject has changed, as a push to a pull request
    /// does. Under `queue` and `debounce`, it gives way to a later one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revised_at: Option<PlatformTime>,
    /// It is an interaction with a message that is in no thread.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_on_unthreaded: bool,
    /// It mentions the bot, though its type does not say so. If the platform sends it a second time
    /// as a mention, only one of the two runs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stands_for_mention: bool,
    /// The mention that the platform also sends this message as, if the two are not merged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub twin: Option<EventId>,
    /// A new message from another bot.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_from_bot: bool,
    /// The platform's id for the message that this event deletes. It is a part of that event's id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deletes: Option<String>,
    /// The same, for the message that a stop is a reaction to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reacts_to: Option<String>,
    /// A digest of the button or other control that was used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub control: Option<String>,
    /// Tidegate made it, to tell the app about another event.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_notice: bool,
    /// Those of the request's that its platform has the app get.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
}

/// How a delivery must be answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Shape {
    /// Something happened. The platform retries it if the answer is a failure.
    Event,
    /// A person typed a command, and is shown the answer.
    Command,
    /// A person clicked or submitted something.
    Interaction,
}

/// An event's part in its conversation, and when it happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// A new message from a person.
    Message(PlatformTime),
    /// The start of an agent session. It carries the context, so no strategy skips it.
    Opening(PlatformTime),
    Stop(PlatformTime),
    Other,
}

impl Role {
    /// The time of a person's words.
    pub fn message_time(self) -> Option<PlatformTime> {
        match self {
            Self::Message(time) | Self::Opening(time) => Some(time),
            Self::Stop(_) | Self::Other => None,
        }
    }

    /// Nothing happens after it arrives. A stop that was dated ahead would cancel messages not yet
    /// written, and such a message would supersede them.
    pub fn arrived_at(mut self, arrival: Timestamp) -> Self {
        if let Self::Message(time) | Self::Opening(time) | Self::Stop(time) = &mut self
            && *time > (arrival + CLOCK_SKEW).into()
        {
            *time = arrival.into();
        }
        self
    }
}

impl Summary {
    pub(crate) fn new(tenant: Tenant, shape: Shape, kind: &str, detail: Option<&str>) -> Self {
        Self {
            tenant,
            id: EventId(String::new()),
            source_id: None,
            shape,
            kind: name::part(kind),
            detail: detail.map(name::part),
            conversation: None,
            role: Role::Other,
            person: None,
            happened_at: None,
            revised_at: None,
            is_on_unthreaded: false,
            stands_for_mention: false,
            twin: None,
            is_from_bot: false,
            deletes: None,
            reacts_to: None,
            control: None,
            is_notice: false,
            headers: BTreeMap::new(),
        }
    }

    /// Scopes both names to the tenant and the app, which may share ids with any other.
    pub(crate) fn named(mut self, app: &str, identity: &[&str], conversation: &[&str]) -> Self {
        let scope = name::path(&self.tenant.to_string(), &[app]);
        self.id = EventId(name::path(&scope, identity));
        self.conversation =
            (!conversation.is_empty()).then(|| ConversationId(name::path(&scope, conversation)));
        self
    }

    /// An uninstall is a stop, whose conversation is the whole installation.
    pub(crate) fn into_uninstall(self, time: PlatformTime) -> Self {
        let conversation = Some(self.id.installation());
        Self { role: Role::Stop(time), happened_at: None, conversation, ..self }
    }

    pub(crate) fn header_map(&self) -> HeaderMap {
        let pairs = self.headers.iter();
        pairs
            .filter_map(|(name, value)| {
                name.parse::<http::HeaderName>().ok().zip(value.parse().ok())
            })
            .collect()
    }

    pub fn is_uninstall(&self) -> bool {
        self.is_stop() && self.conversation.as_ref().is_some_and(|it| it.parts().is_empty())
    }

    /// Where a stop is written. Some events name no app, such as Slack's message shortcuts.
    pub fn stopped_conversations(&self) -> Vec<ConversationId> {
        let both = self.conversation.iter().flat_map(|it| [it.clone(), it.of_no_app()]);
        let mut conversations = Vec::from_iter(both);
        conversations.dedup();
        conversations
    }

    pub fn is_a_click(&self) -> bool {
        self.control.is_some()
    }

    /// Whose turns and share it counts against. A click may be the approval that its person's own
    /// turn is waiting for, so it counts against nobody's.
    pub fn person_tag(&self) -> PersonTag {
        PersonTag::of(self.person.as_deref().filter(|_| !self.is_a_click()))
    }

    /// The same for a message and its twin.
    pub fn message_id(&self) -> &EventId {
        self.twin.as_ref().unwrap_or(&self.id)
    }

    /// The events that have the same one run in order: a conversation's, or the clicks on one button.
    pub fn sequence(&self) -> Option<String> {
        let conversation = self.conversation.as_ref().filter(|_| !self.is_outside_the_limits())?;
        match self.shape {
            Shape::Event => Some(conversation.to_string()),
            Shape::Command | Shape::Interaction => {
                Some(format!("{conversation}/{}", self.control.as_ref()?))
            }
        }
    }

    /// These have slots of their own, and wait for nothing.
    pub fn is_outside_the_limits(&self) -> bool {
        self.is_stop() || self.is_notice
    }

    pub fn is_stop(&self) -> bool {
        matches!(self.role, Role::Stop(_))
    }
}
