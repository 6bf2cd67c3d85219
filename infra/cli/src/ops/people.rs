//! Who has the most in flight. A ticket holds a digest of its person, and its event has the id.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use serde::Serialize;
use tidegate_runtime::model::{PersonTag, Tenant, Ticket};

use super::status::running_tickets;
use super::{Deployment, OperationError, Status};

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

impl Status {
    /// Those of a tenant's who have anything in flight.
    pub fn count_people(&self, tenant: &Tenant) -> usize {
        let people =
            self.use_of(tenant).into_iter().flat_map(|it| &it.holders).map(|it| it.person());
        BTreeSet::from_iter(people.filter(|it| *it != PersonTag::NOBODY)).len()
    }
}

impl Deployment {
    /// The busiest first, of these tenants, or with none, of all.
    pub async fn people(
        &self,
        status: &Status,
        of: &[Tenant],
    ) -> Result<Vec<PersonUse>, OperationError> {
        let tenants = status.tickets(of);
        let mut people = BTreeMap::<_, Vec<Ticket>>::new();
        for (ticket, tenant) in tenants.into_iter().filter(|it| it.0.person() != PersonTag::NOBODY)
        {
            people.entry((tenant, ticket.person())).or_default().push(ticket);
        }
        let running = running_tickets(&status.pools);
        let count_running = |all: &[Ticket]| all.iter().filter(|it| running.contains(it)).count();
        let mut people = Vec::from_iter(people);
        people.sort_by_cached_key(|(_, tickets)| Reverse((tickets.len(), count_running(tickets))));
        let uses = people.iter().take(MOST_NAMED).map(|((tenant, _), tickets)| {
            self.person_use(*tenant, tickets, count_running(tickets))
        });
        Ok(try_join_all(Vec::from_iter(uses)).await?.into_iter().flatten().collect())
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
