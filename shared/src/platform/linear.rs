//! Linear's webhooks: <https://linear.app/developers/webhooks>.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue};
use serde_json::value::RawValue;

use super::signature::header;
use super::{Delivery, Invalid, MOST_VALUES, Payload, Role, Secrets, Shape, Summary};
use crate::clock::Timestamp;
use crate::config::Settings;
use crate::name;
use crate::tenant::{Adapter, Tenant};

const SIGNATURE: &str = "linear-signature";
const SENT_AT: &str = "webhookTimestamp";

/// The last retry comes after about seven hours, and may carry the first attempt's timestamp.
const OLDEST: Duration = Duration::from_secs(8 * 3600);
const FURTHEST_AHEAD: Duration = Duration::from_secs(60);

pub(super) fn verify(
    headers: &HeaderMap,
    body: &[u8],
    secrets: &Secrets,
    now: Timestamp,
) -> Result<(Payload, Timestamp), Invalid> {
    let signature = header(headers, SIGNATURE);
    secrets.check(signature.ok_or(Invalid::Signature("the signature is missing"))?, &[body])?;
    let payload = parse(body, MOST_VALUES)?;
    // The `Linear-Timestamp` header is not signed.
    match payload.at(SENT_AT).as_u64().map(Timestamp) {
        Some(sent) if (now - OLDEST..=now + FURTHEST_AHEAD).contains(&sent) => Ok((payload, sent)),
        Some(_) => Err(Invalid::Signature("webhookTimestamp is not within the last eight hours")),
        None => Err(Invalid::Signature("webhookTimestamp is missing or not a number")),
    }
}

pub(super) fn sign(body: &[u8], secrets: &Secrets) -> HeaderMap {
    let mut headers = HeaderMap::new();
    headers.insert(SIGNATURE, secrets.sign("", &[body]));
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json; charset=utf-8"));
    headers
}

pub fn parse(body: &[u8], most_values: usize) -> Result<Payload, Invalid> {
    Payload::from_json(Shape::Event, body, most_values)
}

/// Changes the top-level `webhookTimestamp` and no other byte. None if there is none.
pub(super) fn restamp(body: &[u8], now: Timestamp) -> Option<Bytes> {
    let fields: BTreeMap<String, &RawValue> = serde_json::from_slice(body).ok()?;
    let old = fields.get(SENT_AT)?.get();
    let start = old.as_ptr().addr() - body.as_ptr().addr();
    Some([&body[..start], now.0.to_string().as_bytes(), &body[start + old.len()..]].concat().into())
}

pub(super) fn classify(
    payload: &Payload,
    body: &[u8],
    settings: &Settings,
) -> Result<Delivery, Invalid> {
    let (kind, action) = (payload.required("type")?, payload.text("action"));
    let tenant = Tenant::new(Adapter::Linear, payload.text("organizationId").unwrap_or_default());
    let mut event = Summary::new(tenant, Shape::Event, kind, action);
    event.role = role(payload, kind, action);

    let app = payload.text("oauthClientId").unwrap_or_default();
    let conversation = conversation(payload, kind);
    let event = match payload.all(identity_fields(kind, action)) {
        Some(identity) => event.named(app, &identity, &conversation),
        None => {
            let timeless = restamp(body, Timestamp(0));
            event.named(app, &[&name::digest(timeless.as_deref().unwrap_or(body))], &conversation)
        }
    };
    Ok(if is_own(payload, settings) {
        Delivery::Ignored(event, "own_message")
    } else {
        Delivery::Work(event)
    })
}

/// Never `webhookId`, which names the subscription, nor `webhookTimestamp`, which a retry may renew.
fn identity_fields(kind: &str, action: Option<&str>) -> &'static [&'static str] {
    match (kind, action) {
        ("AgentSessionEvent", Some("created")) => &["action", "agentSession.id"],
        ("AgentSessionEvent", _) => &["action", "agentActivity.id"],
        ("AppUserNotification", _) => &["action", "notification.id", "createdAt"],
        ("PermissionChange", _) => &["type", "action", "appUserId", "createdAt"],
        ("OAuthApp", _) => &["type", "action", "oauthClientId", "createdAt"],
        ("IssueSLA", _) => &["type", "action", "issueData.id", "createdAt"],
        _ => &["type", "action", "data.id", "createdAt"],
    }
}

fn conversation<'a>(payload: &'a Payload, kind: &str) -> Vec<&'a str> {
    let (subject, thread): (&[_], &[_]) = match kind {
        "AgentSessionEvent" => (&["agentSession.id"], &[]),
        "AppUserNotification" => {
            (&["notification.issueId"], &["notification.parentCommentId", "notification.commentId"])
        }
        "Comment" => (&["data.issueId", "data.documentContentId"], &["data.parentId", "data.id"]),
        _ => (
            &["data.issueId", "data.comment.issueId", "issueData.id", "data.id"],
            &["data.commentId"],
        ),
    };
    payload.first(subject).into_iter().chain(payload.first(thread)).collect()
}

fn role(payload: &Payload, kind: &str, action: Option<&str>) -> Role {
    let created = payload.text("createdAt").and_then(|it| humantime::parse_rfc3339_weak(it).ok());
    let time = created.map(|time| Timestamp::from(time).0 * 1000);
    let by_person = payload.at("data.botActor").is_null()
        && payload.text("actor.type").is_none_or(|actor| actor.eq_ignore_ascii_case("user"));
    match (kind, action) {
        ("AgentSessionEvent", _) if payload.text("agentActivity.signal") == Some("stop") => {
            let sent = payload.at(SENT_AT).as_u64().unwrap_or(0).saturating_mul(1000);
            Role::Stop(time.unwrap_or(sent))
        }
        ("AgentSessionEvent", Some("created")) => time.map_or(Role::Other, Role::Opening),
        ("AgentSessionEvent", Some("prompted")) => time.map_or(Role::Other, Role::Message),
        ("Comment", Some("create")) if by_person => time.map_or(Role::Other, Role::Message),
        _ => Role::Other,
    }
}

/// Only some payloads say which user the app is; for the rest the operator must.
fn is_own(payload: &Payload, settings: &Settings) -> bool {
    payload.first(&["notification.actorId", "actor.id"]).is_some_and(|actor| {
        payload.text("appUserId") == Some(actor)
            || settings.linear_app_user_ids.iter().any(|id| id.eq_ignore_ascii_case(actor))
    })
}
