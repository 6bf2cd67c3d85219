//! An app's word on a run that reports back. The ingress only records it and wakes the run's
//! message: the worker that takes the message does the rest.

use bytes::Bytes;
use futures::future::join;
use http::header::RETRY_AFTER;
use http::{Request, Response, StatusCode};

use super::Ingress;
use crate::admission::Budget;
use crate::dispatch::Callback;
use crate::handler::RetryPolicy;
use crate::model::{CLOCK_SKEW, Report, ReportKind, Timestamp};
use crate::platform::plain_text;
use crate::ports::CallError;
use crate::store::{Conversations, ReportingRun, Reports, RunState, Schedule};
use crate::telemetry;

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
        let report = |kind| self.take_report(&callback, self.report_in(request, kind), deadline);
        let taken = match &*path[1..].join("/").to_ascii_lowercase() {
            "alive" => self.take_heartbeat(&callback, deadline).await,
            "done" => report(ReportKind::Done).await,
            "unhandled" => report(ReportKind::Unhandled).await,
            "retry" => report(ReportKind::Retry).await,
            "fail" => report(ReportKind::Fail).await,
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
            return Ok(Err(Unwanted::TimedOut));
        }
        let until = self.now() + callback.lease();
        let renewal = self.reports(callback, deadline).renew(until);
        let (state, is_stopped) = join(renewal, self.is_stopped(callback, deadline)).await;
        let run = match state? {
            RunState::Underway(run)
                if run.report.is_none() && run.was_heard && run.lease_until >= until =>
            {
                run
            }
            other => return Ok(Err(Unwanted::after(first_end(&other)))),
        };
        let schedule = Schedule::of(&self.backend, callback.queue, deadline);
        let permit = schedule.renew(&callback.permit, until);
        let hide = self.show_at(callback, &run, until + CLOCK_SKEW, deadline);
        let (is_permitted, hidden) = join(permit, hide).await;
        _ = hidden.inspect_err(|it| telemetry::step_failed("set visibility", it));
        Ok(match (is_permitted?, is_stopped) {
            (false, _) => Err(Unwanted::TakenOver),
            (true, true) => Err(Unwanted::Stopped),
            (true, false) => Ok(()),
        })
    }

    async fn take_report(
        &self,
        callback: &Callback,
        mut report: Report,
        deadline: Timestamp,
    ) -> Result<Wanted, CallError> {
        let said = report.kind;
        if self.is_stopped(callback, deadline).await {
            report = Report::new(ReportKind::Stopped, report.at);
        } else if report.at > callback.deadline {
            report = Report::new(ReportKind::TimedOut, report.at);
        }
        let state = self.reports(callback, deadline).end(&report).await?;
        if let RunState::Underway(run) = &state {
            let woken = self.show_at(callback, run, Timestamp(0), deadline).await;
            // After an earlier end, the receipt has usually been used.
            if let (Err(cause), true) =
                (woken, run.report.as_ref().is_some_and(|it| it.at == report.at))
            {
                telemetry::step_failed("wake", &cause);
            }
        }
        Ok(match first_end(&state) {
            Some(first) if first == said => Ok(()),
            other => Err(Unwanted::after(other)),
        })
    }

    fn report_in(&self, request: &Request<Bytes>, kind: ReportKind) -> Report {
        let mut report = Report::new(kind, self.now());
        if report.outcome().is_none() {
            report.error = match String::from_utf8_lossy(request.body().trim_ascii()) {
                error if error.is_empty() => "the app reported a failure".into(),
                error => format!("the app reported: {error}"),
            };
            report.retry_after = RetryPolicy::asked_by(request.headers(), report.at);
        }
        report
    }

    /// If that cannot be read, the next callback looks again.
    async fn is_stopped(&self, callback: &Callback, deadline: Timestamp) -> bool {
        let Some((conversation, from)) = &callback.stoppable else { return false };
        let read_by = Budget::between(self.now(), deadline).acquire_by();
        let read = Conversations::new(self.backend.clone()).read(Some(conversation), read_by).await;
        read.inspect_err(|it| telemetry::step_failed("look for a stop", it))
            .is_ok_and(|it| it.is_stopped_since(*from))
    }

    /// Only a hint. A message that comes back too soon is hidden again, and one that is not woken
    /// comes back when the lease lapses. With no receipt, its worker has yet to look at the record.
    async fn show_at(
        &self,
        callback: &Callback,
        run: &ReportingRun,
        time: Timestamp,
        deadline: Timestamp,
    ) -> Result<(), CallError> {
        let Some(receipt) = &run.receipt else { return Ok(()) };
        self.backend.set_visible_at(callback.queue, receipt, time, deadline).await
    }

    fn reports<'a>(&'a self, callback: &'a Callback, deadline: Timestamp) -> Reports<'a> {
        Reports {
            backend: &self.backend,
            event: &callback.event,
            run: callback.permit.run,
            deadline,
        }
    }
}

fn first_end(state: &RunState) -> Option<ReportKind> {
    match state {
        RunState::Underway(run) => run.report.as_ref().map(|it| it.kind),
        RunState::Closed(end) => *end,
        RunState::TakenOver => None,
    }
}

impl Unwanted {
    fn after(first_end: Option<ReportKind>) -> Self {
        match first_end {
            Some(ReportKind::Stopped) => Self::Stopped,
            Some(ReportKind::TimedOut) => Self::TimedOut,
            Some(ReportKind::Silent) | None => Self::TakenOver,
            Some(_) => Self::Ended,
        }
    }
}
