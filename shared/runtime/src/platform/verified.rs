//! A request, from its signature to what it means for admission.

use std::collections::BTreeMap;

use bytes::Bytes;
use http::HeaderMap;

use super::{Retries, Secrets};
use crate::model::{Adapter, Invalid, MAX_VALUES, Payload, Summary, Timestamp};

/// It bounds what an envelope must have room for.
const LONGEST_KEPT_HEADER: usize = 256;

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
    let body = super::of(adapter).passed_on(body);
    Ok(Verified { adapter, headers, body, payload, signed_at, _checked: () })
}

/// The headers and body with which the platform would send `body` at `now`. They include `kept`.
pub fn sign(
    adapter: Adapter,
    mut kept: HeaderMap,
    body: Bytes,
    secrets: &Secrets,
    now: Timestamp,
) -> (HeaderMap, Bytes) {
    let (added, body) = super::of(adapter).sign(&kept, body, secrets, now);
    kept.extend(added);
    (kept, body)
}

impl<'a> Verified<'a> {
    /// For a body that a test has made, or that the gate has verified already.
    pub(super) fn trusted(
        adapter: Adapter,
        headers: &'a HeaderMap,
        body: Bytes,
        signed_at: Timestamp,
    ) -> Result<Self, Invalid> {
        let body = super::of(adapter).passed_on(body);
        let payload = super::of(adapter).parse(&body, MAX_VALUES)?;
        Ok(Self { adapter, headers, body, payload, signed_at, _checked: () })
    }

    /// 0 for a first attempt. The header need not be signed: it can only get a signed event parked.
    pub(crate) fn retry_number(&self) -> u32 {
        let Retries::Numbered(name) = super::profile(self.adapter).retries else { return 0 };
        header(self.headers, name).and_then(|it| it.parse().ok()).unwrap_or(0)
    }

    pub(super) fn kept_headers(&self) -> Result<BTreeMap<String, String>, Invalid> {
        let names = super::profile(self.adapter).kept_headers.iter();
        let kept = names.filter_map(|name| Some((*name, header(self.headers, name)?)));
        let check = |(name, value): (&str, &str)| match value.len() {
            ..=LONGEST_KEPT_HEADER => Ok((name.to_owned(), value.to_owned())),
            _ => Err(Invalid::Malformed(format!(
                "`{name}` is over {LONGEST_KEPT_HEADER} characters"
            ))),
        };
        kept.map(check).collect()
    }
}

/// The platform's own id for a delivery, if a header has it. Nothing need have been verified.
pub(crate) fn delivery_id(adapter: Adapter, headers: &HeaderMap) -> Option<&str> {
    super::profile(adapter).id_headers.iter().find_map(|name| header(headers, name))
}

/// Blank is the same as missing.
pub(super) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    Some(headers.get(name)?.to_str().ok()?.trim()).filter(|it| !it.is_empty())
}
