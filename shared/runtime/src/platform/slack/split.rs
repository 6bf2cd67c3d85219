//! Slack cuts off a message's text without a word, so a long one is posted as several.

use serde_json::Value;

use crate::platform::split::first_end;

/// Slack says characters. UTF-16 units are never fewer.
const LONGEST_TEXT: usize = 40_000;

/// Text that comes with blocks is only for notifications, and is left alone.
pub fn messages(mut whole: Value) -> Vec<Value> {
    let text =
        whole["text"].as_str().filter(|_| whole["blocks"].is_null()).unwrap_or_default().to_owned();
    let (mut rest, mut messages) = (text.as_str(), Vec::new());
    while let Some(end) = first_end(rest, LONGEST_TEXT) {
        let mut part = whole.clone();
        part["text"] = rest[..end].into();
        part.as_object_mut().map(|fields| fields.remove("attachments"));
        messages.push(part);
        rest = &rest[end..];
        whole["text"] = rest.into();
        // Or each part would replace the one before it.
        whole.get_mut("replace_original").into_iter().for_each(|it| *it = false.into());
    }
    if messages.is_empty() || !rest.trim().is_empty() {
        messages.push(whole);
    }
    messages
}
