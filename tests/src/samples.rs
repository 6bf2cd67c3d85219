//! The built-in samples, by names that the compiler checks.

pub use tidegate_runtime::platform::Draft;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::AsRefStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Sample {
    SlackMention,
    SlackMessage,
    SlackDirectMessage,
    SlackBotMention,
    SlackCommand,
    SlackClick,
    SlackStop,
    SlackUninstall,
    SlackHandshake,
    LinearSession,
    LinearPrompt,
    LinearStop,
    LinearComment,
    GithubMention,
    GithubComment,
    GithubIssue,
    GithubPullRequest,
    GithubSynchronize,
    GithubUninstall,
    WebhookEvent,
}
