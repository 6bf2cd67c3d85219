use super::{Answer, Failure};

/// How one call of a handler ended.
pub(crate) enum RunEnd {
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
        is_repeated: bool,
    },
}

impl RunEnd {
    pub fn timed_out() -> Self {
        Self::Unfinished { why: "the handler timed out", is_repeated: true }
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
