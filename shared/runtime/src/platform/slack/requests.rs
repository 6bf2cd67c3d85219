//! How Slack signs and encodes its requests.

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue};
use serde_json::{Map, Value};

use crate::model::{Invalid, MAX_VALUES, Payload, Shape, Timestamp, members};
use crate::platform::verified::header;
use crate::platform::{Secrets, hex_hmac};

const SIGNATURE: &str = "x-slack-signature";
const TIMESTAMP: &str = "x-slack-request-timestamp";
const WINDOW_SECONDS: u64 = 300;

pub fn verify(
    headers: &HeaderMap,
    body: &[u8],
    secrets: &Secrets,
    now: Timestamp,
) -> Result<(Payload, Timestamp), Invalid> {
    let signature = header(headers, SIGNATURE).and_then(|it| it.strip_prefix("v0="));
    let (Some(signature), Some(sent)) = (signature, header(headers, TIMESTAMP)) else {
        return Err(Invalid::Signature("the signature or its timestamp is missing"));
    };
    let seconds =
        sent.parse::<u64>().ok().filter(|it| it.abs_diff(now.seconds()) <= WINDOW_SECONDS);
    let seconds =
        seconds.ok_or(Invalid::Signature("the timestamp is not within five minutes of now"))?;
    hex_hmac::check(secrets, signature, &[b"v0:", sent.as_bytes(), b":", body])?;
    Ok((parse(body, MAX_VALUES)?, Timestamp(seconds * 1000)))
}

pub fn sign(body: &[u8], secrets: &Secrets, now: Timestamp) -> HeaderMap {
    let sent = HeaderValue::from(now.seconds());
    // Bolt for JavaScript does not recognise a form whose content type has a charset.
    let content_type =
        if is_json(body) { "application/json" } else { "application/x-www-form-urlencoded" };
    let mut headers = HeaderMap::new();
    headers
        .insert(SIGNATURE, hex_hmac::sign(secrets, "v0=", &[b"v0:", sent.as_bytes(), b":", body]));
    headers.insert(TIMESTAMP, sent);
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    headers
}

/// Slack's certificate check comes unsigned, so nothing else in such a body may be believed.
pub fn is_ssl_check(body: &[u8]) -> bool {
    !is_json(body)
        && form_urlencoded::parse(body).any(|(name, value)| name == "ssl_check" && value == "1")
}

pub fn parse(body: &[u8], max_values: usize) -> Result<Payload, Invalid> {
    if is_json(body) {
        return Payload::from_json(Shape::Event, body, max_values);
    }
    if body.iter().filter(|byte| **byte == b'&').count() >= max_values {
        return Err(Invalid::TooManyValues);
    }
    let fields: Map<_, _> =
        form_urlencoded::parse(body).map(|(name, value)| (name.into(), value.into())).collect();
    match fields.get("payload").and_then(Value::as_str) {
        Some(json) => Payload::from_json(Shape::Interaction, json.as_bytes(), max_values),
        None => Ok(Payload { shape: Shape::Command, json: fields.into() }),
    }
}

/// In a form it is a member of `payload`, or with none, a field that holds JSON.
pub fn with_member(body: &[u8], name: &str, value: &str) -> Option<Vec<u8>> {
    if is_json(body) {
        return members::set(body, name, value);
    }
    let (field, json) = match form_urlencoded::parse(body).filter(|it| it.0 == "payload").last() {
        Some((_, json)) => ("payload", members::set(json.as_bytes(), name, value)?),
        None => (name, value.into()),
    };
    let added = format!("{field}={}", String::from_iter(form_urlencoded::byte_serialize(&json)));
    let others = body
        .split(|byte| *byte == b'&')
        .filter(|pair| form_urlencoded::parse(pair).any(|(name, _)| name != field));
    Some(Vec::from_iter(others.chain([added.as_bytes()])).join(&b'&'))
}

/// The body decides, because the content type is not signed.
fn is_json(body: &[u8]) -> bool {
    matches!(body.trim_ascii_start().first(), Some(b'{' | b'['))
}
