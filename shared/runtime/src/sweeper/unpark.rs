//! Admits parked events as room comes for them, in turn between tenants.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, FutureExt};
use futures::stream::{self, FuturesUnordered, StreamExt, TryStreamExt};

use super::WRITES_AT_ONCE;
use super::lines::{Lines, Parked, Turn};
use crate::admission::{Budget, Gate, Notifier};
use crate::config::Settings;
use crate::model::{Applicant, Death, DeathReason, Envelope, Occasion, Refusal, Timestamp};
use crate::ports::{Backend, CallError, Queue, Received};
use crate::store::dead_letters;
use crate::telemetry;

/// What one admission may take, and so what must be left of a sweep to begin another.
const STEP: Duration = Duration::from_secs(3);

/// How long a queue that does not answer is asked again.
const RECEIVE_TIMEOUT: Duration = Duration::from_secs(8);

/// No turn begins until the queue has given all that it will, or for this long. Otherwise the
/// tenants that it gave first would take the room.
const LONGEST_GATHERING: Duration = Duration::from_secs(3);

pub struct Unparker {
    backend: Backend,
    settings: Arc<Settings>,
    pub gate: Gate,
}

#[derive(Default)]
pub struct Unparked {
    pub admitted: u64,
    /// The longest that any of the events that were seen had been parked. None if none was.
    pub oldest: Option<Duration>,
    /// The last call that could not be made.
    pub failure: Option<CallError>,
}

/// One sweep's pass over the parked queue.
#[derive(Default)]
struct Pass {
    lines: Lines,
    is_receiving: bool,
    /// The queue has nothing more to give until a line is used up.
    is_dry: bool,
    has_gathered: bool,
    result: Unparked,
}

enum Step {
    Received(Result<Vec<Received>, CallError>),
    Visited(Box<Parked>, Visit),
}

struct Visit {
    is_admitted: bool,
    turn: Result<Turn, CallError>,
}

impl Unparker {
    pub fn new(backend: Backend, settings: Arc<Settings>) -> Self {
        Self { gate: Gate::new(backend.clone(), settings.clone()), backend, settings }
    }

    /// Admits what there is room for, and dead-letters what is too old. While events wait for
    /// room, it goes on until `deadline` is near.
    pub async fn unpark(&self, deadline: Timestamp) -> Unparked {
        let Pass { lines, result, .. } = self.pass(deadline).await;
        let show = async |receipt: String| {
            self.backend.set_visible_at(Queue::Parked, &receipt, Timestamp(0), deadline).await
        };
        // They were hidden only until the deadline, so they are back by the next sweep anyway.
        _ = stream::iter(lines.into_receipts().map(Ok))
            .try_for_each_concurrent(WRITES_AT_ONCE, show)
            .await;
        result
    }

    async fn pass(&self, deadline: Timestamp) -> Pass {
        let (mut pass, mut steps) = (Pass::default(), FuturesUnordered::new());
        let (gather_until, last_start) = (self.backend.now() + LONGEST_GATHERING, deadline - STEP);
        loop {
            let now = self.backend.now();
            if now < last_start {
                steps.extend(self.begin_steps(&mut pass, now >= gather_until, now, deadline));
            }
            let wake_at =
                if pass.has_gathered { pass.lines.wake_at(now) } else { Some(gather_until) };
            let step = match wake_at.filter(|time| now < *time && *time < last_start) {
                Some(time) => {
                    let mut steps = (&mut steps).chain(stream::pending());
                    self.backend.clock.until(time, steps.next()).await.flatten()
                }
                None if steps.is_empty() => return pass,
                None => steps.next().await,
            };
            step.into_iter().for_each(|step| pass.note(step, &self.backend));
        }
    }

    fn begin_steps(
        &self,
        pass: &mut Pass,
        is_time_to_admit: bool,
        now: Timestamp,
        deadline: Timestamp,
    ) -> Vec<BoxFuture<'_, Step>> {
        let mut steps = Vec::new();
        if !pass.is_receiving && !pass.is_dry && pass.lines.can_hold_more() {
            (pass.is_receiving, pass.is_dry) = (true, true);
            // What is in hand stays hidden, so that SQS gives other tenants' next.
            let (hide_for, give_up) = (deadline.since(now), deadline.min(now + RECEIVE_TIMEOUT));
            let receive = self.backend.receive(Queue::Parked, hide_for, give_up);
            steps.push(receive.map(Step::Received).boxed());
        }
        pass.has_gathered |= is_time_to_admit || !pass.is_receiving;
        while pass.has_gathered
            && let Some(parked) = pass.lines.begin_turn(self.settings.park_timeout, now)
        {
            steps.push(self.take(parked, deadline).boxed());
        }
        steps
    }

    async fn take(&self, parked: Parked, deadline: Timestamp) -> Step {
        let mut visit = self.visit(&parked).await;
        if let Ok(Turn::Gone) = visit.turn {
            let (receipt, deadline) =
                (&parked.message.receipt, deadline.min(self.backend.now() + STEP));
            let deleted = self.backend.delete(Queue::Parked, receipt, deadline).await;
            visit.turn = deleted.map(|()| Turn::Gone);
        }
        Step::Visited(parked.into(), visit)
    }

    /// `Gone` means that the event has reached an end, or another queue.
    async fn visit(&self, parked: &Parked) -> Visit {
        let now = self.backend.now();
        let buried = match &parked.envelope {
            Err(why) => {
                dead_letters::send_unreadable(&self.backend, &parked.message, why, now + STEP).await
            }
            Ok(envelope) if parked.is_overdue(self.settings.park_timeout, now) => {
                self.give_up(envelope, now).await
            }
            Ok(envelope) => return self.admit(envelope, now).await,
        };
        Visit { is_admitted: false, turn: buried.map(|()| Turn::Gone) }
    }

    async fn admit(&self, parked: &Envelope, now: Timestamp) -> Visit {
        let applicant = Applicant::new(parked.event.clone(), parked.body.clone());
        let admitted = self.gate.admit(applicant, Budget::between(now, now + STEP)).await;
        let turn = match admitted {
            Ok(ticket) => {
                telemetry::unparked(parked, ticket, now);
                Turn::Gone
            }
            Err(Refusal::Blocked) => {
                telemetry::parked_and_blocked(parked);
                Turn::Gone
            }
            Err(Refusal::GlobalLimit) => Turn::FleetIsFull,
            Err(Refusal::TenantLimit | Refusal::FairShare | Refusal::StopLimit) => {
                Turn::TenantIsFull
            }
            Err(_) => Turn::Stuck,
        };
        Visit { is_admitted: admitted.is_ok(), turn: Ok(turn) }
    }

    async fn give_up(&self, parked: &Envelope, now: Timestamp) -> Result<(), CallError> {
        let reason = DeathReason::ParkedTooLong;
        let death = Death { reason, error: None, attempts: 0, at: now };
        dead_letters::send(&self.backend, parked, death, now + STEP).await?;
        telemetry::parked_too_long(parked);
        if let Some(notifier) = Notifier::of(&self.gate, &parked.event, 0) {
            let occasion = Occasion::Failed { reason: reason.into(), error: None };
            notifier.forward_only(parked, occasion, now + STEP).await;
        }
        Ok(())
    }
}

impl Pass {
    fn note(&mut self, step: Step, backend: &Backend) {
        let now = backend.now();
        match step {
            Step::Received(batch) => {
                let batch = self.unless_failed(batch).unwrap_or_default();
                self.is_receiving = false;
                self.is_dry &= batch.is_empty();
                for message in batch {
                    let envelope = Envelope::decode(&message.body);
                    let age = envelope.as_ref().ok().map(|it| now.since(it.admitted_at));
                    self.result.oldest = self.result.oldest.max(age);
                    self.lines.add(message, envelope, backend.random.bits() as u32);
                }
            }
            Step::Visited(parked, Visit { is_admitted, turn }) => {
                self.result.admitted += u64::from(is_admitted);
                // One tenant's event must not keep the others' parked.
                let turn = self.unless_failed(turn).unwrap_or(Turn::Stuck);
                self.is_dry &= !self.lines.end_turn(*parked, turn, now);
            }
        }
    }

    fn unless_failed<T>(&mut self, result: Result<T, CallError>) -> Option<T> {
        result.map_err(|cause| self.result.failure = Some(cause)).ok()
    }
}
