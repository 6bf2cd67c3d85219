//! The feed of events, a page at a time, and one event's timeline.

use axum::Json;
use axum::extract::{Query, State};
use serde::Deserialize;
use serde_json::{Value, json};
use tidegate_runtime::model::Timestamp;

use super::api::{Answer, DAY, Id, Paging, Problem, Shared, tenants_named};
use super::lock;
use crate::ops::{EventFilter, EventList, Explanation};

const ROWS: usize = 100;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Wanted {
    tenant: String,
    person: String,
    /// One outcome, or `failures`.
    outcome: String,
    /// Otherwise it gives what the monitor has, and reads nothing more.
    whole_day: bool,
    /// The feed as it stood then, so that new events do not move rows from page to page.
    until: Option<Timestamp>,
    page: usize,
}

pub async fn list(State(console): Shared, Query(wanted): Query<Wanted>) -> Answer<Value> {
    let (monitor, filter) = (console.monitor().await, wanted.filter()?);
    let (now, paging) =
        (monitor.deployment.backend.now(), Paging { page: wanted.page, size: ROWS });
    let until = wanted.until.unwrap_or(now).min(now);
    let (EventList { mut rows, has_more, reached }, from) = if wanted.whole_day {
        let most = wanted.page.max(1).saturating_mul(ROWS);
        (monitor.deployment.events_during(&filter, until - DAY..=until, most).await?, until - DAY)
    } else if monitor.read_logs().await.value.is_some() {
        let recent = lock(&monitor.recent);
        (recent.events(&filter, until), recent.from)
    } else {
        return Ok(Json(Value::Null));
    };
    rows.reverse();
    Ok(Json(json!({
        "page": paging.of(rows),
        "has_more": has_more,
        "from": reached.unwrap_or(from),
        "is_cut_short": reached.is_some(),
        "until": until,
    })))
}

pub async fn explain(State(console): Shared, Query(Id { id }): Query<Id>) -> Answer<Explanation> {
    Ok(Json(console.monitor().await.deployment.explain(&id.parse()?, DAY, drop).await?))
}

impl Wanted {
    fn filter(&self) -> Result<EventFilter, Problem> {
        let outcomes = match self.outcome.trim() {
            "" => Vec::new(),
            "failures" => EventFilter::FAILURES.into(),
            one => vec![EventFilter::outcome(one).map_err(Problem::invalid)?],
        };
        let people = self.person.split([',', ' ']).filter(|it| !it.is_empty()).map(str::to_owned);
        Ok(EventFilter {
            tenants: tenants_named(&self.tenant)?,
            people: people.collect(),
            outcomes,
        })
    }
}
