//! The URL to which an app reports on one run. It carries all that the ingress needs to know of the
//! run, under a seal, so a forged one is refused with no read.

use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use serde::{Deserialize, Serialize};
use tidegate_core::RunId;

use crate::config::Settings;
use crate::model::{ConversationId, EventId, PlatformTime, Ticket, Timestamp, millis};
use crate::platform::Secrets;
use crate::ports::Queue;
use crate::store::inherited;

/// The first segment of its path.
pub const CALLBACK_ROUTE: &str = "callback";

const FORMAT_VERSION: u32 = 2;
/// About twice the longest that is made.
const MAX_TOKEN_BYTES: usize = 3000;

#[derive(Serialize, Deserialize)]
pub struct Callback {
    v: u32,
    pub event: EventId,
    #[serde(flatten)]
    pub run: CallbackRun,
    pub deadline: Timestamp,
    /// What the app was told, which a deploy must not change.
    pub lease_seconds: u64,
    /// Where a command's answer goes, if a connector brings that. The body may be deleted by then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer_to: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum CallbackRun {
    Stored(StoredRun),
    /// Release 0.1 began it.
    Inherited {
        queue: Queue,
        permit: inherited::Permit,
        /// A stop in this conversation, of this time or later, ends the run.
        stoppable: Option<(ConversationId, PlatformTime)>,
    },
}

#[derive(Serialize, Deserialize)]
pub struct StoredRun {
    pub ticket: Ticket,
    #[serde(rename = "run")]
    pub id: RunId,
    /// This and the next say whom a cost is charged to, even once the event's state has moved on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub customer: Option<String>,
}

impl Callback {
    pub fn new(event: EventId, run: CallbackRun, deadline: Timestamp, lease: Duration) -> Self {
        let (v, lease_seconds) = (FORMAT_VERSION, lease.as_secs());
        Self { v, event, run, deadline, lease_seconds, answer_to: None }
    }

    /// None unless this stack made the token, with a secret that it still has.
    pub fn open(token: &str, settings: &Settings) -> Option<Self> {
        let (json, seal) = token.split_once('.').filter(|_| token.len() <= MAX_TOKEN_BYTES)?;
        let (json, seal) = (BASE64.decode(json).ok()?, BASE64.decode(seal).ok()?);
        let mut secrets = settings.platforms().filter_map(|it| it.secrets.as_ref());
        secrets.find(|it| it.has_sealed(&json, &seal))?;
        serde_json::from_slice(&json).ok().filter(|it: &Self| it.v <= FORMAT_VERSION)
    }

    pub(super) fn token(&self, secrets: &Secrets) -> String {
        let json = serde_json::to_vec(self).expect("a callback is plain data");
        format!("{}.{}", BASE64.encode(&json), BASE64.encode(secrets.seal(&json)))
    }

    /// `base` is the gate's address, or that of a connector's relay.
    pub(super) fn url(&self, base: &str, secrets: &Secrets) -> String {
        format!("{}/{CALLBACK_ROUTE}/{}", base.trim_end_matches('/'), self.token(secrets))
    }

    pub(super) fn seconds_left(&self, now: Timestamp) -> u64 {
        millis(self.deadline.since(now)).div_ceil(1000)
    }

    pub fn lease(&self) -> Duration {
        Duration::from_secs(self.lease_seconds)
    }
}
