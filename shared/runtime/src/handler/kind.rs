//! Events by what a bot does with them.

use std::fmt;
use std::time::SystemTime;

/// What an event is. For anything that these leave out, see [`Event::json`](super::Event::json).
#[derive(Clone)]
#[non_exhaustive]
pub enum Kind {
    /// A person's new Slack message, or their new comment on Linear or GitHub.
    Message(Message),
    /// A person mentioned the bot.
    Mention(Message),
    /// A Slack slash command.
    Command(Command),
    /// A Slack click, shortcut, modal submission or option lookup.
    Interaction(Interaction),
    /// A Linear agent session began, or was prompted again.
    AgentSession(AgentSession),
    /// A person asked the bot to stop. Tidegate cancels the conversation's earlier messages.
    Stop,
    /// With `NOTICES=forward`, something to tell a person. [`reply`](super::Event::reply) reaches them.
    Notice(Notice),
    /// Anything else, such as an edit, a reaction or another bot's message.
    Other,
}

/// A message from a person.
#[derive(Clone)]
#[non_exhaustive]
pub struct Message {
    /// What it says. Slack's mentions and links stay in their markup, such as `<@U123>`.
    /// A person can type such markup too, so never post this as [`Text::markup`](super::Text::markup).
    pub text: String,
    /// The author's id.
    pub user: String,
}

/// A Slack slash command.
#[derive(Clone)]
#[non_exhaustive]
pub struct Command {
    /// With its slash.
    pub name: String,
    /// What was typed after the name.
    pub text: String,
    /// The id of the person who typed it.
    pub user: String,
}

/// A Slack interaction.
#[derive(Clone)]
#[non_exhaustive]
pub struct Interaction {
    /// Slack's type for it, such as `block_actions` or `view_submission`.
    pub kind: String,
    /// The action id or callback id.
    pub id: String,
    /// The button's value, the option picked, or what has been typed into a lookup.
    pub value: Option<String>,
    /// The id of the person who acted.
    pub user: String,
}

/// A turn in a Linear agent session.
#[derive(Clone)]
#[non_exhaustive]
pub struct AgentSession {
    /// The session's id.
    pub id: String,
    /// Whether this event began the session.
    pub is_new: bool,
    /// A new session's context, or what the person has just written.
    pub prompt: String,
}

/// What has become of another event.
#[derive(Clone)]
#[non_exhaustive]
pub struct Notice {
    /// `waiting`, `failed`, `refused`, `over_rate` or `over_budget`. A later release may add others.
    pub kind: String,
    /// Such as `paused`, `expired` or `tenant_limit`.
    pub reason: String,
    /// That event's [`id`](super::Event::id).
    pub event_id: String,
    /// The last error of an event that failed. It was not written for the person to read.
    pub error: Option<String>,
    /// When a rate that has been used up renews.
    pub renews_at: Option<SystemTime>,
}

/// Only the variant's name, since the fields hold users' text.
impl fmt::Debug for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Message(_) => "Message",
            Self::Mention(_) => "Mention",
            Self::Command(_) => "Command",
            Self::Interaction(_) => "Interaction",
            Self::AgentSession(_) => "AgentSession",
            Self::Stop => "Stop",
            Self::Notice(_) => "Notice",
            Self::Other => "Other",
        })
    }
}
