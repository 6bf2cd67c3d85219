//! The callbacks that only a connector posts: `answer`, which passes on what its app said and is read
//! as a worker would read that, and `decline`.

use std::future::ready;

use bytes::Bytes;
use http::{Response, StatusCode};
use tidegate_core::{EndKind, Input, Run, RunEnd, RunNews, Runner};

use super::{NotTaken, Report, Unwanted, end_of};
use crate::dispatch::{CallResult, CallbackRun, Reading, StoredRun, cost_in};
use crate::handler::Answer;
use crate::model::connect::{self, MAX_ANSWER_BYTES};
use crate::model::{Summary, Timestamp};
use crate::store::{NoticeMark, Step, StoredEvent};
use crate::telemetry;

impl Report<'_> {
    pub(super) async fn take_answer(self) -> Result<Response<Bytes>, NotTaken> {
        if self.request.body().len() > MAX_ANSWER_BYTES {
            let why = "an answer may be 1 MiB at most: leave its body out";
            return Err(NotTaken::Bad(StatusCode::PAYLOAD_TOO_LARGE, why.into()));
        }
        let CallbackRun::Stored(run) = &self.callback.run else {
            return Err(Unwanted::TakenOver.into());
        };
        let event = self.stepper.load(run.ticket).await?.ok_or(Unwanted::TakenOver)?;
        let (summary, now) = (event.envelope.event.clone(), self.stepper.now());
        let result = self.read_answer(&summary).await?;
        let end = result.as_run_end(now);
        let taken = match result {
            _ if self.request.headers().contains_key(connect::REPORTS_BACK) => {
                Ok(Response::default())
            }
            CallResult::Unfinished { over_within, .. } => {
                let hold = over_within.unwrap_or(self.stepper.gate.settings.worker_timeout);
                self.hold(event, run, end, now + hold).await
            }
            _ => self.take_end(end, RunNews::Answered).await,
        }?;
        if let CallResult::Answered(answer) = result {
            self.relay(summary, run, &answer).await;
        }
        Ok(taken)
    }

    /// The connector has not called its app, though a heartbeat whose answer was lost may have been recorded.
    pub(super) async fn take_back(self) -> Result<Response<Bytes>, NotTaken> {
        let CallbackRun::Stored(run) = &self.callback.run else {
            return Err(Unwanted::TakenOver.into());
        };
        let mut event = self.stepper.load(run.ticket).await?.ok_or(Unwanted::TakenOver)?;
        let is_its = |it: &Run| it.id == run.id && matches!(it.runner, Runner::Connector(_));
        if event.life.run().is_some_and(is_its) {
            self.stepper.apply(&mut event, Input::Run(run.id, RunNews::Unsent)).await?;
        }
        self.stepper.send(Step::Look(run.ticket)).await?;
        Ok(Response::default())
    }

    async fn read_answer(self, event: &Summary) -> Result<CallResult, NotTaken> {
        let headers = self.request.headers();
        let status =
            headers.get(connect::STATUS).and_then(|it| it.to_str().ok()).unwrap_or_default();
        let status = match status.trim() {
            connect::UNREACHABLE => {
                return Ok(CallResult::NotStarted(connect::WHY_UNREACHABLE.into()));
            }
            connect::ABANDONED => {
                let (why, over_within) = ("its connector shut down", Some(self.callback.lease()));
                return Ok(CallResult::Unfinished { why, ends_as: EndKind::HandedBack, over_within });
            }
            connect::BROKEN => return Ok(CallResult::NoAnswer(connect::WHY_BROKEN.into())),
            status => status.parse().map_err(|_| {
                let why = "X-Tidegate-Status must be the app's status, `unreachable`, `broken` or `abandoned`";
                NotTaken::Bad(StatusCode::BAD_REQUEST, why.into())
            })?,
        };
        let mut response = Response::new(self.request.body().clone());
        (*response.status_mut(), *response.headers_mut()) = (status, headers.clone());
        let handshake =
            headers.get(connect::HANDSHAKE).map(drop).ok_or("from its connector".into());
        let times = (self.stepper.now(), connect::elapsed_in(headers).unwrap_or_default());
        let reading = Reading::of(event.tenant.adapter(), &self.stepper.gate.settings);
        Ok(reading.of_answer(response, event.shape, times, ready(handshake)).await)
    }

    /// For an app that may be working still. The run ends when its lease does.
    async fn hold(
        self,
        event: StoredEvent,
        run: &StoredRun,
        end: RunEnd,
        until: Timestamp,
    ) -> Result<Response<Bytes>, NotTaken> {
        let renewed = self.stepper.events().renew(run.ticket, run.id, until, false).await?;
        let mut event = renewed.unwrap_or(event);
        let end = RunEnd { cost: cost_in(self.request.headers()).unwrap_or_default(), ..end };
        let (cost, end) = (end.cost, self.judged(end, Some(&event)).await);
        self.stepper.apply(&mut event, Input::Run(run.id, RunNews::Abandoned(end, until))).await?;
        self.meter(&event, run).charge_unless_billed(&event, cost).await?;
        match event.life.run().filter(|it| it.id == run.id).and_then(|it| it.pending_end.as_ref()) {
            Some(held) if !matches!(held.kind, EndKind::Stopped | EndKind::TimedOut) => {
                Ok(Response::default())
            }
            held => {
                Err(Unwanted::after(held.map(|it| it.kind).or(end_of(run.id, &event.life))).into())
            }
        }
    }

    /// Posts a command's answer once, however often the connector brings it. If it is lost, the work is still done.
    async fn relay(self, command: Summary, run: &StoredRun, answer: &Answer) {
        let Some(place) = self.callback.answer_to.clone().filter(|_| !answer.0.body().is_empty())
        else {
            return;
        };
        let (backend, deadline) = (self.stepper.backend(), self.stepper.deadline);
        let name = format!("answer#{}#{}", run.ticket, run.id.0);
        if NoticeMark::new(backend, &name, self.callback.deadline, deadline).claim().await
            == Ok(false)
        {
            return;
        }
        let command = self.dispatcher.event(command, place.into(), 1, deadline);
        let relayed = command.relay(answer).await;
        _ = relayed.inspect_err(|failure| telemetry::answer_lost(&command.summary, failure));
    }
}
