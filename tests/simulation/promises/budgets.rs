//! No more runs than a rate or `MAX_BOT_TURNS` allows, and no fewer without a cause.

use std::collections::BTreeSet;

use tidegate::internal::ports::{Envelope, EventId, Item};

use super::{Check, Promises};

fn is_counted(it: &Envelope) -> bool {
    !it.event.is_outside_the_limits() && !it.is_replay()
}

impl Promises {
    pub(super) fn has_budgets(&self) -> bool {
        self.settings.limits.rate.runs > 0 || self.settings.max_bot_turns > 0
    }

    pub fn rate_written(&mut self, item: &Item) -> Check {
        let Some(opened) = item.time("opened_at") else { return Ok(()) };
        let windows = self.windows.entry(item.sort_key().into()).or_default();
        let last = windows.last().copied().filter(|it| *it != opened);
        windows.insert(opened);
        promise!(
            last.is_none_or(|it| opened >= it + self.settings.limits.rate.window),
            "Budgets: {}'s rate renews early",
            item.sort_key()
        );
        Ok(())
    }

    /// For a run that is about to start.
    pub(super) fn is_within_budgets(&self, own: &Envelope) -> Check {
        if !self.has_budgets() || !is_counted(own) {
            return Ok(());
        }
        let ran = || {
            self.runs
                .iter()
                .map(|run| self.envelope(run.ticket))
                .chain([own])
                .filter(|it| is_counted(it))
        };
        let (event, rate) = (&own.event, self.settings.limits.rate.runs as usize);
        let runs = BTreeSet::from_iter(
            ran().filter(|it| it.event.tenant == event.tenant).map(|it| &it.event.id),
        );
        let windows = self.windows.get(&event.tenant.to_string()).map_or(0, BTreeSet::len);
        promise!(
            rate == 0 || runs.len() <= rate * windows,
            "Budgets: {} passes its rate",
            event.tenant
        );

        let people = self.in_conversation(own).filter(|it| it.event.role.message_time().is_some());
        let most = self.settings.max_bot_turns as usize * (1 + people.count());
        let turns = bots_among(ran().filter(|it| it.event.conversation == event.conversation));
        promise!(
            most == 0 || turns.len() <= most,
            "Budgets: {} is one bot's turn too many",
            event.id
        );
        Ok(())
    }

    /// A fault can count an event that never ran, or count one twice.
    pub(super) fn is_over_rate(&self, refused: &Envelope) -> bool {
        let was_tried = |it: &Envelope| {
            let life = &self.tickets[&it.ticket];
            life.misses + life.false_starts > 0
                || self.runs.iter().any(|run| run.ticket == it.ticket)
        };
        let own = self
            .queued
            .values()
            .map(|it| &it.envelope)
            .filter(|it| it.event.tenant == refused.event.tenant);
        let counted = own.filter(|it| is_counted(it) && was_tried(it)).count();
        let (rate, faults) = (self.settings.limits.rate.runs as usize, self.faults as usize);
        is_counted(refused)
            && (faults > 0 || !was_tried(refused))
            && rate > 0
            && (faults > 0 || counted >= rate)
    }

    pub(super) fn is_in_a_bot_loop(&self, refused: &Envelope) -> bool {
        let most = self.settings.max_bot_turns as usize;
        refused.event.is_from_bot
            && is_counted(refused)
            && most > 0
            && bots_among(self.in_conversation(refused)).len() > most
    }

    fn in_conversation<'a>(&'a self, with: &'a Envelope) -> impl Iterator<Item = &'a Envelope> {
        self.queued
            .values()
            .map(|it| &it.envelope)
            .filter(|it| it.event.conversation == with.event.conversation)
    }
}

fn bots_among<'a>(events: impl Iterator<Item = &'a Envelope>) -> BTreeSet<&'a EventId> {
    events.filter(|it| it.event.is_from_bot).map(|it| it.event.message_id()).collect()
}
