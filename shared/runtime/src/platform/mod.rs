//! All that differs between the platforms that send webhooks. Each has a folder that implements
//! `Platform`, and the rest of the library knows them only through that trait.
//!
//! To add one, add its line to `model/adapter.rs` and its folder here. `pager/` is a small example.

mod answers;
mod api;
#[warn(missing_docs)]
mod event;
#[warn(missing_docs)]
mod event_builder;
mod hex_hmac;
#[warn(missing_docs)]
mod linear;
mod messenger;
#[cfg(test)]
mod pager;
mod profile;
mod secrets;
#[warn(missing_docs)]
mod slack;
#[cfg(test)]
pub(crate) mod testing;
#[cfg(test)]
mod tests;
mod verified;

use std::sync::Arc;

pub use answers::{NotRun, plain_text};
use async_trait::async_trait;
use bytes::Bytes;
pub use event_builder::EventBuilder;
use http::{HeaderMap, Response};
pub use linear::Activity;
pub(crate) use messenger::{About, Messenger};
pub use profile::{Permalinks, Profile, TargetCheck, VariableNames};
pub use secrets::Secrets;
pub use verified::{Delivery, Verified, sign, verify};

use crate::handler::{Answer, Event, Failure, Kind, Text};
use crate::model::{
    Adapter, ConversationId, Invalid, Payload, SettingWarning, Shape, Summary, Tenant, Timestamp,
    members,
};
use crate::ports::{Reader, Variables};

pub(crate) fn of(adapter: Adapter) -> &'static dyn Platform {
    match adapter {
        Adapter::Slack => &slack::Slack,
        Adapter::Linear => &linear::Linear,
        #[cfg(test)]
        Adapter::Pager => &pager::Pager,
    }
}

/// The methods that have a body are for features that not every platform has.
#[async_trait]
pub(crate) trait Platform: Sync {
    fn profile(&self) -> &'static Profile;

    /// Reads the settings that only this platform has, and gives the function that says what a
    /// request is under them.
    fn classifier(&self, settings: &mut Reader<'_>) -> Classifier;

    /// Which of those settings are probably mistaken.
    fn setting_warnings(&self, _: &Variables) -> Vec<SettingWarning> {
        Vec::new()
    }

    /// Whether this is a request that comes with no signature, and needs only a 200.
    fn is_unsigned_ping(&self, _body: &[u8]) -> bool {
        false
    }

    /// Checks a request's signature and age. Gives its parsed body, and when it was signed.
    fn verify(
        &self,
        headers: &HeaderMap,
        body: &[u8],
        secrets: &Secrets,
        now: Timestamp,
    ) -> Result<(Payload, Timestamp), Invalid>;

    /// The headers and body with which the platform would send `body` at `now`.
    fn sign(&self, body: Bytes, secrets: &Secrets, now: Timestamp) -> (HeaderMap, Bytes);

    /// Adds a member to a verified body, where an app's parser will find it. `value` is JSON.
    fn with_member(&self, body: &[u8], name: &str, value: &str) -> Option<Vec<u8>> {
        members::set(body, name, value)
    }

    /// The platform's other headers. The queue keeps none, so a target gets them rebuilt.
    fn event_headers(&self, _: &Summary, _sent: Timestamp) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    fn parse(&self, body: &[u8], max_values: usize) -> Result<Payload, Invalid> {
        Payload::from_json(Shape::Event, body, max_values)
    }

    /// The answer to a delivery that was not taken.
    fn refuse(&self, why: NotRun, shape: Shape) -> Response<Bytes> {
        answers::by_status(why, shape)
    }

    /// What the event is to a handler. Stops never come here.
    fn kind(&self, event: &Summary, payload: &Payload) -> Kind;

    fn place<'a>(&self, event: &Summary, payload: &'a Payload) -> Place<'a>;

    /// The platform's id for whoever caused the event.
    fn person<'a>(&self, _: &'a Payload) -> Option<&'a str> {
        None
    }

    /// For a person's new message or reaction.
    fn said(&self, _: &Summary, _: &Payload) -> Option<Said> {
        None
    }

    /// A conversation besides its own whose stop cancels the event.
    fn also_stopped_in(&self, _: &Summary) -> Option<ConversationId> {
        None
    }

    /// The id of the tenant that the stack's one token belongs to. None if the platform does not say.
    async fn owner_of_token(&self, _: &Event) -> Result<Option<String>, Failure> {
        Ok(None)
    }

    /// For an answer from its API that is a rate limit, and has no `Retry-After`.
    fn rate_limit_ends(&self, _: &HeaderMap) -> Option<Timestamp> {
        None
    }

    async fn reply(&self, event: &Event, text: Text) -> Result<(), Failure>;

    /// Shows the user what would have been a command's HTTP answer, had it not been queued.
    async fn relay(&self, _command: &Event, _: &Answer) -> Result<(), Failure> {
        Ok(())
    }

    /// As much of a command's body as `relay` needs, as JSON. It holds nothing that the person wrote.
    fn place_of_an_answer(&self, _command: &Event) -> Option<String> {
        None
    }

    /// With none, its people get no notices.
    fn messenger(&self) -> Option<&'static dyn Messenger> {
        None
    }
}

/// What a body is under the default settings. It is for one that no gate needs to verify.
pub(crate) fn classify_trusted(
    adapter: Adapter,
    body: Bytes,
    now: Timestamp,
) -> Result<Delivery, Invalid> {
    let classify = of(adapter).classifier(&mut Reader::new(&Variables::default()));
    classify(&Verified::trusted(adapter, &HeaderMap::new(), body, now)?)
}

pub(crate) type Classifier = Arc<dyn Fn(&Verified<'_>) -> Result<Delivery, Invalid> + Send + Sync>;

/// What someone typed or reacted with.
pub(crate) struct Said {
    /// Without any mention of the bot. A reaction is written `:name:`.
    pub words: String,
    /// The platform's id for the message that was reacted to, as that event's id has it.
    pub reacts_to: Option<String>,
}

impl Said {
    fn typed(words: String) -> Self {
        Self { words, reacts_to: None }
    }

    fn reaction(emoji: &str, message: Option<&str>) -> Self {
        Self { words: format!(":{emoji}:"), reacts_to: message.map(crate::model::name::part) }
    }
}

/// Where an event happened, by the platform's own ids.
#[derive(Clone, Copy, Default)]
pub(crate) struct Place<'a> {
    pub channel: Option<&'a str>,
    pub thread: Option<&'a str>,
}

pub fn profiles() -> impl Iterator<Item = &'static Profile> + Clone {
    Adapter::ALL.iter().map(|adapter| profile(*adapter))
}

pub fn profile(adapter: Adapter) -> &'static Profile {
    of(adapter).profile()
}

/// Whether the event takes access away from the app, which must hear of that to delete what it keeps.
pub(crate) fn withdraws_access(event: &Summary) -> bool {
    profile(event.tenant.adapter()).withdrawal_types.contains(&&*event.kind)
}

pub(crate) fn is_mention(event: &Summary) -> bool {
    event.stands_for_mention || has_a_mentions_type(event)
}

/// Of twins, a run is given the one that ranks higher.
pub(crate) fn mention_rank(event: &Summary) -> (bool, bool) {
    (has_a_mentions_type(event), is_mention(event))
}

/// Only these reach an app that listens for nothing but mentions.
pub(crate) fn has_a_mentions_type(event: &Summary) -> bool {
    profile(event.tenant.adapter()).mention_types.contains(&&*event.kind)
}

/// Fails if the platform cannot have given this id, for one that an operator typed.
pub fn check_tenant_id(tenant: &Tenant) -> Result<(), String> {
    (profile(tenant.adapter()).check_tenant_id)(tenant.id())
        .map_err(|form| format!("{tenant} does not look like a tenant: {form}"))
}
