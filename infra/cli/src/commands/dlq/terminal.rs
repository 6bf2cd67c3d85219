//! Shows a pass over the dead letters as it goes, and stops it at an interrupt.

use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use indicatif::ProgressBar;
use tokio_util::sync::CancellationToken;

use super::listing::Listing;
use crate::interrupts::cancelled_by_an_interrupt;
use crate::ops::dead_letters::{LetterSummary, Observer, Progress};
use crate::output::{Format, spinner};

/// What is printed while the pass goes on.
#[derive(Clone, Copy)]
pub enum View {
    Rows,
    InFull,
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
        let interrupted = cancelled_by_an_interrupt()?;
        Ok(Self {
            view,
            bar: spinner("reading"),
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
    fn letter(&self, summary: &LetterSummary, body: Option<String>) {
        let mut state = self.listing();
        let Ok(listing) = &mut *state else { return };
        let printed = match self.view {
            View::Rows => self.bar.suspend(|| listing.add(summary)),
            View::InFull => self.bar.suspend(|| listing.add_in_full(summary, body)),
            View::Count(_) => Ok(()),
        };
        if let Err(error) = printed {
            *state = Err(error);
        }
    }

    fn progress(&self, Progress { read, removed }: Progress) {
        self.bar.set_message(match self.view {
            View::Count(done) => format!("{read} read, {removed} {done}"),
            _ => format!("{read} read"),
        });
    }

    fn should_stop(&self) -> bool {
        self.interrupted.is_cancelled() || self.listing().is_err()
    }
}
