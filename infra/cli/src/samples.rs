//! Webhook bodies in the platforms' shapes, with made-up ids.

use serde_json::{Value, json};
use tidegate::Adapter;
use tidegate_runtime::model::Timestamp;

use crate::ops::Webhook;

const APP: &str = "A0TIDEGATE";
const BOT_USER: &str = "U0TIDEGATE";
const CHANNEL: &str = "C0SAMPLE";
const DIRECT_CHANNEL: &str = "D0SAMPLE";
const USER: &str = "U0SAMPLE";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Sample {
    SlackMention,
    SlackMessage,
    SlackDirectMessage,
    SlackBotMention,
    SlackCommand,
    SlackClick,
    SlackStop,
    SlackUninstall,
    SlackHandshake,
    LinearSession,
    LinearPrompt,
    LinearStop,
    LinearComment,
}

/// What varies between samples of one kind.
#[derive(Clone, Debug)]
pub struct Draft {
    pub tenant: String,
    /// The platform's time in microseconds, which is also what makes the event a new one.
    pub micros: u64,
    /// Drafts with the same number share a thread or a session. With none, each starts its own.
    pub conversation: Option<u64>,
    pub text: String,
    /// The platform's id for whoever sent it. With none, it is the same person each time.
    pub person: Option<String>,
    /// A command's. With none, a sample cannot cause a request to Slack.
    pub response_url: Option<String>,
}

impl Draft {
    pub fn new(tenant: &str, micros: u64) -> Self {
        Self {
            tenant: tenant.into(),
            micros,
            conversation: None,
            text: "hello".into(),
            person: None,
            response_url: None,
        }
    }

    pub fn in_conversation(self, number: u64) -> Self {
        Self { conversation: Some(number), ..self }
    }

    pub fn sent_by(self, id: &str) -> Self {
        Self { person: Some(id.into()), ..self }
    }

    pub fn build(&self, sample: Sample) -> Webhook {
        let mention = format!("<@{BOT_USER}> {}", self.text);
        match sample {
            Sample::SlackMention => self.slack_event("app_mention", &mention),
            Sample::SlackMessage => self.slack_event("message", &self.text),
            Sample::SlackDirectMessage => {
                let fields = json!({ "channel": DIRECT_CHANNEL, "channel_type": "im" });
                self.slack_event_with(fields, "message", &self.text)
            }
            Sample::SlackBotMention => {
                let fields = json!({ "user": "U0OTHERBOT", "bot_id": "B0OTHERBOT" });
                self.slack_event_with(fields, "app_mention", &mention)
            }
            Sample::SlackStop => self.slack_event("agent_session_stopped", ""),
            Sample::SlackUninstall => self.slack_event("app_uninstalled", ""),
            Sample::SlackCommand => form(&[
                ("command", "/ask"),
                ("text", &self.text),
                ("team_id", &self.tenant),
                ("channel_id", CHANNEL),
                ("user_id", self.slack_user()),
                ("api_app_id", APP),
                ("trigger_id", &ts(self.micros)),
                ("response_url", self.response_url.as_deref().unwrap_or_default()),
            ]),
            Sample::SlackClick => form(&[("payload", &self.click().to_string())]),
            Sample::SlackHandshake => {
                let body = json!({ "type": "url_verification", "challenge": self.text });
                Webhook::new(Adapter::Slack, body.to_string())
            }
            Sample::LinearSession => self.session("created", Value::Null),
            Sample::LinearPrompt => self.session("prompted", self.activity(None)),
            Sample::LinearStop => self.session("prompted", self.activity(Some("stop"))),
            Sample::LinearComment => self.linear(json!({
                "type": "Comment",
                "action": "create",
                "actor": { "id": self.linear_user(1), "type": "user" },
                "data": { "id": id(self.micros), "issueId": id(self.thread()), "body": self.text },
            })),
        }
    }

    fn slack_user(&self) -> &str {
        self.person.as_deref().unwrap_or(USER)
    }

    fn linear_user(&self, usual: u64) -> String {
        self.person.clone().unwrap_or_else(|| id(usual))
    }

    fn thread(&self) -> u64 {
        self.conversation.unwrap_or(self.micros)
    }

    fn slack_event(&self, kind: &str, text: &str) -> Webhook {
        self.slack_event_with(json!({}), kind, text)
    }

    fn slack_event_with(&self, fields: Value, kind: &str, text: &str) -> Webhook {
        let mut event = json!({
            "type": kind,
            "user": self.slack_user(),
            "channel": CHANNEL,
            "ts": ts(self.micros),
            "event_ts": ts(self.micros),
            "text": text,
        });
        for (name, value) in fields.as_object().into_iter().flatten() {
            event[name] = value.clone();
        }
        if let Some(thread) = self.conversation {
            event["thread_ts"] = ts(thread).into();
        }
        let body = json!({
            "type": "event_callback",
            "team_id": self.tenant,
            "api_app_id": APP,
            "event_id": format!("Ev{:X}{:X}", self.micros, kind.len()),
            "event_time": self.micros / 1_000_000,
            "event": event,
            "authorizations": [{ "team_id": self.tenant, "user_id": BOT_USER, "is_bot": true }],
        });
        Webhook::new(Adapter::Slack, body.to_string())
    }

    fn click(&self) -> Value {
        json!({
            "type": "block_actions",
            "api_app_id": APP,
            "team": { "id": self.tenant },
            "user": { "id": self.slack_user() },
            "trigger_id": ts(self.micros),
            "container": { "channel_id": CHANNEL, "message_ts": ts(self.thread()) },
            "actions": [{ "type": "button", "action_id": "approve", "value": self.text }],
        })
    }

    fn activity(&self, signal: Option<&str>) -> Value {
        let content = json!({ "type": "prompt", "body": self.text });
        json!({ "id": id(self.micros), "userId": self.linear_user(3), "signal": signal, "content": content })
    }

    fn session(&self, action: &str, activity: Value) -> Webhook {
        self.linear(json!({
            "type": "AgentSessionEvent",
            "action": action,
            "agentSession": { "id": id(self.thread()), "issueId": id(2), "creatorId": self.linear_user(3) },
            "promptContext": activity.is_null().then_some(&self.text),
            "agentActivity": activity,
        }))
    }

    fn linear(&self, mut body: Value) -> Webhook {
        let time = Timestamp(self.micros / 1000);
        body["organizationId"] = self.tenant.as_str().into();
        body["createdAt"] = time.to_string().into();
        body["webhookTimestamp"] = time.0.into();
        Webhook::new(Adapter::Linear, body.to_string())
    }
}

fn form(fields: &[(&str, &str)]) -> Webhook {
    let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    Webhook::new(Adapter::Slack, body)
}

fn ts(micros: u64) -> String {
    format!("{}.{:06}", micros / 1_000_000, micros % 1_000_000)
}

fn id(number: u64) -> String {
    format!("{:08x}-0000-4000-8000-{:012x}", number >> 48, number & 0xffff_ffff_ffff)
}
