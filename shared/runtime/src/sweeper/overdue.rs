//! What becomes of an event that has been parked for longer than `PARK_TIMEOUT`.

use crate::admission::{Gate, Notifier, covering};
use crate::model::{Death, DeathReason, Envelope, Occasion, Outcome, Timestamp};
use crate::ports::CallError;
use crate::store::dead_letters;
use crate::telemetry;

pub async fn give_up(
    gate: &Gate,
    parked: &Envelope<()>,
    body: &[u8],
    deadline: Timestamp,
) -> Result<(), CallError> {
    let event = &parked.event;
    if event.is_notice {
        telemetry::not_told(event, &"the notice was parked for too long");
        return Ok(());
    }
    if let Some(outcome) = end_if_needless(gate, parked, deadline).await? {
        telemetry::ended_while_parked(parked, outcome);
        return Ok(());
    }
    let reason = DeathReason::ParkedTooLong;
    let death = Death { reason, error: None, attempts: 0, at: gate.backend.now() };
    dead_letters::keep(&gate.backend, parked, body, death, deadline).await?;
    telemetry::ended_while_parked(parked, Outcome::DeadLettered);
    if let Some(notifier) = Notifier::of(gate, event, 0) {
        let occasion = Occasion::Failed { reason: reason.into(), error: None };
        notifier.forward_only(event, body, occasion, deadline).await;
    }
    Ok(())
}

/// An event that would not have run even with room needs neither a replay nor an apology.
async fn end_if_needless(
    gate: &Gate,
    parked: &Envelope<()>,
    deadline: Timestamp,
) -> Result<Option<Outcome>, CallError> {
    let event = &parked.event;
    let (record, withdrawals) = futures::try_join!(
        gate.ledger.read(&event.id, deadline),
        gate.withdrawals_in(covering(event), deadline)
    )?;
    let outcome = if record.is_anothers(parked.ticket) {
        return Ok(Some(Outcome::Duplicate));
    } else if record.outcome == Some(Outcome::Cancelled) {
        // `tidegate cancel` writes this first, and then takes the event off the shelf.
        return Ok(Some(Outcome::Cancelled));
    } else if withdrawals.cover(event, parked.began_at()) || withdrawals.delete(event) {
        Outcome::Cancelled
    } else if gate.settings.strategy.prefers_the_newest() && withdrawals.outdate(parked) {
        Outcome::Superseded
    } else {
        return Ok(None);
    };
    gate.ledger.end_parked(event, parked.ticket, outcome, deadline).await?;
    Ok(Some(outcome))
}
