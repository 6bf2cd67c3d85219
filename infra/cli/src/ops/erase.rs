//! Erasing a tenant that has been blocked, and whose work has been cancelled.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::Serialize;
use tidegate_runtime::model::Tenant;
use tidegate_runtime::operator::{self, Erased};
use tidegate_runtime::ports::CallError;
use tidegate_runtime::stepper::Stepper;
use tokio::time::Instant;

use super::{Deployment, OperationError, failed};

/// It scans two tables, of any size. Each call has a few seconds of its own.
const ERASE_TIMEOUT: Duration = Duration::from_secs(24 * 3600);
/// For one look at all of the counters.
const LOOK_TIMEOUT: Duration = Duration::from_secs(60);
const TIME_BETWEEN_LOOKS: Duration = Duration::from_secs(1);

#[derive(Serialize)]
pub struct Erasure {
    pub erased: Erased,
    /// The events that had not ended when the wait did. Their text is still stored.
    pub in_flight: usize,
    /// Anyone's messages that are on SQS's dead-letter queue, and could not be collected.
    #[serde(skip)]
    pub not_seen: u64,
}

impl Deployment {
    /// `on_look` is told how many events are still in flight, for as long as it waits for them.
    pub async fn erase(
        &self,
        tenant: &Tenant,
        wait: Duration,
        on_look: impl Fn(usize),
    ) -> Result<Erasure, OperationError> {
        let what = || format!("{tenant} is blocked, but not wholly erased; run it again");
        let in_flight = self.drain(tenant, wait, on_look).await.map_err(failed(what()))?;
        let not_seen = self.collect_dead_letters(|| false).await?;
        let gate = self.gate();
        let stepper = Stepper::new(&gate, self.backend.now() + ERASE_TIMEOUT);
        let erased = operator::erase(stepper, tenant).await.map_err(failed(what()))?;
        Ok(Erasure { erased, in_flight, not_seen })
    }

    async fn drain(
        &self,
        tenant: &Tenant,
        wait: Duration,
        on_look: impl Fn(usize),
    ) -> Result<usize, CallError> {
        let (gate, started, mut known) = (self.gate(), Instant::now(), None::<BTreeSet<_>>);
        loop {
            let stepper = Stepper::new(&gate, self.backend.now() + LOOK_TIMEOUT);
            let tickets = operator::tickets_of(stepper, tenant, true).await?;
            on_look(tickets.len());
            if tickets.is_empty() || started.elapsed() >= wait {
                return Ok(tickets.len());
            }
            // An event that ends can leave a notice, which passes the block.
            if known.is_some_and(|known| !tickets.is_subset(&known)) {
                self.cancel_work(tenant, true).await?;
            }
            known = Some(tickets);
            tokio::time::sleep(TIME_BETWEEN_LOOKS).await;
        }
    }
}
