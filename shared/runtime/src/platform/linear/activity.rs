//! What an agent says in a Linear session.

use serde_json::{Value, json};

use crate::handler::Text;

/// A step in a Linear agent session. Linear shows the session's state from the latest.
#[derive(Clone)]
pub struct Activity {
    pub(super) content: Value,
}

impl Activity {
    /// What the agent is thinking.
    pub fn thought(text: impl Into<Text>) -> Self {
        Self::saying("thought", text.into())
    }

    /// Something that the agent is doing, such as `("Searching", "open issues")`.
    pub fn action(action: &str, parameter: &str) -> Self {
        Self { content: json!({ "type": "action", "action": action, "parameter": parameter }) }
    }

    /// A question, which leaves the session waiting for the person.
    pub fn elicitation(text: impl Into<Text>) -> Self {
        Self::saying("elicitation", text.into())
    }

    /// The result, which completes the session.
    pub fn response(text: impl Into<Text>) -> Self {
        Self::saying("response", text.into())
    }

    /// What went wrong.
    pub fn error(text: impl Into<Text>) -> Self {
        Self::saying("error", text.into())
    }

    fn saying(kind: &str, text: Text) -> Self {
        Self { content: json!({ "type": kind, "body": text.as_markdown() }) }
    }
}
