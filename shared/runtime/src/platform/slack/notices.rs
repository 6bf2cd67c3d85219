//! Notices on Slack: a reaction while a message waits, and words when something has not been handled.

use async_trait::async_trait;
use serde_json::{Value, json};

use super::{Slack, threads};
use crate::handler::{Event, Failure};
use crate::model::{Audience, Occasion, Payload, Role, Shape, Summary, Timestamp, name};
use crate::platform::messenger::{FieldNames, Wording, apology};
use crate::platform::{About, Messenger, Place, Source, is_mention};

pub const EVENT_TYPE: &str = "tidegate_notice";
pub const FIELD_NAMES: FieldNames = FieldNames { event_id: "event_id", renews_at: "renews_at" };

const WAITING_REACTION: &str = "hourglass_flowing_sand";

#[async_trait]
impl Messenger for Slack {
    fn audience(&self, event: &Summary) -> Option<Audience> {
        match (event.shape, event.role) {
            (Shape::Command, _) => Some(Audience::Owed),
            (Shape::Event, Role::Message(_)) if is_addressed_to_the_bot(event) => {
                Some(Audience::Addresser)
            }
            (Shape::Event, Role::Message(_)) => Some(Audience::Author),
            _ => None,
        }
    }

    fn listener<'a>(&self, payload: &'a Payload) -> &'a str {
        payload.first(&["event.user", "user_id"]).unwrap_or_default()
    }

    /// The answer to a command that is refused says so already.
    fn can_tell(&self, About { event, payload, occasion, .. }: About<'_>) -> bool {
        event.shape == Shape::Event
            || (occasion.is_final() && payload.text("response_url").is_some())
    }

    fn needs_a_token(&self, event: &Summary) -> bool {
        event.shape == Shape::Event
    }

    async fn tell(&self, event: &Event, occasion: Occasion<'_>) -> Result<(), Failure> {
        if let Occasion::Waiting(_) = occasion {
            return react(event, "reactions.add", "already_reacted").await;
        }
        let (text, payload) =
            (words(&event.summary, occasion, event.api.clock.now()), event.payload());
        if is_addressed_to_the_bot(&event.summary) {
            return event.reply(text).await;
        }
        // Only its author sees this, and where they wrote.
        let (user, thread) = (self.listener(payload), payload.text("event.thread_ts"));
        let message =
            json!({ "channel": event.channel(), "thread_ts": thread, "user": user, "text": text });
        event.call_slack("chat.postEphemeral", message).await.map(drop)
    }

    async fn take_back(&self, event: &Event) -> Result<(), Failure> {
        react(event, "reactions.remove", "no_reaction").await
    }

    fn place_of_a_wait(&self, payload: &Payload) -> Value {
        json!({ "event": { "channel": payload.at("event.channel"), "ts": payload.at("event.ts") } })
    }

    async fn apologize(&self, notice: &Event) -> Result<(), Failure> {
        let fields = &notice.json()["event"];
        let text =
            fields["apology"].as_str().ok_or_else(|| Failure::lasting("it has no apology"))?;
        if fields["is_private"] != true || notice.response_url().is_some() {
            return notice.reply(text).await;
        }
        let [channel, thread, user] = ["channel", "thread_ts", "user"].map(|name| &fields[name]);
        let message =
            json!({ "channel": channel, "thread_ts": thread, "user": user, "text": text });
        notice.call_slack("chat.postEphemeral", message).await.map(drop)
    }

    fn as_event(&self, about: About<'_>, name: &str, now: Timestamp) -> (Summary, Value) {
        let About { event, payload, .. } = about;
        let (Place { channel, thread }, mut fields) = (
            self.place(event, payload),
            about.fields(FIELD_NAMES, words(event, about.occasion, now)),
        );
        if about.is_for_a_helper && !is_addressed_to_the_bot(event) {
            fields["is_private"] = true.into();
        }
        let event_ts = format!("{}.{:03}000", now.seconds(), now.0 % 1000);
        for (name, value) in [
            ("type", Some(EVENT_TYPE)),
            ("event_ts", Some(&event_ts)),
            ("user", Some(self.listener(payload))),
            ("channel", channel),
            ("thread_ts", thread),
            ("message_ts", payload.text("event.ts")),
            ("response_url", payload.text("response_url")),
        ] {
            value.into_iter().for_each(|value| fields[name] = value.into());
        }
        let (app, id) = (payload.text("api_app_id"), name::digest(name));
        let body = json!({
            "type": "event_callback",
            "event": fields,
            "event_id": format!("Ev{}", id.to_ascii_uppercase()),
            "event_time": now.seconds(),
            "api_app_id": app,
            "team_id": payload.text("team_id"),
            "enterprise_id": payload.text("enterprise_id"),
            "authorizations": authorizations(payload),
        });
        let notice = Summary::new(
            event.tenant.clone(),
            Shape::Event,
            EVENT_TYPE,
            Some(about.occasion.name()),
        );
        (notice.named(app.unwrap_or_default(), &[EVENT_TYPE, &id], &[]), body)
    }
}

fn is_addressed_to_the_bot(event: &Summary) -> bool {
    event.shape == Shape::Command
        || is_mention(event)
        || event.twin.is_some()
        || threads::is_in_a_direct_channel(event)
}

fn words(event: &Summary, occasion: Occasion<'_>, now: Timestamp) -> String {
    let event = if event.shape == Shape::Command { "command" } else { "message" };
    apology(Wording { event, tenant: "workspace" }, occasion, now)
}

/// Bolt finds an event's installation from these. A command has the same facts as fields.
fn authorizations(payload: &Payload) -> Value {
    if payload.at("authorizations.0").is_object() {
        return payload.at("authorizations").clone();
    }
    json!([{
        "team_id": payload.text("team_id"),
        "enterprise_id": payload.text("enterprise_id"),
        "is_enterprise_install": payload.flag("is_enterprise_install"),
    }])
}

/// `harmless` is the error for a reaction that is already as it should be.
async fn react(event: &Event, method: &str, harmless: &str) -> Result<(), Failure> {
    let message = event.payload().text("event.ts");
    let reaction =
        json!({ "channel": event.channel(), "timestamp": message, "name": WAITING_REACTION });
    let call = || async {
        match event.call_slack(method, reaction.clone()).await {
            Err(failure)
                if ![Some(harmless), Some("message_not_found")].contains(&failure.code()) =>
            {
                Err(failure)
            }
            _ => Ok(()),
        }
    };
    event.with_retries(call).await
}
