//! Who has the most in flight. A ticket holds a digest of its person, and its event has the id.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use futures::future::try_join_all;
use serde::Serialize;
use tidegate_runtime::model::{PersonTag, Tenant, Ticket};
use tidegate_runtime::ports::Queue;
use tidegate_runtime::store::Schedule;

use super::{Deployment, OperationError, Status, failed};

const MOST_NAMED: usize = 20;
/// The oldest are the likeliest to have been taken in.
const TICKETS_TRIED: usize = 3;

#[derive(Serialize)]
pub struct PersonUse {
    /// None until a worker has taken in one of their events.
    pub person: Option<String>,
    pub tenant: Tenant,
    pub running: usize,
    pub in_flight: usize,
}

impl Deployment {
    /// The busiest first.
    pub(super) async fn people(&self, status: &Status) -> Result<Vec<PersonUse>, OperationError> {
        let mut tenants = BTreeMap::from_iter(status.holders.iter().map(|ticket| (*ticket, None)));
        for it in &status.tenants {
            tenants.extend(it.holders.iter().map(|ticket| (*ticket, Some(&it.tenant))));
        }
        let mut people = BTreeMap::<_, Vec<Ticket>>::new();
        for (ticket, tenant) in tenants.into_iter().filter(|it| it.0.person() != PersonTag::NOBODY)
        {
            people.entry((tenant, ticket.person())).or_default().push(ticket);
        }
        if people.is_empty() {
            return Ok(Vec::new());
        }
        let running = self.running_tickets().await?;
        let count_running = |all: &[Ticket]| all.iter().filter(|it| running.contains(it)).count();
        let mut people = Vec::from_iter(people);
        people.sort_by_cached_key(|(_, tickets)| Reverse((tickets.len(), count_running(tickets))));
        let uses = people.iter().take(MOST_NAMED).map(|((tenant, _), tickets)| {
            self.person_use(*tenant, tickets, count_running(tickets))
        });
        Ok(try_join_all(Vec::from_iter(uses)).await?.into_iter().flatten().collect())
    }

    async fn running_tickets(&self) -> Result<HashSet<Ticket>, OperationError> {
        let pools = Queue::POOLS.map(|pool| Schedule::of(&self.backend, pool, self.deadline()));
        let pools = try_join_all(Vec::from_iter(pools.iter().map(|it| it.pool()))).await;
        let pools = pools.map_err(failed("cannot read the schedule table"))?;
        Ok(pools.iter().flat_map(|pool| &pool.permits).map(|permit| permit.ticket).collect())
    }

    /// `tenant` is None for tickets that no tenant's counter holds.
    async fn person_use(
        &self,
        tenant: Option<&Tenant>,
        tickets: &[Ticket],
        running: usize,
    ) -> Result<Option<PersonUse>, OperationError> {
        let (mut person, mut tenant) = (None, tenant.cloned());
        for ticket in tickets.iter().take(TICKETS_TRIED) {
            if let Some(stored) = self.stored_event(*ticket).await? {
                (person, tenant) =
                    (stored.envelope.event.person, Some(stored.envelope.event.tenant));
                break;
            }
        }
        Ok(tenant.map(|tenant| PersonUse { person, tenant, running, in_flight: tickets.len() }))
    }
}
