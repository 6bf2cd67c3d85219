//! Which dead letters a command is about.

use std::time::Duration;

use anyhow::{Result, ensure};
use tidegate::Tenant;
use tidegate_runtime::ports::parse::parse_duration;

use crate::ops::dead_letters::Selection;

/// A letter must match every kind of filter that is given.
#[derive(clap::Args)]
pub struct Filters {
    /// Any id that a command prints or its start, the platform's id for a delivery, a permalink, or a GitHub URL
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// Only this tenant's, such as slack:T123
    #[arg(long)]
    tenant: Vec<Tenant>,
    /// Only those that died for this reason
    #[arg(long, ignore_case = true, value_parser = Selection::REASONS)]
    reason: Vec<String>,
    /// Only those that died longer ago than this
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    older_than: Option<Duration>,
    /// Only those that died more recently than this
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    newer_than: Option<Duration>,
    /// Every letter
    #[arg(long)]
    all: bool,
}

impl Filters {
    /// Fails if nothing was given, so that no letter is taken by default.
    pub fn require_any(self) -> Result<Selection> {
        let (is_all, selection) = (self.all, self.selection());
        ensure!(
            is_all || selection.has_filter(),
            "say which letters: give ids, a filter such as --tenant, or --all"
        );
        Ok(selection)
    }

    pub fn selection(self) -> Selection {
        let Self { ids, tenant: tenants, reason: reasons, older_than, newer_than, .. } = self;
        Selection { ids, letters: None, tenants, reasons, older_than, newer_than }
    }
}
