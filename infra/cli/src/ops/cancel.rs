//! Cancelling an event, or a tenant's work.

use std::time::Duration;

use serde::Serialize;
use tidegate_runtime::admission::{FRESH_FOR, Gate, can_be_cancelled};
use tidegate_runtime::model::{EventId, Tenant, Ticket};
use tidegate_runtime::operator::{self, Cancelled};
use tidegate_runtime::ports::CallError;
use tidegate_runtime::stepper::Stepper;

use super::explain::{EventState, Located};
use super::{Deployment, EventQuery, OperationError, failed};

/// For all of one cancel's calls, each of which has a few seconds of its own.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(10 * 60);
/// An admission that read the overrides just before they changed can take this much longer.
const LONGEST_ADMISSION: Duration = Duration::from_millis(2500);

/// How many events a cancel found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct CancelledWork {
    pub waiting: usize,
    pub running: usize,
    pub parked: usize,
}

/// One event, as a cancel would find it.
pub struct Target {
    pub event: EventId,
    /// In words.
    pub state: String,
    /// Its outcome, if it has one already.
    pub ended: Option<String>,
    tickets: Vec<Ticket>,
    may_be_parked: bool,
}

impl From<Cancelled> for CancelledWork {
    fn from(Cancelled { waiting, running, parked }: Cancelled) -> Self {
        Self { waiting: waiting.len(), running: running.len(), parked }
    }
}

impl Deployment {
    /// It changes nothing. An event that has no record is looked for in the last `since` of the logs.
    pub async fn target(
        &self,
        query: &EventQuery,
        since: Duration,
    ) -> Result<Target, OperationError> {
        let located = self.locate(query, since).await?;
        let twins = match located.twin() {
            Some(twin) => self.record_of(twin).await?.filter(|it| it.outcome.is_none()),
            None => None,
        };
        let Located { event, state, lines } = located;
        let refuse = |why: &str| Err(OperationError::Invalid(format!("{event} {why}")));
        let (tickets, ended) = match &state {
            EventState::Ended { outcome, .. } => (Vec::new(), Some(outcome.clone())),
            EventState::Stored(stored) if stored.life.is_over() => {
                (Vec::new(), stored.life.outcome().map(|it| <&str>::from(it).to_owned()))
            }
            EventState::Stored(stored) if !can_be_cancelled(&stored.envelope.event) => {
                return refuse("is a stop or takes access away, so the app must hear of it");
            }
            // Its twin is the same request, and would run it again.
            EventState::Stored(stored) => {
                (twins.and_then(|it| it.owner).into_iter().chain([stored.ticket()]).collect(), None)
            }
            // If it was delivered twice, either delivery may be the one that a worker takes first.
            EventState::Admitted { ticket, .. } => {
                let admissions = lines.iter().filter(|it| it.is_admission());
                let others = admissions.filter_map(|it| it.ticket).filter(|it| it != ticket);
                let has_ended = |it: &Ticket| {
                    lines.iter().any(|line| line.is_end() && line.ticket == Some(*it))
                };
                (others.filter(|it| !has_ended(it)).chain([*ticket]).collect(), None)
            }
            EventState::Parked => (Vec::new(), None),
            EventState::Overdue(_) => return refuse("has waited too long, and will not run"),
            EventState::Rejected | EventState::Unknown => {
                return refuse("has not been admitted, so there is nothing to cancel");
            }
        };
        let may_be_parked = matches!(state, EventState::Parked)
            || lines.iter().any(|it| it.outcome.as_deref() == Some("parked"));
        Ok(Target { event, state: state.to_string(), ended, tickets, may_be_parked })
    }

    pub async fn cancel_event(&self, target: &Target) -> Result<CancelledWork, OperationError> {
        let gate = self.gate();
        let stepper = Stepper::new(&gate, self.backend.now() + CANCEL_TIMEOUT);
        let what = "cannot cancel it";
        let tickets = target.tickets.iter().copied().collect();
        let mut cancelled = operator::cancel_all(stepper, tickets).await.map_err(failed(what))?;
        if let Some(tenant) = target.event.tenant().filter(|_| target.may_be_parked) {
            let removed = operator::cancel_parked(stepper, &tenant, Some(&target.event));
            cancelled.parked = removed.await.map_err(failed(what))?;
        }
        if target.tickets.is_empty() && cancelled.parked == 0 {
            return Err(OperationError::Invalid(format!(
                "{} was parked, and is not among the parked events now. Unless it has been \
                 cancelled already, it is on its way in or out: try again in a minute",
                target.event
            )));
        }
        Ok(cancelled.into())
    }

    pub async fn cancel_tenant(&self, tenant: &Tenant) -> Result<CancelledWork, OperationError> {
        let cancelled = self.cancel_work(tenant, false).await;
        cancelled.map(Into::into).map_err(failed("only some may be cancelled; run it again"))
    }

    /// For a tenant that has just been blocked. Instances that have yet to learn of that still admit
    /// its events, so it cancels again once none can.
    pub async fn cancel_blocked(
        &self,
        tenant: &Tenant,
        with_notices: bool,
    ) -> Result<CancelledWork, OperationError> {
        let everyone_knows = tokio::time::sleep(FRESH_FOR + LONGEST_ADMISSION);
        let first = self.cancel_work(tenant, with_notices).await;
        everyone_knows.await;
        let is_it = |other: &Tenant| other.lowercased() == tenant.lowercased();
        // What it has sent since someone unblocked it is its own.
        let cancelled = match self.overrides().await {
            Ok(now) if !now.blocked.iter().any(is_it) => first,
            // The second finds all that the first missed, so it alone must succeed.
            _ => self.cancel_work(tenant, with_notices).await.map(|second| {
                let mut both = first.unwrap_or_default();
                both.add(second);
                both
            }),
        };
        let what = format!("{tenant} is blocked, but its work may not all be cancelled");
        cancelled.map(Into::into).map_err(failed(what))
    }

    pub(super) async fn cancel_work(
        &self,
        tenant: &Tenant,
        with_notices: bool,
    ) -> Result<Cancelled, CallError> {
        let gate = self.gate();
        let stepper = Stepper::new(&gate, self.backend.now() + CANCEL_TIMEOUT);
        operator::cancel_tenant(stepper, tenant, with_notices).await
    }

    pub(super) fn gate(&self) -> Gate {
        Gate::new(self.backend.clone(), self.settings.clone())
    }
}
