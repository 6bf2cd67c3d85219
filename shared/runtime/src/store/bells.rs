//! The messages that end a connector's long poll. One only says that there may be something to take.
//! A connector looks anyway each time that its poll ends, so a bell that is lost costs only that wait.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{Adapter, Timestamp};
use crate::ports::{Backend, CallError, Queue};

const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bell {
    v: u32,
    platform: String,
    pub need: Need,
    rung_at: Timestamp,
}

/// What a connector must have for a bell to be of use to it, besides that platform's app.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Need {
    RoomFor(Queue),
    Nothing,
}

impl Bell {
    /// Until then it is passed from one connector to the next. The one that it was meant for may have gone.
    const LIFE: Duration = Duration::from_secs(6);

    pub fn new(platform: Adapter, need: Need, now: Timestamp) -> Self {
        Self { v: FORMAT_VERSION, platform: platform.to_string(), need, rung_at: now }
    }

    pub fn decode(body: &str) -> Option<Self> {
        serde_json::from_str(body).ok().filter(|it: &Self| it.v == FORMAT_VERSION)
    }

    pub fn platform(&self) -> Option<Adapter> {
        Adapter::named(&self.platform)
    }

    pub fn is_stale(&self, now: Timestamp) -> bool {
        now > self.rung_at + Self::LIFE
    }

    pub fn says_the_same_as(&self, other: &Self) -> bool {
        (&self.platform, self.need) == (&other.platform, other.need)
    }

    pub async fn ring(&self, backend: &Backend, deadline: Timestamp) -> Result<(), CallError> {
        let body = serde_json::to_string(self).expect("a bell is plain data");
        backend.send_after(Queue::Bells, &body, Duration::ZERO, deadline).await
    }
}
