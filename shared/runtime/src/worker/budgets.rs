//! Budgets in money, rates and `MAX_BOT_TURNS`. All are judged just before a run, so a duplicate is
//! free, and so is whatever is skipped.

use tidegate_core::{Balance, Bill, End, Run, RunId};

use super::driver::Driver;
use crate::admission::must_be_heard;
use crate::meter::{self, Meter};
use crate::model::{Account, Customer, Outcome, Rate, Summary, Terms, Ticket};
use crate::ports::CallError;
use crate::store::{RateOwner, Rates, Spending, StoredEvent};
use crate::{platform, telemetry};

impl<'a> Driver<'a> {
    /// For a run that would start now. Unlike a rate, these hold for every run, and for a replay.
    pub async fn balances(self, event: &Summary, terms: &Terms) -> Result<Vec<Balance>, CallError> {
        if must_be_heard(event) {
            return Ok(Vec::new());
        }
        let account =
            Account::of(event, terms.customer.as_ref().map(Customer::as_str), self.backend().now());
        meter::balances(self.backend(), &account, terms, self.call_deadline()).await
    }

    pub fn meter(self, event: &StoredEvent, run: &Run) -> Meter<'a> {
        Meter::of(*self, event, run.id, run.customer.as_deref(), run.started_at)
    }

    pub async fn record_usage(
        self,
        event: &StoredEvent,
        run: RunId,
        bill: &Bill,
    ) -> Result<(), CallError> {
        Meter::of(*self, event, run, bill.customer.as_deref(), bill.started_at).record(bill).await
    }

    /// Counts the event's first run, or gives its end if it is over a rate. To count it again is harmless.
    pub async fn count(
        self,
        stored: &StoredEvent,
        terms: &Terms,
    ) -> Result<Option<End>, CallError> {
        let event = &stored.envelope.event;
        // An operator has asked for a replay, perhaps of what was over the rate.
        if stored.life.is_counted
            || platform::withdraws_access(event)
            || stored.envelope.is_replay()
        {
            return Ok(None);
        }
        let most = self.gate.settings.max_bot_turns;
        if event.is_from_bot
            && most > 0
            && !self.gate.conversations.take_bot_turn(event, most, self.call_deadline()).await?
        {
            // A bot is told nothing, since it would answer.
            return Ok(Some(End::As(Outcome::BotLoop)));
        }
        // A click may be the approval that a turn, which has been counted, is waiting for.
        let rates = rates_of(event, terms);
        if rates.is_empty() || event.is_a_click() {
            return Ok(None);
        }
        // After a long turn, the rate's item may have forgotten the twin that it was for.
        if let Some(twin) = &event.twin
            && self.gate.ledger.read(twin, self.call_deadline()).await?.is_answered()
        {
            return Ok(None);
        }
        let store = Rates::of(self.backend(), self.call_deadline());
        for (at, (owner, rate, is_personal)) in rates.iter().enumerate() {
            if let Spending::Over { renews_at } = store.spend(owner, event, *rate).await? {
                for (counted, ..) in &rates[..at] {
                    store.refund(counted, event).await?;
                }
                return Ok(Some(End::OverRate { renews_at, is_personal: *is_personal }));
            }
        }
        Ok(None)
    }

    pub async fn refund(self, StoredEvent { envelope, .. }: &StoredEvent) -> Result<(), CallError> {
        let (event, deadline) = (&envelope.event, self.call_deadline());
        let (_, terms) = self.gate.limits.as_far_as_known(&event.tenant, deadline).await;
        for (owner, ..) in rates_of(event, &terms).iter().filter(|_| !envelope.is_replay()) {
            Rates::of(self.backend(), deadline).refund(owner, event).await?;
        }
        Ok(())
    }

    /// A person's message lets bots go on, whether or not it runs.
    pub async fn renew_bot_turns(
        self,
        StoredEvent { envelope, .. }: &StoredEvent,
        turns: &[Ticket],
    ) {
        if !turns.is_empty()
            && let Err(cause) = self
                .gate
                .conversations
                .forget_bot_turns(&envelope.event, turns, self.call_deadline())
                .await
        {
            telemetry::call_failed("tell the conversation", envelope, &cause);
        }
    }
}

/// Each comes with whether it is the person's. Theirs is first, so that a flood which is over it never
/// takes any of what their colleagues share.
fn rates_of(event: &Summary, terms: &Terms) -> Vec<(RateOwner, Rate, bool)> {
    let person = event.person.as_ref().zip(terms.person_rate);
    let person = person.map(|(id, rate)| (RateOwner::person(id, &event.tenant), rate, true));
    let customer = RateOwner::customer(terms.customer.as_ref(), &event.tenant);
    person.into_iter().chain(terms.rate.map(|rate| (customer, rate, false))).collect()
}
