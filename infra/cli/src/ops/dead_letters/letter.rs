//! A dead letter, what may be told of it, and the filters that pick it.

use std::collections::HashSet;
use std::time::Duration;

use serde::Serialize;
use tidegate_runtime::model::{ConversationId, Envelope, EventId, Tenant, Timestamp, Unreadable};
use tidegate_runtime::ports::Received;

/// A dead letter that was received, and so is hidden until it is removed or put back.
pub struct Letter {
    pub message: Received,
    pub envelope: Result<Envelope, Unreadable>,
}

/// What is told of a letter. It holds no message text.
#[derive(Clone, Serialize)]
pub struct LetterSummary {
    pub id: String,
    pub tenant: Option<Tenant>,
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

impl Letter {
    pub fn id(&self) -> String {
        self.envelope.as_ref().map_or_else(|_| self.message.id.clone(), |it| it.ticket.to_string())
    }

    pub fn summary(&self, now: Timestamp) -> LetterSummary {
        let envelope = self.envelope.as_ref().ok();
        let death = envelope.and_then(|it| it.death.as_ref());
        let (reason, error) = match (&self.envelope, death) {
            (Err(why), _) => ("unreadable", Some(why.to_string())),
            (Ok(_), None) => ("redriven", None),
            (Ok(_), Some(death)) => (death.reason.into(), death.error.clone()),
        };
        LetterSummary {
            id: self.id(),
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

    /// The request's body, or the whole message if that cannot be read. It holds users' text, and
    /// can hold secrets.
    pub fn body(&self) -> String {
        match self.envelope.as_ref().map(|it| it.body.unpack()) {
            Ok(Ok(body)) => String::from_utf8_lossy(&body).into_owned(),
            _ => self.message.body.clone(),
        }
    }

    pub(super) fn conversation(&self) -> Option<&ConversationId> {
        self.envelope.as_ref().ok()?.event.conversation.as_ref()
    }
}

impl Selection {
    pub const REASONS: [&str; 6] = [
        "permanent_failure",
        "attempts_spent",
        "expired",
        "parked_too_long",
        "redriven",
        "unreadable",
    ];

    pub fn has_filter(&self) -> bool {
        let has_list = !(self.ids.is_empty() && self.tenants.is_empty() && self.reasons.is_empty());
        has_list || self.older_than.or(self.newer_than).is_some()
    }

    /// Leaves `ids` aside.
    pub(super) fn matches(&self, letter: &LetterSummary) -> bool {
        let age = letter.age_seconds.map(Duration::from_secs);
        let tenant = letter.tenant.as_ref().map(Tenant::lowercased);
        self.letters.as_ref().is_none_or(|ids| ids.contains(&letter.id))
            && none_or_any(&self.tenants, |it| Some(it.lowercased()) == tenant)
            && none_or_any(&self.reasons, |it| it.eq_ignore_ascii_case(letter.reason))
            && self.older_than.is_none_or(|least| age.is_some_and(|age| age >= least))
            && self.newer_than.is_none_or(|most| age.is_some_and(|age| age < most))
    }
}

fn none_or_any<T>(filters: &[T], matches: impl FnMut(&T) -> bool) -> bool {
    filters.is_empty() || filters.iter().any(matches)
}
