//! The one driver: it steps an event, stores the result, performs the effects, and feeds what those
//! find back in, until the event must wait.
//!
//! An error leaves the message on its queue. The look that it brings about when it returns gives the
//! same effects again.

use std::ops::Deref;
use std::time::Duration;

use bytes::Bytes;
use tidegate_core::{Effect, Input};

use crate::admission::Gate;
use crate::config::Settings;
use crate::dispatch::Dispatcher;
use crate::handler::Event;
use crate::model::Timestamp;
use crate::ports::CallError;
use crate::scheduler::Scheduler;
use crate::stepper::Stepper;
use crate::store::{Bodies, Checkpoints, Step, StoredEvent, Waiter};
use crate::telemetry;

/// The longest way through one invocation is five steps. The rest is for races that are lost.
const MOST_STEPS: usize = 20;

/// For one invocation.
#[derive(Clone, Copy)]
pub(super) struct Driver<'a> {
    stepper: Stepper<'a>,
    pub dispatcher: &'a Dispatcher,
    /// When Lambda kills the invocation.
    pub killed_at: Timestamp,
}

impl<'a> Deref for Driver<'a> {
    type Target = Stepper<'a>;

    fn deref(&self) -> &Stepper<'a> {
        &self.stepper
    }
}

impl<'a> Driver<'a> {
    pub fn new(gate: &'a Gate, dispatcher: &'a Dispatcher, killed_at: Timestamp) -> Self {
        // The last moment is for telling SQS what becomes of the message.
        let stepper = Stepper::new(gate, killed_at - margin(&gate.settings) / 4);
        Self { stepper, dispatcher, killed_at }
    }

    pub fn woken_for(self, due: Timestamp) -> Self {
        Self { stepper: self.stepper.woken_for(due), ..self }
    }

    /// By when a run that this invocation waits for must be over, to leave time to record its end.
    pub fn runs_end_by(self) -> Timestamp {
        self.killed_at - margin(&self.gate.settings)
    }

    pub async fn drive(self, mut event: StoredEvent, input: Input) -> Result<(), CallError> {
        let effects = self.advance(&mut event, input).await?;
        self.carry_on(event, effects).await
    }

    /// `effects` follow from the state that `event` is in.
    pub async fn carry_on(
        self,
        mut event: StoredEvent,
        mut effects: Vec<Effect>,
    ) -> Result<(), CallError> {
        for _ in 0..MOST_STEPS {
            let mut found = None;
            for effect in effects {
                found = self.perform(&event, effect).await?;
                if found.is_some() {
                    break;
                }
            }
            let Some(input) = found else { return Ok(()) };
            effects = self.advance(&mut event, input).await?;
        }
        Err(CallError::Failed("the event kept changing under this worker".into()))
    }

    /// An input that was found out from a state that has since changed is dropped, for a fresh look.
    async fn advance(
        self,
        event: &mut StoredEvent,
        input: Input,
    ) -> Result<Vec<Effect>, CallError> {
        let place = event.life.place();
        let effects = match input {
            Input::Turn => self.take_turn(event).await?,
            Input::GaveEverythingBack => Some(self.conclude(event).await?),
            input => self.try_apply(event, input).await?,
        };
        if let Some((place, pool)) = place.filter(|_| event.life.place() != place).zip(event.pool())
        {
            let waiter = Waiter { ticket: event.ticket(), place };
            let left = Scheduler::of(*self, pool)
                .schedule()
                .leave_line(&event.envelope.event.tenant, waiter)
                .await;
            // Whoever meets the entry removes it.
            _ = left
                .inspect_err(|it| telemetry::call_failed("leave the line", &event.envelope, it));
        }
        match effects {
            Some(effects) => Ok(effects),
            None => self.apply(event, Input::Look).await,
        }
    }

    /// If a permit is to be had at once, `Ready` is passed through without being stored.
    async fn take_turn(self, event: &mut StoredEvent) -> Result<Option<Vec<Effect>>, CallError> {
        let next = self.step(event, &event.life, Input::Turn);
        let (Some(place), Some(pool), None) = (next.life.place(), event.pool(), event.life.place())
        else {
            return self.store(event, next, true).await;
        };
        let scheduler = Scheduler::of(*self, pool).for_event(event);
        let Some(permit) = scheduler.ask(event, place).await? else {
            let effects = self.store(event, next, true).await?;
            // Asking may have held a permit for a moment, and kept another from starting. An event
            // that joins the line looks at the pool after that, but this one has changed meanwhile.
            if effects.is_none() {
                scheduler.look_later().await?;
            }
            return Ok(effects);
        };
        let starting = self.step(event, &next.life, Input::Permitted(permit));
        let effects = self.store(event, starting, true).await?;
        if !event.life.holds(permit) && effects.is_none() {
            scheduler.take_back(permit).await?;
        }
        Ok(effects)
    }

    /// Gives the next input, if the effect has found one out.
    async fn perform(
        self,
        event: &StoredEvent,
        effect: Effect,
    ) -> Result<Option<Input>, CallError> {
        let scheduler = || {
            Scheduler::of(*self, event.pool().expect("only work waits for a permit"))
                .for_event(event)
        };
        match effect {
            Effect::Consult => return self.consult(event).await,
            Effect::JudgeLapse => {
                return self.judge_lapse(event).await.map(Some);
            }
            Effect::ConfirmSettled => return Ok(Some(Input::Settled)),
            Effect::SetTimer => return Ok(Some(Input::Look)),
            Effect::GiveBack => {
                return self.give_back(event).await.map(|()| Some(Input::GaveEverythingBack));
            }
            Effect::TellOfWait => self.tell_of_wait(event).await,
            Effect::WaitInLine(place) => scheduler().wait_in_line(event, place).await?,
            Effect::OfferRun => self.send(Step::Start(event.ticket())).await?,
            Effect::ReturnPermit(settlement) => {
                scheduler().settle(&event.envelope.event, settlement).await?
            }
            Effect::RecordUsage(run, bill) => self.record_usage(event, run, &bill).await?,
            Effect::RecordOutcome(end) => self.record_outcome(event, &end).await?,
            Effect::KeepDeadLetter(reason) => self.keep_dead_letter(event, reason).await?,
            Effect::Park => self.park_forfeited(event).await?,
            Effect::RefundRate => self.refund(event).await?,
            Effect::BatchMembers => self.batch_members(event).await?,
            Effect::FailMembers => self.fail_members(event).await?,
            Effect::TellOfEnd(end) => self.tell_of_end(event, &end).await,
            Effect::LeaveConversation => self.leave_conversation(event).await?,
        }
        Ok(None)
    }

    pub fn bodies(self) -> Bodies<'a> {
        Bodies::of(self.backend(), self.call_deadline())
    }

    pub fn checkpoints(self) -> Checkpoints<'a> {
        Checkpoints::of(self.backend(), self.call_deadline())
    }

    /// As a handler or a messenger sees it.
    pub fn event_with(self, event: &StoredEvent, body: Bytes, deadline: Timestamp) -> Event {
        self.dispatcher.event(event.envelope.event.clone(), body, event.life.attempt(), deadline)
    }

    pub fn is_for_a_connector(self, event: &StoredEvent) -> bool {
        self.gate.settings.is_for_a_connector(&event.envelope.event)
    }

    /// Whether its handler runs in this process.
    pub fn is_local(self, event: &StoredEvent) -> bool {
        self.dispatcher.is_local(event.envelope.event.tenant.adapter())
    }
}

/// The part of an invocation that is kept for what follows a run.
fn margin(settings: &Settings) -> Duration {
    // The handler's timeout may be the longer, where it is meant for runs that report back.
    let spare = settings.worker_timeout.checked_sub(settings.handler_timeout);
    let spare = spare.unwrap_or(settings.worker_timeout / 3);
    let least = Duration::from_secs(1).min(settings.worker_timeout / 3);
    (spare / 2).clamp(least, Duration::from_secs(15))
}
