//! A delivery's way in: verify, classify, admit, answer.

mod verdict;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode};
pub use verdict::Verdict;
use verdict::text;

use crate::backend::Backend;
use crate::budget::Budget;
use crate::clock::Timestamp;
use crate::config::Settings;
use crate::envelope::{Applicant, LARGEST_BODY, PackedBody};
use crate::gate::{Gate, Refusal};
use crate::platform::{self, Delivery, Invalid, Summary, slack};
use crate::telemetry;
use crate::tenant::Adapter;

/// Slack allows 3 s. Of the 2.5 s promised, the rest is for the answer's way out.
const TIME_TO_ANSWER: Duration = Duration::from_millis(2400);

pub struct Ingress {
    backend: Backend,
    settings: Arc<Settings>,
    gate: Gate,
    shutting_down: AtomicBool,
}

/// A request that is turned away for what it is, with no slot taken.
#[derive(Debug)]
pub struct BadRequest {
    pub status: StatusCode,
    pub why: String,
}

impl Ingress {
    pub fn new(backend: Backend, settings: Arc<Settings>) -> Self {
        let gate = Gate::new(backend.clone(), settings.clone());
        Self { backend, settings, gate, shutting_down: AtomicBool::new(false) }
    }

    /// From now on, every delivery of work is answered busy.
    pub fn shut_down(&self) {
        self.shutting_down.store(true, Ordering::SeqCst);
    }

    pub fn now(&self) -> Timestamp {
        self.backend.now()
    }

    /// `arrived` is when the gateway took the request.
    pub async fn answer(&self, request: Request<Bytes>, arrived: Timestamp) -> Response<Bytes> {
        let first_segment = request.uri().path().split('/').find(|it| !it.is_empty());
        let adapter = match (request.method(), first_segment.and_then(Adapter::named)) {
            (&Method::POST, Some(adapter)) => adapter,
            (&Method::GET, None) if first_segment == Some("healthz") => {
                return text(StatusCode::OK, "ok");
            }
            (_, Some(_)) => return text(StatusCode::METHOD_NOT_ALLOWED, "webhooks are POSTed"),
            (_, None) => return text(StatusCode::NOT_FOUND, "the routes are /slack and /linear"),
        };
        self.receive(adapter, request, arrived + TIME_TO_ANSWER).await.unwrap_or_else(|bad| {
            telemetry::bad_request(adapter, &bad);
            text(bad.status, bad.why)
        })
    }

    async fn receive(
        &self,
        adapter: Adapter,
        request: Request<Bytes>,
        deadline: Timestamp,
    ) -> Result<Response<Bytes>, BadRequest> {
        let (head, body) = request.into_parts();
        let Some(secrets) = &self.settings.platform(adapter).secrets else {
            let why = format!("{adapter} is off, because it has no secret");
            return Err(BadRequest { status: StatusCode::NOT_FOUND, why });
        };
        if body.len() > LARGEST_BODY {
            return Err(too_large("the body is over 4 MiB"));
        }
        if adapter == Adapter::Slack && slack::is_ssl_check(&body) {
            return Ok(Response::default());
        }

        let verified = platform::verify(adapter, &head.headers, body, secrets, self.backend.now())?;
        let (event, verdict) = match verified.classify(&self.settings)? {
            Delivery::Handshake(challenge) => return Ok(text(StatusCode::OK, challenge)),
            Delivery::Ignored(event, reason) => (event, Verdict::Ignored(reason)),
            Delivery::Work(event) => {
                let body = PackedBody::pack(verified.body(), self.settings.message_bytes)
                    .ok_or_else(|| too_large("the body does not fit the queue, even compressed"))?;
                let budget = Budget::between(self.backend.now(), deadline);
                let verdict = self.admit(&event, body, budget).await;
                (event, verdict)
            }
        };
        telemetry::answered(&event, &verdict);
        Ok(verdict.into_response(event.shape))
    }

    async fn admit(&self, event: &Summary, body: PackedBody, budget: Budget) -> Verdict {
        if self.shutting_down.load(Ordering::SeqCst) {
            return Verdict::Refused(Refusal::ShuttingDown);
        }
        let admitted = self.gate.admit(Applicant::new(event.clone(), body), budget).await;
        admitted.map_or_else(Verdict::Refused, Verdict::Admitted)
    }
}

fn too_large(why: &str) -> BadRequest {
    BadRequest { status: StatusCode::PAYLOAD_TOO_LARGE, why: why.to_owned() }
}

impl From<Invalid> for BadRequest {
    fn from(invalid: Invalid) -> Self {
        let status = match invalid {
            Invalid::Signature(_) => StatusCode::UNAUTHORIZED,
            Invalid::Malformed(_) => StatusCode::BAD_REQUEST,
        };
        Self { status, why: invalid.to_string() }
    }
}
