//! Which conversation a Slack event is in, and so where a reply to it goes.

use super::{notices, thread};
use crate::model::{ConversationId, Payload, Summary};

/// What the unthreaded messages of a direct-message channel are.
#[derive(Clone, Copy, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
pub(super) enum DmConversation {
    /// Each begins a thread.
    Message,
    /// They are one conversation.
    Channel,
}

pub(super) fn conversation<'a>(
    payload: &'a Payload,
    kind: &str,
    dm_conversation: DmConversation,
) -> Vec<&'a str> {
    let is_one = dm_conversation == DmConversation::Channel && is_unthreaded_dm(payload, kind);
    thread(channel(payload), root(payload, kind).filter(|_| !is_one))
}

/// It goes by the conversation that the event was admitted to, whatever the setting is now.
pub(super) fn place<'a>(event: &Summary, payload: &'a Payload) -> Vec<&'a str> {
    let channel = channel(payload);
    let is_whole_channel = event.conversation.as_ref().zip(channel);
    let is_whole_channel = is_whole_channel.is_some_and(|(it, channel)| it.ends_with(channel));
    thread(channel, root(payload, &event.kind).filter(|_| !is_whole_channel))
}

/// A stop that names no thread covers the channel's unthreaded messages. And where those are one
/// conversation, a stop can still name one of them as its thread.
pub(super) fn also_stopped_in(event: &Summary) -> Option<ConversationId> {
    let conversation = event.conversation.as_ref()?;
    let is_a_message = event.role.message_time().is_some() || event.is_from_bot;
    let ts = is_a_message.then(|| event.id.last_part());
    match conversation.parts()[..] {
        [channel, root] if event.is_on_unthreaded || ts == Some(root) => {
            Some(conversation.with_parts(&[channel]))
        }
        [channel] => Some(conversation.with_parts(&[channel, ts?])),
        _ => None,
    }
}

pub(super) fn is_in_a_direct_channel(event: &Summary) -> bool {
    let parts = event.conversation.as_ref().map(ConversationId::parts).unwrap_or_default();
    parts.first().is_some_and(|channel| channel.starts_with('D'))
}

/// Not every type of event says what its channel's type is.
fn is_direct(payload: &Payload) -> bool {
    match payload.text("event.channel_type") {
        Some(channel_type) => channel_type == "im",
        None => channel(payload).is_some_and(|id| id.starts_with('D')),
    }
}

fn channel(payload: &Payload) -> Option<&str> {
    payload.first(&[
        "event.channel",
        "event.channel.id",
        "event.item.channel",
        "event.assistant_thread.channel_id",
    ])
}

fn root<'a>(payload: &'a Payload, kind: &str) -> Option<&'a str> {
    payload.first(match (kind, payload.text("event.subtype")) {
        (notices::EVENT_TYPE, _) => &["event.thread_ts"],
        ("message", Some("message_changed" | "message_replied")) => {
            &["event.message.thread_ts", "event.message.ts"]
        }
        ("message", Some("message_deleted")) => {
            &["event.previous_message.thread_ts", "event.deleted_ts"]
        }
        _ => &[
            "event.thread_ts",
            "event.assistant_thread.thread_ts",
            "event.item.ts",
            "event.message_ts",
            "event.ts",
        ],
    })
}

/// An edit or a deletion goes with its message, which has a `thread_ts` once it has replies.
fn is_unthreaded_dm(payload: &Payload, kind: &str) -> bool {
    let own_ts = payload.first(&["event.deleted_ts", "event.message.ts", "event.ts"]);
    matches!(kind, "message" | "app_mention") && is_direct(payload) && root(payload, kind) == own_ts
}
