//! Bodies in Slack's shapes, with made-up ids.

use serde_json::{Value, json};

use crate::model::Adapter;
use crate::platform::{Draft, Sample, Webhook};

const APP: &str = "A0TIDEGATE";
const BOT_USER: &str = "U0TIDEGATE";
const CHANNEL: &str = "C0SAMPLE";
const DIRECT_CHANNEL: &str = "D0SAMPLE";
const USER: &str = "U0SAMPLE";

pub const ALL: &[Sample] = &[
    Sample { name: "slack-mention", build: |it, _| mention(it, json!({})) },
    Sample { name: "slack-message", build: |it, _| event(it, "message", &it.text, json!({})) },
    Sample {
        name: "slack-direct-message",
        build: |it, _| {
            event(
                it,
                "message",
                &it.text,
                json!({ "channel": DIRECT_CHANNEL, "channel_type": "im" }),
            )
        },
    },
    Sample {
        name: "slack-bot-mention",
        build: |it, _| mention(it, json!({ "user": "U0OTHERBOT", "bot_id": "B0OTHERBOT" })),
    },
    Sample { name: "slack-command", build: |it, _| command(it) },
    Sample { name: "slack-click", build: |it, _| click(it) },
    Sample { name: "slack-stop", build: |it, _| event(it, "agent_session_stopped", "", json!({})) },
    Sample { name: "slack-uninstall", build: |it, _| event(it, "app_uninstalled", "", json!({})) },
    Sample {
        name: "slack-handshake",
        build: |it, _| Webhook::new(Adapter::Slack, super::handshake(&it.text)),
    },
];

fn mention(draft: &Draft, fields: Value) -> Webhook {
    event(draft, "app_mention", &format!("<@{BOT_USER}> {}", draft.text), fields)
}

fn event(draft: &Draft, kind: &str, text: &str, fields: Value) -> Webhook {
    let mut event = json!({
        "type": kind,
        "user": user(draft),
        "channel": CHANNEL,
        "ts": ts(draft.micros),
        "event_ts": ts(draft.micros),
        "text": text,
    });
    for (name, value) in fields.as_object().into_iter().flatten() {
        event[name] = value.clone();
    }
    if let Some(thread) = draft.conversation {
        event["thread_ts"] = ts(thread).into();
    }
    let body = json!({
        "type": "event_callback",
        "team_id": draft.tenant,
        "api_app_id": APP,
        "event_id": format!("Ev{:X}{:X}", draft.micros, kind.len()),
        "event_time": draft.micros / 1_000_000,
        "event": event,
        "authorizations": [{ "team_id": draft.tenant, "user_id": BOT_USER, "is_bot": true }],
    });
    Webhook::new(Adapter::Slack, body.to_string())
}

fn command(draft: &Draft) -> Webhook {
    form(&[
        ("command", "/ask"),
        ("text", &draft.text),
        ("team_id", &draft.tenant),
        ("channel_id", CHANNEL),
        ("user_id", user(draft)),
        ("api_app_id", APP),
        ("trigger_id", &ts(draft.micros)),
        ("response_url", draft.response_url.as_deref().unwrap_or_default()),
    ])
}

fn click(draft: &Draft) -> Webhook {
    let payload = json!({
        "type": "block_actions",
        "api_app_id": APP,
        "team": { "id": draft.tenant },
        "user": { "id": user(draft) },
        "trigger_id": ts(draft.micros),
        "container": { "channel_id": CHANNEL, "message_ts": ts(draft.thread()) },
        "actions": [{ "type": "button", "action_id": "approve", "value": draft.text }],
    });
    form(&[("payload", &payload.to_string())])
}

fn user(draft: &Draft) -> &str {
    draft.person.as_deref().unwrap_or(USER)
}

fn form(fields: &[(&str, &str)]) -> Webhook {
    let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    Webhook::new(Adapter::Slack, body)
}

fn ts(micros: u64) -> String {
    format!("{}.{:06}", micros / 1_000_000, micros % 1_000_000)
}
