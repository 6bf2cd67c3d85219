//! Words for a bot to post.

/// Words to post. A string converts to plain text, for what a user or a model wrote: its
/// mention, link and emphasis markup is escaped. A platform may still link a bare URL, and
/// Markdown still reads a list as one.
#[derive(Clone)]
pub struct Text {
    pub(crate) text: String,
    pub(crate) is_markup: bool,
}

impl Text {
    /// Text that is posted as it is: Slack's `mrkdwn`, or Markdown on Linear and GitHub.
    pub fn markup(text: impl Into<String>) -> Self {
        Self { text: text.into(), is_markup: true }
    }

    pub(crate) fn as_markdown(&self) -> String {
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
