//! How Linear signs its webhooks.

use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue};

use crate::model::{Invalid, MAX_VALUES, Payload, Shape, Timestamp, members};
use crate::platform::verified::header;
use crate::platform::{Secrets, hex_hmac};

const SIGNATURE: &str = "linear-signature";
pub const SENT_AT: &str = "webhookTimestamp";

/// The last retry comes after about seven hours, and may carry the first attempt's timestamp.
const OLDEST: Duration = Duration::from_secs(8 * 3600);
const FURTHEST_AHEAD: Duration = Duration::from_secs(60);

pub fn verify(
    headers: &HeaderMap,
    body: &[u8],
    secrets: &Secrets,
    now: Timestamp,
) -> Result<(Payload, Timestamp), Invalid> {
    let signature = header(headers, SIGNATURE);
    hex_hmac::check(
        secrets,
        signature.ok_or(Invalid::Signature("the signature is missing"))?,
        &[body],
    )?;
    let payload = Payload::from_json(Shape::Event, body, MAX_VALUES)?;
    // The `Linear-Timestamp` header is not signed.
    match payload.at(SENT_AT).as_u64().map(Timestamp) {
        Some(sent) if (now - OLDEST..=now + FURTHEST_AHEAD).contains(&sent) => Ok((payload, sent)),
        Some(_) => Err(Invalid::Signature("webhookTimestamp is not within the last eight hours")),
        None => Err(Invalid::Signature("webhookTimestamp is missing or not a number")),
    }
}

pub fn sign(body: &[u8], secrets: &Secrets) -> HeaderMap {
    let mut headers = HeaderMap::new();
    headers.insert(SIGNATURE, hex_hmac::sign(secrets, "", &[body]));
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json; charset=utf-8"));
    headers
}

/// Changes the top-level `webhookTimestamp` and no other byte. None if there is none.
pub fn restamp(body: &[u8], now: Timestamp) -> Option<Bytes> {
    members::replace(body, SENT_AT, &now.0.to_string()).map(Bytes::from)
}
