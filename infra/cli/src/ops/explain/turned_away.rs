//! Requests that never became events, which only the platform's id for them can find.

use std::time::Duration;

use serde::Serialize;

use crate::ops::logs::{Effort, LogLine};
use crate::ops::{Deployment, EventQuery};

#[derive(Serialize)]
pub struct TurnedAway {
    pub timestamp: String,
    /// Such as `too-large` or `bad-signature`.
    pub outcome: Option<String>,
    pub why: Option<String>,
}

impl Deployment {
    /// It gives none if the logs cannot be read, which the search for events has said already.
    pub async fn turned_away(&self, query: &EventQuery, since: Duration) -> Vec<TurnedAway> {
        let is_it = |line: &LogLine| {
            line.message == "bad_request"
                && line.source_id.as_ref().is_some_and(|id| query.fit_name(id).is_some())
        };
        let (pattern, now) =
            (query.pattern().any_of([("message", "bad_request")]), self.backend.now());
        let read = self
            .read_logs(&pattern, now - since..=now, Effort::SEARCH, |page| page.iter().any(is_it))
            .await;
        let lines = read.into_iter().flat_map(|it| it.lines).filter(is_it);
        lines
            .map(|it| TurnedAway {
                timestamp: it.at.to_string(),
                outcome: it.outcome,
                why: it.reason,
            })
            .collect()
    }
}
