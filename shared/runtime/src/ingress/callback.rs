//! An app's word on a run that reports back. The ingress only stores it, and sends a step for a
//! worker to do the rest.

use std::time::Duration;

use bytes::Bytes;
use http::header::RETRY_AFTER;
use http::{Request, Response, StatusCode};
use tidegate_core::{EndKind, Input, Life, Run, RunEnd, RunId, RunNews};

use super::Ingress;
use super::reported_error::kept_of;
use crate::admission::Timetable;
use crate::dispatch::{Callback, CallbackRun};
use crate::handler::RetryPolicy;
use crate::model::{BadCheckpoint, Checkpoint, Timestamp};
use crate::platform::plain_text;
use crate::ports::CallError;
use crate::stepper::Stepper;
use crate::store::{Checkpoints, Step, StoredEvent, inherited};
use crate::telemetry;

/// The step for an end that is posted again waits so long, for the first one's to have done the work.
const AFTER_A_REPEAT: Duration = Duration::from_secs(5);

/// Room for a stack trace. Only its start is kept.
const MAX_BODY_BYTES: usize = 64 << 10;

const ACKNOWLEDGED: &str = "x-tidegate-acknowledged";

const NO_SUCH_VERB: &str =
    "add /alive, /checkpoint, /done, /unhandled, /retry, /fail or /handback to the callback URL";

/// Why a run is no longer wanted. It is the body of the 410.
#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
enum Unwanted {
    Stopped,
    TimedOut,
    TakenOver,
    /// It has already reported another end.
    Ended,
}

type Wanted = Result<(), Unwanted>;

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
        let Some(callback) = path.first().and_then(|it| Callback::open(it, &self.settings)) else {
            return refuse(StatusCode::NOT_FOUND, "this is not the callback URL of any run");
        };
        let (verb, body) = (path[1..].join("/").to_ascii_lowercase(), request.body());
        let was_acknowledged = request.headers().contains_key(ACKNOWLEDGED);
        let report = |kind| {
            let end = RunEnd { was_acknowledged, ..self.end_in(request, kind) };
            self.take_end(&callback, end, deadline)
        };
        let taken = match (&*verb, &callback.run) {
            ("checkpoint", &CallbackRun::Stored { ticket, run }) => match Checkpoint::parse(body) {
                Ok(checkpoint) => {
                    let saved =
                        Checkpoints::of(&self.backend, deadline).save(ticket, run, &checkpoint);
                    self.take_checkpoint(&callback, saved.await, deadline).await
                }
                Err(why @ BadCheckpoint::TooLarge(_)) => {
                    return refuse(StatusCode::PAYLOAD_TOO_LARGE, &why.to_string());
                }
                Err(why) => return refuse(StatusCode::BAD_REQUEST, &why.to_string()),
            },
            _ if body.len() > MAX_BODY_BYTES => {
                let why = "a callback's body may be 64 KiB at most";
                return refuse(StatusCode::PAYLOAD_TOO_LARGE, why);
            }
            ("alive", _) => self.take_heartbeat(&callback, deadline).await,
            ("done", _) => report(EndKind::Done).await,
            ("unhandled", _) => report(EndKind::Unhandled).await,
            ("retry", _) => report(EndKind::Failed).await,
            ("fail", _) => report(EndKind::FailedForGood).await,
            ("handback", CallbackRun::Stored { .. }) => report(EndKind::HandedBack).await,
            ("checkpoint" | "handback", CallbackRun::Inherited { .. }) => {
                return refuse(
                    StatusCode::NOT_FOUND,
                    "an earlier release began this run, and had no such callback",
                );
            }
            _ => return refuse(StatusCode::NOT_FOUND, NO_SUCH_VERB),
        };
        match taken {
            Ok(Ok(())) => Response::default(),
            Ok(Err(unwanted)) => {
                telemetry::callback_unwanted(&callback.event, unwanted.into());
                plain_text(StatusCode::GONE, <&str>::from(unwanted))
            }
            Err(cause) => {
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

    /// It is a heartbeat too. A run that has been told to stop can still save, for a replay's sake.
    async fn take_checkpoint(
        &self,
        callback: &Callback,
        saved: Result<bool, CallError>,
        deadline: Timestamp,
    ) -> Result<Wanted, CallError> {
        let is_saved = saved?;
        let wanted = self.take_heartbeat(callback, deadline).await?;
        Ok(wanted.and(is_saved.then_some(()).ok_or(Unwanted::TakenOver)))
    }

    /// A stopped run is renewed too, since it holds its place for as long as it is winding down.
    async fn take_heartbeat(
        &self,
        callback: &Callback,
        deadline: Timestamp,
    ) -> Result<Wanted, CallError> {
        if self.now() > callback.deadline {
            return self.note_overrun(callback, deadline).await.map(|()| Err(Unwanted::TimedOut));
        }
        let until = self.now() + callback.lease();
        let event = match callback.run {
            CallbackRun::Stored { ticket, run } => {
                let events = Stepper::new(&self.gate, deadline).events();
                let Some(event) = events.renew(ticket, run, until).await? else {
                    return Ok(Err(Unwanted::TakenOver));
                };
                let is_renewed = |it: &Run| it.id == run && it.renewed_until >= Some(until);
                if !event.life.run().is_some_and(is_renewed) {
                    return Ok(Err(Unwanted::after(end_of(run, &event.life))));
                }
                Some(event)
            }
            CallbackRun::Inherited { queue, permit, .. } => {
                let run = inherited::Run {
                    backend: &self.backend,
                    event: &callback.event,
                    queue,
                    permit,
                    deadline,
                };
                if let Err(first_end) = run.renew(until).await? {
                    return Ok(Err(Unwanted::after(first_end)));
                }
                None
            }
        };
        let is_stopped = self.is_stopped(callback, event.as_ref(), deadline).await;
        Ok(if is_stopped { Err(Unwanted::Stopped) } else { Ok(()) })
    }

    /// Only this tells a run that needs more time from one that crashed just before its deadline.
    async fn note_overrun(
        &self,
        callback: &Callback,
        deadline: Timestamp,
    ) -> Result<(), CallError> {
        let CallbackRun::Stored { ticket, run } = callback.run else { return Ok(()) };
        let stepper = Stepper::new(&self.gate, deadline);
        let Some(mut event) = stepper.load(ticket).await? else { return Ok(()) };
        let Some(until) = event.life.run().map(Run::lease_ends) else { return Ok(()) };
        let end = RunEnd::new(EndKind::TimedOut, self.now()).because(RunEnd::TIMED_OUT);
        stepper.apply(&mut event, Input::Run(run, RunNews::Abandoned(end, until))).await.map(drop)
    }

    async fn take_end(
        &self,
        callback: &Callback,
        end: RunEnd,
        deadline: Timestamp,
    ) -> Result<Wanted, CallError> {
        let said = end.kind;
        let first_end = match callback.run {
            CallbackRun::Stored { ticket, run } => {
                let stepper = Stepper::new(&self.gate, deadline);
                let Some(event) = stepper.load(ticket).await? else {
                    return Ok(Err(Unwanted::TakenOver));
                };
                let end = self.judged(end, callback, Some(&event), deadline).await;
                self.store_end(event, run, end, deadline).await?
            }
            CallbackRun::Inherited { queue, permit, .. } => {
                let run = inherited::Run {
                    backend: &self.backend,
                    event: &callback.event,
                    queue,
                    permit,
                    deadline,
                };
                run.end(&self.judged(end, callback, None, deadline).await).await?
            }
        };
        let is_a_retry = |kind| matches!(kind, EndKind::Failed | EndKind::RetryLater);
        Ok(match first_end {
            Some(first) if first == said || (is_a_retry(first) && is_a_retry(said)) => Ok(()),
            other => Err(Unwanted::after(other)),
        })
    }

    /// A stop or the deadline beats whatever the app says.
    async fn judged(
        &self,
        end: RunEnd,
        callback: &Callback,
        event: Option<&StoredEvent>,
        deadline: Timestamp,
    ) -> RunEnd {
        if self.is_stopped(callback, event, deadline).await {
            RunEnd::new(EndKind::Stopped, end.at)
        } else if end.at > callback.deadline {
            RunEnd::new(EndKind::TimedOut, end.at).because(RunEnd::TIMED_OUT)
        } else {
            end
        }
    }

    /// Gives the run's first end, which may be an earlier one.
    async fn store_end(
        &self,
        mut event: StoredEvent,
        run: RunId,
        end: RunEnd,
        deadline: Timestamp,
    ) -> Result<Option<EndKind>, CallError> {
        let stepper = Stepper::new(&self.gate, deadline);
        let is_open = event.life.run().is_some_and(|it| it.id == run);
        if is_open {
            stepper.apply(&mut event, Input::Run(run, RunNews::Ended(end))).await?;
        }
        if is_open || event.life.has_work_left() {
            let due = if is_open { self.now() } else { self.now() + AFTER_A_REPEAT };
            // If this is lost, the run's own timer brings the look.
            let sent = stepper.send_for(due, Step::Look(event.ticket())).await;
            _ = sent
                .inspect_err(|cause| telemetry::call_failed("send a step", &event.envelope, cause));
        }
        Ok(end_of(run, &event.life))
    }

    fn end_in(&self, request: &Request<Bytes>, kind: EndKind) -> RunEnd {
        let at = self.now();
        if matches!(kind, EndKind::Done | EndKind::Unhandled) {
            return RunEnd::new(kind, at);
        } else if kind == EndKind::HandedBack {
            return RunEnd::new(kind, at).because("the app handed it back as it shut down");
        }
        let retry_after =
            RetryPolicy::asked_by(request.headers(), at).filter(|_| kind == EndKind::Failed);
        let kind = if retry_after.is_some() { EndKind::RetryLater } else { kind };
        let error = match kept_of(request.body(), self.settings.keeps_error_body) {
            Some(error) => format!("the app reported: {error}"),
            None => "the app reported a failure".into(),
        };
        RunEnd { retry_after, ..RunEnd::new(kind, at).because(&error) }
    }

    /// If that cannot be read, the next callback looks again. A run that release 0.1 began has no `event`.
    async fn is_stopped(
        &self,
        callback: &Callback,
        event: Option<&StoredEvent>,
        deadline: Timestamp,
    ) -> bool {
        let read_by = Timetable::between(self.now(), deadline).acquire_by();
        let is_stopped = match (event, &callback.run) {
            (Some(event), _) => self.gate.is_stopped(&event.envelope, read_by).await,
            (None, CallbackRun::Inherited { stoppable: Some((conversation, from)), .. }) => {
                let record = self.gate.conversations.read(conversation, read_by).await;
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
            Some(EndKind::TimedOut) => Self::TimedOut,
            Some(EndKind::Silent | EndKind::NoAnswer) | None => Self::TakenOver,
            Some(_) => Self::Ended,
        }
    }
}
