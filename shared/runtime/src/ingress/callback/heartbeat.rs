//! `alive`, and the two callbacks that are heartbeats too: `checkpoint` and `messages`.

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response};
use serde_json::json;
use tidegate_core::{EndKind, Input, Run, RunEnd, RunNews};

use super::{NotTaken, Report, Unwanted, end_of};
use crate::dispatch::{CallbackRun, StoredRun};
use crate::meter::Funds;
use crate::model::{Checkpoint, Money, Timestamp, connect};
use crate::ports::CallError;
use crate::store::{Checkpoints, StoredEvent};
use crate::{platform, telemetry};

/// A heartbeat of a run that is still wanted.
pub(super) struct Heard {
    /// None for a run that release 0.1 began.
    event: Option<StoredEvent>,
    budget_left: Option<Money>,
}

impl Heard {
    pub fn answer(&self, mut response: Response<Bytes>) -> Response<Bytes> {
        if let Some(left) = self.budget_left {
            let left = left.to_string().try_into().expect("a number is valid in a header");
            response.headers_mut().insert(connect::BUDGET_LEFT, left);
        }
        response
    }
}

impl Report<'_> {
    /// A run that has been told to stop can still save, for a replay's sake.
    pub(super) async fn take_checkpoint(
        self,
        checkpoint: &Checkpoint,
        cost: Money,
    ) -> Result<Response<Bytes>, NotTaken> {
        let CallbackRun::Stored(run) = &self.callback.run else {
            return Err(Unwanted::TakenOver.into());
        };
        let checkpoints = Checkpoints::of(self.stepper.backend(), self.stepper.deadline);
        let is_saved = checkpoints.save(run.ticket, run.id, checkpoint).await?;
        let heard = self.take_heartbeat(cost).await?;
        is_saved.then(|| heard.answer(Response::default())).ok_or(Unwanted::TakenOver.into())
    }

    pub(super) async fn give_messages(self, cost: Money) -> Result<Response<Bytes>, NotTaken> {
        let (mut heard, mut messages) = (self.take_heartbeat(cost).await?, Vec::new());
        if let (Some(event), CallbackRun::Stored(run)) = (&mut heard.event, &self.callback.run) {
            for (message, body) in self.stepper.give_messages(event, run.id).await? {
                let parsed = platform::of(message.tenant.adapter()).parse(&body, usize::MAX);
                messages.push(parsed.expect("the ingress admits only bodies that parse").json);
            }
        }
        let mut response = Response::new(json!({ "messages": messages }).to_string().into());
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        Ok(heard.answer(response))
    }

    /// A stopped run is renewed too, since it holds its place for as long as it is winding down.
    pub(super) async fn take_heartbeat(self, cost: Money) -> Result<Heard, NotTaken> {
        let now = self.stepper.now();
        let (is_late, until) = (now > self.callback.deadline, now + self.callback.lease());
        match &self.callback.run {
            CallbackRun::Stored(run) if is_late => {
                self.note_lateness(run, cost).await?;
                Err(Unwanted::TimedOut.into())
            }
            CallbackRun::Stored(run) => self.renew(run, until, cost).await,
            CallbackRun::Inherited { .. } if is_late => Err(Unwanted::TimedOut.into()),
            CallbackRun::Inherited { queue, permit, .. } => {
                self.inherited(*queue, *permit).renew(until).await?.map_err(Unwanted::after)?;
                if self.is_stopped(None).await {
                    return Err(Unwanted::Stopped.into());
                }
                Ok(Heard { event: None, budget_left: None })
            }
        }
    }

    async fn renew(
        self,
        run: &StoredRun,
        until: Timestamp,
        cost: Money,
    ) -> Result<Heard, NotTaken> {
        let renewed = self.stepper.events().renew(run.ticket, run.id, until, cost > Money::ZERO);
        let mut event = renewed.await?.ok_or(Unwanted::TakenOver)?;
        let (meter, renewed) = (self.meter(&event, run), event.clone());
        let is_renewed = |it: &Run| it.id == run.id && it.renewed_until >= Some(until);
        if !event.life.run().is_some_and(is_renewed) {
            meter.charge_unless_billed(&event, cost).await?;
            return Err(Unwanted::after(end_of(run.id, &event.life)).into());
        }
        let (is_stopped, funds) =
            futures::join!(self.is_stopped(Some(&renewed)), meter.report(&mut event, cost));
        // A 503 would soon cost the run its lease. Its next report has the whole total again.
        let funds = funds.inspect_err(|it| telemetry::step_failed("charge a cost", it));
        let budget_left = match funds.unwrap_or(Funds::Unbounded) {
            _ if is_stopped => return Err(Unwanted::Stopped.into()),
            Funds::Gone => return Err(Unwanted::OverBudget.into()),
            Funds::Left(left) => Some(left),
            Funds::Unbounded => None,
        };
        Ok(Heard { event: Some(event), budget_left })
    }

    /// Only this tells a run that needs more time from one that crashed just before its deadline.
    async fn note_lateness(self, run: &StoredRun, cost: Money) -> Result<(), CallError> {
        let Some(mut event) = self.stepper.load(run.ticket).await? else { return Ok(()) };
        if let Some(until) = event.life.run().map(Run::lease_ends) {
            let end = RunEnd { cost, ..RunEnd::new(EndKind::TimedOut, self.stepper.now()) };
            let news = RunNews::Abandoned(end.because(RunEnd::TIMED_OUT), until);
            self.stepper.apply(&mut event, Input::Run(run.id, news)).await?;
        }
        self.meter(&event, run).charge_unless_billed(&event, cost).await
    }
}
