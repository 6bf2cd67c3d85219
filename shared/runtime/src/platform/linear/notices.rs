//! Notices on Linear, which are activities in an agent session. Linear shows a session's state from
//! its latest activity, and marks a new one unresponsive after ten silent seconds.

use async_trait::async_trait;
use serde_json::{Value, json};

use super::requests::SENT_AT;
use super::{Linear, place};
use crate::handler::{Event, Failure};
use crate::model::{Audience, Occasion, Payload, Refusal, Role, Shape, Summary, Timestamp, name};
use crate::platform::messenger::{FieldNames, Wording, apology};
use crate::platform::{About, Activity, Messenger};

pub const EVENT_TYPE: &str = "TidegateNotice";
pub const FIELD_NAMES: FieldNames = FieldNames { event_id: "eventId", renews_at: "renewsAt" };
const WORDING: Wording = Wording { event: "request", tenant: "workspace" };

#[async_trait]
impl Messenger for Linear {
    fn audience(&self, event: &Summary) -> Option<Audience> {
        match event.role {
            Role::Stop(_) | Role::Other => None,
            _ if event.kind == "AgentSessionEvent" => Some(Audience::Owed),
            _ => Some(Audience::Author),
        }
    }

    fn listener<'a>(&self, payload: &'a Payload) -> &'a str {
        payload.first(&["agentSession.id", "data.userId", "actor.id"]).unwrap_or_default()
    }

    /// A comment would notify everyone who follows its issue, so only sessions are told.
    fn can_tell(&self, About { event, occasion, .. }: About<'_>) -> bool {
        self.audience(event) == Some(Audience::Owed) && !matches!(occasion, Occasion::Waiting(_))
    }

    async fn tell(&self, event: &Event, occasion: Occasion<'_>) -> Result<(), Failure> {
        let now = event.api.clock.now();
        let (text, name) = match occasion {
            Occasion::Refused(Refusal::Blocked) => (
                "I have been paused for this workspace, and will not start.".into(),
                "Blocked".into(),
            ),
            Occasion::Refused(_) => (
                "I am at capacity and have not started. Linear will send this again shortly."
                    .into(),
                "Rejected".into(),
            ),
            // A replay can end so a second time.
            _ => (apology(WORDING, occasion, now), now.to_string()),
        };
        post(event, event.in_session(Activity::error(text))?, &name).await
    }

    async fn greet(&self, opening: &Event) -> Result<(), Failure> {
        let mut input =
            opening.in_session(Activity::thought("Received. I will start as soon as I can."))?;
        input["ephemeral"] = true.into();
        post(opening, input, "Queued").await
    }

    async fn apologize(&self, notice: &Event) -> Result<(), Failure> {
        let text = notice
            .payload()
            .text("apology")
            .ok_or_else(|| Failure::lasting("it has no apology"))?;
        post(notice, notice.in_session(Activity::error(text))?, "Apology").await
    }

    fn as_event(&self, about: About<'_>, name: &str, now: Timestamp) -> (Summary, Value) {
        let About { event, payload, occasion, .. } = about;
        let mut body = about.fields(FIELD_NAMES, apology(WORDING, occasion, now));
        for name in ["organizationId", "oauthClientId", "appUserId", "webhookId"] {
            payload.text(name).into_iter().for_each(|value| body[name] = value.into());
        }
        (body["type"], body["action"]) = (EVENT_TYPE.into(), occasion.name().into());
        (body["createdAt"], body[SENT_AT]) = (now.to_string().into(), now.0.into());
        let place = place::of(&event.kind, payload);
        if payload.text("agentSession.id").is_some() {
            body["agentSession"] = json!({ "id": place.thread, "issueId": place.channel });
        } else if let Some((field, subject)) = place::subject(&event.kind, payload) {
            body["data"] = json!({ field: subject, "parentId": place.thread, "userId": self.listener(payload) });
        }
        let app = payload.text("oauthClientId").unwrap_or_default();
        let notice =
            Summary::new(event.tenant.clone(), Shape::Event, EVENT_TYPE, Some(occasion.name()));
        (notice.named(app, &[EVENT_TYPE, &name::digest(name)], &[]), body)
    }
}

/// With its own id, an activity that is sent twice is posted once.
async fn post(event: &Event, mut input: Value, name: &str) -> Result<(), Failure> {
    input["id"] = name::uuid(&format!("{}/{name}", event.id())).into();
    event.with_retries(|| event.create_activity(input.clone())).await
}
