//! Listing, replaying and dropping dead letters. Each is one pass over their shelf, which reports to
//! an [`Observer`] as it goes, so that a long one needs no more memory than a short one.

mod body;
mod letter;
mod names;
mod pass;
mod readmit;
mod replay;
mod search;

use std::collections::BTreeMap;
use std::time::Duration;

pub use body::readable;
pub use letter::{LetterSummary, Selection};
pub use readmit::{Obstacle, readmit};
pub use search::Search;

use super::OperationError;

/// What to do with each letter that is selected.
#[derive(Clone, Copy)]
pub enum Action {
    List,
    ListWithBodies,
    /// It gives up on a full gate once nothing has been admitted for `wait`.
    Replay {
        wait: Duration,
    },
    Drop,
}

pub trait Observer: Sync {
    /// Is given each selected letter, before anything is done with it. A body holds users' text, and
    /// can hold secrets.
    fn letter(&self, summary: &LetterSummary, body: Option<String>);

    fn progress(&self, progress: Progress);

    /// Is given the id of each letter that has been replayed or dropped.
    fn removed(&self, _: &str) {}

    /// Asked between letters, and while a replay waits for room.
    fn should_stop(&self) -> bool;
}

#[derive(Clone, Copy, Default)]
pub struct Progress {
    pub read: u64,
    pub removed: u64,
}

#[derive(Default)]
pub struct PassReport {
    /// How many were replayed or dropped.
    pub removed: u64,
    /// How many of the selected letters are still there, for each cause.
    pub left: BTreeMap<Obstacle, u64>,
    /// How many are on the dead-letter queue and could not be collected: the sweeper is at them, or
    /// SQS's count lags.
    pub not_seen: u64,
    /// The selection's ids that no letter had.
    pub unmatched_ids: Vec<String>,
    /// Those that are the start of several events' ids, or may be. Nothing was taken for them.
    pub ambiguous_ids: Vec<String>,
    /// Set if the pass ended before the shelf did.
    pub cut_short: Option<CutShort>,
}

#[derive(Debug, thiserror::Error)]
pub enum CutShort {
    #[error("interrupted; the rest are left as they were")]
    Stopped,
    #[error(transparent)]
    Failed(#[from] OperationError),
}
