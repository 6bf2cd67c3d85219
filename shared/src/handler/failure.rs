use std::fmt::{self, Display};
use std::time::Duration;

use crate::transport::causes;

/// Why a run failed, and whether another could succeed.
///
/// `?` turns any error into a failure that is retried. The reason is logged and stored, so keep
/// secrets and users' text out of it.
#[derive(Clone, Debug)]
pub struct Failure {
    pub(crate) recourse: Recourse,
    reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Recourse {
    Retry,
    RetryAfter(Duration),
    None,
}

impl Failure {
    /// Runs the event again after the back-off, while it has attempts and time left.
    pub fn retry(reason: impl Display) -> Self {
        Self { recourse: Recourse::Retry, reason: reason.to_string() }
    }

    /// As [`Failure::retry`], but after `delay`: for a rate limit that says when it ends.
    pub fn retry_after(delay: Duration, reason: impl Display) -> Self {
        Self { recourse: Recourse::RetryAfter(delay), reason: reason.to_string() }
    }

    /// Sends the event to the dead-letter queue now.
    pub fn permanent(reason: impl Display) -> Self {
        Self { recourse: Recourse::None, reason: reason.to_string() }
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)
    }
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::retry(causes(&error))
    }
}
