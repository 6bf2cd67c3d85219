//! What was decided of a delivery, and how each shape of delivery is told.

use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, Response, StatusCode};
use serde_json::json;

use crate::gate::Refusal;
use crate::handler::Failure;
use crate::platform::Shape;
use crate::ticket::Ticket;

pub enum Verdict {
    Admitted(Ticket),
    Ignored(&'static str),
    Refused(Refusal),
    /// Refused for this reason, and kept for later.
    Parked(Refusal),
    /// Passed through, and this is what the handler said.
    Answered(Response<Bytes>),
    /// Passed through, and the handler failed or was too slow.
    Unanswered(Failure),
}

impl Verdict {
    /// None for an admitted event, whose outcome a worker gives.
    pub fn outcome(&self) -> Option<&'static str> {
        Some(match self {
            Self::Admitted(_) => return None,
            Self::Ignored(_) => "ignored",
            Self::Parked(_) => "parked",
            Self::Answered(_) => "passed-through",
            Self::Unanswered(_) => "unanswered",
            Self::Refused(Refusal::Blocked) => "blocked",
            Self::Refused(Refusal::Unconfirmed) => "unconfirmed",
            Self::Refused(_) => "admission-rejected",
        })
    }

    /// The reason, if the delivery was answered busy.
    pub fn rejection(&self) -> Option<Refusal> {
        match self {
            Self::Refused(Refusal::Blocked | Refusal::Unconfirmed) => None,
            Self::Refused(reason) => Some(*reason),
            _ => None,
        }
    }

    pub fn response(&self, shape: Shape) -> Response<Bytes> {
        match (self, shape) {
            // Linear counts only a 200 as success.
            (Self::Admitted(_) | Self::Ignored(_) | Self::Parked(_), _) => Response::default(),
            (Self::Answered(response), _) => relayed(response),
            // Failed events count towards Slack's switching the app off, for every tenant.
            (Self::Refused(Refusal::Blocked), Shape::Event) => Response::default(),
            (Self::Refused(Refusal::Blocked), Shape::Command) => ephemeral(
                "This app has been blocked for your workspace, so your command was not run.",
            ),
            // Slack does not retry a command, and shows only a 200's text.
            (Self::Refused(Refusal::Unconfirmed) | Self::Unanswered(_), Shape::Command) => {
                ephemeral(
                    "Your command could not be confirmed, and may still run. \
                 Please wait a little before you try again.",
                )
            }
            (Self::Refused(_), Shape::Command) => ephemeral(
                "This app is at capacity, so your command was not run. Please try again shortly.",
            ),
            // Never a 429, which Linear may not retry, nor a 200, which closes a modal as if saved.
            (Self::Refused(Refusal::Unconfirmed) | Self::Unanswered(_), _) => {
                unavailable("not confirmed; it may still run")
            }
            (Self::Refused(_), _) => unavailable("busy; not run"),
        }
    }
}

pub fn text(status: StatusCode, body: impl Into<Bytes>) -> Response<Bytes> {
    typed(status, "text/plain; charset=utf-8", body.into())
}

/// Keeps the headers that mean something to a platform, and none that describe the connection.
fn relayed(response: &Response<Bytes>) -> Response<Bytes> {
    let mut relayed = Response::new(response.body().clone());
    if !response.status().is_success() {
        *relayed.status_mut() = response.status();
    }
    for name in ["content-type", "retry-after", "x-slack-no-retry"] {
        if let Some(value) = response.headers().get(name) {
            relayed.headers_mut().insert(name, value.clone());
        }
    }
    relayed
}

fn ephemeral(message: &str) -> Response<Bytes> {
    let body = json!({ "response_type": "ephemeral", "text": message });
    typed(StatusCode::OK, "application/json", body.to_string().into())
}

fn unavailable(why: &'static str) -> Response<Bytes> {
    let mut response = text(StatusCode::SERVICE_UNAVAILABLE, why);
    // Both platforms keep their own schedules, in which the next useful retry is a minute away.
    response.headers_mut().insert(RETRY_AFTER, HeaderValue::from(60));
    response
}

fn typed(status: StatusCode, content_type: &'static str, body: Bytes) -> Response<Bytes> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
