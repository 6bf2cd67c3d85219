//! What Slack and Linear send, and what it means for admission.

mod linear;
mod payload;
mod signature;
pub mod slack;
mod summary;

use bytes::Bytes;
use http::HeaderMap;

pub use payload::Payload;
pub use signature::Secrets;
pub use summary::{Role, Shape, Summary};

use crate::clock::Timestamp;
use crate::config::Settings;
use crate::probe::PROBE_MEMBER;
use crate::tenant::Adapter;

/// A parsed value can take a hundred times the memory of its text. The largest message that Slack
/// allows has a few thousand.
const MOST_VALUES: usize = 50_000;

/// Why a request is refused before it is looked at further. It never quotes the body.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Invalid {
    #[error("{0}")]
    Signature(&'static str),
    #[error("{0}")]
    Malformed(String),
    #[error("the payload holds over {MOST_VALUES} values")]
    TooManyValues,
}

/// A request whose signature and age were checked. Only [`verify`] can make one.
pub struct Verified {
    adapter: Adapter,
    body: Bytes,
    payload: Payload,
    /// By the platform's clock.
    pub signed_at: Timestamp,
}

pub enum Delivery {
    /// Answered at once with this text.
    Handshake(String),
    /// Acknowledged and not run, for this reason.
    Ignored(Summary, &'static str),
    Work(Summary),
}

pub fn verify(
    adapter: Adapter,
    headers: &HeaderMap,
    body: Bytes,
    secrets: &Secrets,
    now: Timestamp,
) -> Result<Verified, Invalid> {
    let (payload, signed_at) = match adapter {
        Adapter::Slack => slack::verify(headers, &body, secrets, now),
        Adapter::Linear => linear::verify(headers, &body, secrets, now),
    }?;
    Ok(Verified { adapter, body, payload, signed_at })
}

/// For a body that was admitted, perhaps by a release with no limit on values.
pub fn parse(adapter: Adapter, body: &[u8]) -> Result<Payload, Invalid> {
    match adapter {
        Adapter::Slack => slack::parse(body, usize::MAX),
        Adapter::Linear => linear::parse(body, usize::MAX),
    }
}

/// The headers and body with which the platform would send `body` at `now`.
pub fn sign(
    adapter: Adapter,
    body: Bytes,
    secrets: &Secrets,
    now: Timestamp,
) -> (HeaderMap, Bytes) {
    match adapter {
        Adapter::Slack => (slack::sign(&body, secrets, now), body),
        Adapter::Linear => {
            let body = linear::restamp(&body, now).unwrap_or(body);
            (linear::sign(&body, secrets), body)
        }
    }
}

impl Verified {
    pub fn body(&self) -> &Bytes {
        &self.body
    }

    pub fn is_probe(&self) -> bool {
        *self.payload.at(PROBE_MEMBER) == true
    }

    pub fn classify(&self, settings: &Settings) -> Result<Delivery, Invalid> {
        let delivery = match self.adapter {
            Adapter::Slack => slack::classify(&self.payload, &self.body, settings),
            Adapter::Linear => linear::classify(&self.payload, &self.body, settings),
        }?;
        Ok(match delivery {
            Delivery::Work(event) if settings.filters_out(&event) => {
                Delivery::Ignored(event, "filtered")
            }
            other => other,
        })
    }
}
