//! The HTTP answer that each decision gets.

use bytes::Bytes;
use http::{Response, StatusCode};

use crate::model::{Adapter, BadRequestKind, Decision, Invalid, Refusal, Summary, name};
use crate::platform::{self, NotRun, plain_text};

/// A request that is turned away for what it is, with no slot taken.
#[derive(Debug)]
pub struct BadRequest {
    pub kind: BadRequestKind,
    pub why: String,
}

impl BadRequest {
    pub fn new(kind: BadRequestKind, why: impl Into<String>) -> Self {
        Self { kind, why: why.into() }
    }

    pub fn into_response(self) -> Response<Bytes> {
        let status = match self.kind {
            BadRequestKind::BadSignature => StatusCode::UNAUTHORIZED,
            BadRequestKind::PlatformOff => StatusCode::NOT_FOUND,
            BadRequestKind::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            BadRequestKind::OwnTarget => StatusCode::LOOP_DETECTED,
            BadRequestKind::Malformed => StatusCode::BAD_REQUEST,
        };
        plain_text(status, self.why)
    }
}

impl From<Invalid> for BadRequest {
    fn from(invalid: Invalid) -> Self {
        let kind = match invalid {
            Invalid::Signature(_) => BadRequestKind::BadSignature,
            Invalid::Malformed(_) | Invalid::MissingHeader(_) => BadRequestKind::Malformed,
            Invalid::TooManyValues => BadRequestKind::TooLarge,
        };
        Self::new(kind, invalid.to_string())
    }
}

/// For every decision but that of a handler's own answer, which is [`relayed`].
pub fn to(event: &Summary, decision: &Decision) -> Response<Bytes> {
    let why = match decision {
        Decision::Refused(Refusal::Blocked) => NotRun::Blocked,
        Decision::Refused(Refusal::Unconfirmed) | Decision::Unanswered(_) => NotRun::Unconfirmed,
        Decision::Refused(_) => NotRun::Busy,
        // The platform's own log of deliveries then shows which had to wait.
        Decision::Parked(_) if platform::is_sent_only_once(event) => {
            return plain_text(StatusCode::ACCEPTED, "parked; it will run when there is room");
        }
        // Otherwise a 200, since not every platform counts another 2xx as success.
        Decision::Admitted(_)
        | Decision::Ignored(_)
        | Decision::Parked(_)
        | Decision::PassedThrough => {
            return Response::default();
        }
    };
    platform::of(event.tenant.adapter()).refuse(why, event.shape)
}

/// Keeps the headers that mean something to the platform, and none that describe the connection.
pub fn relayed(event: &Summary, response: Response<Bytes>) -> Response<Bytes> {
    let (head, body) = response.into_parts();
    let mut relayed = Response::new(body);
    if !head.status.is_success() {
        *relayed.status_mut() = head.status;
    }
    let own = platform::profile(event.tenant.adapter()).answer_headers;
    for name in ["content-type", "retry-after"].iter().chain(own) {
        if let Some(value) = head.headers.get(*name) {
            relayed.headers_mut().insert(*name, value.clone());
        }
    }
    relayed
}

pub fn no_such_route() -> Response<Bytes> {
    let routes = name::one_of(Adapter::ALL.iter().map(|adapter| format!("/{adapter}")));
    plain_text(StatusCode::NOT_FOUND, format!("a webhook goes to {routes}"))
}
