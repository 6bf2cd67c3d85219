//! No more runs than a rate or `MAX_BOT_TURNS` allows, and no fewer without a cause.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tidegate_runtime::model::{Envelope, EventId, Summary, Timestamp};

use super::allowances::MISCOUNTED;
use super::{CLOCK_SKEW, Promises, Subject};

fn is_counted(envelope: &Envelope) -> bool {
    !envelope.event.is_outside_the_limits()
        && !envelope.is_replay()
        && envelope.event.kind != "block_actions"
}

impl Promises {
    /// For a run that is about to start.
    pub(super) fn is_within_budgets(&self, own: &Envelope, now: Timestamp) {
        if is_counted(own) && self.tickets[&own.ticket].first_tried.is_none() {
            self.is_within_the_rate(own, now);
            self.is_within_the_bots_turns(own);
        }
    }

    /// When a window opens cannot be seen, so this holds the starts to what any opening would allow.
    fn is_within_the_rate(&self, own: &Envelope, now: Timestamp) {
        let Some((rate, window)) = self.configured.rate else { return };
        let (event, tenant) = (&own.event, &own.event.tenant);
        if self.configured.plan.person_rate.is_some() && event.person.is_none() {
            return;
        }
        let mut starts = self.first_tries(event);
        starts.entry(&own.event.id).or_insert((own, now));
        // What nothing listened for is given back, and twins count as one.
        let mut messages = BTreeSet::new();
        starts.retain(|id, (envelope, _)| {
            !self.events[*id].has_no_listener && messages.insert(envelope.event.message_id())
        });
        promise!(
            self,
            starts.len() <= rate * self.windows_so_far(event, now),
            "Budgets: {tenant} passes its rate"
        );

        let was_just_counted = |(envelope, at): &(&Envelope, Timestamp)| {
            !self.excuses(
                MISCOUNTED,
                Subject::Ticket(envelope.ticket),
                self.tickets[&envelope.ticket].issued_at..=*at,
            )
        };
        let mut times =
            Vec::from_iter(starts.into_values().filter(was_just_counted).map(|(_, at)| at));
        times.sort();
        for (count, time) in (1..).zip(times.iter().rev()) {
            let windows = whole(now.since(*time) + CLOCK_SKEW, window) + 2;
            promise!(
                self,
                count <= rate * windows,
                "Budgets: {tenant} starts {count} in {:?}",
                now.since(*time)
            );
        }
    }

    fn sharing_the_rate_of<'a>(&'a self, event: &'a Summary) -> impl Iterator<Item = &'a Envelope> {
        self.admissions().filter(move |Envelope { event: other, .. }| {
            match self.configured.plan.person_rate {
                Some(_) => (&other.tenant, &other.person) == (&event.tenant, &event.person),
                None => self.payer_of(other) == self.payer_of(event),
            }
        })
    }

    /// The most that can have opened since the tenant's first event.
    pub(super) fn windows_so_far(&self, event: &Summary, now: Timestamp) -> usize {
        let first = self
            .sharing_the_rate_of(event)
            .map(|envelope| envelope.admitted_at)
            .min()
            .unwrap_or(now);
        self.configured
            .rate
            .map_or(0, |(_, window)| whole(now.since(first) + CLOCK_SKEW, window) + 1)
    }

    /// Of the events that count against the tenant's rate.
    fn first_tries<'a>(
        &'a self,
        event: &'a Summary,
    ) -> BTreeMap<&'a EventId, (&'a Envelope, Timestamp)> {
        let counted = self.sharing_the_rate_of(event).filter(|envelope| is_counted(envelope));
        counted
            .filter_map(|envelope| {
                Some((&envelope.event.id, (envelope, self.tickets[&envelope.ticket].first_tried?)))
            })
            .collect()
    }

    pub(super) fn is_blameless(&self, refused: &Envelope, logged_at: Timestamp) -> bool {
        let Some((rate, window)) = self.configured.rate else { return false };
        let span = refused.admitted_at - window - CLOCK_SKEW..=logged_at + CLOCK_SKEW;
        let miscounts = |id: &EventId| {
            self.faulty_invocations(MISCOUNTED, Subject::Event(id.clone()), span.clone()).len()
        };
        let (event, own) = (&refused.event, &refused.event.id);
        let tries = self.first_tries(event);
        let counts = tries.values().filter(|(_, at)| span.contains(at)).count();
        let events = || {
            BTreeSet::from_iter(
                self.sharing_the_rate_of(event)
                    .filter(|envelope| is_counted(envelope))
                    .map(|envelope| &envelope.event.id),
            )
        };
        is_counted(refused)
            && (!tries.contains_key(own) || miscounts(own) > 0)
            && (counts >= rate
                || counts + events().into_iter().map(miscounts).sum::<usize>() >= rate)
    }

    fn is_within_the_bots_turns(&self, own: &Envelope) {
        let most = self.configured.max_bot_turns;
        if most == 0 || !own.event.is_from_bot {
            return;
        }
        let people =
            self.in_conversation(own).filter(|other| other.event.role.message_time().is_some());
        let ran = self.runs_related_to(&own.event).map(|(_, queued)| &queued.envelope).chain([own]);
        let turns = bots_among(ran.filter(|envelope| is_counted(envelope)));
        promise!(
            self,
            turns <= most * (1 + people.count()),
            "Budgets: {} is one bot's turn too many",
            own.event.id
        );
    }

    pub(super) fn is_in_a_bot_loop(&self, refused: &Envelope) -> bool {
        let most = self.configured.max_bot_turns;
        refused.event.is_from_bot
            && is_counted(refused)
            && most > 0
            && bots_among(self.in_conversation(refused)) > most
    }
}

fn whole(span: Duration, window: Duration) -> usize {
    span.div_duration_f64(window) as usize
}

/// Twins count once.
fn bots_among<'a>(envelopes: impl Iterator<Item = &'a Envelope>) -> usize {
    let events = envelopes.map(|envelope| &envelope.event).filter(|event| event.is_from_bot);
    BTreeSet::from_iter(events.map(|event| event.message_id())).len()
}
