//! Request bodies. The `response_url`s in the files look real: never let anything post to them.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use crate::samples::{Draft, Sample};
use serde_json::{Value, json};
use tidegate::Adapter;
use tidegate_cli::ops::Webhook;
use tidegate_runtime::config::Settings;
use tidegate_runtime::model::{Summary, Timestamp};
use tidegate_runtime::platform::{Delivery, Secrets, verify};

/// A path from the workspace's root.
pub fn path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().join(relative)
}

pub fn fixture(file: &str) -> Webhook {
    let adapter = if file.starts_with("slack") { Adapter::Slack } else { Adapter::Linear };
    Webhook::new(adapter, std::fs::read(path("tests/fixtures").join(file)).unwrap())
}

/// What `index.json` says of each fixture.
pub fn index() -> Vec<Value> {
    let index: Value = serde_json::from_slice(&fixture("index.json").body).unwrap();
    index.as_object().unwrap().values().find_map(Value::as_array).unwrap().clone()
}

pub fn edited(webhook: &Webhook, edit: impl FnOnce(&mut Value)) -> Webhook {
    let mut body = serde_json::from_slice(&webhook.body).unwrap();
    edit(&mut body);
    Webhook { body: body.to_string().into(), retry: 0, ..webhook.clone() }
}

/// Later than every draft before it.
pub fn draft(tenant: &str) -> Draft {
    static MICROS: AtomicU64 = AtomicU64::new(1_790_000_000_000_000);
    Draft::new(tenant, MICROS.fetch_add(1000, Ordering::SeqCst))
}

/// A new mention, in a thread of its own.
pub fn mention(tenant: &str) -> Webhook {
    draft(tenant).build(Sample::SlackMention)
}

/// The same, by the person with this id.
pub fn mention_by(tenant: &str, person: &str) -> Webhook {
    draft(tenant).sent_by(person).build(Sample::SlackMention)
}

/// A new mention, in the one thread that these share.
pub fn in_thread(tenant: &str) -> Webhook {
    draft(tenant).in_conversation(1).build(Sample::SlackMention)
}

/// A new plain message in that thread, for the tenant `T1`.
pub fn line(text: &str) -> Webhook {
    Draft { text: text.into(), ..draft("T1").in_conversation(1) }.build(Sample::SlackMessage)
}

/// The same, as another bot would post it.
pub fn from_a_bot(message: &Webhook) -> Webhook {
    edited(message, |body| body["event"]["bot_id"] = "B0OTHER".into())
}

/// What Slack sends when a message is deleted.
pub fn deletion_of(message: &Webhook) -> Webhook {
    edited(message, |body| {
        let message = body["event"].take();
        body["event_id"] = format!("EvGONE{}", message["ts"].as_str().unwrap()).into();
        body["event"] = json!({
            "type": "message",
            "subtype": "message_deleted",
            "channel": message["channel"],
            "channel_type": message["channel_type"],
            "ts": "1799999999.000000",
            "deleted_ts": message["ts"],
            "previous_message": message,
        });
    })
}

/// What the ingress would make of a webhook that is work.
pub fn summary_under(settings: &Settings, webhook: &Webhook) -> Summary {
    let (secrets, now) = (Secrets::parse("c2VjcmV0").unwrap(), Timestamp(1_790_000_100_000));
    let (head, body) = webhook.signed("", &secrets, now).unwrap().into_parts();
    let request = verify(webhook.adapter, &head.headers, body, &secrets, now).unwrap();
    match settings.classify(&request) {
        Ok(Delivery::Work(summary)) => summary,
        _ => panic!("it is not work"),
    }
}
