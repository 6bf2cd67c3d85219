//! What may be told of a dead letter, and the filters that pick it.

use std::collections::HashSet;
use std::time::Duration;

use serde::Serialize;
use tidegate_runtime::model::{EventId, Tenant, Timestamp};
use tidegate_runtime::store::{Content, Entry};

/// What is told of a letter. It holds no message text.
#[derive(Clone, Serialize)]
pub struct LetterSummary {
    pub id: String,
    pub tenant: Option<Tenant>,
    pub person: Option<String>,
    pub event: Option<EventId>,
    pub source_id: Option<String>,
    /// One of [`Selection::REASONS`].
    pub reason: &'static str,
    pub error: Option<String>,
    pub attempts: Option<u32>,
    pub replays: usize,
    /// Since it died; or, if the queue's own redrive moved it, since it was admitted.
    pub age_seconds: Option<u64>,
}

/// A letter must match every kind of filter that is given. With none given, all do.
#[derive(Default)]
pub struct Selection {
    /// As an operator types them. One that is only the start of an id must fit a single event.
    pub ids: Vec<String>,
    /// The exact ids of letters. The pass ends once it has had them all.
    pub letters: Option<HashSet<String>>,
    pub tenants: Vec<Tenant>,
    pub reasons: Vec<String>,
    pub older_than: Option<Duration>,
    pub newer_than: Option<Duration>,
}

impl LetterSummary {
    pub fn of(letter: &Entry, now: Timestamp) -> Self {
        let envelope = letter.envelope();
        let death = envelope.and_then(|it| it.death.as_ref());
        let (reason, error) = match (&letter.content, death) {
            (Content::Unreadable(why), _) => ("unreadable", Some(why.clone())),
            (_, None) => ("redriven", None),
            (_, Some(death)) => (death.reason.into(), death.error.clone()),
        };
        Self {
            id: letter.id.clone(),
            tenant: envelope.map(|it| it.event.tenant.clone()),
            person: envelope.and_then(|it| it.event.person.clone()),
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
}

impl Selection {
    pub const REASONS: [&str; 9] = [
        "permanent_failure",
        "attempts_spent",
        "timed_out",
        "expired",
        "parked_too_long",
        "over_rate",
        "over_budget",
        "redriven",
        "unreadable",
    ];

    pub fn has_filter(&self) -> bool {
        let has_list = !(self.ids.is_empty() && self.tenants.is_empty() && self.reasons.is_empty());
        has_list || self.older_than.or(self.newer_than).is_some()
    }

    /// Leaves aside `ids`, and `tenants`, which say what is read.
    pub(super) fn matches(&self, letter: &LetterSummary) -> bool {
        let age = letter.age_seconds.map(Duration::from_secs);
        self.letters.as_ref().is_none_or(|ids| ids.contains(&letter.id))
            && (self.reasons.is_empty()
                || self.reasons.iter().any(|it| it.eq_ignore_ascii_case(letter.reason)))
            && self.older_than.is_none_or(|least| age.is_some_and(|age| age >= least))
            && self.newer_than.is_none_or(|most| age.is_some_and(|age| age < most))
    }
}
