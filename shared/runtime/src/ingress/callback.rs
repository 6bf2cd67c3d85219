//! An app's word on a run that reports back. The ingress only stores it, and sends a step for a
//! worker to do the rest.

use std::time::Duration;

use bytes::Bytes;
use futures::future::join;
use http::header::RETRY_AFTER;
use http::{Request, Response, StatusCode};
use tidegate_core::{EndKind, Input, Life, Run, RunEnd, RunId, RunNews};

use super::Ingress;
use crate::admission::Timetable;
use crate::dispatch::{Callback, CallbackRun};
use crate::handler::RetryPolicy;
use crate::model::{Ticket, Timestamp};
use crate::platform::plain_text;
use crate::ports::CallError;
use crate::stepper::Stepper;
use crate::store::{Step, inherited};
use crate::telemetry;

/// The step for an end that is posted again waits so long, for the first one's to have done the work.
const AFTER_A_REPEAT: Duration = Duration::from_secs(5);

/// Room for a stack trace. Only its start is kept.
const MAX_BODY_BYTES: usize = 64 << 10;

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
        let refuse = |status, why: &'static str| {
            telemetry::bad_callback(why);
            plain_text(status, why)
        };
        let Some(callback) = path.first().and_then(|it| Callback::open(it, &self.settings)) else {
            return refuse(StatusCode::NOT_FOUND, "this is not the callback URL of any run");
        };
        if request.body().len() > MAX_BODY_BYTES {
            return refuse(
                StatusCode::PAYLOAD_TOO_LARGE,
                "a callback's body may be 64 KiB at most",
            );
        }
        let report = |kind| self.take_end(&callback, self.end_in(request, kind), deadline);
        let taken = match &*path[1..].join("/").to_ascii_lowercase() {
            "alive" => self.take_heartbeat(&callback, deadline).await,
            "done" => report(EndKind::Done).await,
            "unhandled" => report(EndKind::Unhandled).await,
            "retry" => report(EndKind::Failed).await,
            "fail" => report(EndKind::FailedForGood).await,
            _ => {
                return refuse(
                    StatusCode::NOT_FOUND,
                    "add /alive, /done, /unhandled, /retry or /fail to the callback URL",
                );
            }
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
        let renewal = async {
            match callback.run {
                CallbackRun::Stored { ticket, run } => {
                    self.renew(ticket, run, until, deadline).await
                }
                CallbackRun::Inherited { queue, permit } => {
                    inherited::Run {
                        backend: &self.backend,
                        event: &callback.event,
                        queue,
                        permit,
                        deadline,
                    }
                    .renew(until)
                    .await
                }
            }
        };
        let (renewed, is_stopped) = join(renewal, self.is_stopped(callback, deadline)).await;
        Ok(match renewed? {
            Err(first_end) => Err(Unwanted::after(first_end)),
            Ok(()) if is_stopped => Err(Unwanted::Stopped),
            Ok(()) => Ok(()),
        })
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

    /// For a run that is over, it gives how that ended, if that is still known.
    async fn renew(
        &self,
        ticket: Ticket,
        run: RunId,
        until: Timestamp,
        deadline: Timestamp,
    ) -> Result<Result<(), Option<EndKind>>, CallError> {
        let Some(event) =
            Stepper::new(&self.gate, deadline).events().renew(ticket, run, until).await?
        else {
            return Ok(Err(None));
        };
        let is_renewed =
            event.life.run().is_some_and(|it| it.id == run && it.renewed_until >= Some(until));
        Ok(if is_renewed { Ok(()) } else { Err(end_of(run, &event.life)) })
    }

    async fn take_end(
        &self,
        callback: &Callback,
        mut end: RunEnd,
        deadline: Timestamp,
    ) -> Result<Wanted, CallError> {
        let said = end.kind;
        if self.is_stopped(callback, deadline).await {
            end = RunEnd::new(EndKind::Stopped, end.at);
        } else if end.at > callback.deadline {
            end = RunEnd::new(EndKind::TimedOut, end.at).because(RunEnd::TIMED_OUT);
        }
        let first_end = match callback.run {
            CallbackRun::Stored { ticket, run } => {
                self.store_end(ticket, run, end, deadline).await?
            }
            CallbackRun::Inherited { queue, permit } => {
                inherited::Run {
                    backend: &self.backend,
                    event: &callback.event,
                    queue,
                    permit,
                    deadline,
                }
                .end(&end)
                .await?
            }
        };
        let is_a_retry = |kind| matches!(kind, EndKind::Failed | EndKind::RetryLater);
        Ok(match first_end {
            Some(first) if first == said || (is_a_retry(first) && is_a_retry(said)) => Ok(()),
            other => Err(Unwanted::after(other)),
        })
    }

    /// Gives the run's first end, which may be an earlier one.
    async fn store_end(
        &self,
        ticket: Ticket,
        run: RunId,
        end: RunEnd,
        deadline: Timestamp,
    ) -> Result<Option<EndKind>, CallError> {
        let stepper = Stepper::new(&self.gate, deadline);
        let Some(mut event) = stepper.load(ticket).await? else { return Ok(None) };
        let is_open = event.life.run().is_some_and(|it| it.id == run);
        if is_open {
            stepper.apply(&mut event, Input::Run(run, RunNews::Ended(end))).await?;
        }
        if is_open || event.life.has_work_left() {
            let due = if is_open { self.now() } else { self.now() + AFTER_A_REPEAT };
            // If this is lost, the run's own timer brings the look.
            let sent = stepper.send_for(due, Step::Look(ticket)).await;
            _ = sent
                .inspect_err(|cause| telemetry::call_failed("send a step", &event.envelope, cause));
        }
        Ok(end_of(run, &event.life))
    }

    fn end_in(&self, request: &Request<Bytes>, kind: EndKind) -> RunEnd {
        let at = self.now();
        if matches!(kind, EndKind::Done | EndKind::Unhandled) {
            return RunEnd::new(kind, at);
        }
        let retry_after =
            RetryPolicy::asked_by(request.headers(), at).filter(|_| kind == EndKind::Failed);
        let kind = if retry_after.is_some() { EndKind::RetryLater } else { kind };
        let error = match String::from_utf8_lossy(request.body().trim_ascii()) {
            error if error.is_empty() => "the app reported a failure".into(),
            error => format!("the app reported: {error}"),
        };
        RunEnd { retry_after, ..RunEnd::new(kind, at).because(&error) }
    }

    /// If that cannot be read, the next callback looks again.
    async fn is_stopped(&self, callback: &Callback, deadline: Timestamp) -> bool {
        let Some((conversation, from)) = &callback.stoppable else { return false };
        let read_by = Timetable::between(self.now(), deadline).acquire_by();
        let read = self.gate.conversations.read(Some(conversation), read_by).await;
        read.inspect_err(|it| telemetry::step_failed("look for a stop", it))
            .is_ok_and(|it| it.is_stopped_since(*from))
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
