//! Shows a pass over the dead letters as it goes, and stops it at an interrupt.

use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use indicatif::ProgressBar;
use tokio_util::sync::CancellationToken;

use super::listing::Listing;
use crate::interrupts::Interrupts;
use crate::ops::dead_letters::{Letter, LetterSummary, Observer, Progress};
use crate::output::{Format, progress};

/// What is printed while the pass goes on.
#[derive(Clone, Copy)]
pub enum View {
    Rows,
    InFull {
        with_body: bool,
    },
    /// Only how many have been, say, "replayed".
    Count(&'static str),
}

pub struct Terminal {
    view: View,
    bar: ProgressBar,
    interrupted: CancellationToken,
    /// The error, once printing has failed.
    listing: Mutex<Result<Listing>>,
}

impl Terminal {
    pub fn new(view: View, format: Format) -> Result<Self> {
        let interrupted = Interrupts::listen()?.into_token();
        Ok(Self {
            view,
            bar: progress("read", 0),
            interrupted,
            listing: Mutex::new(Ok(Listing::new(format))),
        })
    }

    pub fn end(self, is_complete: bool) -> Result<()> {
        self.bar.finish_and_clear();
        let mut listing = self.listing.into_inner().unwrap_or_else(PoisonError::into_inner)?;
        if matches!(self.view, View::Count(_)) { Ok(()) } else { listing.end(is_complete) }
    }

    fn listing(&self) -> MutexGuard<'_, Result<Listing>> {
        self.listing.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Observer for Terminal {
    fn letter(&self, summary: &LetterSummary, letter: &Letter) {
        let mut state = self.listing();
        let Ok(listing) = &mut *state else { return };
        let printed = match self.view {
            View::Rows => self.bar.suspend(|| listing.add(summary)),
            View::InFull { with_body } => {
                self.bar.suspend(|| listing.add_in_full(summary, letter, with_body))
            }
            View::Count(_) => Ok(()),
        };
        if let Err(error) = printed {
            *state = Err(error);
        }
    }

    fn progress(&self, progress: Progress) {
        let (label, letters, of) = match (progress, self.view) {
            (Progress::Read { letters, of }, _) => ("read", letters, of),
            (Progress::PutBack { letters, of }, _) => ("putting back", letters, of),
            (Progress::Removed { letters }, View::Count(done)) => {
                return self.bar.set_message(format!("{letters} {done}"));
            }
            (Progress::Removed { .. }, _) => return,
        };
        self.bar.set_prefix(label);
        self.bar.set_length(of);
        self.bar.set_position(letters);
    }

    fn should_stop(&self) -> bool {
        self.interrupted.is_cancelled() || self.listing().is_err()
    }
}
