//! The events that are running and waiting now. The counters and the permits say which they are,
//! and only those that are to be shown have their states read.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use futures::future::try_join_all;
use serde::Serialize;
use tidegate_core::{Run, State};
use tidegate_runtime::admission::can_be_cancelled;
use tidegate_runtime::model::{Adapter, Envelope, EventId, Rule, Tenant, Ticket, Timestamp};
use tidegate_runtime::store::StoredEvent;

use super::explain::Wait;
use super::{Assignments, Deployment, OperationError, Status};

/// Each ticket has its tenant, unless no tenant's counter holds it. Those that have run or waited the longest are first.
pub struct Work<'a> {
    pub running: Vec<(Ticket, Option<&'a Tenant>)>,
    pub waiting: Vec<(Ticket, Option<&'a Tenant>)>,
}

/// It holds no message text.
#[derive(Serialize)]
pub struct WorkRow {
    pub ticket: Ticket,
    pub tenant: Option<Tenant>,
    /// This and what follows are unknown until a worker has taken it in.
    pub event: Option<EventId>,
    pub person: Option<String>,
    pub kind: Option<String>,
    /// When its run began, or if it is not running, when it was admitted.
    pub since: Timestamp,
    /// When its run is out of time, or if it is not running, when it expires.
    pub until: Option<Timestamp>,
    /// When its run is taken for lost, unless the app is heard from. None if it sends no heartbeats.
    pub lease_ends: Option<Timestamp>,
    pub attempt: u32,
    pub waiting_for: String,
    pub last_error: Option<String>,
    pub is_cancelled: bool,
    pub can_be_cancelled: bool,
}

impl Status {
    /// What is in flight for these tenants, or with none, for all.
    pub(super) fn tickets(&self, of: &[Tenant]) -> BTreeMap<Ticket, Option<&Tenant>> {
        let (unnamed, uses) = if of.is_empty() {
            (self.holders.clone(), Vec::from_iter(&self.tenants))
        } else {
            (Vec::new(), of.iter().filter_map(|it| self.use_of(it)).collect())
        };
        let named = uses
            .into_iter()
            .flat_map(|it| it.holders.iter().map(|ticket| (*ticket, Some(&it.tenant))));
        unnamed.into_iter().map(|it| (it, None)).chain(named).collect()
    }

    pub fn running_at(&self, target: Adapter) -> usize {
        self.pools.iter().map(|it| it.state.permits_at(target).count()).sum()
    }
}

impl Deployment {
    /// That of these tenants, or with none, of all.
    pub fn work<'a>(&self, status: &'a Status, of: &[Tenant]) -> Work<'a> {
        let mut tickets = Vec::from_iter(status.tickets(of));
        tickets
            .sort_by_key(|(it, _)| Reverse(it.age(status.read_at, self.settings.detach_timeout)));
        let permits = status.pools.iter().flat_map(|it| &it.state.permits);
        let granted = BTreeMap::from_iter(permits.map(|it| (it.ticket, it.granted_at())));
        let (mut running, waiting): (Vec<_>, _) =
            tickets.into_iter().partition(|(it, _)| granted.contains_key(it));
        running.sort_by_key(|(it, _)| granted[it]);
        Work { running, waiting }
    }

    /// It leaves out those that have ended since `status` was read. No connector can take the runs of
    /// the platforms that are `unserved`.
    pub async fn describe_work(
        &self,
        tickets: &[(Ticket, Option<&Tenant>)],
        status: &Status,
        assignments: &Assignments,
        unserved: &[Adapter],
    ) -> Result<Vec<WorkRow>, OperationError> {
        let reads = Vec::from_iter(tickets.iter().map(|(ticket, _)| self.stored_event(*ticket)));
        let row =
            |((ticket, tenant), stored): (&(Ticket, Option<&Tenant>), Option<StoredEvent>)| {
                let Some(stored) = stored else { return Some(self.not_taken_in(*ticket, *tenant)) };
                let rule = assignments.rule_of(&stored.envelope.event.tenant);
                self.taken_in(stored, &rule, status, unserved)
            };
        Ok(tickets.iter().zip(try_join_all(reads).await?).filter_map(row).collect())
    }

    pub fn describe_parked(&self, envelope: &Envelope<()>, status: &Status) -> WorkRow {
        WorkRow {
            event: Some(envelope.event.id.clone()),
            person: envelope.event.person.clone(),
            kind: Some(envelope.event.kind.clone()),
            since: envelope.admitted_at,
            until: None,
            waiting_for: Wait::while_parked(status.admission).to_string(),
            ..self.not_taken_in(envelope.ticket, Some(&envelope.event.tenant))
        }
    }

    fn not_taken_in(&self, ticket: Ticket, tenant: Option<&Tenant>) -> WorkRow {
        let (now, life) = (self.backend.now(), self.settings.detach_timeout);
        WorkRow {
            ticket,
            tenant: tenant.cloned(),
            event: None,
            person: None,
            kind: None,
            since: now - ticket.age(now, life),
            until: Some(ticket.deadline() - self.settings.minimum_run_time(life)),
            lease_ends: None,
            attempt: 1,
            waiting_for: "a worker to take it from its queue".into(),
            last_error: None,
            is_cancelled: false,
            can_be_cancelled: true,
        }
    }

    fn taken_in(
        &self,
        stored: StoredEvent,
        rule: &Rule,
        status: &Status,
        unserved: &[Adapter],
    ) -> Option<WorkRow> {
        let (envelope, life) = (&stored.envelope, &stored.life);
        let tenant = &envelope.event.tenant;
        let terms = status.limits.terms(tenant, rule);
        let mut wait = Wait::by_its_state(&stored, &terms, status.paused, unserved)?;
        let pool = status.pools.iter().find(|it| Some(it.queue) == stored.pool());
        if let (Wait::InLine(_, None), Some(pool)) = (&wait, pool) {
            wait = self.wait_in_line(&stored, &terms, &pool.state, pool.own_brake_of(tenant));
        }
        let (since, until) = match &life.state {
            State::Running(run) => (run.started_at, run.deadline),
            _ => (envelope.admitted_at, self.settings.latest_start(envelope)),
        };
        Some(WorkRow {
            ticket: envelope.ticket,
            tenant: Some(tenant.clone()),
            event: Some(envelope.event.id.clone()),
            person: envelope.event.person.clone(),
            kind: Some(envelope.event.kind.clone()),
            since,
            until: Some(until),
            lease_ends: life.run().filter(|it| it.has_had_a_heartbeat()).map(Run::lease_ends),
            attempt: life.attempt(),
            waiting_for: wait.to_string(),
            last_error: life.last_error.clone(),
            is_cancelled: stored.is_cancelled,
            can_be_cancelled: can_be_cancelled(&envelope.event),
        })
    }
}
