//! Takes one step of an event's life, and stores it. The workers, the scheduler and the callbacks all
//! change an event through here.

use std::time::Duration;

use tidegate_core::{
    Class, Deferral, Effect, EndKind, EndedRun, Input, Life, Policy, State, Transition, step,
};

use crate::admission::{Gate, Notifier};
use crate::model::{CLOCK_SKEW, Delay, Envelope, NoticeMode, Occasion, Summary, Ticket, Timestamp};
use crate::ports::{Backend, CallError};
use crate::store::{Events, Step, StoredEvent};
use crate::telemetry;

/// How long to keep at a call. After that, its message comes back and another worker tries.
const CALL_TIMEOUT: Duration = Duration::from_secs(5);

/// For one invocation.
#[derive(Clone, Copy)]
pub struct Stepper<'a> {
    pub gate: &'a Gate,
    pub deadline: Timestamp,
    ahead: Duration,
}

impl<'a> Stepper<'a> {
    pub fn new(gate: &'a Gate, deadline: Timestamp) -> Self {
        Self { gate, deadline, ahead: Duration::ZERO }
    }

    /// For a timer that has come. Its time has passed, even if this machine's clock is behind.
    #[must_use]
    pub fn woken_for(self, due: Timestamp) -> Self {
        Self { ahead: due.since(self.backend().now()).min(CLOCK_SKEW), ..self }
    }

    #[must_use]
    pub fn until(self, deadline: Timestamp) -> Self {
        Self { deadline, ..self }
    }

    pub fn backend(self) -> &'a Backend {
        &self.gate.backend
    }

    /// The time that decisions go by.
    pub fn now(self) -> Timestamp {
        self.backend().now() + self.ahead
    }

    pub fn call_deadline(self) -> Timestamp {
        self.deadline.min(self.backend().now() + CALL_TIMEOUT)
    }

    pub fn events(self) -> Events<'a> {
        Events::of(self.backend(), self.call_deadline())
    }

    pub async fn send(self, step: Step) -> Result<(), CallError> {
        step.send(self.backend(), self.call_deadline()).await
    }

    pub async fn send_for(self, due: Timestamp, step: Step) -> Result<(), CallError> {
        let now = self.now();
        step.send_after(self.backend(), now, due.since(now), self.call_deadline()).await
    }

    pub async fn load(self, ticket: Ticket) -> Result<Option<StoredEvent>, CallError> {
        self.events().load(ticket).await
    }

    pub fn notifier<Body>(self, envelope: &Envelope<Body>) -> Option<Notifier<'a>> {
        Notifier::of(self.gate, &envelope.event, envelope.replaces.len())
    }

    pub fn policy<Body>(self, envelope: &Envelope<Body>) -> Policy {
        let (settings, event) = (&self.gate.settings, &envelope.event);
        let is_told =
            self.notifier(envelope).is_some_and(|it| it.minds(Occasion::Waiting(Delay::Busy)));
        let policy = Policy {
            class: class_of(event),
            admitted_at: envelope.admitted_at,
            latest_start: settings.latest_start(envelope),
            max_attempts: settings.max_attempts,
            retry_backoff: settings.retry_backoff,
            wait_notice_at: is_told.then(|| envelope.admitted_at + settings.wait_notice_after),
            takes_wait_notice_back: self.notifier(envelope).is_some_and(Notifier::shows_waiting),
            is_for_a_connector: settings.is_for_a_connector(event),
        };
        match policy.class {
            Class::Apology => policy.for_an_apology(),
            Class::Notice if policy.is_for_a_connector => policy.for_a_passing_notice(),
            _ => policy,
        }
    }

    /// What would follow, with nothing stored. `life` is the event's, or what an earlier step made of it.
    pub fn step(self, event: &StoredEvent, life: &Life, input: Input) -> Transition {
        step(life, input, &self.policy(&event.envelope), self.now())
    }

    /// For an input that holds whatever else has happened to the event.
    pub async fn apply(
        self,
        event: &mut StoredEvent,
        input: Input,
    ) -> Result<Vec<Effect>, CallError> {
        loop {
            if let Some(effects) = self.try_apply(event, input.clone()).await? {
                return Ok(effects);
            }
        }
    }

    /// None if someone else changed the event first. `event` is then as they left it.
    pub async fn try_apply(
        self,
        event: &mut StoredEvent,
        input: Input,
    ) -> Result<Option<Vec<Effect>>, CallError> {
        let minds_heartbeats = input.goes_by_heartbeats();
        let next = self.step(event, &event.life, input);
        self.store(event, next, minds_heartbeats).await
    }

    /// A new timer is sent first, so that no stored state names a timer which is not on its way.
    pub async fn store(
        self,
        event: &mut StoredEvent,
        Transition { life, effects, ended_run }: Transition,
        minds_heartbeats: bool,
    ) -> Result<Option<Vec<Effect>>, CallError> {
        if life == event.life {
            return Ok(Some(effects));
        }
        if let Some(due) = life.timer.filter(|_| life.timer != event.life.timer) {
            self.send_for(due, Step::Look(event.ticket())).await?;
        }
        if !self.events().save(event, life, minds_heartbeats).await? {
            return Ok(None);
        }
        ended_run.inspect(|run| log_run(event, run, self.gate.settings.notices));
        Ok(Some(effects))
    }
}

fn class_of(event: &Summary) -> Class {
    match event.detail.as_deref().filter(|_| event.is_notice) {
        Some(notice) if Occasion::FINAL.contains(&notice) => Class::Apology,
        _ if event.is_notice => Class::Notice,
        _ if event.is_uninstall() => Class::Uninstall,
        _ if event.is_stop() => Class::Stop,
        _ => Class::Work,
    }
}

fn log_notices_run(notice: &Summary, life: &Life, run: &EndedRun, mode: NoticeMode) {
    let error = run.end.error.as_deref();
    error.inspect(|error| telemetry::notice_failed(notice, error));
    let why_not_told = match run.end.kind {
        _ if class_of(notice) != Class::Apology || !life.is_over() => None,
        // Under `forward`, the operator has said that the app listens for notices.
        EndKind::Done if !run.answered_last || mode == NoticeMode::Forward => None,
        EndKind::Done | EndKind::Unhandled => Some(
            "the gate has no token for this tenant, and no helper or listener posted the notice",
        ),
        // It ends as dropped, which says so.
        _ => None,
    };
    why_not_told.inspect(|why| telemetry::not_told(notice, why));
}

fn log_run(StoredEvent { envelope, life, .. }: &StoredEvent, run: &EndedRun, mode: NoticeMode) {
    let error = run.end.error.as_deref();
    if envelope.event.is_notice {
        return log_notices_run(&envelope.event, life, run, mode);
    }
    let has_run = run.end.kind != EndKind::Unreachable;
    if has_run {
        telemetry::ran(envelope, run);
    }
    if !has_run || matches!(life.state, State::Deferred { why: Deferral::AppInTrouble, .. }) {
        telemetry::put_off(envelope, error.unwrap_or_default());
    }
}
