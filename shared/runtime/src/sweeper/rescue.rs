//! The backstop for faults. It finds the events that nothing else will move on, and the permits that
//! no event holds. With no faults there are none.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use tidegate_core::conversation::entries_needed;
use tidegate_core::{Permit, State};

use super::CALLS_AT_ONCE;
use crate::model::{Strategy, Tag, Ticket};
use crate::ports::{CallError, Queue};
use crate::scheduler::{Scheduler, TIME_TO_GRANT};
use crate::stepper::Stepper;
use crate::store::{Connectors, ConversationList, ListEntry, Step, StoredEvent, Waiter};
use crate::telemetry;

/// A larger backlog is checked a part at a time, so that a sweep's cost has a bound.
const EVENTS_IN_A_SWEEP: usize = 1000;
/// An event looks stranded while the step that moves it on is on its way, so it is looked at again
/// after this. It is longer than workers can go by old limits.
const SECOND_LOOK_AFTER: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub(super) struct Rescuer<'a>(pub Stepper<'a>);

#[derive(Default)]
pub(super) struct Rescues {
    pub count: u64,
    /// Tickets that have ended, and were seen holding slots.
    pub ended: Vec<Ticket>,
    /// Of the events that were looked at.
    pub longest_in_line: Duration,
    pub without_a_connector: u64,
}

impl Rescuer<'_> {
    /// `holders` are the tickets that hold slots.
    pub async fn rescue(self, holders: BTreeSet<Ticket>) -> Result<Rescues, CallError> {
        let mut rescues = Rescues::default();
        let parts = holders.len().div_ceil(EVENTS_IN_A_SWEEP).next_power_of_two() as u64;
        let part = self.0.now().seconds() / 60 % parts;
        let mut tickets = holders;
        tickets.retain(|it| Tag::of(&it.to_string()).bits() % parts == part);
        for scheduler in Queue::POOLS.map(|pool| Scheduler::of(self.0, pool)) {
            let permits = scheduler.schedule().pool().await?.permits;
            // Whatever its part, since an offer that was lost keeps a permit from the rest.
            tickets.extend(permits.iter().map(|permit| permit.ticket));
            let checks =
                Vec::from_iter(permits.iter().map(|permit| self.check_permit(scheduler, *permit)));
            let strays: Vec<_> =
                stream::iter(checks).buffer_unordered(CALLS_AT_ONCE).try_collect().await?;
            rescues.count += strays.into_iter().filter(|is_stray| *is_stray).count() as u64;
        }

        let checked = self.check_all(tickets).await?;
        for (event, _) in &checked {
            rescues.ended.extend(event.life.has_ended().then(|| event.ticket()));
            let in_line = event.life.place().map(|_| self.0.now().since(event.life.since));
            rescues.longest_in_line = rescues.longest_in_line.max(in_line.unwrap_or_default());
        }
        rescues.without_a_connector =
            self.look_at_connectors(checked.iter().map(|(event, _)| event)).await?;
        // An offer may only be slow, behind a poller that is still ramping up, so this is no rescue.
        let unclaimed = checked
            .iter()
            .map(|(event, _)| event)
            .filter(|it| it.life.state == State::Starting && it.life.has_lingered(self.0.now()));
        let offers = Vec::from_iter(unclaimed.map(|it| self.0.send(Step::Start(it.ticket()))));
        stream::iter(offers).buffer_unordered(CALLS_AT_ONCE).try_collect::<()>().await?;

        let suspects = Vec::from_iter(checked.into_iter().filter(|(_, lack)| lack.is_some()));
        if suspects.is_empty() {
            return Ok(rescues);
        }
        self.0.backend().clock.sleep(SECOND_LOOK_AFTER).await;
        let again =
            self.check_all(suspects.iter().map(|(event, _)| event.ticket()).collect()).await?;
        for (event, lack) in again {
            let is_as_before =
                suspects.iter().any(|(before, why)| before.is_same_version(&event) && *why == lack);
            if let Some(what) = lack.filter(|_| is_as_before) {
                self.0.send(Step::Look(event.ticket())).await?;
                telemetry::rescued(event.ticket(), what);
                rescues.count += 1;
            }
        }
        Ok(rescues)
    }

    /// Gives how many of the events could start, if only their platform had a connector.
    async fn look_at_connectors(
        self,
        events: impl Iterator<Item = &StoredEvent>,
    ) -> Result<u64, CallError> {
        let (settings, now) = (&self.0.gate.settings, self.0.now());
        if !settings.has_connectors() {
            return Ok(0);
        }
        let connectors = Connectors::of(self.0.backend(), self.0.call_deadline());
        let all = connectors.all().await?;
        connectors.forget_the_gone(&all).await?;
        let waits_for_one = |event: &&StoredEvent| {
            let platform = event.envelope.event.tenant.adapter();
            matches!(event.life.state, State::Ready(_) | State::Starting)
                && settings.is_for_a_connector(&event.envelope.event)
                && !all.iter().any(|it| it.serves(platform, now))
        };
        Ok(events.filter(waits_for_one).count() as u64)
    }

    /// Each event, with what it lacks if it looks stranded.
    async fn check_all(
        self,
        mut tickets: BTreeSet<Ticket>,
    ) -> Result<Vec<(StoredEvent, Option<&'static str>)>, CallError> {
        let mut next = Vec::new();
        for pool in Queue::POOLS {
            next.extend(Scheduler::of(self.0, pool).next_to_start().await?);
        }
        tickets.extend(&next);
        let check = async |ticket: Ticket| {
            let Some(event) = self.0.load(ticket).await? else { return Ok(None) };
            let lack = self.lack_of(&event).await?;
            let is_next = next.contains(&ticket) && event.life.place().is_some();
            Ok::<_, CallError>(Some((event, lack.or(is_next.then_some("a permit that is free")))))
        };
        let checks = Vec::from_iter(tickets.into_iter().map(check));
        let found: Vec<_> = stream::iter(checks).buffered(CALLS_AT_ONCE).try_collect().await?;
        Ok(found.into_iter().flatten().collect())
    }

    async fn lack_of(self, event: &StoredEvent) -> Result<Option<&'static str>, CallError> {
        let (life, now) = (&event.life, self.0.now());
        Ok(match (&life.state, event.pool()) {
            _ if life.is_overdue(now) => Some("its next step"),
            _ if !life.has_lingered(now) => None,
            (State::Queued, _) => (!self.waits_for_another(event).await?).then_some("its turn"),
            (State::Ready(place), Some(pool)) => {
                let (schedule, waiter) = (
                    Scheduler::of(self.0, pool).schedule(),
                    Waiter { ticket: event.ticket(), place: *place },
                );
                (!schedule.is_in_line(&event.envelope.event.tenant, waiter).await?)
                    .then_some("its place in line")
            }
            _ => None,
        })
    }

    /// Whether the end of another event of its conversation will wake it. That is the first in the list,
    /// or if this one joined late after a fault, one that has had the turn meanwhile.
    async fn waits_for_another(self, event: &StoredEvent) -> Result<bool, CallError> {
        let strategy = self.0.gate.settings.strategy;
        let list =
            ConversationList::of(self.0.backend(), &event.envelope.event, self.0.call_deadline())
                .filter(|_| strategy != Strategy::Concurrent);
        let Some((list, own)) = list.zip(ListEntry::of(event)) else { return Ok(false) };
        match list.first(entries_needed(Strategy::Serial)).await?[..] {
            [first, ..] if first < own => {
                let ahead = self.0.load(first.ticket).await?.filter(|it| !it.life.has_ended());
                // One that has given its slots back is found in no other way.
                let is_stuck =
                    |it: &StoredEvent| it.life.is_over() && it.life.has_lingered(self.0.now());
                if ahead.as_ref().is_some_and(is_stuck) {
                    self.0.send(Step::Look(first.ticket)).await?;
                }
                Ok(ahead.is_some() && list.contains(own).await?)
            }
            [first, ref behind @ ..] if first == own => {
                let behind = Vec::from_iter(behind.iter().map(|it| self.0.load(it.ticket)));
                Ok(try_join_all(behind).await?.iter().flatten().any(|it| it.life.has_its_turn()))
            }
            _ => Ok(false),
        }
    }

    /// True if it was a stray. Whoever took it can store it only in the version of the event that they
    /// had read before then, so once the version has changed, it is safe to give back.
    async fn check_permit(
        self,
        scheduler: Scheduler<'_>,
        permit: Permit,
    ) -> Result<bool, CallError> {
        if self.0.now() < permit.granted_at() + TIME_TO_GRANT {
            return Ok(false);
        }
        if let Some(mut event) = self.0.load(permit.ticket).await? {
            if !event.life.holds(permit) && event.life.is_waiting() {
                let life = event.life.clone();
                self.0.events().save(&mut event, life, true).await?;
            }
            if event.life.holds(permit) {
                return Ok(false);
            }
        }
        if !scheduler.schedule().give_back(permit).await? {
            return Ok(false);
        }
        telemetry::rescued(permit.ticket, "a permit that it did not hold");
        scheduler.look_later().await.map(|()| true)
    }
}
