//! What an unfinished event is waiting for now.

use std::fmt;

use tidegate_runtime::model::{Admission, EventId, Shape, Strategy, Tag, Tenant, Terms, Ticket};
use tidegate_runtime::ports::Queue;
use tidegate_runtime::scheduler::Scheduler;
use tidegate_runtime::store::{Record, Schedule};

use super::EventState;
use crate::ops::logs::{Effort, LogLine, Pattern};
use crate::ops::{Deployment, OperationError, failed};

/// About 100 read units' worth.
const PLACES_SEARCHED: usize = 500;
/// Of the conversation's earlier events, the newest. A burst has no more.
const EARLIER_EVENTS_READ: usize = 20;

pub enum Wait {
    PlatformsRetry,
    Room,
    ClosedGate,
    App,
    /// With no tenant, the fleet's.
    Pause(Option<Tenant>),
    Recovery,
    Permit {
        ahead: usize,
        cap: Option<u32>,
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
        record: &Record,
        lines: &[LogLine],
    ) -> Result<Option<Wait>, OperationError> {
        let is_retried = lines.iter().all(|it| it.shape.is_none_or(|it| it == Shape::Event));
        Ok(match (state, event.tenant()) {
            (EventState::Rejected, _) => is_retried.then_some(Wait::PlatformsRetry),
            (EventState::Leased { .. }, _) => Some(Wait::App),
            (EventState::Parked, _) => {
                let limits = self.fleet_limits().await?;
                Some(if limits.admission == Admission::Closed {
                    Wait::ClosedGate
                } else {
                    Wait::Room
                })
            }
            (
                EventState::Queued { ticket, .. } | EventState::AwaitingRetry(ticket),
                Some(tenant),
            ) => Some(match self.held_back(&tenant, *ticket).await? {
                Some(wait) => wait,
                None if record.owner == Some(*ticket) => Wait::BackOff,
                None => self.on_the_queue(*ticket, lines).await?,
            }),
            _ => None,
        })
    }

    /// By an operator, or by the scheduler.
    async fn held_back(
        &self,
        tenant: &Tenant,
        ticket: Ticket,
    ) -> Result<Option<Wait>, OperationError> {
        let limits = self.fleet_limits().await?;
        let terms = limits.terms(tenant, &self.stored_rule(tenant, &limits).await?);
        if terms.is_paused {
            return Ok(Some(Wait::Pause((!limits.is_paused).then(|| tenant.clone()))));
        }
        let Some(activities) = self.activities().await? else { return Ok(None) };
        let [fleet, own] = [None, Some(Tag::of_tenant(tenant))]
            .map(|it| activities.get(&it).copied().unwrap_or_default());
        if fleet.held || own.held {
            return Ok(Some(Wait::Recovery));
        }
        let cap = terms.cap.filter(|cap| own.running >= u64::from(*cap));
        let place = self.place_in_line(tenant, terms, limits.workers, ticket).await?;
        Ok(place.map(|ahead| Wait::Permit { ahead, cap }))
    }

    async fn place_in_line(
        &self,
        tenant: &Tenant,
        terms: Terms,
        workers: u32,
        ticket: Ticket,
    ) -> Result<Option<usize>, OperationError> {
        for pool in Queue::POOLS {
            let schedule = Schedule::of(&self.backend, pool, self.deadline());
            let scheduler = Scheduler { schedule, workers, is_fair: self.settings.is_fair() };
            let line = schedule.line(scheduler.line_of(tenant, terms).0, PLACES_SEARCHED).await;
            let line = line.map_err(failed("cannot read the schedule table"))?;
            if let place @ Some(_) = line.iter().position(|it| it.place.is_of(ticket)) {
                return Ok(place);
            }
        }
        Ok(None)
    }

    async fn on_the_queue(
        &self,
        ticket: Ticket,
        lines: &[LogLine],
    ) -> Result<Wait, OperationError> {
        let is_in_order =
            |line: &LogLine| line.is_admission() && line.shape.is_none_or(|it| it == Shape::Event);
        let admission = lines.iter().find(|it| it.ticket == Some(ticket) && is_in_order(it));
        let Some((at, conversation)) =
            admission.and_then(|it| Some((it.at, it.conversation.as_ref()?)))
        else {
            return Ok(Wait::Worker);
        };
        let settings = &self.settings;
        if settings.strategy.waits_for_quiet()
            && self.backend.now() < at + settings.debounce_interval
        {
            return Ok(Wait::Quiet);
        }
        let mut ahead = None;
        if settings.strategy != Strategy::Concurrent {
            let pattern = Pattern::default().any_of([("conversation", conversation.as_str())]);
            let before =
                self.read_logs(&pattern, at - settings.detach_timeout..=at, Effort::GLANCE, |_| {
                    false
                });
            let before = before.await.unwrap_or_default().lines;
            let earlier = before.iter().rev().filter(|it| {
                is_in_order(it)
                    && it.conversation.as_ref() == Some(conversation)
                    && it.ticket < Some(ticket)
            });
            for event in
                Vec::from_iter(earlier.filter_map(|it| it.event.clone()).take(EARLIER_EVENTS_READ))
            {
                let record = self.record_of(&event).await?.unwrap_or_default();
                match record.outcome {
                    None if record.members.contains(&ticket) => return Ok(Wait::Burst(event)),
                    None => _ = ahead.get_or_insert(event),
                    Some(_) => {}
                }
            }
        }
        Ok(ahead.map_or(Wait::Worker, Wait::Conversation))
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PlatformsRetry => f.write_str("the platform's next retry, if it has one left"),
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
            Self::BackOff => f.write_str("its back-off to end"),
            Self::Conversation(event) => write!(f, "an earlier event of its conversation: {event}"),
            Self::Burst(event) => write!(f, "the run that has it in its burst: {event}"),
            Self::Quiet => f.write_str("its conversation to go quiet"),
            Self::Worker => f.write_str("a free worker"),
        }
    }
}
