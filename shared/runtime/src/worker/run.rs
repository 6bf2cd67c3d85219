//! One run: it is stored, then its request is sent, and what comes of that is the next thing stored.

use std::ops::ControlFlow::{self, Break, Continue};
use std::pin::pin;
use std::time::Duration;

use futures::future::{Either, select};
use tidegate_core::{Effect, EndKind, Input, Run, RunId, RunNews, Runner, State};

use super::Next;
use super::burst::Burst;
use super::conversation::STOP_CHECK_INTERVAL;
use super::driver::Driver;
use crate::dispatch::{CallResult, Callback, CallbackRun, Forwarder};
use crate::handler::Event;
use crate::model::Shape;
use crate::ports::CallError;
use crate::store::{Step, StoredEvent};
use crate::telemetry;

/// How long an app that reports back may take to answer. It is enough for a cold start.
const TIME_TO_ANSWER: Duration = Duration::from_secs(60);
const NOTICE_RUN_TIMEOUT: Duration = Duration::from_secs(30);
/// A run's end that is on its queue is tried again within this time.
const TIME_FOR_NEWS: Duration = Duration::from_secs(4);
const PAUSE_AFTER_AN_ERROR: Duration = Duration::from_millis(200);

impl<'a> Driver<'a> {
    /// For "start this run". If another worker has taken the run, this is only a look.
    pub async fn start(self, mut event: StoredEvent) -> Result<Next, CallError> {
        while event.life.state == State::Starting {
            let burst = match self.get_ready(&event).await? {
                Continue(burst) => burst,
                Break(input) => return self.drive(event, input).await.map(|()| Next::Delete),
            };
            let run = self.new_run(&event);
            let stored =
                self.try_apply(&mut event, Input::Start(run.clone(), burst.members.clone())).await;
            if let Err(cause) = stored {
                // The write may yet land, and the event would then wait out a lease for nothing.
                self.send(Step::Run(event.ticket(), run.id, RunNews::Unsent)).await?;
                return Err(cause);
            }
            if event.life.run().is_some_and(|it| it.id == run.id) {
                // The write may have taken seconds.
                if self.now() <= self.gate.settings.latest_start(&event.envelope) {
                    return self.run(event, &run, burst).await;
                }
                self.apply(&mut event, Input::Run(run.id, RunNews::Unsent)).await?;
            }
        }
        self.drive(event, Input::Look).await.map(|()| Next::Delete)
    }

    /// Gives what the run is to be sent, or why there is to be none.
    async fn get_ready(self, event: &StoredEvent) -> Result<ControlFlow<Input, Burst>, CallError> {
        let summary = &event.envelope.event;
        let Some(company) = self.company_of(event).await? else { return Ok(Break(Input::Look)) };
        if let Some(news) = self.news_from(&company).await {
            return Ok(Break(news));
        }
        if !summary.is_outside_the_limits() {
            let (_, terms) =
                self.gate.limits.for_tenant(&summary.tenant, self.call_deadline()).await?;
            if terms.is_paused {
                return Ok(Break(Input::Paused));
            } else if let Some(end) = self.spend(event, &terms).await? {
                return Ok(Break(Input::Skip(end)));
            }
        } else if summary.is_stop() && self.is_local(event) {
            // The stop's handler should post last, so the run that it cancels must see it first.
            self.backend().clock.sleep(STOP_CHECK_INTERVAL * 5 / 4).await;
        }
        let burst = self.gather(&company).await?;
        burst.map(Continue).ok_or(CallError::Failed("the event's body has gone".into()))
    }

    fn new_run(self, event: &StoredEvent) -> Run {
        let (settings, now) = (&self.gate.settings, self.backend().now());
        let id = RunId(self.backend().random.bits() as u64);
        let timeout =
            if event.envelope.event.is_notice { NOTICE_RUN_TIMEOUT } else { Duration::MAX };
        let deadline = event.ticket().deadline().min(now + timeout.min(settings.handler_timeout));
        match self.reporting_target(event).and(settings.callbacks.as_ref()) {
            // The app counts its lease from when the request reaches it, which may be as late as the
            // worker waits.
            Some(callbacks) => {
                let lease_until = self.killed_at.min(now + TIME_TO_ANSWER) + callbacks.lease;
                Run::new(
                    id,
                    Runner::ReportsBack(callbacks.lease.as_secs()),
                    now,
                    deadline,
                    lease_until,
                )
            }
            None => {
                let runner =
                    if self.is_local(event) { Runner::InProcess } else { Runner::AnswersLast };
                Run::new(id, runner, now, deadline.min(self.runs_end_by()), self.killed_at)
            }
        }
    }

    async fn run(self, mut event: StoredEvent, run: &Run, burst: Burst) -> Result<Next, CallError> {
        if !burst.members.is_empty() {
            telemetry::burst_gathered(&event.envelope, burst.messages());
        }
        let request = self.event_of(&event, burst, run.deadline);
        let command = (event.envelope.event.shape == Shape::Command).then(|| request.clone());
        let result = self.taking_back_notice(&event, self.call(&event, run, request)).await;
        let news = self.news_of(&event, run, &result);
        let has_begun = matches!(news, RunNews::Delivered { .. });
        let effects = self.record(&mut event, run.id, news).await;

        if run.runner == Runner::InProcess
            && matches!(result, CallResult::Cancelled | CallResult::Unfinished { .. })
        {
            // If this is lost, the run's own timer brings the look.
            let sent = self.send(Step::Look(event.ticket())).await;
            _ = sent
                .inspect_err(|cause| telemetry::call_failed("send a step", &event.envelope, cause));
            return Ok(Next::Exit);
        }
        if let (Some(mut command), CallResult::Answered(answer)) = (command, &result) {
            // The platform is no longer waiting for the answer. If it is lost, the work is still done.
            command.deadline = self.call_deadline();
            let relayed = command.platform().relay(&command, answer).await;
            _ = relayed
                .inspect_err(|failure| telemetry::answer_lost(&event.envelope.event, failure));
        }
        if has_begun {
            self.take_back_notice(&event).await;
        }
        // A callback that has already ended the run has sent a step of its own.
        let effects = if has_begun && event.life.run().is_none() { Vec::new() } else { effects? };
        self.carry_on(event, effects).await.map(|()| Next::Delete)
    }

    async fn call(self, event: &StoredEvent, run: &Run, request: Event) -> CallResult {
        let (Some(target), Runner::ReportsBack(lease)) = (self.reporting_target(event), run.runner)
        else {
            return match select(pin!(self.dispatcher.run(request)), pin!(self.stopped(event))).await
            {
                Either::Left((result, _)) => result,
                Either::Right(_) => CallResult::Cancelled,
            };
        };
        let (envelope, lease) = (&event.envelope, Duration::from_secs(lease));
        let names = CallbackRun::Stored { ticket: envelope.ticket, run: run.id };
        let mut callback = Callback::new(envelope.event.id.clone(), names, run.deadline, lease);
        callback.stoppable = envelope.event.conversation.clone().zip(envelope.stoppable_from());
        let answer_by = (run.lease_until - lease).min(run.deadline).min(self.runs_end_by());
        target
            .hand_over(
                request,
                &callback,
                event.life.tries.runs > 1 || envelope.is_replay(),
                answer_by,
            )
            .await
    }

    fn news_of(self, event: &StoredEvent, run: &Run, result: &CallResult) -> RunNews {
        let at = self.backend().now();
        let end = result.as_run_end(at);
        match (run.runner, result) {
            (
                Runner::ReportsBack(_),
                CallResult::Answered(_) | CallResult::NoAnswer(_) | CallResult::Unfinished { .. },
            ) => {
                telemetry::handed_over(&event.envelope, event.life.attempt(), end.error.as_deref());
                RunNews::Delivered { at, was_answered: end.kind == EndKind::Done }
            }
            (Runner::ReportsBack(_), _) => RunNews::Rejected(end),
            (_, CallResult::Unfinished { over_within, .. }) => RunNews::Abandoned(
                end,
                over_within.map_or(self.killed_at, |it| self.killed_at.min(at + it)),
            ),
            _ => RunNews::Ended(end),
        }
    }

    /// If the news is lost, the run is taken to have died, and its work is paid for again. So what
    /// DynamoDB will not take goes to SQS, for another worker to store.
    async fn record(
        self,
        event: &mut StoredEvent,
        run: RunId,
        news: RunNews,
    ) -> Result<Vec<Effect>, CallError> {
        loop {
            let halfway = self.deadline - self.deadline.since(self.backend().now()) / 2;
            match self.until(halfway).apply(event, Input::Run(run, news.clone())).await {
                Ok(effects) => return Ok(effects),
                Err(cause) => telemetry::call_failed("record a run", &event.envelope, &cause),
            }
            match self.send(Step::Run(event.ticket(), run, news.clone())).await {
                Err(_) if self.backend().now() + PAUSE_AFTER_AN_ERROR < self.deadline => {
                    self.backend().clock.sleep(PAUSE_AFTER_AN_ERROR).await;
                }
                sent => return sent.map(|()| Vec::new()),
            }
        }
    }

    /// Whatever has held this look up may have held up the run's end too, and that goes first.
    pub async fn judge_lapse(self, event: &StoredEvent) -> Result<Input, CallError> {
        if event.life.run().is_some_and(|run| self.now() > run.lapses_at() + TIME_FOR_NEWS) {
            self.backend()
                .clock
                .sleep(TIME_FOR_NEWS.min(self.deadline.since(self.now()) / 2))
                .await;
        }
        Ok(Input::Lapsed { is_stopped: self.is_stopped(event).await? })
    }

    fn reporting_target(self, event: &StoredEvent) -> Option<&'a Forwarder> {
        let event = &event.envelope.event;
        self.dispatcher.reporting_target(event.tenant.adapter()).filter(|_| !event.is_notice)
    }
}
