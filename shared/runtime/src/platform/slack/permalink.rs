//! Links to Slack messages, by which an operator can name an event.

use url::Url;

/// The `<channel>/<ts>` that ends the id of the message that a permalink points to.
pub fn end_of_event_id(link: &Url) -> Option<String> {
    let segments = Vec::from_iter(link.path().split('/').filter(|it| !it.is_empty()));
    let ["archives", channel, message] = segments[..] else { return None };
    let is_time = |digits: &&str| digits.len() > 6 && digits.bytes().all(|it| it.is_ascii_digit());
    let digits = message.strip_prefix('p').filter(is_time)?;
    let (seconds, fraction) = digits.split_at(digits.len() - 6);
    Some(format!("{}/{seconds}.{fraction}", channel.to_ascii_uppercase()))
}
