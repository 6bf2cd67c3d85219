//! What a handler is given.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use async_trait::async_trait;
use bytes::Bytes;
use secrecy::SecretString;
use serde_json::Value;
use url::Url;

use super::{Failure, Link, TokenLookup};
use crate::model::{Checkpoint, Payload, PlanName, Summary, Tenant, Timestamp};
use crate::ports::{Clock, Transport};

/// One run of one verified event.
#[derive(Clone)]
pub struct Event {
    pub(crate) summary: Summary,
    pub(crate) body: Bytes,
    pub(crate) attempt: u32,
    pub(crate) deadline: Timestamp,
    /// Parsed on first use, which for a forwarded event is never.
    pub(crate) payload: Arc<OnceLock<Payload>>,
    pub(crate) api: Arc<ApiAccess>,
    /// Empty unless the run is a burst's.
    pub(crate) burst: Vec<Event>,
    pub(crate) plan: Option<PlanName>,
    pub(crate) checkpoint: Option<Checkpoint>,
    pub(crate) link: Arc<Link>,
    /// Only for a notice, which is brief. A handler's token can be replaced while it runs.
    pub(crate) kept_token: Option<Arc<OnceLock<Option<SecretString>>>>,
}

/// What an event needs to call its platform's API.
pub(crate) struct ApiAccess {
    /// None if the platform has no API.
    pub url: Option<Url>,
    /// The stack's own, which is not used if there is a `lookup`.
    pub token: Option<SecretString>,
    /// The id of the tenant whose that is, once the platform has been asked, and if it has said.
    pub token_owner: OnceLock<Option<String>>,
    pub lookup: Option<Arc<TokenLookup>>,
    pub token_maker: Option<Arc<dyn TokenMaker>>,
    pub transport: Arc<dyn Transport>,
    pub clock: Arc<dyn Clock>,
}

/// For a platform whose tokens are made from the app's own key.
#[async_trait]
pub(crate) trait TokenMaker: Send + Sync {
    /// None if the event's tenant is no installation of the app.
    async fn token_for(&self, event: &Event) -> Result<Option<SecretString>, Failure>;

    /// For a token that the platform has refused. False if it had made none.
    fn forget(&self, tenant: &Tenant) -> bool;
}

// The methods that depend on the platform are in `platform/event.rs`, and those that ask something of
// the worker are in `link.rs`.
impl Event {
    pub(crate) fn new(
        summary: Summary,
        body: Bytes,
        attempt: u32,
        deadline: Timestamp,
        api: Arc<ApiAccess>,
    ) -> Self {
        let (payload, burst, plan, checkpoint, link, kept_token) = Default::default();
        Self {
            summary,
            body,
            attempt,
            deadline,
            payload,
            api,
            burst,
            plan,
            checkpoint,
            link,
            kept_token,
        }
    }

    /// For one whose body has been parsed already.
    pub(crate) fn with_payload(self, payload: Payload) -> Self {
        Self { payload: Arc::new(payload.into()), ..self }
    }

    /// A copy that looks its token up only once.
    pub(crate) fn keeping_its_token(&self) -> Self {
        Self { kept_token: Some(self.kept_token.clone().unwrap_or_default()), ..self.clone() }
    }

    /// The same for every delivery and attempt of the event, so it serves as an idempotency key.
    pub fn id(&self) -> &str {
        self.summary.id.as_str()
    }

    /// The installation that the event belongs to.
    pub fn tenant(&self) -> &Tenant {
        &self.summary.tenant
    }

    /// The platform's id for whoever caused the event, if it names anyone.
    pub fn person(&self) -> Option<&str> {
        self.summary.person.as_deref()
    }

    /// The name of the tenant's plan, if it has been assigned one.
    pub fn plan(&self) -> Option<&str> {
        self.plan.as_ref().map(PlanName::as_str)
    }

    /// What an earlier run of this event last saved with [`save_checkpoint`](Self::save_checkpoint).
    pub fn checkpoint(&self) -> Option<Value> {
        self.checkpoint.as_ref().map(Checkpoint::to_value).filter(|it| !it.is_null())
    }

    /// Which run this is, from 1.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// When this run will be given up.
    pub fn deadline(&self) -> SystemTime {
        self.deadline.into()
    }

    /// The request's body, byte for byte.
    pub fn body(&self) -> &[u8] {
        &self.body
    }

    /// Every message that this run answers, oldest first. Without `STRATEGY=burst`, and for what is
    /// not a person's message, that is only the event itself.
    ///
    /// ```
    /// use tidegate::{Event, Failure, Kind};
    ///
    /// async fn handler(event: Event) -> Result<(), Failure> {
    ///     let lines = event.burst().iter().filter_map(|it| match it.kind() {
    ///         Kind::Mention(message) | Kind::Message(message) => Some(message.text),
    ///         _ => None,
    ///     });
    ///     event.reply(format!("You wrote {} lines.", lines.count())).await
    /// }
    /// ```
    pub fn burst(&self) -> &[Self] {
        if self.burst.is_empty() { std::slice::from_ref(self) } else { &self.burst }
    }
}

/// Leaves out the body, which holds users' text and can hold secrets.
impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Event");
        fields.field("id", &self.id()).field("attempt", &self.attempt).finish_non_exhaustive()
    }
}
