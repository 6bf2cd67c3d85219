//! A delivery's way in: verify, classify, admit, answer.

mod callback;
mod health;
mod notice;
mod response;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures::future::join;
use http::{HeaderMap, Method, Request, Response, StatusCode};
use response::BadRequest;

use crate::admission::{Gate, LiveLimits, Timetable, check_open, park};
use crate::config::{FILTERED, Settings};
use crate::dispatch::{CALLBACK_ROUTE, Dispatcher, GATE_HEADER};
use crate::handler::Event;
use crate::model::{
    Adapter, Applicant, BadRequestKind, Decision, MAX_BODY_BYTES, PackedBody, Refusal, Ticket,
    Timestamp, name,
};
use crate::platform::{self, Delivery, Verified, plain_text};
use crate::ports::Backend;
use crate::telemetry;

/// The strictest platform allows 3 s. Of the 2.5 s promised, the rest is for the answer's way out.
pub const TIME_TO_ANSWER: Duration = Duration::from_millis(2400);

pub struct Ingress {
    backend: Backend,
    settings: Arc<Settings>,
    gate: Gate,
    dispatcher: Arc<Dispatcher>,
    shutting_down: AtomicBool,
}

impl Ingress {
    pub fn new(backend: Backend, settings: Arc<Settings>, dispatcher: Arc<Dispatcher>) -> Self {
        let gate = Gate::new(backend.clone(), settings.clone());
        Self { backend, settings, gate, dispatcher, shutting_down: AtomicBool::new(false) }
    }

    pub fn limits(&self) -> &LiveLimits {
        &self.gate.limits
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
        let mut segments = request.uri().path().split('/').filter(|it| !it.is_empty());
        let first_segment = segments.next();
        let adapter = match (request.method(), first_segment.and_then(Adapter::named)) {
            (&Method::POST, Some(adapter)) => adapter,
            (&Method::POST, None) if first_segment == Some(CALLBACK_ROUTE) => {
                let path = Vec::from_iter(segments);
                return self.take_callback(&path, &request, arrived + TIME_TO_ANSWER).await;
            }
            (&Method::GET, None) if first_segment == Some("healthz") => return health::alive(),
            (_, Some(_)) => {
                return plain_text(StatusCode::METHOD_NOT_ALLOWED, "webhooks are POSTed");
            }
            (_, None) => return response::no_such_route(),
        };
        let (head, body) = request.into_parts();
        self.receive(adapter, &head.headers, body, arrived + TIME_TO_ANSWER).await.unwrap_or_else(
            |bad| {
                let source_id = platform::delivery_id(adapter, &head.headers).map(name::part);
                telemetry::bad_request(adapter, source_id.as_deref(), bad.kind, &bad.why);
                bad.into_response()
            },
        )
    }

    async fn receive(
        &self,
        adapter: Adapter,
        headers: &HeaderMap,
        body: Bytes,
        deadline: Timestamp,
    ) -> Result<Response<Bytes>, BadRequest> {
        let Some(secrets) = &self.settings.platform(adapter).secrets else {
            let why = format!("{adapter} is off, because it has no secret");
            return Err(BadRequest::new(BadRequestKind::PlatformOff, why));
        };
        if headers.get(GATE_HEADER) == Some(&self.settings.gate_id) {
            let why = format!("{adapter}'s target is this gate itself");
            return Err(BadRequest::new(BadRequestKind::OwnTarget, why));
        }
        if body.len() > MAX_BODY_BYTES {
            return Err(BadRequest::new(BadRequestKind::TooLarge, "the body is over 4 MiB"));
        }
        if platform::of(adapter).is_unsigned_ping(&body) {
            return Ok(Response::default());
        }

        let request = platform::verify(adapter, headers, body, secrets, self.now())?;
        if let Some(answer) = self.answer_if_probe(&request.payload, deadline).await {
            return Ok(answer);
        }
        let (timetable, retry) = (Timetable::between(self.now(), deadline), request.retry_number());
        let (event, (decision, handlers_answer)) = match self.settings.classify(&request)? {
            Delivery::Handshake(challenge) => return Ok(plain_text(StatusCode::OK, challenge)),
            Delivery::Ignored(event, reason) => {
                if reason == FILTERED {
                    self.gate.record_deletion(&event, timetable.release_by()).await;
                }
                (event, (Decision::Ignored(reason), None))
            }
            Delivery::Work(summary) => {
                let Verified { body, payload, signed_at, .. } = request;
                let event = self.dispatcher.event(summary, body, 1, deadline).with_payload(payload);
                let deletion = self.gate.record_deletion(&event.summary, timetable.release_by());
                let decided =
                    join(self.decide(&event, signed_at, retry, timetable), deletion).await.0?;
                self.explain_refusal(&event, &decided.0, timetable).await;
                (event.summary, decided)
            }
        };
        let response = match handlers_answer {
            Some(answer) => response::relayed(&event, answer),
            None => response::to(&event, &decision),
        };
        telemetry::answered(&event, &decision, response.status(), retry);
        Ok(response)
    }

    /// Gives the handler's answer too, if the event was passed through and it gave one.
    async fn decide(
        &self,
        event: &Event,
        signed_at: Timestamp,
        retry: u32,
        timetable: Timetable,
    ) -> Result<(Decision, Option<Response<Bytes>>), BadRequest> {
        if self.shutting_down.load(Ordering::SeqCst) {
            return Ok((Decision::Refused(Refusal::ShuttingDown), None));
        }
        if self.settings.passes_through(&event.summary) {
            return Ok(match self.pass_through(event, signed_at, timetable).await {
                Ok(answer) => (Decision::PassedThrough, Some(answer)),
                Err(decision) => (decision, None),
            });
        }
        Ok((self.admit_or_park(event, retry, timetable).await?, None))
    }

    async fn admit_or_park(
        &self,
        event: &Event,
        retry: u32,
        timetable: Timetable,
    ) -> Result<Decision, BadRequest> {
        let body =
            PackedBody::pack(event.body(), self.settings.message_bytes).ok_or_else(|| {
                let why = "the body does not fit the queue, even compressed";
                BadRequest::new(BadRequestKind::TooLarge, why)
            })?;
        let applicant = Applicant::new(event.summary.clone(), body);
        let to_park = self.settings.parks(&event.summary, retry).then(|| applicant.clone());
        Ok(match (self.admit(event, applicant, timetable).await, to_park) {
            (Ok(ticket), _) => Decision::Admitted(ticket),
            (Err(refusal @ Refusal::Blocked), _) | (Err(refusal), None) => {
                Decision::Refused(refusal)
            }
            (Err(refusal), Some(applicant)) => {
                match park(&self.gate, applicant, refusal, timetable.end()).await {
                    Ok(()) => Decision::Parked(refusal),
                    Err(refusal) => Decision::Refused(refusal),
                }
            }
        })
    }

    async fn admit(
        &self,
        event: &Event,
        applicant: Applicant,
        timetable: Timetable,
    ) -> Result<Ticket, Refusal> {
        let reservation = self.gate.reserve(applicant, timetable).await?;
        self.greet_before(event, timetable, self.gate.enqueue(reservation, timetable)).await
    }

    /// Takes no slot: nothing is retained once the answer is given.
    async fn pass_through(
        &self,
        event: &Event,
        signed_at: Timestamp,
        timetable: Timetable,
    ) -> Result<Response<Bytes>, Decision> {
        // It needs nothing of the store, so it goes ahead when the overrides cannot be read.
        let (limits, terms) =
            self.gate.limits.as_far_as_known(event.tenant(), timetable.optional_read_by()).await;
        check_open(&limits, &terms, &event.summary).map_err(Decision::Refused)?;
        self.gate.record_passed_through_stop(&event.summary, timetable.optional_read_by()).await;
        let answer = self.dispatcher.pass_through(event, signed_at).await;
        answer.map_err(|failure| Decision::Unanswered(failure.to_string()))
    }
}
