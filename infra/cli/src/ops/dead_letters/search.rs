//! Picks letters by one line of text, which may name a tenant, a person, an event, a reason or an error.
//!
//! A tenant is matched only by its whole id, since what is picked is then replayed or dropped, and
//! one tenant's id can be the start of another's.

use tidegate_runtime::model::{Tenant, Timestamp};
use tidegate_runtime::store::Entry;

use super::LetterSummary;
use crate::ops::query::Fit;
use crate::ops::{EventQuery, tenant_with_whole_id};

pub struct Search {
    text: String,
    tenant: Option<Tenant>,
    /// Or why it is a link to no event.
    query: Result<EventQuery, String>,
}

impl Search {
    pub fn new(typed: &str) -> Self {
        Self {
            text: plain(typed),
            tenant: tenant_with_whole_id(typed).map(|it| it.lowercased()),
            query: EventQuery::read(typed),
        }
    }

    /// Why it names no event, if it is a link and does not.
    pub fn fault(&self) -> Option<&str> {
        self.query.as_ref().err().map(String::as_str)
    }

    /// If it is the whole name of some, it picks those alone.
    pub fn pick<'a>(&self, letters: &'a [Entry]) -> Vec<&'a Entry> {
        let fits = Vec::from_iter(letters.iter().filter_map(|it| Some((self.fit(it)?, it))));
        let best = fits.iter().map(|(fit, _)| *fit).max();
        fits.into_iter().filter(|(fit, _)| Some(*fit) == best).map(|(_, it)| it).collect()
    }

    fn fit(&self, letter: &Entry) -> Option<Fit> {
        let event = letter.envelope().map(|it| &it.event);
        if let Some(tenant) = &self.tenant {
            return (event?.tenant.lowercased() == *tenant).then_some(Fit::Exact);
        }
        let names = event.iter().flat_map(|it| [Some(it.tenant.id()), it.person.as_deref()]);
        if self.text.is_empty() || names.flatten().any(|it| plain(it) == self.text) {
            return Some(Fit::Exact);
        }
        // An event's id begins with its tenant's.
        let is_in_its_tenant =
            event.is_some_and(|it| plain(&it.tenant.to_string()).contains(&self.text));
        let by_name = self.query.as_ref().ok().and_then(|it| it.fit_letter(letter));
        let LetterSummary { reason, error, .. } = LetterSummary::of(letter, Timestamp::default());
        let is_in_words = self.text.contains(char::is_alphanumeric)
            && [reason, &error.unwrap_or_default()].iter().any(|it| plain(it).contains(&self.text));
        by_name
            .filter(|it| *it == Fit::Exact || !is_in_its_tenant)
            .or(is_in_words.then_some(Fit::Partial))
    }
}

fn plain(text: &str) -> String {
    text.trim().to_lowercase().replace(['_', ' '], "-")
}
