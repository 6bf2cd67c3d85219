//! What came of one call of a handler or a target, and what that says of the run.

use std::time::Duration;

use tidegate_core::{EndKind, RunEnd};

use crate::handler::{Answer, Failure, RetryPolicy};
use crate::model::Timestamp;

pub enum CallResult {
    Answered(Answer),
    /// The target is the app, and wants no such event.
    NoListener,
    Cancelled,
    /// It went on working after its budget was gone, and was dropped.
    OverBudget,
    Failed(Failure),
    /// None of the handler's code ran, for this reason.
    NotStarted(String),
    /// The request may have arrived, and its connection broke.
    NoAnswer(String),
    /// Nothing waits for the work any longer, and it may still be going on.
    Unfinished {
        why: &'static str,
        ends_as: EndKind,
        /// With none, the work is taken to last as long as the worker's invocation could.
        over_within: Option<Duration>,
    },
}

impl CallResult {
    pub fn timed_out() -> Self {
        Self::Unfinished { why: RunEnd::TIMED_OUT, ends_as: EndKind::Failed, over_within: None }
    }

    pub fn error(&self) -> Option<String> {
        match self {
            Self::Answered(_) | Self::NoListener | Self::Cancelled | Self::OverBudget => None,
            Self::Failed(failure) => Some(failure.to_string()),
            Self::NotStarted(why) | Self::NoAnswer(why) => Some(why.clone()),
            Self::Unfinished { why, .. } => Some((*why).to_owned()),
        }
    }

    pub fn as_run_end(&self, at: Timestamp) -> RunEnd {
        let kind = match self {
            Self::Answered(_) => EndKind::Done,
            Self::NoListener => EndKind::Unhandled,
            Self::Cancelled => EndKind::Stopped,
            Self::Failed(failure) if failure.retry_policy == RetryPolicy::Never => {
                EndKind::FailedForGood
            }
            Self::Failed(failure) if failure.is_retry_later => EndKind::RetryLater,
            Self::Failed(_) | Self::OverBudget => EndKind::Failed,
            Self::NotStarted(_) => EndKind::Unreachable,
            Self::NoAnswer(_) => EndKind::NoAnswer,
            Self::Unfinished { ends_as, .. } => *ends_as,
        };
        let retry_after =
            if let Self::Failed(failure) = self { failure.asked_wait() } else { None };
        let end = RunEnd { retry_after, ..RunEnd::new(kind, at) };
        self.error().into_iter().fold(end, |end, error| end.because(&error))
    }
}
