//! Looks for a letter on another command's behalf, and prints nothing.

use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use crate::interrupts::cancelled_by_an_interrupt;
use crate::ops::Deployment;
use crate::ops::dead_letters::{Action, LetterSummary, Observer, Progress, Selection};

struct Finder {
    found: Mutex<Vec<LetterSummary>>,
    interrupted: CancellationToken,
}

pub async fn find(deployment: &Deployment, id: &str) -> Result<Vec<LetterSummary>> {
    let finder = Finder { found: Mutex::default(), interrupted: cancelled_by_an_interrupt()? };
    let selection = Selection { ids: vec![id.into()], ..Selection::default() };
    let mut pass = deployment.visit_dead_letters(&selection, Action::List, &finder).await;
    pass.unmatched_ids.clear();
    super::check_is_complete(&mut pass)?;
    Ok(finder.found.into_inner().unwrap_or_else(PoisonError::into_inner))
}

impl Observer for Finder {
    fn letter(&self, summary: &LetterSummary, _: Option<String>) {
        self.found.lock().unwrap_or_else(PoisonError::into_inner).push(summary.clone());
    }

    fn progress(&self, _: Progress) {}

    fn should_stop(&self) -> bool {
        self.interrupted.is_cancelled()
    }
}
