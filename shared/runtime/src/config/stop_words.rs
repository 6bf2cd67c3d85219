//! `STOP_WORDS`, which makes a whole typed message, or a reaction, a stop.

use crate::model::{Payload, Role, Summary};
use crate::platform::{self, Said};
use crate::ports::parse::items;

#[derive(Clone, Default)]
pub struct StopWords(Vec<String>);

impl StopWords {
    pub fn parse(list: &str) -> Result<Self, String> {
        let word = |item| match plain(item) {
            word if word.is_empty() => Err(format!("{item:?} is only punctuation")),
            word => Ok(word),
        };
        items(list).map(word).collect::<Result<_, _>>().map(Self)
    }

    /// Gives the event as a stop of its own conversation, if it is one of these.
    pub fn apply(&self, event: Summary, payload: &Payload) -> Summary {
        let chat = platform::of(event.tenant.adapter()).chat();
        let may_be_one = !self.0.is_empty() && event.conversation.is_some();
        let said = chat.filter(|_| may_be_one).and_then(|it| it.said(&event, payload));
        match (said, event.role.message_time().or(event.happened_at)) {
            (Some(Said { words, reacts_to }), Some(time)) if self.0.contains(&plain(&words)) => {
                Summary { role: Role::Stop(time), happened_at: None, reacts_to, ..event }
            }
            _ => event,
        }
    }
}

/// Whoever types "Stop!" in a hurry means the same as "stop".
fn plain(text: &str) -> String {
    let words = text.trim_end_matches(|it: char| it.is_whitespace() || ".!".contains(it));
    Vec::from_iter(words.split_whitespace()).join(" ").to_lowercase()
}
