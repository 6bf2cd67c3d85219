//! What a Linear event is to a handler.

use super::notices;
use crate::handler::{AgentSession, Kind, Message};
use crate::model::{Payload, Role, Summary};
use crate::platform::Said;
use crate::platform::messenger::kind_of_notice;

pub fn of(event: &Summary, payload: &Payload) -> Kind {
    let text = |paths: &[&str]| payload.first(paths).unwrap_or_default().to_owned();
    match (event.kind.as_str(), event.detail.as_deref()) {
        ("AgentSessionEvent", Some(action @ ("created" | "prompted"))) => {
            Kind::AgentSession(AgentSession {
                id: text(&["agentSession.id"]),
                is_new: action == "created",
                prompt: text(&[
                    "agentActivity.content.body",
                    "promptContext",
                    "agentSession.comment.body",
                ]),
            })
        }
        ("AppUserNotification", Some("issueMention" | "issueCommentMention")) => {
            Kind::Mention(Message {
                text: text(&["notification.comment.body", "notification.issue.description"]),
                user: text(&["notification.actorId"]),
            })
        }
        ("Comment", _) if event.role != Role::Other => Kind::Message(Message {
            text: text(&["data.body"]),
            user: text(&["data.userId", "actor.id"]),
        }),
        (notices::EVENT_TYPE, _) => kind_of_notice(&payload.json, notices::FIELD_NAMES),
        _ => Kind::Other,
    }
}

pub fn said(event: &Summary, payload: &Payload) -> Option<Said> {
    match of(event, payload) {
        Kind::Message(message) => Some(Said::typed(message.text)),
        Kind::AgentSession(session) if !session.is_new => Some(Said::typed(session.prompt)),
        _ if event.kind == "Reaction" && event.detail.as_deref() == Some("create") => {
            Some(Said::reaction(payload.text("data.emoji")?, payload.text("data.commentId")))
        }
        _ => None,
    }
}
