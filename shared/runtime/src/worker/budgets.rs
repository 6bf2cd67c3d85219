//! `TENANT_RATE` and `MAX_BOT_TURNS`. Both are judged just before the first run, so a duplicate is
//! free, and so is whatever is skipped.

use tidegate_core::End;

use super::driver::Driver;
use crate::model::{Outcome, Terms, Ticket};
use crate::ports::CallError;
use crate::store::{Rates, Spending, StoredEvent};
use crate::{platform, telemetry};

impl Driver<'_> {
    /// Counts the event, or gives its end if it is over a budget. To count it again is harmless.
    pub async fn spend(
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
        let Some(rate) = terms.rate.filter(|_| event.control.is_none()) else { return Ok(None) };
        // After a long turn, the rate's item may have forgotten the twin that it was for.
        if let Some(twin) = &event.twin
            && self.gate.ledger.read(twin, self.call_deadline()).await?.is_answered()
        {
            return Ok(None);
        }
        let spending = Rates::of(self.backend(), self.call_deadline()).spend(event, rate).await?;
        Ok(if let Spending::Over { renews_at } = spending {
            Some(End::OverRate { renews_at })
        } else {
            None
        })
    }

    pub async fn refund(self, StoredEvent { envelope, .. }: &StoredEvent) -> Result<(), CallError> {
        let (event, deadline) = (&envelope.event, self.call_deadline());
        let (_, terms) = self.gate.limits.as_far_as_known(&event.tenant, deadline).await;
        if terms.rate.is_none() || envelope.is_replay() {
            return Ok(());
        }
        Rates::of(self.backend(), deadline).refund(event).await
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
