//! An event's dealings with its conversation. A new event joins the list and then reads it, and one
//! that ends leaves the list and then reads it. So neither can miss the other.

use futures::future::try_join_all;
use tidegate_core::conversation::{Conversation, Verdict, entries_needed};
use tidegate_core::{End, Input, State};

use super::driver::Driver;
use crate::admission::{Withdrawals, covering};
use crate::model::Strategy;
use crate::ports::CallError;
use crate::stepper::Stepper;
use crate::store::{ConversationList, ListEntry, Step, StoredEvent};

/// An event, with as many of its conversation's others as its strategy looks at.
pub(super) struct Company {
    pub events: Vec<StoredEvent>,
    /// The event's own place among those.
    pub own: usize,
    /// For each, whether a run that succeeded has seen its twin.
    answered: Vec<bool>,
    withdrawals: Withdrawals,
}

impl Company {
    pub fn conversation(&self, stepper: Stepper<'_>) -> Conversation<'_> {
        stepper.conversation_of(
            self.events.iter().zip(self.answered.iter().copied()),
            &self.withdrawals,
        )
    }
}

impl<'a> Driver<'a> {
    /// What its conversation says of an event that waits, if that is news.
    pub async fn consult(self, event: &StoredEvent) -> Result<Option<Input>, CallError> {
        if event.life.state == State::Queued {
            self.cancel_what_it_stops(&event.envelope.event).await?;
        }
        match self.company_of(event).await? {
            Some(company) => Ok(self.news_from(&company).await),
            None => Ok(None),
        }
    }

    pub async fn news_from(self, company: &Company) -> Option<Input> {
        let event = &company.events[company.own];
        let verdict = company.conversation(*self).verdict(company.own, self.now());
        if verdict != Verdict::Wait && event.life.state == State::Queued {
            let turns = company.withdrawals.bot_turns_before(&event.envelope.event);
            self.renew_bot_turns(event, turns).await;
        }
        let is_due = event.life.is_due(&self.policy(&event.envelope), self.now());
        let is_quieting = matches!(event.life.state, State::Queued | State::Deferred { .. });
        match verdict {
            Verdict::Skip(outcome) => Some(Input::Skip(End::As(outcome))),
            Verdict::WaitForQuiet(time) if is_quieting => {
                is_due.then_some(Input::WaitForQuiet(time))
            }
            Verdict::Go | Verdict::WaitForQuiet(_) => is_due.then_some(Input::Turn),
            Verdict::Wait => None,
        }
    }

    /// None if the event turns out to be over.
    pub async fn company_of(self, event: &StoredEvent) -> Result<Option<Company>, CallError> {
        let strategy = self.gate.settings.strategy;
        let looks_behind =
            matches!(strategy, Strategy::Queue | Strategy::Debounce | Strategy::Burst);
        let needs_others = event.life.state == State::Queued
            || (looks_behind && event.envelope.skippable_time().is_some());
        let events = match self.list_of(event).filter(|_| needs_others) {
            Some((list, entry)) => self.listed_with(event, &list, entry).await?,
            None => vec![event.clone()],
        };
        let Some(own) = events.iter().position(|it| it.ticket() == event.ticket()) else {
            return Ok(None);
        };
        let is_answered = async |event: &StoredEvent| match &event.envelope.event.twin {
            Some(twin) if strategy == Strategy::Burst => Ok::<_, CallError>(
                self.gate.ledger.read(twin, self.call_deadline()).await?.is_answered(),
            ),
            _ => Ok(false),
        };
        let answered = try_join_all(Vec::from_iter(events.iter().map(is_answered)));
        // After the list, since a stop is written first and the list is then read for whom to wake.
        let conversations =
            Vec::from_iter(events.iter().flat_map(|it| covering(&it.envelope.event)));
        let withdrawals = self.gate.withdrawals_in(conversations, self.call_deadline());
        let (answered, withdrawals) = futures::try_join!(answered, withdrawals)?;
        Ok(Some(Company { events, own, answered, withdrawals }))
    }

    /// The first of a list's events, and `event` itself unless it is over.
    async fn listed_with(
        self,
        event: &StoredEvent,
        list: &ConversationList<'_>,
        own: ListEntry,
    ) -> Result<Vec<StoredEvent>, CallError> {
        loop {
            let mut entries = list.first(entries_needed(self.gate.settings.strategy)).await?;
            if !entries.contains(&own) && !list.contains(own).await? {
                // Either its intake was cut short, or another worker has just ended it.
                list.add(own).await?;
                if self.load(own.ticket).await?.is_none_or(|it| it.life.is_over()) {
                    return self.leave_conversation(event).await.map(|()| Vec::new());
                }
                continue;
            }
            if event.life.state == State::Queued && entries.first() != Some(&own) {
                entries.truncate(entries_needed(Strategy::Serial));
            }
            entries.retain(|it| *it != own);
            let others =
                try_join_all(Vec::from_iter(entries.iter().map(|it| self.unless_stale(list, *it))))
                    .await?;
            match others.into_iter().collect::<Option<Vec<_>>>() {
                Some(mut events) => {
                    events.insert(entries.partition_point(|it| *it < own), event.clone());
                    return Ok(events);
                }
                None => self.wake_first(list).await?,
            }
        }
    }

    /// An entry that has outlived its event is removed.
    async fn unless_stale(
        self,
        list: &ConversationList<'_>,
        entry: ListEntry,
    ) -> Result<Option<StoredEvent>, CallError> {
        match self.load(entry.ticket).await?.filter(|it| !it.life.has_ended()) {
            Some(event) => Ok(Some(event)),
            None => list.remove(entry).await.map(|()| None),
        }
    }

    pub async fn leave_conversation(self, event: &StoredEvent) -> Result<(), CallError> {
        let Some((list, entry)) = self.list_of(event) else { return Ok(()) };
        list.remove(entry).await?;
        self.wake_first(&list).await
    }

    async fn wake_first(self, list: &ConversationList<'_>) -> Result<(), CallError> {
        while let Some(entry) = list.first(1).await?.pop() {
            match self.unless_stale(list, entry).await? {
                Some(first) if first.life.state == State::Queued => {
                    return self.send(Step::Look(entry.ticket)).await;
                }
                Some(_) => break,
                None => {}
            }
        }
        Ok(())
    }

    fn list_of(self, event: &StoredEvent) -> Option<(ConversationList<'a>, ListEntry)> {
        ConversationList::of(self.backend(), &event.envelope.event, self.call_deadline())
            .zip(ListEntry::of(event))
    }
}
