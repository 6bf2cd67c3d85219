//! Admits parked events when there is room for them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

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
    /// Tenants whose oldest event found no room. The rest of theirs wait behind it.
    waiting_groups: BTreeSet<String>,
    fleet_is_full: bool,
    receipts_left: Vec<String>,
    result: Unparked,
}

impl Unparker {
    pub fn new(backend: Backend, settings: Arc<Settings>) -> Self {
        Self { gate: Gate::new(backend.clone(), settings.clone()), backend, settings }
    }

    /// Admits what there is room for, and dead-letters what is too old.
    pub async fn unpark(&self, deadline: Timestamp) -> Unparked {
        let mut pass = Pass::default();
        if let Err(cause) = self.visit_all(&mut pass, deadline).await {
            pass.result.failure = Some(cause);
        }
        for receipt in &pass.receipts_left {
            // They were hidden only until the deadline, so they are back by the next sweep anyway.
            if self
                .backend
                .set_visible_at(Queue::Parked, receipt, Timestamp(0), deadline)
                .await
                .is_err()
            {
                break;
            }
        }
        pass.result
    }

    /// A message that is left stays hidden meanwhile, so that SQS gives other tenants' next.
    async fn visit_all(&self, pass: &mut Pass, deadline: Timestamp) -> Result<(), CallError> {
        let has_time = || self.backend.now() + STEP < deadline;
        while has_time() {
            let now = self.backend.now();
            let (hide_for, give_up) = (deadline.since(now), deadline.min(now + RECEIVE_TIMEOUT));
            let batch = self.backend.receive(Queue::Parked, hide_for, give_up).await?;
            if batch.is_empty() {
                break;
            }
            for message in batch {
                if !pass.waiting_groups.contains(&message.group) && has_time() {
                    match self.take(&message, pass).await {
                        Ok(true) => continue,
                        Ok(false) => {}
                        // One tenant's event must not keep the others' parked.
                        Err(cause) => pass.result.failure = Some(cause),
                    }
                }
                pass.waiting_groups.insert(message.group);
                pass.receipts_left.push(message.receipt);
            }
        }
        Ok(())
    }

    /// True if the message has left the parked queue.
    async fn take(&self, message: &Received, pass: &mut Pass) -> Result<bool, CallError> {
        let has_moved = self.visit(message, pass).await?;
        if has_moved {
            self.backend.delete(Queue::Parked, &message.receipt, self.backend.now() + STEP).await?;
        }
        Ok(has_moved)
    }

    /// True if the message has reached an end, or another queue.
    async fn visit(&self, message: &Received, pass: &mut Pass) -> Result<bool, CallError> {
        let now = self.backend.now();
        let parked = match Envelope::decode(&message.body) {
            Ok(parked) => parked,
            Err(why) => {
                return dead_letters::send_unreadable(&self.backend, message, &why, now + STEP)
                    .await
                    .map(|()| true);
            }
        };
        let age = now.since(parked.admitted_at);
        pass.result.oldest = pass.result.oldest.max(Some(age));
        if age > self.settings.park_timeout {
            let death =
                Death { reason: DeathReason::ParkedTooLong, error: None, attempts: 0, at: now };
            dead_letters::send(&self.backend, &parked, death, now + STEP).await?;
            telemetry::parked_too_long(&parked);
            if let Some(notifier) = Notifier::of(&self.gate, &parked.event, 0) {
                let occasion =
                    Occasion::Failed { reason: DeathReason::ParkedTooLong.into(), error: None };
                notifier.forward_only(&parked, occasion, now + STEP).await;
            }
            return Ok(true);
        }
        // A stop has slots of its own.
        if pass.fleet_is_full && !parked.event.is_stop() {
            return Ok(false);
        }
        let applicant = Applicant::new(parked.event.clone(), parked.body.clone());
        match self.gate.admit(applicant, Budget::between(now, now + STEP)).await {
            Ok(ticket) => {
                telemetry::unparked(&parked, ticket, now);
                pass.result.admitted += 1;
            }
            Err(Refusal::Blocked) => telemetry::parked_and_blocked(&parked),
            Err(refusal) => {
                pass.fleet_is_full |= matches!(refusal, Refusal::GlobalLimit | Refusal::Closed);
                return Ok(false);
            }
        }
        Ok(true)
    }
}
