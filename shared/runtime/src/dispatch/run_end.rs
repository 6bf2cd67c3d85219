//! How a run ended, for the worker to act on.

use std::time::Duration;

use crate::handler::{Answer, Failure};
use crate::model::Outcome;

/// How one call of a handler ended.
pub enum RunEnd {
    Answered(Answer),
    /// The target is the app, and wants no such event.
    NoListener,
    Cancelled,
    Failed(Failure),
    /// None of the handler's code ran, for this reason.
    NotStarted(String),
    /// Nothing waits for the work any longer, and it may still be going on.
    Unfinished {
        why: &'static str,
        /// With none, the event is run again.
        ends_as: Option<Outcome>,
        /// With none, the work is taken to last as long as the worker's invocation could.
        over_within: Option<Duration>,
    },
}

impl RunEnd {
    pub const TIMED_OUT: &str = "the handler timed out";

    pub fn timed_out() -> Self {
        Self::Unfinished { why: Self::TIMED_OUT, ends_as: None, over_within: None }
    }

    pub fn error(&self) -> Option<String> {
        match self {
            Self::Answered(_) | Self::NoListener | Self::Cancelled => None,
            Self::Failed(failure) => Some(failure.to_string()),
            Self::NotStarted(why) => Some(why.clone()),
            Self::Unfinished { why, .. } => Some((*why).to_owned()),
        }
    }
}
