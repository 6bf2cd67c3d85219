//! Keeps an event that its platform will not send again until there is room. A worker shelves it, and
//! the sweeper admits it.
//!
//! Slack gives an event up after three retries, and switches off the whole app when over 95% of
//! an hour's attempts fail. Parking keeps the event, and keeps one tenant from doing that to all.
//! GitHub has no retries at all.

use std::time::Duration;

use super::Gate;
use crate::model::{Applicant, Envelope, Refusal, Timestamp, name};
use crate::ports::{Backend, CallError, Outgoing, Queue};
use crate::store::{Shelf, number_a_parked_event};
use crate::{platform, telemetry};

/// A platform that never retries waits longer for its answer. With this, the ingress still ends within its 5 s.
const EXTRA_TIME: Duration = Duration::from_secs(2);

/// Fails with the reason to answer with. `refusal` is why the event was not admitted.
pub async fn park(
    gate: &Gate,
    applicant: Applicant,
    refusal: Refusal,
    mut deadline: Timestamp,
) -> Result<(), Refusal> {
    let (backend, now) = (&gate.backend, gate.backend.now());
    // A parked event holds no slots. Its ticket only names the message, and is never admitted.
    let mut envelope = Envelope::new(backend.new_ticket(now), now, applicant);
    if platform::is_sent_only_once(&envelope.event) {
        deadline = deadline + EXTRA_TIME;
        park_by_any_means(gate, &mut envelope, refusal, deadline).await?;
    } else {
        send(backend, &envelope, deadline).await.map_err(|cause| after(&cause, refusal))?;
    }
    // A stop must not wait behind the very events that it cancels.
    if let Err(cause) = gate.tell_conversation(&envelope.event, deadline).await {
        telemetry::call_failed("tell the conversation", &envelope, &cause);
    }
    Ok(())
}

/// Either of SQS and DynamoDB is enough. Each call leaves time for those after it.
async fn park_by_any_means(
    Gate { backend, settings, .. }: &Gate,
    envelope: &mut Envelope,
    refusal: Refusal,
    deadline: Timestamp,
) -> Result<(), Refusal> {
    let share_by = |calls_left: u32| backend.now() + deadline.since(backend.now()) / calls_left;
    match number_a_parked_event(backend, &envelope.event.tenant, settings.most_parked, share_by(3))
        .await
    {
        Ok(None) if refusal == Refusal::Unconfirmed => return Err(refusal),
        Ok(None) => return Err(Refusal::ParkingLimit),
        Ok(number) => envelope.parked_as = number,
        Err(cause) => telemetry::call_failed("count the parked", envelope, &cause),
    }
    let Err(cause) = send(backend, envelope, share_by(2)).await else { return Ok(()) };
    let (refusal, body) =
        (after(&cause, refusal), envelope.body.unpack().expect("it was packed just now"));
    let shelved = Shelf::Parked.open(backend, deadline).put(envelope, &body).await;
    let shelved = shelved.inspect_err(|cause| telemetry::call_failed("shelve", envelope, cause));
    shelved.map(drop).map_err(|cause| after(&cause, refusal))
}

async fn send(
    backend: &Backend,
    envelope: &Envelope,
    deadline: Timestamp,
) -> Result<(), CallError> {
    let group = name::digest(envelope.event.tenant.to_string());
    let sent = backend.send(Queue::Parked, &Outgoing::of(envelope, Some(group)), deadline).await;
    sent.inspect_err(|cause| telemetry::call_failed("park", envelope, cause))
}

/// A call that got no answer may have parked the event.
fn after(cause: &CallError, refusal: Refusal) -> Refusal {
    if let CallError::Unknown(_) = cause { Refusal::Unconfirmed } else { refusal }
}
