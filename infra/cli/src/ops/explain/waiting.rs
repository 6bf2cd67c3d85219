//! What an unfinished event is waiting for now.

use std::fmt;

use tidegate_core::fairness::People;
use tidegate_core::{Deferral, State};
use tidegate_runtime::model::{Adapter, Admission, EventId, Shape, Tenant, Terms, Ticket};
use tidegate_runtime::platform::{Retries, profile};
use tidegate_runtime::ports::CallError;
use tidegate_runtime::store::{ConversationList, Events, ListEntry, Schedule, StoredEvent, Waiter};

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
    /// At a connector, or among the workers.
    RoomToRun(Ahead),
    Permit {
        ahead: Ahead,
        cap: Option<u32>,
    },
    PersonsCap {
        ahead: Ahead,
        cap: u32,
    },
    BackOff,
    Conversation(EventId),
    Burst(EventId),
    Quiet,
    Worker,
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
                let limits = self.fleet_limits().await?;
                Some(if limits.admission == Admission::Closed {
                    Wait::ClosedGate
                } else {
                    Wait::Room
                })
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
        let has_no_connector = self.connections().await?.unserved.contains(&tenant.adapter());
        Ok(Some(match (&event.life.state, event.pool()) {
            (State::Ending(_) | State::Ended(_), _) => return Ok(None),
            (State::Running(_), _) => Wait::App,
            (_, Some(_)) if terms.is_paused => {
                Wait::Pause((!limits.is_paused).then(|| tenant.clone()))
            }
            (State::Queued, _) => self.in_its_conversation(event).await?,
            (State::Deferred { why: Deferral::Quiet, .. }, _) => Wait::Quiet,
            (State::Deferred { why: Deferral::BackOff, .. }, _) => Wait::BackOff,
            (State::Deferred { why: Deferral::AppInTrouble | Deferral::HandedBack, .. }, _) => {
                Wait::Recovery
            }
            _ if has_no_connector => Wait::Connector,
            (State::Ready(place), Some(pool)) => {
                let waiter = Waiter { ticket: event.ticket(), place: *place };
                let in_line = self.in_its_line(
                    Schedule::of(&self.backend, pool, self.deadline()),
                    tenant,
                    terms,
                    waiter,
                );
                in_line.await.map_err(failed("cannot read the schedule table"))?
            }
            _ => Wait::Worker,
        }))
    }

    async fn in_its_line(
        &self,
        schedule: Schedule<'_>,
        tenant: &Tenant,
        terms: Terms,
        waiter: Waiter,
    ) -> Result<Wait, CallError> {
        let (pool, standing) = futures::try_join!(schedule.pool(), schedule.standing(tenant))?;
        if [pool.brake_of(tenant), &standing.brake].iter().any(|brake| brake.is_outage()) {
            return Ok(Wait::Recovery);
        }
        let cap = terms.cap.filter(|cap| pool.running_for(standing.tag) >= *cap);
        let people = People {
            running: pool.running_by_person(standing.tag, self.backend.now()),
            cap: terms.person_cap,
        };
        let ahead = ahead_of(waiter, schedule, tenant, &people).await?;
        Ok(match people.cap.filter(|_| !people.may_start(waiter.person())) {
            Some(cap) => Wait::PersonsCap { ahead, cap },
            None if cap.is_none()
                && self.settings.platform(tenant.adapter()).targets_connectors() =>
            {
                Wait::RoomToRun(ahead)
            }
            None => Wait::Permit { ahead, cap },
        })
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
                (_, Some(last)) => Wait::Conversation(last.envelope.event.id),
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
            Self::Permit { ahead, cap: None } => {
                write!(f, "a free worker, with {ahead} ahead of it in its line")
            }
            Self::Permit { ahead, cap: Some(cap) } => write!(
                f,
                "its tenant to have fewer than its cap of {cap} running, with {ahead} ahead of it in its line"
            ),
            Self::PersonsCap { ahead, cap } => write!(
                f,
                "its person to have fewer than their cap of {cap} running, with {ahead} of theirs ahead of it"
            ),
            Self::Connector => {
                f.write_str("a connector whose app is up, which `tidegate status` lists")
            }
            Self::RoomToRun(ahead) => write!(
                f,
                "a free worker and a connector with room, with {ahead} ahead of it in its line"
            ),
            Self::BackOff => f.write_str("its back-off to end"),
            Self::Conversation(event) => write!(f, "an earlier event of its conversation: {event}"),
            Self::Burst(event) => write!(f, "the run that has it in its burst: {event}"),
            Self::Quiet => f.write_str("its conversation to go quiet"),
            Self::Worker => f.write_str("a free worker"),
        }
    }
}
