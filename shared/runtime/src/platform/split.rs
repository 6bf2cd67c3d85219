//! Where to cut a text that is too long for one message.

/// Each has at most `longest` UTF-16 units, which are never fewer than its characters.
pub fn parts(mut text: &str, longest: usize) -> Vec<&str> {
    let mut parts = Vec::new();
    while let Some(end) = first_end(text, longest) {
        parts.push(&text[..end]);
        text = &text[end..];
    }
    if parts.is_empty() || !text.trim().is_empty() {
        parts.push(text);
    }
    parts
}

/// None if all of the text fits.
fn first_end(text: &str, longest: usize) -> Option<usize> {
    let mut units = 0;
    let (limit, _) = text.char_indices().find(|(_, it)| {
        units += it.len_utf16();
        units > longest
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
