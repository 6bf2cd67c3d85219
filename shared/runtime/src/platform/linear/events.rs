//! What a Linear webhook is: its identity, its conversation and its part in that.

use super::requests::{SENT_AT, restamp};
use crate::model::{
    Adapter, Invalid, Payload, PlatformTime, Role, Shape, Summary, Tenant, Timestamp, name,
};
use crate::platform::Delivery;

pub(super) fn classify(
    payload: &Payload,
    body: &[u8],
    app_user_ids: &[String],
) -> Result<Delivery, Invalid> {
    let (kind, action) = (payload.required("type")?, payload.text("action"));
    let tenant = Tenant::new(Adapter::Linear, payload.text("organizationId").unwrap_or_default());
    let mut event = Summary::new(tenant, Shape::Event, kind, action);
    event.role = role(payload, kind, action);
    event.person = person(payload).map(name::part);
    event.happened_at = time(payload).filter(|_| event.role == Role::Other);
    match (kind, action) {
        ("Comment", Some("create")) => event.is_from_bot = !is_by_person(payload),
        ("Comment", Some("remove")) => event.deletes = payload.text("data.id").map(name::part),
        _ => {}
    }

    let app = payload.text("oauthClientId").unwrap_or_default();
    let conversation = conversation(payload, kind);
    let event = match payload.all(identity_fields(kind, action)) {
        Some(identity) => event.named(app, &identity, &conversation),
        None => {
            let timeless = restamp(body, Timestamp(0));
            event.named(app, &[&name::digest(timeless.as_deref().unwrap_or(body))], &conversation)
        }
    };
    let is_uninstall = (kind, action) == ("OAuthApp", Some("revoked"));
    Ok(if is_own(payload, app_user_ids) {
        Delivery::Ignored(event, "own_message")
    } else if let Some(time) = event.happened_at.filter(|_| is_uninstall) {
        Delivery::Work(event.into_uninstall(time))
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

/// Whoever opened a session is not the author of its later prompts.
pub(super) fn person(payload: &Payload) -> Option<&str> {
    payload.first(match (payload.text("type"), payload.text("action")) {
        (Some("AgentSessionEvent"), Some("created")) => {
            &["agentSession.creatorId", "agentSession.creator.id"]
        }
        (Some("AgentSessionEvent"), _) => &["agentActivity.userId", "agentActivity.user.id"],
        _ => &["actor.id", "notification.actorId", "data.userId"],
    })
}

fn time(payload: &Payload) -> Option<PlatformTime> {
    let created = humantime::parse_rfc3339_weak(payload.text("createdAt")?).ok()?;
    Some(Timestamp::from(created).into())
}

fn role(payload: &Payload, kind: &str, action: Option<&str>) -> Role {
    let time = time(payload);
    match (kind, action) {
        ("AgentSessionEvent", _) if payload.text("agentActivity.signal") == Some("stop") => {
            let sent = Timestamp(payload.at(SENT_AT).as_u64().unwrap_or(0));
            Role::Stop(time.unwrap_or(sent.into()))
        }
        ("AgentSessionEvent", Some("created")) => time.map_or(Role::Other, Role::Opening),
        ("AgentSessionEvent", Some("prompted")) => time.map_or(Role::Other, Role::Message),
        ("Comment", Some("create")) if is_by_person(payload) => {
            time.map_or(Role::Other, Role::Message)
        }
        _ => Role::Other,
    }
}

fn is_by_person(payload: &Payload) -> bool {
    payload.at("data.botActor").is_null()
        && payload.text("actor.type").is_none_or(|actor| actor.eq_ignore_ascii_case("user"))
}

/// Only some payloads say which user the app is; for the rest the operator must.
fn is_own(payload: &Payload, app_user_ids: &[String]) -> bool {
    payload.first(&["notification.actorId", "actor.id"]).is_some_and(|actor| {
        payload.text("appUserId") == Some(actor)
            || app_user_ids.iter().any(|id| id.eq_ignore_ascii_case(actor))
    })
}

#[cfg(test)]
mod tests {
    use crate::platform::Delivery;
    use crate::platform::testing::fixture;

    #[test]
    fn the_bots_own_linear_actions_are_ignored() {
        let notice = fixture("linear-notification-assigned.json").edited(|it| {
            it["notification"]["actorId"] = it["appUserId"].clone();
        });
        assert!(matches!(notice.classify(&[]), Delivery::Ignored(_, "own_message")));
        let own_user = [("LINEAR_APP_USER_IDS", "x, 00000000-0000-4000-8000-000000000005")];
        let comment = fixture("linear-comment-create.json").classify(&own_user);
        assert!(matches!(comment, Delivery::Ignored(_, "own_message")));
    }

    #[test]
    fn linear_app_user_ids_are_understood_however_they_were_pasted() {
        let (other, own) =
            ("00000000-0000-4000-8000-00000000000a", "00000000-0000-4000-8000-000000000005");
        for list in [
            format!("\"{own}\""),
            format!("[\"{other}\", \"{own}\"]"),
            format!("{other} {own}"),
            format!("{other};'{own}'"),
        ] {
            let delivery =
                fixture("linear-comment-create.json").classify(&[("LINEAR_APP_USER_IDS", &list)]);
            assert!(matches!(delivery, Delivery::Ignored(_, "own_message")), "{list}");
        }
    }
}
