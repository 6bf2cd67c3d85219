//! Finds the tickets that hold slots with no event behind them, as when an ingress dies between
//! taking a slot and sending its message.
//!
//! The message may instead be on a queue that no worker is reading. So the ticket is first marked
//! as forfeit, and a worker that does get its message parks the event, or dead-letters it.

use std::collections::{BTreeSet, HashSet};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};

use super::CALLS_AT_ONCE;
use crate::model::{Ticket, Timestamp};
use crate::ports::{Backend, CallError, Queue};
use crate::store::{Events, Schedule};

/// Intake takes under a second, so after this, it is not merely slow.
const TIME_TO_BE_TAKEN_IN: Duration = Duration::from_secs(15 * 60);

#[derive(Default)]
pub(super) struct Orphans {
    /// So that an event which waits for hours is not read again by every sweep.
    taken_in: Mutex<HashSet<Ticket>>,
}

impl Orphans {
    /// Gives those of `holders` whose slots may now go back.
    pub async fn forfeit(
        &self,
        backend: &Backend,
        mut holders: BTreeSet<Ticket>,
        expiry_grace: Duration,
        deadline: Timestamp,
    ) -> Result<HashSet<Ticket>, CallError> {
        let (events, now) = (Events::of(backend, deadline), backend.now());
        let taken_in = || self.taken_in.lock().unwrap_or_else(PoisonError::into_inner);
        taken_in().retain(|ticket| holders.remove(ticket));
        holders.retain(|it| {
            now > it.deadline() + expiry_grace
                || it.issued_at().is_some_and(|time| now > time + TIME_TO_BE_TAKEN_IN)
        });
        if !holders.is_empty() && has_inherited_runs(backend, deadline).await? {
            holders.retain(|it| it.deadline() + expiry_grace < now);
        }
        let check = async |ticket: Ticket| {
            if events.load(ticket).await?.is_none() && events.forfeit(ticket).await? {
                return Ok(Some(ticket));
            }
            taken_in().insert(ticket);
            Ok::<_, CallError>(None)
        };
        let checks = Vec::from_iter(holders.into_iter().map(check));
        let found: Vec<_> =
            stream::iter(checks).buffer_unordered(CALLS_AT_ONCE).try_collect().await?;
        Ok(found.into_iter().flatten().collect())
    }
}

/// A run that release 0.1 began keeps its conversation's later messages on their queue until it ends.
async fn has_inherited_runs(backend: &Backend, deadline: Timestamp) -> Result<bool, CallError> {
    for pool in Queue::POOLS {
        if Schedule::of(backend, pool, deadline).pool().await?.inherited.runners().count() > 0 {
            return Ok(true);
        }
    }
    Ok(false)
}
