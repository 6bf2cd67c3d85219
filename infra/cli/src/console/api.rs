//! The routes that the page calls, and what they have in common. They are not public API.
//! `page/types.d.ts` has their answers.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{FromRequestParts, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use http::StatusCode;
use http::request::Parts;
use serde::{Deserialize, Serialize};
use tidegate_runtime::model::{Adapter, Tenant};
use tidegate_runtime::ports::causes;

use super::monitor::HISTORY;
use super::{Console, changes, events, forms, letters, overview, passes, spend, tenants, work};
use crate::ops::{OperationError, tenant_with_whole_id};

/// How far back a search of the logs goes.
pub const DAY: Duration = Duration::from_secs(24 * 3600);
const MOST_ROWS: usize = 200;

pub type Shared = State<Arc<Console>>;
pub type Answer<T> = Result<Json<T>, Problem>;

/// The page shows its text.
pub struct Problem(pub StatusCode, pub String);

#[derive(Deserialize)]
pub struct Id {
    pub id: String,
}

/// The tenant in a request's query.
pub struct Named {
    pub tenant: Tenant,
}

/// How far back the figures from the logs go.
#[derive(Deserialize)]
pub struct Span {
    minutes: u8,
}

#[derive(Deserialize)]
pub struct Paging {
    /// The first is 1.
    pub page: usize,
    pub size: usize,
}

#[derive(Serialize)]
pub struct Page<Row> {
    pub rows: Vec<Row>,
    number: usize,
    size: usize,
    /// On all pages.
    total: usize,
}

pub fn routes(console: Arc<Console>) -> Router {
    Router::new()
        .route("/overview", get(overview::get))
        .route("/work", get(work::list))
        .route("/cancel", post(work::cancel))
        .route("/tenants", get(tenants::list))
        .route("/tenant", get(tenants::one))
        .route("/spend", get(spend::of_the_fleet))
        .route("/tenant/spend", get(spend::of_a_tenant))
        .route("/events", get(events::list))
        .route("/explain", get(events::explain))
        .route("/changes", post(changes::make))
        .route("/forms/fleet", get(forms::fleet).post(forms::save_fleet))
        .route("/forms/tenant", get(forms::tenant).post(forms::save_tenant))
        .route("/letters", get(letters::list).post(letters::read_again))
        .route("/letters/matching", get(letters::matching))
        .route("/letters/body", post(letters::body))
        .route("/pass", get(passes::progress).post(passes::start))
        .route("/pass/stop", post(passes::stop))
        .route("/pass/dismiss", post(passes::dismiss))
        .with_state(console)
}

/// The tenants in a list of whole ids. One with no platform stands for that id on each of them.
pub fn tenants_named(typed: &str) -> Result<Vec<Tenant>, Problem> {
    let names = typed.split(',').map(str::trim).filter(|it| !it.is_empty()).flat_map(|name| {
        match name.contains(':') {
            true => vec![name.to_owned()],
            false => Adapter::ALL.iter().map(|platform| format!("{platform}:{name}")).collect(),
        }
    });
    names.map(|it| it.parse().map_err(Problem::invalid)).collect()
}

impl<S: Sync> FromRequestParts<S> for Named {
    type Rejection = Problem;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Problem> {
        let mut query = form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes());
        let typed = query.find(|(name, _)| name == "tenant").unwrap_or_default().1;
        let why = || {
            Problem::invalid(format!("{typed:?} is not a tenant's whole id, such as slack:T123"))
        };
        Ok(Self { tenant: tenant_with_whole_id(&typed).ok_or_else(why)? })
    }
}

impl Span {
    pub const SHORTEST: Duration = Duration::from_secs(60);

    pub fn length(&self) -> Duration {
        Duration::from_secs(60 * u64::from(self.minutes)).clamp(Self::SHORTEST, HISTORY)
    }
}

impl Paging {
    /// A page that is past the end gives the last one, since a list can shrink.
    pub fn of<Row>(&self, all: Vec<Row>) -> Page<Row> {
        let (total, size) = (all.len(), self.size.clamp(1, MOST_ROWS));
        let number = self.page.min(total.div_ceil(size)).max(1);
        let rows = all.into_iter().skip((number - 1) * size).take(size).collect();
        Page { rows, number, size, total }
    }
}

impl<Row> Page<Row> {
    pub fn with<Other>(&self, rows: Vec<Other>) -> Page<Other> {
        Page { rows, number: self.number, size: self.size, total: self.total }
    }

    pub fn map<Other>(&self, change: impl Fn(&Row) -> Other) -> Page<Other> {
        self.with(self.rows.iter().map(change).collect())
    }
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
            OperationError::Overtaken => Self(StatusCode::CONFLICT, error.to_string()),
            failure => Self(StatusCode::BAD_GATEWAY, causes(&failure)),
        }
    }
}

impl From<anyhow::Error> for Problem {
    fn from(failure: anyhow::Error) -> Self {
        Self(StatusCode::BAD_GATEWAY, format!("{failure:#}"))
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}
