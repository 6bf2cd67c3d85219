//! The callbacks that end a run. A run's first end wins, and none is refused for what comes with it.

use std::time::Duration;

use bytes::Bytes;
use http::{Response, StatusCode};
use tidegate_core::{EndKind, Input, RunEnd, RunNews};

use super::reported_error::kept_of;
use super::{NotTaken, Report, Unwanted, end_of};
use crate::dispatch::{CallbackRun, StoredRun, cost_in};
use crate::handler::RetryPolicy;
use crate::model::connect;
use crate::platform::plain_text;
use crate::ports::CallError;
use crate::store::{Step, StoredEvent};
use crate::telemetry;

/// The step for an end that is posted again waits so long, for the first one's to have done the work.
const AFTER_A_REPEAT: Duration = Duration::from_secs(5);

const ACKNOWLEDGED: &str = "x-tidegate-acknowledged";

impl Report<'_> {
    pub(super) async fn take_end(
        self,
        end: RunEnd,
        as_news: fn(RunEnd) -> RunNews,
    ) -> Result<Response<Bytes>, NotTaken> {
        let headers = self.request.headers();
        let cost =
            cost_in(headers).inspect_err(|why| telemetry::cost_ignored(&self.callback.event, why));
        let end = RunEnd {
            was_acknowledged: headers.contains_key(ACKNOWLEDGED),
            cost: cost.clone().unwrap_or_default(),
            // In doubt, they wait again.
            messages: connect::number_in(headers, connect::MESSAGES).unwrap_or(0) as usize,
            elapsed: connect::elapsed_in(headers),
            ..end
        };
        let said = end.kind;
        let first_end = match &self.callback.run {
            CallbackRun::Stored(run) => {
                let event = self.stepper.load(run.ticket).await?.ok_or(Unwanted::TakenOver)?;
                let end = self.judged(end, Some(&event)).await;
                self.store_end(event, run, end, as_news).await?
            }
            CallbackRun::Inherited { queue, permit, .. } => {
                self.inherited(*queue, *permit).end(&self.judged(end, None).await).await?
            }
        };
        let is_a_retry = |kind| matches!(kind, EndKind::Failed | EndKind::RetryLater);
        if !first_end.is_some_and(|first| first == said || (is_a_retry(first) && is_a_retry(said)))
        {
            return Err(Unwanted::after(first_end).into());
        }
        Ok(match cost {
            Ok(_) => Response::default(),
            Err(why) => {
                plain_text(StatusCode::OK, format!("the end counts, and its cost does not: {why}"))
            }
        })
    }

    /// A stop or the deadline beats whatever the app says.
    pub(super) async fn judged(self, end: RunEnd, event: Option<&StoredEvent>) -> RunEnd {
        if self.is_stopped(event).await {
            end.overruled(EndKind::Stopped)
        } else if end.at > self.callback.deadline {
            end.overruled(EndKind::TimedOut).because(RunEnd::TIMED_OUT)
        } else {
            end
        }
    }

    /// Gives the run's first end, which may be an earlier one.
    async fn store_end(
        self,
        mut event: StoredEvent,
        run: &StoredRun,
        end: RunEnd,
        as_news: fn(RunEnd) -> RunNews,
    ) -> Result<Option<EndKind>, CallError> {
        let (stepper, cost) = (self.stepper, end.cost);
        let is_open = event.life.run().is_some_and(|it| it.id == run.id);
        if is_open {
            stepper.apply(&mut event, Input::Run(run.id, as_news(end))).await?;
        }
        if is_open || event.life.has_work_left() {
            let due = if is_open { stepper.now() } else { stepper.now() + AFTER_A_REPEAT };
            // If this is lost, the run's own timer brings the look.
            let sent = stepper.send_for(due, Step::Look(event.ticket())).await;
            _ = sent
                .inspect_err(|cause| telemetry::call_failed("send a step", &event.envelope, cause));
        }
        self.meter(&event, run).charge_unless_billed(&event, cost).await?;
        Ok(end_of(run.id, &event.life))
    }

    pub(super) fn end_as(self, kind: EndKind) -> RunEnd {
        let (request, at) = (self.request, self.stepper.now());
        if matches!(kind, EndKind::Done | EndKind::Unhandled) {
            return RunEnd::new(kind, at);
        } else if kind == EndKind::HandedBack {
            return RunEnd::new(kind, at).because("it was handed back at a shutdown");
        }
        let retry_after =
            RetryPolicy::asked_by(request.headers(), at).filter(|_| kind == EndKind::Failed);
        let kind = if retry_after.is_some() { EndKind::RetryLater } else { kind };
        let error = match kept_of(request.body(), self.stepper.gate.settings.keeps_error_body) {
            Some(error) => format!("the app reported: {error}"),
            None => "the app reported a failure".into(),
        };
        RunEnd { retry_after, ..RunEnd::new(kind, at).because(&error) }
    }
}
