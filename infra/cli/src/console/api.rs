//! The routes that the page calls. They are not public API. `page/types.d.ts` has their answers.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Query, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};
use tidegate_runtime::ports::causes;

use super::{Console, changes, letters, overview, tenants};
use crate::ops::{EventFilter, EventList, Explanation, OperationError};

const ROWS_IN_THE_FEED: usize = 100;
/// How far back a search of the logs goes.
const DAY: Duration = Duration::from_secs(24 * 3600);

pub type Shared = State<Arc<Console>>;
pub type Answer<T> = Result<Json<T>, Problem>;

/// The page shows its text.
pub struct Problem(pub StatusCode, pub String);

pub fn routes(console: Arc<Console>) -> Router {
    Router::new()
        .route("/overview", get(overview::get))
        .route("/tenants", get(tenants::list))
        .route("/events", get(events))
        .route("/explain", get(explain))
        .route("/changes", post(changes::make))
        .route("/letters", get(letters::list))
        .route("/letters/body", post(letters::body))
        .route("/letters/pass", get(letters::progress).post(letters::start).delete(letters::stop))
        .with_state(console)
}

#[derive(Deserialize)]
struct Feed {
    tenant: Option<String>,
    outcome: Option<String>,
    /// Otherwise it gives what the monitor has, and reads nothing more.
    #[serde(default)]
    whole_day: bool,
}

async fn events(State(console): Shared, Query(feed): Query<Feed>) -> Answer<Value> {
    let outcome =
        feed.outcome.as_deref().map(EventFilter::outcome).transpose().map_err(Problem::invalid)?;
    let tenants = feed.tenant.iter().flat_map(|it| it.split(',')).map(str::parse);
    let tenants = tenants.collect::<Result<_, _>>().map_err(Problem::invalid)?;
    let filter = EventFilter { tenants, people: Vec::new(), outcomes: Vec::from_iter(outcome) };
    let EventList { rows, has_more, reached } = if feed.whole_day {
        console.deployment.events(filter, DAY, ROWS_IN_THE_FEED).await?.0
    } else {
        console.monitor.seen().recent.events(&filter, ROWS_IN_THE_FEED)
    };
    Ok(Json(json!({ "rows": rows, "has_more": has_more, "reached": reached })))
}

#[derive(Deserialize)]
struct Named {
    id: String,
}

async fn explain(State(console): Shared, Query(Named { id }): Query<Named>) -> Answer<Explanation> {
    Ok(Json(console.deployment.explain(&id.parse()?, DAY, drop).await?))
}

impl Problem {
    pub fn invalid(why: impl ToString) -> Self {
        Self(StatusCode::BAD_REQUEST, why.to_string())
    }
}

impl From<OperationError> for Problem {
    fn from(error: OperationError) -> Self {
        match error {
            OperationError::Invalid(why) => Self::invalid(why),
            failure => Self(StatusCode::BAD_GATEWAY, causes(&failure)),
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}
