//! What an event gives back, and leaves behind, once its end is decided.

use tidegate_core::{Class, Effect, End, Input};

use super::driver::Driver;
use crate::model::{Death, DeathReason, Envelope, Outcome};
use crate::ports::CallError;
use crate::store::{Shelf, StoredEvent, dead_letters};
use crate::telemetry;

impl Driver<'_> {
    pub async fn record_outcome(self, event: &StoredEvent, end: &End) -> Result<(), CallError> {
        let leader = if let End::Batched(leader) = end { Some(leader.as_str()) } else { None };
        let StoredEvent { envelope, life, .. } = event;
        self.gate
            .ledger
            .finish(&envelope.event, envelope.ticket, life, leader, self.call_deadline())
            .await
    }

    /// The body is deleted only after this, so with none, the letter has been kept.
    pub async fn keep_dead_letter(
        self,
        event: &StoredEvent,
        reason: DeathReason,
    ) -> Result<(), CallError> {
        let StoredEvent { envelope, life, .. } = event;
        let Some(body) = self.bodies().get(envelope).await? else { return Ok(()) };
        let death = Death {
            reason,
            error: life.last_error.clone(),
            attempts: life.tries.attempts,
            at: life.since,
        };
        dead_letters::keep(self.backend(), envelope, &body, death, self.call_deadline()).await
    }

    pub async fn park<Body>(self, envelope: &Envelope<Body>, body: &[u8]) -> Result<(), CallError> {
        Shelf::Parked.open(self.backend(), self.call_deadline()).put(envelope, body).await.map(drop)
    }

    /// `PARK_TIMEOUT` counts from when its end was decided, which is the same on every repeat.
    pub async fn park_forfeited(self, event: &StoredEvent) -> Result<(), CallError> {
        let Some(body) = self.bodies().get(&event.envelope).await? else { return Ok(()) };
        let mut envelope = event.envelope.clone();
        envelope.admitted_at = event.life.since;
        self.park(&envelope, &body).await
    }

    /// The slots go last, since they are what the sweeper finds an event by.
    pub async fn give_back(self, event: &StoredEvent) -> Result<(), CallError> {
        self.checkpoints().delete_if_needless(event).await?;
        self.bodies().delete(&event.envelope).await?;
        self.release(&event.envelope).await
    }

    /// Whoever stores the last state logs the end. If that is in doubt, twice is better than never.
    pub async fn conclude(self, event: &mut StoredEvent) -> Result<Vec<Effect>, CallError> {
        while let Some(outcome) = event.life.outcome().filter(|_| !event.life.has_ended()) {
            let stored = self.try_apply(event, Input::GaveEverythingBack).await;
            if matches!(stored, Ok(Some(_)) | Err(CallError::Unknown(_))) {
                telemetry::ended(&event.envelope, outcome);
                let is_an_apology = self.policy(&event.envelope).class == Class::Apology;
                if is_an_apology && outcome == Outcome::Dropped {
                    let why = event.life.last_error.as_deref().unwrap_or("the notice expired");
                    telemetry::not_told(&event.envelope.event, &why);
                }
            }
            stored?;
        }
        Ok(Vec::new())
    }

    /// Slots that cannot be given back are left to the sweeper.
    pub async fn release<Body>(self, envelope: &Envelope<Body>) -> Result<(), CallError> {
        let released = self
            .gate
            .counters
            .release(&envelope.slots, envelope.ticket, self.call_deadline())
            .await;
        let released =
            released.inspect_err(|cause| telemetry::call_failed("release", envelope, cause));
        if released.is_ok() && !envelope.needs_tombstone {
            return Ok(());
        }
        let left = self.gate.counters.leave_tombstone(envelope.ticket, self.call_deadline()).await;
        left.inspect_err(|cause| telemetry::undo_failed(envelope, cause))
    }
}
