//! Bodies in Linear's shapes, with made-up ids.

use serde_json::{Value, json};

use super::requests::SENT_AT;
use crate::model::{Adapter, Timestamp};
use crate::platform::{Draft, Sample, Webhook};

pub const ALL: &[Sample] = &[
    Sample { name: "linear-session", build: |it, _| session(it, "created", Value::Null) },
    Sample { name: "linear-prompt", build: |it, _| session(it, "prompted", activity(it, None)) },
    Sample {
        name: "linear-stop",
        build: |it, _| session(it, "prompted", activity(it, Some("stop"))),
    },
    Sample { name: "linear-comment", build: |it, _| comment(it) },
];

fn session(draft: &Draft, action: &str, activity: Value) -> Webhook {
    let body = json!({
        "type": "AgentSessionEvent",
        "action": action,
        "agentSession": { "id": id(draft.thread()), "issueId": id(2), "creatorId": user(draft, 3) },
        "promptContext": activity.is_null().then_some(&draft.text),
        "agentActivity": activity,
    });
    stamped(draft, body)
}

fn activity(draft: &Draft, signal: Option<&str>) -> Value {
    let content = json!({ "type": "prompt", "body": draft.text });
    json!({ "id": id(draft.micros), "userId": user(draft, 3), "signal": signal, "content": content })
}

fn comment(draft: &Draft) -> Webhook {
    let body = json!({
        "type": "Comment",
        "action": "create",
        "actor": { "id": user(draft, 1), "type": "user" },
        "data": { "id": id(draft.micros), "issueId": id(draft.thread()), "body": draft.text },
    });
    stamped(draft, body)
}

fn stamped(draft: &Draft, mut body: Value) -> Webhook {
    let time = Timestamp(draft.micros / 1000);
    body["organizationId"] = draft.tenant.as_str().into();
    body["createdAt"] = time.to_string().into();
    body[SENT_AT] = time.0.into();
    Webhook::new(Adapter::Linear, body.to_string())
}

fn user(draft: &Draft, usual: u64) -> String {
    draft.person.clone().unwrap_or_else(|| id(usual))
}

fn id(number: u64) -> String {
    format!("{:08x}-0000-4000-8000-{:012x}", number >> 48, number & 0xffff_ffff_ffff)
}
