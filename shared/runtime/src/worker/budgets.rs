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
        // To refuse a replay would end its dead letter for good.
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
        let Some(rate) = terms.rate else { return Ok(None) };
        let spending = Rates::of(self.backend(), self.call_deadline())
            .spend(&event.tenant, &event.id, rate)
            .await?;
        Ok(if let Spending::Over { renews_at } = spending {
            Some(End::OverRate { renews_at })
        } else {
            None
        })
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
