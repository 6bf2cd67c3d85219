use serde_json::{Value, json};

/// Words to post. A string converts to plain text, for what a user or a model wrote: its
/// mention, link and emphasis markup is escaped. A platform may still link a bare URL, and
/// Markdown still reads a list as one.
#[derive(Clone)]
pub struct Text {
    text: String,
    is_markup: bool,
}

impl Text {
    /// Text that is posted as it is: Slack's `mrkdwn`, or Markdown on Linear.
    pub fn markup(text: impl Into<String>) -> Self {
        Self { text: text.into(), is_markup: true }
    }

    pub(crate) fn slack_message(&self) -> Value {
        if self.is_markup {
            return json!({ "text": self.text });
        }
        json!({ "text": html_escape::encode_text(&self.text), "mrkdwn": false })
    }

    pub(super) fn markdown(&self) -> String {
        let needs_escape = |it: char| !self.is_markup && r"\`*_~[]<>#|&@".contains(it);
        self.text
            .chars()
            .flat_map(|it| needs_escape(it).then_some('\\').into_iter().chain([it]))
            .collect()
    }
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        Self { text, is_markup: false }
    }
}

impl From<&String> for Text {
    fn from(text: &String) -> Self {
        text.clone().into()
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}
