//! Slack cuts off a message's text without a word, so a long one is posted as several.

use serde_json::Value;

/// Slack says characters. UTF-16 units are never fewer.
const LONGEST_TEXT: usize = 40_000;

/// Text that comes with blocks is only for notifications, and is left alone.
pub fn messages(mut whole: Value) -> Vec<Value> {
    let text =
        whole["text"].as_str().filter(|_| whole["blocks"].is_null()).unwrap_or_default().to_owned();
    let (mut rest, mut messages) = (text.as_str(), Vec::new());
    while let Some(end) = first_end(rest) {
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

/// None if all of the text fits.
fn first_end(text: &str) -> Option<usize> {
    let mut units = 0;
    let (limit, _) = text.char_indices().find(|(_, it)| {
        units += it.len_utf16();
        units > LONGEST_TEXT
    })?;
    // A break in the first half would leave a stub of a message.
    let is_late = |at: &usize| *at > limit / 2;
    let fits = &text[..limit];
    let after = |mark: &str| fits.rfind(mark).map(|at| at + mark.len()).filter(is_late);
    let before = &text[..["\n\n", "\n", " "].into_iter().find_map(after).unwrap_or(limit)];
    let unclosed =
        |open, close| before.rfind(open).filter(|at| is_late(at) && !before[*at..].contains(close));
    // Half of a link or of an escape would be shown as text.
    Some(unclosed('<', '>').or(unclosed('&', ';')).unwrap_or(before.len()))
}
