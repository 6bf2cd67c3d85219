//! How a run that reports back has ended.

use std::time::Duration;

use super::{Outcome, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum ReportKind {
    Done,
    /// The app has no listener for the event.
    Unhandled,
    Retry,
    Fail,
    /// The app reported after a stop, so what it said does not count.
    Stopped,
    /// The same, after the run's deadline.
    TimedOut,
    /// Its lease lapsed with no word from the app.
    Silent,
}

/// A run's first end. No later one replaces it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    pub kind: ReportKind,
    pub at: Timestamp,
    pub error: String,
    pub retry_after: Option<Duration>,
}

impl Report {
    pub fn new(kind: ReportKind, at: Timestamp) -> Self {
        Self { kind, at, error: String::new(), retry_after: None }
    }

    /// The event's, if this report settles it.
    pub fn outcome(&self) -> Option<Outcome> {
        match self.kind {
            ReportKind::Done => Some(Outcome::Handled),
            ReportKind::Unhandled => Some(Outcome::Unhandled),
            _ => None,
        }
    }
}
