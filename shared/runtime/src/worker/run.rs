//! One run: it is stored, then its request is sent, and what comes of that is the next thing stored.

use std::ops::ControlFlow::{self, Break, Continue};
use std::pin::pin;
use std::time::Duration;

use futures::channel::mpsc::UnboundedReceiver;
use futures::future::select;
use tidegate_core::{
    Balance, Effect, End, EndKind, Input, Run, RunEnd, RunId, RunNews, Runner, State,
};

use super::Next;
use super::attendant::STOP_CHECK_INTERVAL;
use super::burst::Burst;
use super::driver::Driver;
use crate::admission::must_be_heard;
use crate::dispatch::{CallResult, Callback, CallbackRun, Forwarder, Handover, StoredRun};
use crate::handler::{Event, Link, Request};
use crate::model::connect::TIME_TO_CONFIRM;
use crate::model::{Checkpoint, Customer, Money, Outcome, PlanName, Shape, Timestamp};
use crate::ports::CallError;
use crate::store::{Step, StoredEvent};
use crate::telemetry;

/// How long an app that reports back may take to answer. It is enough for a cold start.
const TIME_TO_ANSWER: Duration = Duration::from_secs(60);
const NOTICE_RUN_TIMEOUT: Duration = Duration::from_secs(30);
/// A run's end that is on its queue is tried again within this time.
const TIME_FOR_NEWS: Duration = Duration::from_secs(4);
pub(super) const A_MOMENT: Duration = Duration::from_millis(200);
const PAUSE_AFTER_AN_ERROR: Duration = Duration::from_millis(200);

/// A run that is stored as begun, and whose request is yet to be sent.
pub(super) struct Begun {
    pub event: StoredEvent,
    pub run: Run,
    /// As a handler or a target is given it.
    pub request: Event,
    handlers_requests: UnboundedReceiver<Request>,
}

/// What a run is given.
struct Provisions {
    burst: Burst,
    checkpoint: Option<Checkpoint>,
    allowance: Allowance,
}

/// What its tenant's terms say of a run.
#[derive(Default)]
struct Allowance {
    plan: Option<PlanName>,
    customer: Option<Customer>,
    budget_left: Option<Money>,
}

impl<'a> Driver<'a> {
    /// For "start this run". If another worker has taken the run, this is only a look.
    pub async fn start(self, event: StoredEvent) -> Result<Next, CallError> {
        if event.life.state == State::Starting && self.is_for_a_connector(&event) {
            return self.leave_to_connectors(event).await.map(|()| Next::Delete);
        }
        match self.begin(event).await? {
            Some(begun) => self.run(begun).await,
            None => Ok(Next::Delete),
        }
    }

    /// None if the event is not to run now. It has then been moved on.
    pub async fn begin(self, mut event: StoredEvent) -> Result<Option<Begun>, CallError> {
        while event.life.state == State::Starting {
            let given = match self.get_ready(&event).await? {
                Continue(given) => given,
                Break(input) => return self.drive(event, input).await.map(|()| None),
            };
            let customer = given.allowance.customer.as_ref().map(Customer::to_string);
            let run = Run { customer, ..self.new_run(&event) };
            let stored = self
                .try_apply(&mut event, Input::Start(run.clone(), given.burst.members.clone()))
                .await;
            if let Err(cause) = stored {
                // The write may yet land, and the event would then wait out a lease for nothing.
                self.send(Step::Run(event.ticket(), run.id, RunNews::Unsent)).await?;
                return Err(cause);
            }
            if event.life.run().is_some_and(|it| it.id == run.id) {
                // The write may have taken seconds.
                let is_cancelled = event.is_cancelled && !must_be_heard(&event.envelope.event);
                if self.now() <= self.gate.settings.latest_start(&event.envelope) && !is_cancelled {
                    return Ok(Some(self.provide(event, run, given)));
                }
                self.apply(&mut event, Input::Run(run.id, RunNews::Unsent)).await?;
            }
        }
        self.drive(event, Input::Look).await.map(|()| None)
    }

    fn provide(self, event: StoredEvent, run: Run, given: Provisions) -> Begun {
        let Provisions { burst, checkpoint, allowance } = given;
        if !burst.members.is_empty() {
            telemetry::burst_gathered(&event.envelope, burst.messages());
        }
        let deadline = match run.runner {
            Runner::Offered(_) => self.last_answer_by(&event, run.started_at),
            _ => run.deadline,
        };
        let (link, handlers_requests) = Link::open(allowance.budget_left);
        let request = Event {
            checkpoint,
            plan: allowance.plan,
            link: link.into(),
            ..self.event_of(&event, burst, deadline)
        };
        Begun { event, run, request, handlers_requests }
    }

    /// Gives what the run is to be sent, or why there is to be none.
    async fn get_ready(
        self,
        event: &StoredEvent,
    ) -> Result<ControlFlow<Input, Provisions>, CallError> {
        // The app may add the same reaction itself, which fails while this one is there.
        self.take_back_notice(event).await;
        let summary = &event.envelope.event;
        let Some(company) = self.company_of(event).await? else { return Ok(Break(Input::Look)) };
        if let Some(news) = self.news_from(&company).await {
            return Ok(Break(news));
        }
        let allowance = match self.allowance_of(event).await? {
            Continue(allowance) => allowance,
            Break(input) => return Ok(Break(input)),
        };
        if summary.is_stop() && self.is_local(event) {
            // The stop's handler should post last, so the run that it cancels must see it first.
            self.backend().clock.sleep(STOP_CHECK_INTERVAL * 5 / 4).await;
        }
        let (burst, checkpoint) =
            futures::try_join!(self.gather(&company), self.checkpoints().get(event))?;
        let burst = burst.ok_or(CallError::Failed("the event's body has gone".into()))?;
        Ok(Continue(Provisions { burst, checkpoint, allowance }))
    }

    async fn allowance_of(
        self,
        event: &StoredEvent,
    ) -> Result<ControlFlow<Input, Allowance>, CallError> {
        let (summary, limits) = (&event.envelope.event, &self.gate.limits);
        if summary.is_outside_the_limits() {
            // It waits for nothing, so its terms only say who pays, if they can be had in a moment.
            let (_, terms) =
                limits.as_far_as_known(&summary.tenant, self.backend().now() + A_MOMENT).await;
            return Ok(Continue(Allowance { customer: terms.customer, ..Allowance::default() }));
        }
        let (_, terms) = limits.for_tenant(&summary.tenant, self.call_deadline()).await?;
        if terms.is_blocked
            && !must_be_heard(summary)
            && limits.is_blocked(&summary.tenant, self.call_deadline()).await?
        {
            return Ok(Break(Input::Skip(End::As(Outcome::Cancelled))));
        } else if terms.is_paused {
            return Ok(Break(Input::Paused));
        }
        let balances = self.balances(summary, &terms).await?;
        if let Some(overrun) = Balance::overrun(&balances) {
            // A click leaves no letter. Replayed with its turn, it would approve what nobody had seen.
            let end = match summary.is_a_click() {
                true => End::As(Outcome::OverBudget),
                false => End::OverBudget(overrun),
            };
            return Ok(Break(Input::Skip(end)));
        } else if let Some(end) = self.count(event, &terms).await? {
            return Ok(Break(Input::Skip(end)));
        }
        let budget_left = Balance::least_left(&balances);
        Ok(Continue(Allowance { plan: terms.plan, customer: terms.customer, budget_left }))
    }

    fn new_run(self, event: &StoredEvent) -> Run {
        let (id, now) = (RunId(self.backend().random.bits() as u64), self.backend().now());
        let is_for_a_connector = self.is_for_a_connector(event);
        let can_report = is_for_a_connector || self.reporting_target(event).is_some();
        let Some(callbacks) = self.gate.settings.callbacks.as_ref().filter(|_| can_report) else {
            let runner = if self.is_local(event) { Runner::InProcess } else { Runner::AnswersLast };
            return Run::new(id, runner, now, self.last_answer_by(event, now), self.killed_at);
        };
        let (deadline, seconds) =
            (deadline(event, now, callbacks.run_timeout), callbacks.lease.as_secs());
        if is_for_a_connector {
            return Run::new(id, Runner::Connector(seconds), now, deadline, now + TIME_TO_CONFIRM);
        }
        // An app that reports on its events need not on notices.
        if callbacks.are_offered || event.envelope.event.is_notice {
            return Run::new(id, Runner::Offered(seconds), now, deadline, self.killed_at);
        }
        // The app counts its lease from when the request reaches it, which may be as late as the
        // worker waits.
        let lease_until = self.killed_at.min(now + TIME_TO_ANSWER) + callbacks.lease;
        Run::new(id, Runner::ReportsBack(seconds), now, deadline, lease_until)
    }

    /// The deadline of a run that this invocation waits for.
    fn last_answer_by(self, event: &StoredEvent, started_at: Timestamp) -> Timestamp {
        deadline(event, started_at, self.gate.settings.handler_timeout).min(self.runs_end_by())
    }

    /// A target that answers last is not told of a stop or a cancel. Its failure must not leave a
    /// letter for someone to replay.
    async fn unless_stopped(self, event: &StoredEvent, end: RunEnd) -> RunEnd {
        if !matches!(end.kind, EndKind::Failed | EndKind::FailedForGood) {
            return end;
        }
        let briefly = self.until(self.backend().now() + A_MOMENT);
        let is_stopped = match briefly.load(event.ticket()).await {
            Ok(Some(event)) => self.gate.is_stopped(&event, briefly.deadline).await == Ok(true),
            _ => false,
        };
        if is_stopped { end.overruled(EndKind::Stopped) } else { end }
    }

    async fn run(self, begun: Begun) -> Result<Next, CallError> {
        let Begun { mut event, ref run, request, handlers_requests: requests } = begun;
        let link = request.link.clone();
        let command = (event.envelope.event.shape == Shape::Command).then(|| request.clone());
        let (attempt, result) =
            (event.life.attempt(), self.call(&event, run, request, requests).await);
        let progress = *link.progress();
        if let State::Running(run) = &mut event.life.state {
            run.has_shown_work = progress.has_saved;
        }
        let at = self.backend().now();
        let end = RunEnd {
            cost: progress.cost,
            messages: progress.messages_taken,
            ..result.as_run_end(at)
        };
        let end = self.unless_stopped(&event, end).await;
        let news = self.news_of(run, &result, end);
        let is_delivered = matches!(news, RunNews::Delivered { .. });
        let effects = self.record(&mut event, run.id, news).await;
        // An answer that does not end its run can still say what that has cost.
        if let Err(cause) =
            self.meter(&event, run).charge_unless_billed(&event, progress.cost).await
        {
            telemetry::cost_lost(&event.envelope.event, progress.cost, &cause);
        }
        let reports_back = is_delivered || has_taken_the_offer(&event, run, at);
        if reports_back {
            telemetry::handed_over(&event.envelope, attempt, result.error().as_deref());
        }

        if run.runner == Runner::InProcess
            && matches!(
                result,
                CallResult::Cancelled | CallResult::OverBudget | CallResult::Unfinished { .. }
            )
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
            let relayed = command.relay(answer).await;
            _ = relayed
                .inspect_err(|failure| telemetry::answer_lost(&event.envelope.event, failure));
        }
        // A callback that has already ended the run has sent a step of its own.
        let effects =
            if reports_back && event.life.run().is_none() { Vec::new() } else { effects? };
        self.carry_on(event, effects).await.map(|()| Next::Delete)
    }

    async fn call(
        self,
        event: &StoredEvent,
        run: &Run,
        request: Event,
        requests: UnboundedReceiver<Request>,
    ) -> CallResult {
        let Some((target, lease)) = self.reporting_target(event).zip(run.runner.lease()) else {
            // Seldom is any of it used, and it would swell the future of every run.
            let attendant = Box::pin(self.attend(event, run, requests));
            return select(pin!(self.dispatcher.run(request)), attendant).await.factor_first().0;
        };
        let is_an_offer = matches!(run.runner, Runner::Offered(_));
        let first_answer_by = (run.lease_until - lease).min(run.deadline).min(self.runs_end_by());
        let handover = Handover {
            answer_by: if is_an_offer { request.deadline } else { first_answer_by },
            ..handover_of(event, run, is_an_offer)
        };
        target.hand_over(request, handover).await
    }

    fn news_of(self, run: &Run, result: &CallResult, end: RunEnd) -> RunNews {
        let at = end.at;
        let over_by = |within: &Option<Duration>| {
            within.map_or(self.killed_at, |it| self.killed_at.min(at + it))
        };
        match (run.runner, result) {
            (
                Runner::ReportsBack(_),
                CallResult::Answered(_) | CallResult::NoAnswer(_) | CallResult::Unfinished { .. },
            ) => RunNews::Delivered { at, was_answered: end.kind == EndKind::Done },
            (Runner::Offered(_), CallResult::Unfinished { over_within, .. }) => {
                RunNews::Unanswered(end, over_by(over_within))
            }
            (Runner::ReportsBack(_) | Runner::Offered(_), _) => RunNews::Answered(end),
            (_, CallResult::Unfinished { over_within, .. }) => {
                RunNews::Abandoned(end, over_by(over_within))
            }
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
        Ok(Input::Lapsed { is_stopped: self.gate.is_stopped(event, self.call_deadline()).await? })
    }

    fn reporting_target(self, event: &StoredEvent) -> Option<&'a Forwarder> {
        self.dispatcher.reporting_target(event.envelope.event.tenant.adapter())
    }
}

pub(super) fn handover_of(event: &StoredEvent, run: &Run, is_an_offer: bool) -> Handover {
    let StoredEvent { envelope, life, .. } = event;
    let names = CallbackRun::Stored(StoredRun {
        ticket: envelope.ticket,
        id: run.id,
        started_at: Some(run.started_at),
        customer: run.customer.clone(),
    });
    let lease = run.runner.lease().expect("the run can report back");
    Handover {
        callback: Callback::new(envelope.event.id.clone(), names, run.deadline, lease),
        is_an_offer,
        is_retry: life.tries.runs > 1 || envelope.is_replay(),
        was_acknowledged: life.was_acknowledged,
        answer_by: run.deadline,
    }
}

fn deadline(event: &StoredEvent, started_at: Timestamp, timeout: Duration) -> Timestamp {
    let most = if event.envelope.event.is_notice { NOTICE_RUN_TIMEOUT } else { Duration::MAX };
    event.ticket().deadline().min(started_at + timeout.min(most))
}

/// For an event whose run's answer has been recorded. If the run is over, and did not end when that
/// answer came, a callback ended it.
fn has_taken_the_offer(event: &StoredEvent, run: &Run, answered_at: Timestamp) -> bool {
    matches!(run.runner, Runner::Offered(_))
        && match event.life.run().filter(|it| it.id == run.id) {
            Some(run) => run.has_had_a_heartbeat(),
            None => event.life.tries.last_ended_at != Some(answered_at),
        }
}
