//! Lists that pick out events by type.

use super::reader::items;
use crate::name;
use crate::platform::Summary;

/// Entries such as `app_mention`, `Comment/create` or `/deploy`, in any case.
#[derive(Clone, Debug, Default)]
pub struct Selectors(Vec<Selector>);

#[derive(Clone, Debug)]
struct Selector {
    kind: String,
    detail: Option<String>,
}

impl Selectors {
    pub fn parse(list: &str) -> Result<Self, String> {
        let selectors = items(list).map(|entry| {
            let (kind, detail) = match entry.split_once('/') {
                Some(("", command)) => ("command", Some(command.trim())),
                Some((kind, detail)) => (kind.trim(), Some(detail.trim())),
                None => (entry, None),
            };
            if name::part(kind) != kind || detail == Some("") {
                return Err(format!(
                    "{entry:?} is not a type or type/detail; separate with commas"
                ));
            }
            // Slack's manifest names subscriptions this way, but no event has such a type.
            if kind.to_ascii_lowercase().starts_with("message.") {
                return Err(format!(
                    "{entry:?} is a subscription; its events' type is \"message\""
                ));
            }
            Ok(Selector { kind: kind.to_owned(), detail: detail.map(name::part) })
        });
        selectors.collect::<Result<_, _>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, event: &Summary) -> bool {
        let detail = event.detail.as_deref().unwrap_or_default();
        self.0.iter().any(|selector| {
            selector.kind.eq_ignore_ascii_case(&event.kind)
                && selector.detail.as_ref().is_none_or(|it| it.eq_ignore_ascii_case(detail))
        })
    }
}
