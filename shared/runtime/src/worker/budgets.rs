//! `TENANT_RATE` and `MAX_BOT_TURNS`. Both are judged after the claim, so a duplicate is free, and
//! just before the run, so what is skipped is free too.

use super::job::{Job, Step};
use super::turn::Turn;
use crate::model::{Occasion, Outcome, Timestamp};
use crate::ports::CallError;
use crate::store::{Lease, Rates, Spending};
use crate::{platform, telemetry};

pub(super) enum Exceeded {
    BotTurns,
    Rate { renews_at: Timestamp },
}

impl Job<'_> {
    /// Counts the event, unless it is over a budget.
    pub async fn spend(&self, lease: &Lease) -> Result<Option<Exceeded>, CallError> {
        let (worker, event) = (self.worker, &self.envelope.event);
        // To refuse a replay would end its dead letter for good.
        let is_exempt =
            event.is_stop() || platform::withdraws_access(event) || self.envelope.is_replay();
        if is_exempt || lease.is_counted {
            return Ok(None);
        }
        let most = worker.settings.max_bot_turns;
        let takes_a_turn = event.is_from_bot && most > 0;
        if takes_a_turn
            && !worker.conversations.take_bot_turn(event, most, self.call_deadline()).await?
        {
            return Ok(Some(Exceeded::BotTurns));
        }
        let spending = self.spend_rate().await?;
        if let Some(Spending::Over { renews_at }) = spending {
            return Ok(Some(Exceeded::Rate { renews_at }));
        }
        if (takes_a_turn || spending.is_some())
            && let Err(cause) = worker.ledger.note_counted(lease, self.call_deadline()).await
        {
            telemetry::call_failed("note the count", self.envelope, &cause);
        }
        Ok(None)
    }

    /// A bot is told nothing, since it would answer.
    pub async fn end_over_budget(&self, lease: Lease, exceeded: Exceeded) -> Step {
        let (outcome, occasion) = match exceeded {
            Exceeded::BotTurns => (Outcome::BotLoop, None),
            Exceeded::Rate { renews_at } => {
                (Outcome::OverRate, Some(Occasion::OverRate { renews_at }))
            }
        };
        self.finish_and_tell(&lease, outcome, lease.attempt - 1, occasion).await
    }

    /// None if the tenant has no rate.
    async fn spend_rate(&self) -> Result<Option<Spending>, CallError> {
        let (event, deadline) = (&self.envelope.event, self.call_deadline());
        let (_, terms) = self.worker.limits().for_tenant(&event.tenant, deadline).await?;
        let Some(rate) = terms.rate else { return Ok(None) };
        Rates::of(&self.worker.backend, deadline)
            .spend(&event.tenant, &event.id, rate)
            .await
            .map(Some)
    }

    /// A person's message lets bots go on, whether or not it runs.
    pub async fn renew_bot_turns(&self, turn: &Turn) {
        let (turns, event) = (turn.bot_turns(), &self.envelope.event);
        if !turns.is_empty()
            && let Err(cause) =
                self.worker.conversations.forget_bot_turns(event, turns, self.call_deadline()).await
        {
            telemetry::call_failed("tell the conversation", self.envelope, &cause);
        }
    }
}
