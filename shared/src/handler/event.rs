use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use bytes::Bytes;
use serde_json::Value;

use super::Kind;
use crate::clock::Timestamp;
use crate::platform::{self, Payload, Summary};
use crate::reply::Apis;
use crate::tenant::Tenant;

/// One run of one verified event.
#[derive(Clone)]
pub struct Event {
    pub(crate) summary: Summary,
    pub(crate) body: Bytes,
    pub(crate) attempt: u32,
    pub(crate) deadline: Timestamp,
    /// Parsed on first use, which for a forwarded event is never.
    pub(crate) payload: Arc<OnceLock<Payload>>,
    pub(crate) apis: Arc<Apis>,
}

impl Event {
    /// What the event is, with the fields that most bots need.
    pub fn kind(&self) -> Kind {
        Kind::of(&self.summary, self.payload())
    }

    /// The same for every delivery and attempt of the event, so it serves as an idempotency key.
    pub fn id(&self) -> &str {
        &self.summary.id
    }

    /// The installation that the event belongs to.
    pub fn tenant(&self) -> &Tenant {
        &self.summary.tenant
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

    /// The body, parsed: an interaction's `payload`, a command's fields, or the JSON as sent.
    pub fn json(&self) -> &Value {
        &self.payload().json
    }

    pub(crate) fn payload(&self) -> &Payload {
        self.payload.get_or_init(|| {
            let parsed = platform::parse(self.tenant().adapter(), &self.body);
            parsed.expect("the ingress admits only bodies that parse")
        })
    }
}

/// Leaves out the body, which holds users' text and can hold secrets.
impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Event");
        fields.field("id", &self.id()).field("attempt", &self.attempt).finish_non_exhaustive()
    }
}
