//! An app's word on a run that reports back. The ingress only stores it, and sends a step for a
//! worker to do the rest.

mod answer;
mod end;
mod heartbeat;
mod reported_error;

use bytes::Bytes;
use http::header::RETRY_AFTER;
use http::{Request, Response, StatusCode};
use tidegate_core::{EndKind, Life, RunId, RunNews};

use super::Ingress;
use crate::admission::Timetable;
use crate::dispatch::{Callback, CallbackRun, Dispatcher, StoredRun, cost_in};
use crate::meter::Meter;
use crate::model::{BadCheckpoint, Checkpoint, Timestamp};
use crate::platform::plain_text;
use crate::ports::{CallError, Queue};
use crate::stepper::Stepper;
use crate::store::{StoredEvent, inherited};
use crate::telemetry;

/// Room for a stack trace. Only its start is kept.
const MAX_BODY_BYTES: usize = 64 << 10;

const NO_SUCH_VERB: &str = "add /alive, /checkpoint, /messages, /done, /unhandled, /retry, /fail or \
    /handback to the callback URL";

/// Why a run is no longer wanted. It is the body of the 410.
#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
enum Unwanted {
    Stopped,
    OverBudget,
    TimedOut,
    TakenOver,
    /// It has already reported another end.
    Ended,
}

/// Why a callback does not get 200.
enum NotTaken {
    Bad(StatusCode, String),
    Unwanted(Unwanted),
    Unrecorded(CallError),
}

/// One request, about one run.
#[derive(Clone, Copy)]
struct Report<'a> {
    stepper: Stepper<'a>,
    dispatcher: &'a Dispatcher,
    callback: &'a Callback,
    request: &'a Request<Bytes>,
}

impl Ingress {
    /// `path` is what follows the route.
    pub(super) async fn take_callback(
        &self,
        path: &[&str],
        request: &Request<Bytes>,
        deadline: Timestamp,
    ) -> Response<Bytes> {
        let refuse = |status, why: &str| {
            telemetry::bad_callback(why);
            plain_text(status, why.to_owned())
        };
        let Some(callback) = &path.first().and_then(|it| Callback::open(it, &self.settings)) else {
            return refuse(StatusCode::NOT_FOUND, "this is not the callback URL of any run");
        };
        let (stepper, dispatcher) = (Stepper::new(&self.gate, deadline), &*self.dispatcher);
        let report = Report { stepper, dispatcher, callback, request };
        match report.take(&path[1..].join("/").to_ascii_lowercase()).await {
            Ok(response) => response,
            Err(NotTaken::Bad(status, why)) => refuse(status, &why),
            Err(NotTaken::Unwanted(unwanted)) => {
                telemetry::callback_unwanted(&callback.event, unwanted.into());
                plain_text(StatusCode::GONE, <&str>::from(unwanted))
            }
            Err(NotTaken::Unrecorded(cause)) => {
                telemetry::step_failed("record a callback", &cause);
                let mut response = plain_text(
                    StatusCode::SERVICE_UNAVAILABLE,
                    "it could not be recorded: post it again",
                );
                response.headers_mut().insert(RETRY_AFTER, 1.into());
                response
            }
        }
    }
}

impl<'a> Report<'a> {
    async fn take(self, verb: &str) -> Result<Response<Bytes>, NotTaken> {
        let (body, is_inherited) =
            (self.request.body(), matches!(self.callback.run, CallbackRun::Inherited { .. }));
        let cost = || {
            cost_in(self.request.headers())
                .map_err(|why| NotTaken::Bad(StatusCode::BAD_REQUEST, why))
        };
        let bad = |status, why: &str| Err(NotTaken::Bad(status, why.to_owned()));
        let kind = match verb {
            "checkpoint" | "messages" | "handback" | "answer" | "decline" if is_inherited => {
                let why = "an earlier release began this run, and had no such callback";
                return bad(StatusCode::NOT_FOUND, why);
            }
            "checkpoint" => {
                return match Checkpoint::parse(body) {
                    Ok(checkpoint) => self.take_checkpoint(&checkpoint, cost()?).await,
                    Err(why @ BadCheckpoint::TooLarge(_)) => {
                        bad(StatusCode::PAYLOAD_TOO_LARGE, &why.to_string())
                    }
                    Err(why) => bad(StatusCode::BAD_REQUEST, &why.to_string()),
                };
            }
            // It is seldom posted, and would swell the future of every request.
            "answer" => return Box::pin(self.take_answer()).await,
            _ if body.len() > MAX_BODY_BYTES => {
                return bad(
                    StatusCode::PAYLOAD_TOO_LARGE,
                    "a callback's body may be 64 KiB at most",
                );
            }
            "alive" => return Ok(self.take_heartbeat(cost()?).await?.answer(Response::default())),
            "decline" => return self.take_back().await,
            "messages" => return self.give_messages(cost()?).await,
            "done" => EndKind::Done,
            "unhandled" => EndKind::Unhandled,
            "retry" => EndKind::Failed,
            "fail" => EndKind::FailedForGood,
            "handback" => EndKind::HandedBack,
            _ => return bad(StatusCode::NOT_FOUND, NO_SUCH_VERB),
        };
        self.take_end(self.end_as(kind), RunNews::Ended).await
    }

    fn meter(self, event: &StoredEvent, run: &StoredRun) -> Meter<'a> {
        let started_at = run.started_at.unwrap_or(self.callback.deadline);
        Meter::of(self.stepper, event, run.id, run.customer.as_deref(), started_at)
    }

    fn inherited(self, queue: Queue, permit: inherited::Permit) -> inherited::Run<'a> {
        let (backend, deadline) = (self.stepper.backend(), self.stepper.deadline);
        inherited::Run { backend, event: &self.callback.event, queue, permit, deadline }
    }

    /// If that cannot be read, the next callback looks again. A run that release 0.1 began has no `event`.
    async fn is_stopped(self, event: Option<&StoredEvent>) -> bool {
        let Stepper { gate, deadline, .. } = self.stepper;
        let read_by = Timetable::between(self.stepper.now(), deadline).acquire_by();
        let is_stopped = match (event, &self.callback.run) {
            (Some(event), _) => gate.is_stopped(event, read_by).await,
            (None, CallbackRun::Inherited { stoppable: Some((conversation, from)), .. }) => {
                let record = gate.conversations.read(conversation, read_by).await;
                record.map(|it| it.is_stopped_since(*from))
            }
            (None, _) => Ok(false),
        };
        is_stopped.inspect_err(|it| telemetry::step_failed("look for a stop", it)) == Ok(true)
    }
}

fn end_of(run: RunId, life: &Life) -> Option<EndKind> {
    life.last_run.filter(|(last, _)| *last == run).map(|(_, kind)| kind)
}

impl Unwanted {
    fn after(first_end: Option<EndKind>) -> Self {
        match first_end {
            Some(EndKind::Stopped) => Self::Stopped,
            Some(EndKind::OverBudget) => Self::OverBudget,
            Some(EndKind::TimedOut) => Self::TimedOut,
            Some(EndKind::Silent | EndKind::NoAnswer) | None => Self::TakenOver,
            Some(_) => Self::Ended,
        }
    }
}

impl From<Unwanted> for NotTaken {
    fn from(unwanted: Unwanted) -> Self {
        Self::Unwanted(unwanted)
    }
}

impl From<CallError> for NotTaken {
    fn from(cause: CallError) -> Self {
        Self::Unrecorded(cause)
    }
}
