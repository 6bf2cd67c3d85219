//! A delivery's way in: verify, classify, admit, answer.

mod health;
mod notice;
mod verdict;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode};
pub use verdict::Verdict;
use verdict::text;

use crate::backend::{Backend, CallError};
use crate::budget::Budget;
use crate::clock::Timestamp;
use crate::config::Settings;
use crate::control::Controls;
use crate::envelope::{Applicant, LARGEST_BODY, PackedBody};
use crate::gate::{Gate, Refusal, check_open};
use crate::handler::{Dispatcher, Event};
use crate::parking::park;
use crate::platform::{self, Delivery, Invalid, slack};
use crate::target::GATE_HEADER;
use crate::telemetry;
use crate::tenant::Adapter;
use crate::ticket::Ticket;

/// Slack allows 3 s. Of the 2.5 s promised, the rest is for the answer's way out.
pub const TIME_TO_ANSWER: Duration = Duration::from_millis(2400);

pub struct Ingress {
    backend: Backend,
    settings: Arc<Settings>,
    gate: Gate,
    dispatcher: Arc<Dispatcher>,
    shutting_down: AtomicBool,
}

/// A request that is turned away for what it is, with no slot taken.
#[derive(Debug)]
pub struct BadRequest {
    pub status: StatusCode,
    pub why: String,
}

impl Ingress {
    pub fn new(backend: Backend, settings: Arc<Settings>, dispatcher: Arc<Dispatcher>) -> Self {
        let gate = Gate::new(backend.clone(), settings.clone());
        Self { backend, settings, gate, dispatcher, shutting_down: AtomicBool::new(false) }
    }

    pub fn controls(&self) -> &Controls {
        &self.gate.controls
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
            (&Method::GET, None) if first_segment == Some("healthz") => return health::alive(),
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
        if head.headers.get(GATE_HEADER) == Some(&self.settings.gate_id) {
            let why = format!("{adapter}'s target is this gate itself");
            return Err(BadRequest { status: StatusCode::LOOP_DETECTED, why });
        }
        if body.len() > LARGEST_BODY {
            return Err(too_large("the body is over 4 MiB"));
        }
        if adapter == Adapter::Slack && slack::is_ssl_check(&body) {
            return Ok(Response::default());
        }

        let verified = platform::verify(adapter, &head.headers, body, secrets, self.backend.now())?;
        if verified.is_probe() {
            return Ok(self.answer_probe(deadline).await);
        }
        let (event, verdict) = match verified.classify(&self.settings)? {
            Delivery::Handshake(challenge) => return Ok(text(StatusCode::OK, challenge)),
            Delivery::Ignored(event, reason) => (event, Verdict::Ignored(reason)),
            Delivery::Work(summary) => {
                let budget = Budget::between(self.now(), deadline);
                let event = self.dispatcher.event(summary, verified.body().clone(), 1, deadline);
                let retry = slack::retry_number(&head.headers);
                let verdict = self.decide(&event, verified.signed_at, retry, budget).await?;
                self.explain_refusal(&event, &verdict, budget).await;
                (event.summary, verdict)
            }
        };
        let response = verdict.response(event.shape);
        telemetry::answered(&event, &verdict, response.status());
        Ok(response)
    }

    async fn decide(
        &self,
        event: &Event,
        signed_at: Timestamp,
        retry: u32,
        budget: Budget,
    ) -> Result<Verdict, BadRequest> {
        if self.shutting_down.load(Ordering::SeqCst) {
            return Ok(Verdict::Refused(Refusal::ShuttingDown));
        }
        if self.settings.passes_through(&event.summary) {
            return Ok(self
                .pass_through(event, signed_at, budget)
                .await
                .unwrap_or_else(Verdict::Refused));
        }
        let body = PackedBody::pack(event.body(), self.settings.message_bytes)
            .ok_or_else(|| too_large("the body does not fit the queue, even compressed"))?;
        let applicant = Applicant::new(event.summary.clone(), body);
        let to_park = self.settings.parks(&event.summary, retry).then(|| applicant.clone());
        Ok(match (self.admit(event, applicant, budget).await, to_park) {
            (Ok(ticket), _) => Verdict::Admitted(ticket),
            (Err(refusal @ Refusal::Blocked), _) | (Err(refusal), None) => {
                Verdict::Refused(refusal)
            }
            (Err(refusal), Some(applicant)) => {
                match park(&self.backend, applicant, budget.end()).await {
                    Ok(()) => Verdict::Parked(refusal),
                    Err(CallError::Unknown(_)) => Verdict::Refused(Refusal::Unconfirmed),
                    Err(_) => Verdict::Refused(refusal),
                }
            }
        })
    }

    async fn admit(
        &self,
        event: &Event,
        applicant: Applicant,
        budget: Budget,
    ) -> Result<Ticket, Refusal> {
        let reservation = self.gate.reserve(applicant, budget).await?;
        self.greet_before(event, budget, self.gate.enqueue(reservation, budget)).await
    }

    /// Takes no slot: nothing is retained once the answer is given.
    async fn pass_through(
        &self,
        event: &Event,
        signed_at: Timestamp,
        budget: Budget,
    ) -> Result<Verdict, Refusal> {
        // It needs nothing of the store, so it goes ahead when the overrides cannot be read.
        let limits = self.gate.controls.in_force(budget.glance_by()).await;
        check_open(limits.as_deref().unwrap_or(&self.settings.limits), &event.summary)?;
        self.gate.note_passing_stop(&event.summary, budget.glance_by()).await;
        let answer = self.dispatcher.pass_through(event, signed_at).await;
        Ok(answer.map_or_else(Verdict::Unanswered, Verdict::Answered))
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
            Invalid::TooManyValues => StatusCode::PAYLOAD_TOO_LARGE,
        };
        Self { status, why: invalid.to_string() }
    }
}
