//! What a connector tells whoever runs it. None of it holds a user's text, a token or a callback's URL.

use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use http::Response;

use crate::model::Adapter;

pub enum News<'a> {
    Connected {
        gate: &'a str,
    },
    Disconnected {
        why: &'a str,
    },
    /// The gate has no runs of that platform for connectors.
    NotServed {
        platform: &'a str,
    },
    App {
        platform: Adapter,
        is_up: bool,
    },
    Draining {
        runs: usize,
        grace: Duration,
    },
    /// With no `attempt`, it was a question.
    JobEnded {
        event: &'a str,
        kind: &'a str,
        attempt: Option<&'a str>,
        took: Duration,
        how: &'a str,
    },
}

impl News<'_> {
    pub fn is_trouble(&self) -> bool {
        matches!(
            self,
            Self::Disconnected { .. } | Self::NotServed { .. } | Self::App { is_up: false, .. }
        )
    }
}

impl fmt::Display for News<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Connected { gate } => write!(f, "Connected to {gate}."),
            Self::Disconnected { why } => write!(f, "Not connected, and trying again: {why}"),
            Self::NotServed { platform } => write!(
                f,
                "No {platform} runs will come until the gate's {}_TARGET is `connect`.",
                platform.to_ascii_uppercase()
            ),
            Self::App { platform, is_up: true } => {
                write!(f, "The {platform} app accepts connections.")
            }
            Self::App { platform, is_up: false } => {
                write!(f, "The {platform} app refuses connections, so none of its runs is taken.")
            }
            Self::Draining { runs, grace } => write!(
                f,
                "Draining. Runs under way: {runs}. Those that take over {} more are handed back. A second signal exits at once, and they may then run again.",
                humantime::format_duration(*grace)
            ),
            Self::JobEnded { event, kind, attempt, took, how } => {
                let attempt = attempt.map(|it| format!(", attempt {it}")).unwrap_or_default();
                write!(f, "{event} ({kind}{attempt}): {how}, after {:.2} s", took.as_secs_f64())
            }
        }
    }
}

pub(super) type Listener = dyn Fn(&News<'_>) + Send + Sync;

/// `what` became of a job, and `taken` is the gate's answer on being told so.
pub(super) fn with_the_gates_word(what: String, taken: Option<Response<Bytes>>) -> String {
    match taken {
        Some(taken) if taken.status().is_success() => what,
        Some(refused) => format!("{what} ({})", String::from_utf8_lossy(refused.body())),
        None => format!("{what}, and the gate could not be told in time"),
    }
}
