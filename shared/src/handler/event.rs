use std::fmt;
use std::time::SystemTime;

use bytes::Bytes;

use crate::clock::Timestamp;
use crate::platform::Summary;
use crate::tenant::Tenant;

/// One run of one verified event.
#[derive(Clone)]
pub struct Event {
    pub(crate) summary: Summary,
    pub(crate) body: Bytes,
    pub(crate) attempt: u32,
    pub(crate) deadline: Timestamp,
}

impl Event {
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
}

/// Leaves out the body, which holds users' text and can hold secrets.
impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Event");
        fields.field("id", &self.id()).field("attempt", &self.attempt).finish_non_exhaustive()
    }
}
