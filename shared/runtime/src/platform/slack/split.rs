//! Slack cuts off a message's text without a word, so a long one is posted as several.

use serde_json::Value;

use crate::platform::split::parts;

/// Slack says characters. UTF-16 units are never fewer.
const LONGEST_TEXT: usize = 40_000;

/// Attachments go with the last. Text that comes with blocks is only for notifications, and is left
/// alone.
pub fn messages(whole: Value) -> Vec<Value> {
    let Some(text) = whole["text"].as_str().filter(|_| whole["blocks"].is_null()) else {
        return vec![whole];
    };
    let texts = parts(text, LONGEST_TEXT);
    let mut next = whole.clone();
    let mut messages = Vec::new();
    for (number, text) in (1..).zip(&texts) {
        next["text"] = (*text).into();
        let mut message = next.clone();
        if number < texts.len() {
            message.as_object_mut().map(|fields| fields.remove("attachments"));
        }
        messages.push(message);
        // Or each part would replace the one before it.
        next.get_mut("replace_original").into_iter().for_each(|it| *it = false.into());
    }
    messages
}
