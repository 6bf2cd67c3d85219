//! A request, from its signature to what it means for admission.

use bytes::Bytes;
use http::HeaderMap;

use super::Secrets;
use crate::model::{Adapter, Invalid, MAX_VALUES, Payload, Summary, Timestamp};

/// A request whose signature and age were checked. Outside this layer, only [`verify`] makes one.
pub struct Verified<'a> {
    pub(crate) adapter: Adapter,
    /// The signature may not cover these.
    pub(crate) headers: &'a HeaderMap,
    pub(crate) body: Bytes,
    pub(crate) payload: Payload,
    /// By the platform's clock.
    pub(crate) signed_at: Timestamp,
    _checked: (),
}

pub enum Delivery {
    /// Answered at once with this text.
    Handshake(String),
    /// Acknowledged and not run, for this reason.
    Ignored(Summary, &'static str),
    Work(Summary),
}

pub fn verify<'a>(
    adapter: Adapter,
    headers: &'a HeaderMap,
    body: Bytes,
    secrets: &Secrets,
    now: Timestamp,
) -> Result<Verified<'a>, Invalid> {
    let (payload, signed_at) = super::of(adapter).verify(headers, &body, secrets, now)?;
    Ok(Verified { adapter, headers, body, payload, signed_at, _checked: () })
}

/// The headers and body with which the platform would send `body` at `now`.
pub fn sign(
    adapter: Adapter,
    body: Bytes,
    secrets: &Secrets,
    now: Timestamp,
) -> (HeaderMap, Bytes) {
    super::of(adapter).sign(body, secrets, now)
}

impl<'a> Verified<'a> {
    /// For a body that a test has made, or that the gate has verified already.
    pub(super) fn trusted(
        adapter: Adapter,
        headers: &'a HeaderMap,
        body: Bytes,
        signed_at: Timestamp,
    ) -> Result<Self, Invalid> {
        let payload = super::of(adapter).parse(&body, MAX_VALUES)?;
        Ok(Self { adapter, headers, body, payload, signed_at, _checked: () })
    }

    /// 0 for a first attempt. The header need not be signed: it can only get a signed event parked.
    pub(crate) fn retry_number(&self) -> u32 {
        let name = super::profile(self.adapter).retry_header;
        name.and_then(|name| header(self.headers, name)?.parse().ok()).unwrap_or(0)
    }
}

pub(super) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    Some(headers.get(name)?.to_str().ok()?.trim())
}
