//! Keeps a platform's last retry of an event until there is room. A worker shelves it, and
//! the sweeper admits it.
//!
//! Slack gives an event up after three retries, and switches off the whole app when over 95% of
//! an hour's attempts fail. Parking keeps the event, and keeps one tenant from doing that to all.

use crate::model::{Applicant, Envelope, Timestamp, name};
use crate::ports::{Backend, CallError, Outgoing, Queue};
use crate::telemetry;

/// A parked event holds no slots. Its ticket only names the message, and is never admitted.
pub async fn park(
    backend: &Backend,
    applicant: Applicant,
    deadline: Timestamp,
) -> Result<(), CallError> {
    let (now, group) = (backend.now(), name::digest(applicant.event.tenant.to_string()));
    let envelope = Envelope::new(backend.new_ticket(now), now, applicant);
    let sent = backend.send(Queue::Parked, &Outgoing::of(&envelope, Some(group)), deadline).await;
    sent.inspect_err(|cause| telemetry::call_failed("park", &envelope, cause))
}
