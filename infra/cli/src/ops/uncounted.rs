//! Finds out whose the events are that no tenant's counter holds. With `BACKLOG_SHARES=off`, a tenant
//! that has no ceiling has no counter, and only each event's own state names it.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use tidegate_runtime::model::{Tenant, Ticket, Timestamp};
use tidegate_runtime::store::{Scope, Shard};

use super::status::READS_AT_ONCE;
use super::{Deployment, OperationError};

/// The rest are left for the next time.
const MOST_READ: usize = 200;
/// A worker has usually stored an event's state by then.
const TIME_TO_TAKE_IN: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// What has been found out so far. A ticket's tenant never changes, so it is not read again.
#[derive(Default)]
pub struct Uncounted {
    tenants: HashMap<Ticket, Tenant>,
    /// When to look again for each that had no state. Intake may be stuck, and they may be thousands.
    misses: HashMap<Ticket, Timestamp>,
    /// How many still have no known tenant, apart from those that have only just come.
    pub unknown: usize,
}

impl Deployment {
    /// Gives the counters that those events' tenants would have had.
    pub(super) async fn missing_counters(
        &self,
        shards: &[Shard],
        found: &mut Uncounted,
    ) -> Result<Vec<Shard>, OperationError> {
        let holders = |is_wanted: fn(&Scope) -> bool| {
            HashSet::<Ticket>::from_iter(
                shards.iter().filter(|it| is_wanted(&it.scope)).flat_map(|it| it.holders.clone()),
            )
        };
        let uncounted = &holders(|it| *it == Scope::Global) - &holders(Scope::is_a_tenants);
        found.misses.retain(|ticket, _| uncounted.contains(ticket));
        found.tenants.retain(|ticket, _| uncounted.contains(ticket));
        let mut unknown =
            Vec::from_iter(uncounted.into_iter().filter(|it| !found.tenants.contains_key(it)));
        let (now, life) = (self.backend.now(), self.settings.detach_timeout);
        let mut due = Vec::from_iter(unknown.iter().map(|it| (found.misses.get(it).copied(), *it)));
        due.retain(|(at, _)| at.is_none_or(|at| at <= now));
        due.sort();
        due.truncate(MOST_READ);
        found.misses.extend(
            due.iter().map(|(_, it)| (*it, now + (it.age(now, life) / 2).min(LONGEST_PAUSE))),
        );
        let reads = Vec::from_iter(due.iter().map(|(_, it)| self.stored_event(*it)));
        let stored: Vec<_> =
            stream::iter(reads).buffer_unordered(READS_AT_ONCE).try_collect().await?;
        found
            .tenants
            .extend(stored.into_iter().flatten().map(|it| (it.ticket(), it.envelope.event.tenant)));

        unknown.retain(|it| !found.tenants.contains_key(it) && it.age(now, life) > TIME_TO_TAKE_IN);
        found.unknown = unknown.len();
        let counter = |(ticket, tenant): (&Ticket, &Tenant)| {
            let scope = Scope::Tenant(tenant.clone());
            Shard { key: scope.key(0), scope, in_flight: 1, holders: vec![*ticket] }
        };
        Ok(found.tenants.iter().map(counter).collect())
    }
}
