//! Which dead letters a command is about.

use std::time::Duration;

use serde::Serialize;
use tidegate::Tenant;
use tidegate::internal::{Letter, Timestamp, parse_duration};

const REASONS: [&str; 6] =
    ["permanent_failure", "attempts_spent", "expired", "parked_too_long", "redriven", "unreadable"];

/// A letter must match every kind of filter that is given.
#[derive(clap::Args)]
pub struct Selection {
    /// A letter's id, an event's id, or Slack's event_id
    #[arg(value_name = "ID")]
    pub ids: Vec<String>,
    /// Only this tenant's, such as slack:T123
    #[arg(long)]
    tenant: Vec<Tenant>,
    /// Only those that died for this reason
    #[arg(long, ignore_case = true, value_parser = REASONS)]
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

/// What is told of a letter. It holds no message text.
#[derive(Serialize)]
pub struct Row {
    pub id: String,
    pub tenant: Option<Tenant>,
    pub event: Option<String>,
    pub source_id: Option<String>,
    pub reason: &'static str,
    pub error: Option<String>,
    pub attempts: Option<u32>,
    pub replays: usize,
    /// Since it died; or, if the queue's own redrive moved it, since it was admitted.
    pub age_seconds: Option<u64>,
}

impl Row {
    pub fn of(letter: &Letter, now: Timestamp) -> Self {
        let envelope = letter.envelope.as_ref().ok();
        let death = envelope.and_then(|it| it.death.as_ref());
        let (reason, error) = match (&letter.envelope, death) {
            (Err(why), _) => ("unreadable", Some(why.to_string())),
            (Ok(_), None) => ("redriven", None),
            (Ok(_), Some(death)) => (death.reason.into(), death.error.clone()),
        };
        Self {
            id: envelope.map_or_else(|| letter.message.id.clone(), |it| it.ticket.to_string()),
            tenant: envelope.map(|it| it.event.tenant.clone()),
            event: envelope.map(|it| it.event.id.clone()),
            source_id: envelope.and_then(|it| it.event.source_id.clone()),
            reason,
            error,
            attempts: death.map(|it| it.attempts),
            replays: envelope.map_or(0, |it| it.replaces.len()),
            age_seconds: envelope
                .map(|it| now.since(death.map_or(it.admitted_at, |it| it.at)).as_secs()),
        }
    }

    pub fn is_named(&self, id: &str) -> bool {
        let names = [Some(&self.id), self.event.as_ref(), self.source_id.as_ref()];
        names.into_iter().flatten().any(|name| name.eq_ignore_ascii_case(id.trim()))
    }
}

impl Selection {
    pub fn is_given(&self) -> bool {
        let has_lists = !(self.ids.is_empty() && self.tenant.is_empty() && self.reason.is_empty());
        self.all || has_lists || self.older_than.or(self.newer_than).is_some()
    }

    pub fn matches(&self, row: &Row) -> bool {
        let age = row.age_seconds.map(Duration::from_secs);
        let tenant = row.tenant.as_ref().map(Tenant::to_string).unwrap_or_default();
        none_or_any(&self.ids, |id| row.is_named(id))
            && none_or_any(&self.tenant, |it| it.to_string().eq_ignore_ascii_case(&tenant))
            && none_or_any(&self.reason, |it| it.eq_ignore_ascii_case(row.reason))
            && self.older_than.is_none_or(|least| age.is_some_and(|age| age >= least))
            && self.newer_than.is_none_or(|most| age.is_some_and(|age| age < most))
    }
}

fn none_or_any<T>(filters: &[T], matches: impl FnMut(&T) -> bool) -> bool {
    filters.is_empty() || filters.iter().any(matches)
}
