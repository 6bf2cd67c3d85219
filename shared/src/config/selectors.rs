//! Lists that pick out events by type.

use super::reader::items;
use crate::name;
use crate::platform::Summary;

/// The shapes whose answer must be in the response, or that can do nothing but open a modal.
const ANSWERED_IN_PLACE: [&str; 6] = [
    "block_suggestion",
    "dialog_suggestion",
    "interactive_message_options",
    "view_submission",
    "dialog_submission",
    "shortcut",
];
const OTHER_FORMS: [&str; 6] = [
    "command",
    "block_actions",
    "message_action",
    "view_closed",
    "interactive_message",
    "dialog_cancellation",
];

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

    /// Slack's forms only, so that a misspelt type is refused. `default` stands for the usual list.
    pub fn parse_forms(list: &str) -> Result<Self, String> {
        let expanded = items(list).flat_map(|entry| match entry.to_ascii_lowercase().as_str() {
            "default" => ANSWERED_IN_PLACE.to_vec(),
            "none" => Vec::new(),
            _ => vec![entry],
        });
        let selectors = Self::parse(&expanded.collect::<Vec<_>>().join(","))?;
        let known = [ANSWERED_IN_PLACE, OTHER_FORMS].concat();
        match selectors.0.iter().find(|it| !known.contains(&&*it.kind.to_ascii_lowercase())) {
            Some(Selector { kind, .. }) => Err(format!(
                "{kind:?} is not default, none, a /command, a type or type/id; the types are {}",
                known.join(", ")
            )),
            None => Ok(selectors),
        }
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
