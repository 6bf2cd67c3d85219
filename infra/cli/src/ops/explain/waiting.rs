//! What an unfinished event is waiting for now.

use std::fmt;

use tidegate_core::fairness::People;
use tidegate_core::{Brake, Deferral, State};
use tidegate_runtime::model::{Adapter, Admission, EventId, Shape, Tag, Tenant, Terms, Ticket};
use tidegate_runtime::platform::{Retries, profile};
use tidegate_runtime::ports::CallError;
use tidegate_runtime::store::{
    ConversationList, Events, ListEntry, PoolState, Schedule, StoredEvent, Waiter,
};

use super::EventState;
use super::line::{Ahead, ahead_of};
use crate::ops::logs::LogLine;
use crate::ops::{Deployment, OperationError, failed};

pub enum Wait {
    PlatformsRetry,
    /// Its platform never retries.
    Redelivery(Adapter),
    Room,
    ClosedGate,
    App,
    /// With no tenant, the fleet's.
    Pause(Option<Tenant>),
    Recovery,
    Connector,
    /// With its place in the line, if that has been read.
    InLine(Lack, Option<Ahead>),
    BackOff,
    /// With the event just before it, if that has been read.
    Conversation(Option<EventId>),
    Burst(EventId),
    Quiet,
    Worker,
}

/// What keeps an event in its line.
#[derive(Clone, Copy)]
pub enum Lack {
    Worker,
    WorkerAndConnector,
    TenantsCap(u32),
    PersonsCap(u32),
}

impl Wait {
    pub fn while_parked(admission: Admission) -> Self {
        if admission == Admission::Closed { Self::ClosedGate } else { Self::Room }
    }

    /// As far as that can be told with no further read. None once its end is decided.
    pub fn by_its_state(
        event: &StoredEvent,
        terms: &Terms,
        is_all_paused: bool,
        unserved: &[Adapter],
    ) -> Option<Self> {
        let tenant = &event.envelope.event.tenant;
        Some(match (&event.life.state, event.pool()) {
            (State::Ending(_) | State::Ended(_), _) => return None,
            (State::Running(_), _) => Self::App,
            (_, Some(_)) if terms.is_paused => {
                Self::Pause((!is_all_paused).then(|| tenant.clone()))
            }
            (State::Queued, _) => Self::Conversation(None),
            (State::Deferred { why: Deferral::Quiet, .. }, _) => Self::Quiet,
            (State::Deferred { why: Deferral::BackOff, .. }, _) => Self::BackOff,
            (State::Deferred { why: Deferral::AppInTrouble | Deferral::HandedBack, .. }, _) => {
                Self::Recovery
            }
            _ if unserved.contains(&tenant.adapter()) => Self::Connector,
            (State::Ready(_), Some(_)) => Self::InLine(Lack::Worker, None),
            _ => Self::Worker,
        })
    }
}

impl Deployment {
    pub(super) async fn waiting_for(
        &self,
        event: &EventId,
        state: &EventState,
        lines: &[LogLine],
    ) -> Result<Option<Wait>, OperationError> {
        let is_retried = lines.iter().all(|it| it.shape.is_none_or(|it| it == Shape::Event));
        Ok(match (state, event.tenant()) {
            (EventState::Rejected, Some(tenant))
                if profile(tenant.adapter()).retries == Retries::Never =>
            {
                Some(Wait::Redelivery(tenant.adapter()))
            }
            (EventState::Rejected, _) => is_retried.then_some(Wait::PlatformsRetry),
            (EventState::Parked, _) => {
                Some(Wait::while_parked(self.fleet_limits().await?.admission))
            }
            (EventState::Admitted { .. }, _) => Some(Wait::Worker),
            (EventState::Stored(event), Some(tenant)) => self.wait_of(event, &tenant).await?,
            _ => None,
        })
    }

    pub(in crate::ops) async fn stored_event(
        &self,
        ticket: Ticket,
    ) -> Result<Option<StoredEvent>, OperationError> {
        Events::of(&self.backend, self.deadline())
            .load(ticket)
            .await
            .map_err(failed("cannot read the event's state"))
    }

    async fn wait_of(
        &self,
        event: &StoredEvent,
        tenant: &Tenant,
    ) -> Result<Option<Wait>, OperationError> {
        let limits = self.fleet_limits().await?;
        let terms = limits.terms(tenant, &self.stored_rule(tenant, &limits).await?);
        let unserved = self.connections().await?.unserved;
        let wait = Wait::by_its_state(event, &terms, limits.is_paused, &unserved);
        Ok(match (wait, event.life.place().zip(event.pool())) {
            (Some(Wait::Conversation(_)), _) => Some(self.in_its_conversation(event).await?),
            (Some(Wait::InLine(..)), Some((place, pool))) => {
                let schedule = Schedule::of(&self.backend, pool, self.deadline());
                let waiter = Waiter { ticket: event.ticket(), place };
                let wait = self.with_its_place(event, &terms, schedule, waiter).await;
                Some(wait.map_err(failed("cannot read the schedule table"))?)
            }
            (wait, _) => wait,
        })
    }

    async fn with_its_place(
        &self,
        event: &StoredEvent,
        terms: &Terms,
        schedule: Schedule<'_>,
        waiter: Waiter,
    ) -> Result<Wait, CallError> {
        let tenant = &event.envelope.event.tenant;
        let (pool, standing) = futures::try_join!(schedule.pool(), schedule.standing(tenant))?;
        Ok(match self.wait_in_line(event, terms, &pool, Some(&standing.brake)) {
            Wait::InLine(lack, _) => {
                let people = self.people_running(standing.tag, terms, &pool);
                Wait::InLine(lack, Some(ahead_of(waiter, schedule, tenant, &people).await?))
            }
            wait => wait,
        })
    }

    /// For an event that is in its tenant's line.
    pub(in crate::ops) fn wait_in_line(
        &self,
        event: &StoredEvent,
        terms: &Terms,
        pool: &PoolState,
        own_brake: Option<&Brake>,
    ) -> Wait {
        let tenant = &event.envelope.event.tenant;
        let is_in_an_outage =
            pool.brake_of(tenant).is_outage() || own_brake.is_some_and(Brake::is_outage);
        let tag = Tag::of(&tenant.to_string());
        let may_start = self.people_running(tag, terms, pool).may_start(event.ticket().person());
        let lack = match (terms.person_cap, terms.cap) {
            _ if is_in_an_outage => return Wait::Recovery,
            (Some(cap), _) if !may_start => Lack::PersonsCap(cap),
            (_, Some(cap)) if pool.running_for(tag) >= cap => Lack::TenantsCap(cap),
            _ if self.settings.platform(tenant.adapter()).targets_connectors() => {
                Lack::WorkerAndConnector
            }
            _ => Lack::Worker,
        };
        Wait::InLine(lack, None)
    }

    fn people_running(&self, tenant: Tag, terms: &Terms, pool: &PoolState) -> People {
        People {
            running: pool.running_by_person(tenant, self.backend.now()),
            cap: terms.person_cap,
        }
    }

    async fn in_its_conversation(&self, event: &StoredEvent) -> Result<Wait, OperationError> {
        let list = ConversationList::of(&self.backend, &event.envelope.event, self.deadline());
        let Some((list, own)) = list.zip(ListEntry::of(event)) else { return Ok(Wait::Worker) };
        let mut ahead = list.all().await.map_err(failed("cannot read the schedule table"))?;
        ahead.retain(|entry| *entry < own);
        let (Some(first), Some(last)) = (ahead.first(), ahead.last()) else {
            return Ok(Wait::Worker);
        };
        Ok(
            match futures::try_join!(
                self.stored_event(first.ticket),
                self.stored_event(last.ticket)
            )? {
                (Some(first), _) if first.life.members.contains(&own.ticket) => {
                    Wait::Burst(first.envelope.event.id)
                }
                (_, Some(last)) => Wait::Conversation(Some(last.envelope.event.id)),
                (_, None) => Wait::Worker,
            },
        )
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PlatformsRetry => f.write_str("the platform's next retry, if it has one left"),
            Self::Redelivery(platform) => {
                write!(f, "a redelivery: run `tidegate redeliver {platform}`")
            }
            Self::Room => {
                f.write_str("room under the limits, which the sweeper looks for each minute")
            }
            Self::ClosedGate => f.write_str("the gate to be opened: run `tidegate open`"),
            Self::App => f.write_str("the app to finish"),
            Self::Pause(None) => f.write_str("the pause to end: run `tidegate resume`"),
            Self::Pause(Some(tenant)) => {
                write!(f, "its tenant's pause to end: run `tidegate resume {tenant}`")
            }
            Self::Recovery => f.write_str("the app to recover from an outage"),
            Self::InLine(lack, None) => lack.fmt(f),
            Self::InLine(lack @ Lack::PersonsCap(_), Some(ahead)) => {
                write!(f, "{lack}, with {ahead} of theirs ahead of it")
            }
            Self::InLine(lack, Some(ahead)) => {
                write!(f, "{lack}, with {ahead} ahead of it in its line")
            }
            Self::Connector => {
                f.write_str("a connector whose app is up, which `tidegate status` lists")
            }
            Self::BackOff => f.write_str("its back-off to end"),
            Self::Conversation(None) => f.write_str("an earlier event of its conversation"),
            Self::Conversation(Some(event)) => {
                write!(f, "an earlier event of its conversation: {event}")
            }
            Self::Burst(event) => write!(f, "the run that has it in its burst: {event}"),
            Self::Quiet => f.write_str("its conversation to go quiet"),
            Self::Worker => f.write_str("a free worker"),
        }
    }
}

impl fmt::Display for Lack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Worker => f.write_str("a free worker"),
            Self::WorkerAndConnector => f.write_str("a free worker and a connector with room"),
            Self::TenantsCap(cap) => {
                write!(f, "its tenant to have fewer than its cap of {cap} running")
            }
            Self::PersonsCap(cap) => {
                write!(f, "its person to have fewer than their cap of {cap} running")
            }
        }
    }
}
