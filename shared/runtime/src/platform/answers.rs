//! HTTP answers that any platform understands.

use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, Response, StatusCode};

use crate::model::Shape;

/// As much of why a delivery was not taken as its sender needs to know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NotRun {
    Busy,
    Blocked,
    /// It may still run.
    Unconfirmed,
}

/// Never a 429, which a platform may not retry, nor a 200 for a click, which closes a modal as if
/// it had been saved.
pub fn by_status(why: NotRun, shape: Shape) -> Response<Bytes> {
    let text = match (why, shape) {
        // Failed events count towards a platform's switching the app off, for every tenant.
        (NotRun::Blocked, Shape::Event) => return Response::default(),
        (NotRun::Unconfirmed, _) => "not confirmed; it may still run",
        (NotRun::Busy | NotRun::Blocked, _) => "busy; not run",
    };
    let mut response = plain_text(StatusCode::SERVICE_UNAVAILABLE, text);
    // Platforms keep their own schedules, in which the next useful retry is a minute away.
    response.headers_mut().insert(RETRY_AFTER, HeaderValue::from(60));
    response
}

pub fn plain_text(status: StatusCode, body: impl Into<Bytes>) -> Response<Bytes> {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    let content_type = HeaderValue::from_static("text/plain; charset=utf-8");
    response.headers_mut().insert(CONTENT_TYPE, content_type);
    response
}
