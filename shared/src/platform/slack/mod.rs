//! Slack's signing and encodings: <https://docs.slack.dev/apis/events-api/>.

mod authors;
mod events;
mod forms;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue};
use serde_json::{Map, Value};

use super::signature::header;
use super::{Delivery, Invalid, MOST_VALUES, Payload, Secrets, Shape};
use crate::clock::Timestamp;
use crate::config::Settings;
use crate::tenant::{Adapter, Tenant};

const SIGNATURE: &str = "x-slack-signature";
const TIMESTAMP: &str = "x-slack-request-timestamp";
const WINDOW_SECONDS: u64 = 300;

/// Where an interaction names the control, shortcut or view that it came from.
pub const INTERACTION_ID: [&str; 4] =
    ["actions.0.action_id", "action_id", "callback_id", "view.callback_id"];

pub(super) fn verify(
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
    secrets.check(signature, &[b"v0:", sent.as_bytes(), b":", body])?;
    Ok((parse(body, MOST_VALUES)?, Timestamp(seconds * 1000)))
}

pub(super) fn sign(body: &[u8], secrets: &Secrets, now: Timestamp) -> HeaderMap {
    let sent = HeaderValue::from(now.seconds());
    // Bolt for JavaScript does not recognise a form whose content type has a charset.
    let content_type =
        if is_json(body) { "application/json" } else { "application/x-www-form-urlencoded" };
    let mut headers = HeaderMap::new();
    headers.insert(SIGNATURE, secrets.sign("v0=", &[b"v0:", sent.as_bytes(), b":", body]));
    headers.insert(TIMESTAMP, sent);
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    headers
}

/// 0 for a first attempt. The header is not signed, but can only get a signed event kept.
pub fn retry_number(headers: &HeaderMap) -> u32 {
    header(headers, "x-slack-retry-num").and_then(|it| it.parse().ok()).unwrap_or(0)
}

/// Slack's certificate check comes unsigned, so nothing else in such a body may be believed.
pub fn is_ssl_check(body: &[u8]) -> bool {
    !is_json(body)
        && form_urlencoded::parse(body).any(|(name, value)| name == "ssl_check" && value == "1")
}

pub fn parse(body: &[u8], most_values: usize) -> Result<Payload, Invalid> {
    if is_json(body) {
        return Payload::from_json(Shape::Event, body, most_values);
    }
    if body.iter().filter(|byte| **byte == b'&').count() >= most_values {
        return Err(Invalid::TooManyValues);
    }
    let fields: Map<_, _> =
        form_urlencoded::parse(body).map(|(name, value)| (name.into(), value.into())).collect();
    match fields.get("payload").and_then(Value::as_str) {
        Some(json) => Payload::from_json(Shape::Interaction, json.as_bytes(), most_values),
        None => Ok(Payload { shape: Shape::Command, json: fields.into() }),
    }
}

pub(super) fn classify(
    payload: &Payload,
    body: &[u8],
    settings: &Settings,
) -> Result<Delivery, Invalid> {
    match payload.shape {
        Shape::Event => events::classify(payload, body, settings.merge_twins),
        Shape::Command => forms::command(payload, body).map(Delivery::Work),
        Shape::Interaction => forms::interaction(payload, body).map(Delivery::Work),
    }
}

/// The channel to reply in and, if there is one, the thread.
pub fn reply_thread<'a>(payload: &'a Payload, kind: &str) -> Vec<&'a str> {
    match payload.shape {
        Shape::Event => events::conversation(payload, kind),
        Shape::Command | Shape::Interaction => forms::place(payload),
    }
}

/// The body decides, because the content type is not signed.
fn is_json(body: &[u8]) -> bool {
    matches!(body.trim_ascii_start().first(), Some(b'{' | b'['))
}

/// An org-wide install is one tenant, whichever of its workspaces an event comes from.
fn installation(team: Option<&str>, enterprise: Option<&str>, org_wide: bool) -> Tenant {
    let id = if org_wide { enterprise.or(team) } else { team.or(enterprise) };
    Tenant::new(Adapter::Slack, id.unwrap_or_default())
}

/// A channel and, if there is one, a thread in it. Empty with no channel.
fn thread<'a>(channel: Option<&'a str>, root: Option<&'a str>) -> Vec<&'a str> {
    channel.map_or_else(Vec::new, |channel| [channel].into_iter().chain(root).collect())
}
