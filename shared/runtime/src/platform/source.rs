//! A platform as a sender of webhooks: how its requests are checked, understood, answered and signed.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, Response};

use super::{Chat, Delivery, NotRun, Profile, Secrets, Verified, answers};
use crate::handler::{Kind, TokenMaker};
use crate::model::{
    Adapter, ConversationId, Invalid, Payload, SettingWarning, Shape, Summary, Timestamp, members,
    name,
};
use crate::ports::Reader;

/// The methods that have a body are for features that not every platform has.
pub(crate) trait Source: Sync {
    fn profile(&self) -> &'static Profile;

    /// With none, a bot cannot answer there.
    fn chat(&self) -> Option<&'static dyn Chat> {
        None
    }

    /// Reads the settings that only this platform has.
    fn read_settings(&self, reader: &mut Reader<'_>) -> OwnSettings;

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

    /// A verified body, as it is to be stored and given to the app.
    fn passed_on(&self, body: Bytes) -> Bytes {
        body
    }

    /// The body as the platform would send it at `now`, and the headers that it would add to `kept`.
    fn sign(
        &self,
        kept: &HeaderMap,
        body: Bytes,
        secrets: &Secrets,
        now: Timestamp,
    ) -> (HeaderMap, Bytes);

    /// Adds a member to a verified body, where an app's parser will find it. `value` is JSON.
    fn with_member(&self, body: &[u8], name: &str, value: &str) -> Option<Vec<u8>> {
        members::set(body, name, value)
    }

    /// The platform's headers that are not kept, and that a target gets rebuilt.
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
    fn kind(&self, _: &Summary, _: &Payload) -> Kind {
        Kind::Other
    }

    fn place<'a>(&self, _: &Summary, _: &'a Payload) -> Place<'a> {
        Place::default()
    }

    /// The platform's id for whoever caused an event that release 0.1 admitted, and so did not name.
    fn person<'a>(&self, _: &'a Payload) -> Option<&'a str> {
        None
    }

    /// A conversation besides its own whose stop cancels the event.
    fn also_stopped_in(&self, _: &Summary) -> Option<ConversationId> {
        None
    }
}

type Classifier = dyn Fn(&Verified<'_>) -> Result<Delivery, Invalid> + Send + Sync;

/// What follows from the settings that only one platform has.
#[derive(Clone)]
pub(crate) struct OwnSettings {
    pub(super) classifier: Arc<Classifier>,
    pub token_maker: Option<Arc<dyn TokenMaker>>,
    /// Those of the settings that are probably mistaken. Each is logged at start, and fails `doctor`.
    pub warnings: Vec<SettingWarning>,
    /// What a worker adds to its answer to `doctor`'s probe.
    pub advice: Vec<String>,
}

impl OwnSettings {
    /// `classifier` says what a request is under them.
    pub fn classifying(
        classifier: impl Fn(&Verified<'_>) -> Result<Delivery, Invalid> + Send + Sync + 'static,
    ) -> Self {
        Self {
            classifier: Arc::new(classifier),
            token_maker: None,
            warnings: Vec::new(),
            advice: Vec::new(),
        }
    }

    pub fn classify(&self, request: &Verified<'_>) -> Result<Delivery, Invalid> {
        let mut delivery = (self.classifier)(request)?;
        if let Delivery::Work(event) = &mut delivery {
            event.headers = request.kept_headers()?;
        }
        Ok(delivery)
    }

    /// For a request that no gate needs to verify.
    pub fn classify_trusted(
        &self,
        adapter: Adapter,
        headers: &HeaderMap,
        body: Bytes,
        now: Timestamp,
    ) -> Result<Delivery, Invalid> {
        self.classify(&Verified::trusted(adapter, headers, body, now)?)
    }
}

/// What someone typed or reacted with.
pub(crate) struct Said {
    /// Without any mention of the bot. A reaction is written `:name:`.
    pub words: String,
    /// The platform's id for the message that was reacted to, as that event's id has it.
    pub reacts_to: Option<String>,
}

impl Said {
    pub(super) fn typed(words: String) -> Self {
        Self { words, reacts_to: None }
    }

    pub(super) fn reaction(emoji: &str, message: Option<&str>) -> Self {
        Self { words: format!(":{emoji}:"), reacts_to: message.map(name::part) }
    }
}

/// Where an event happened, by the platform's own ids.
#[derive(Clone, Copy, Default)]
pub(crate) struct Place<'a> {
    pub channel: Option<&'a str>,
    pub thread: Option<&'a str>,
}
