//! Bound and No leak, as the counters show them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::time::Duration;

use tidegate_runtime::model::{Envelope, EventId, Summary, Ticket, Timestamp};
use tidegate_runtime::ports::{Item, Queue};

use super::allowances::{
    DELAY, FAILED_SWEEP, ISSUER_DIED, LARGER_LIMIT, MESSAGE_TAKEN, SLOT_LEFT, UNCOUNTED_EXCESS,
    UNDO_FAILED,
};
use super::controls::Heeded;
use super::{CLOCK_SKEW, Caller, Control, Life, Promises, Queued, Run, Subject, short};

/// A limit of up to this many is one item, whose condition is exact even while the limit changes.
const SHARD_SLOTS: usize = 48;
/// The same, for the workers.
const SHARD_PERMITS: usize = 32;

/// After that, a ticket that no worker has taken in is forfeit.
const TIME_TO_BE_TAKEN_IN: Duration = Duration::from_secs(15 * 60);

/// At most.
const ADMISSION_TAKES: Duration = Duration::from_secs(3);

/// A counter item's key, a ticket in it, and when that took its slot.
pub type Slot = (String, Ticket, Timestamp);

impl Promises {
    /// A ticket is first seen: as it asks for a slot in `counter`.
    pub fn issued(
        &mut self,
        ticket: Ticket,
        counter: &str,
        by: Caller,
        event: Option<&EventId>,
        now: Timestamp,
    ) {
        if self.tickets.contains_key(&ticket) {
            return;
        }
        let life = Life {
            issuer: by,
            issued_at: now,
            issued_for: event.cloned(),
            is_for_a_notice: counter.starts_with("notices#"),
            may_be_queued: false,
            was_admitted: false,
            is_excess: false,
            was_told_busy: false,
            undo_failed: false,
            was_redriven: false,
            has_lost_a_step: false,
            ended: None,
            failed_for_good: None,
            was_held_to_expiry: false,
            misses: Vec::new(),
            taken_in_at: None,
            has_a_stored_end: false,
            starters: BTreeSet::new(),
            grants: Vec::new(),
            time_on_queues: Duration::ZERO,
            first_tried: None,
            last_tried: None,
            ready_since: None,
        };
        self.tickets.insert(ticket, life);
        self.in_hand.entry(by.invocation).or_default().push(ticket);
    }

    pub fn counter_written(&mut self, key: &str, item: &Item, now: Timestamp) {
        let Some((scope, _)) = key.rsplit_once('#') else { return };
        let (mut holders, slots) =
            (item.tickets("holders"), self.counters.entry(key.into()).or_default());
        let freed = Vec::from_iter(slots.extract_if(.., |ticket, _| !holders.contains(ticket)));
        holders.retain(|ticket| !slots.contains_key(ticket));
        slots.extend(holders.iter().map(|ticket| (*ticket, now)));
        for (ticket, _) in freed {
            self.slot_was_not_needed(ticket, scope, now);
            if let Some(life) = self.tickets.get_mut(&ticket) {
                let has_expired = life.issued_at + self.configured.detach_timeout < now
                    || (life.taken_in_at.is_none()
                        && life.issued_at + TIME_TO_BE_TAKEN_IN < now + CLOCK_SKEW);
                life.was_held_to_expiry |= has_expired && life.ended.is_none();
            }
        }
        holders.into_iter().for_each(|ticket| self.slot_was_free(ticket, scope, now));
    }

    fn slot_was_not_needed(&self, ticket: Ticket, scope: &str, now: Timestamp) {
        let is_working = self.working(now).any(|run| run.ticket == ticket);
        if is_working && !self.holds(ticket, scope) && !self.tickets[&ticket].is_excess {
            let when =
                if now > self.expiry(self.envelope(ticket)) { " past its ticket" } else { "" };
            promise!(
                self,
                false,
                "Bound: {} lost its {scope} slot while its work went on{when}",
                short(ticket)
            );
        }
    }

    fn slot_was_free(&self, ticket: Ticket, scope: &str, now: Timestamp) {
        // The crowd, which fills a large limit at the start, has no issuer.
        let Some(life) = self.tickets.get(&ticket) else { return };
        let holders = Vec::from_iter(self.shards(scope).flat_map(BTreeMap::keys));
        let held = holders.len();
        let fixed = |limit| {
            promise!(self, held <= limit, "Bound: {held} hold {scope}, whose limit is {limit}")
        };
        let control = match scope.split_once('#') {
            None if scope == "global" => Control::Limit,
            Some(("tenant", tenant)) => {
                self.controls.governing(Control::Ceiling, &tenant.parse().unwrap())
            }
            None if scope == "stops" => return fixed(48),
            Some(("stops", _)) => return fixed(12),
            None if scope == "notices" => return fixed(32),
            Some(("notices", _)) => return fixed(8),
            Some(("excess", _)) => return,
            _ => panic!("the checker knows no limit for {scope}"),
        };
        let heeded = self.heeds(&control, life.issuer, life.issued_at..=now, |limit| held <= limit);
        let issues = || {
            holders.iter().map(|ticket| {
                Some(self.tickets.get(ticket)?).map(|life| (life.issuer, life.issued_at))
            })
        };
        promise!(
            self,
            heeded.is_so() || self.is_draining(&control, issues().collect(), now),
            "Bound: {held} hold {scope}, which is past its limit{heeded}"
        );
    }

    /// Whether the only holders past a lowered limit are those that an earlier one let into its other
    /// shards. `grants` says who let each holder in and when, if that is known.
    pub(super) fn is_draining(
        &self,
        control: &Control,
        grants: Vec<Option<(Caller, Timestamp)>>,
        now: Timestamp,
    ) -> bool {
        let largest =
            |since| self.controls.possible(control, since..=now).into_iter().max().unwrap();
        let (earlier, lowered) = (largest(Timestamp(0)), largest(now));
        let is_new = |(by, at): &(Caller, Timestamp)| {
            self.heeds(control, *by, *at..=now, |limit| limit > lowered) == Heeded::No
        };
        earlier > if *control == Control::Workers { SHARD_PERMITS } else { SHARD_SLOTS }
            && grants.len() <= earlier
            && grants.iter().flatten().filter(|grant| is_new(grant)).count() <= lowered
            && self.allow(LARGER_LIMIT)
    }

    /// For a run that is about to start.
    pub(super) fn has_its_slots(&self, envelope: &Envelope, now: Timestamp) {
        let Envelope { ticket, event, slots, .. } = envelope;
        let (life, tenant) = (&self.tickets[ticket], &event.tenant);
        if life.is_excess {
            let (keys, excess) = (self.keys_holding(*ticket), format!("excess#{tenant}#"));
            return promise!(
                self,
                matches!(keys[..], [key] if key.starts_with(&excess) && slots.contains(key))
                    || (!keys.is_empty()
                        && self.excuses_caller(UNCOUNTED_EXCESS, life.issuer, now)),
                "Trial: {} is past the limits, and holds {keys:?}",
                short(*ticket)
            );
        }
        let holds = |scope: &str| self.holds(*ticket, scope);
        let ceiling = self.controls.governing(Control::Ceiling, tenant);
        let had_no_ceiling = || {
            self.heeds(&ceiling, life.issuer, life.issued_at..=life.issued_at, |it| {
                it == usize::MAX
            })
        };
        let has_a_stops_slot =
            event.is_stop() || (holds("stops") && self.may_be_an_approval(event));
        let (fleets, own) =
            if has_a_stops_slot { ("stops", "stops") } else { ("global", "tenant") };
        promise!(self, holds(fleets), "Bound: {} starts without its slots", short(*ticket));
        if !holds(&format!("{own}#{tenant}")) {
            let heeded = if event.is_stop() { Heeded::No } else { had_no_ceiling() };
            promise!(
                self,
                heeded.is_so(),
                "Bound: {} starts without its tenant's slot{heeded}",
                short(*ticket)
            );
        }
    }

    fn may_be_an_approval(&self, click: &Summary) -> bool {
        let mut beside = self
            .admissions()
            .filter(|it| it.event.conversation == click.conversation && !it.event.is_a_click());
        click.is_a_click() && beside.any(|it| !self.tickets[&it.ticket].starters.is_empty())
    }

    /// For a click that a limit has refused. No scenario has clicks enough to use up their slots.
    pub(super) fn was_no_approval(&self, click: &Summary, by: Caller, now: Timestamp) {
        let waits_for_it = |run: &Run| {
            let Queued { envelope, queue, .. } = &self.queued[&run.ticket];
            (&envelope.event.conversation, *queue) == (&click.conversation, Queue::Main)
                && envelope.event.role.message_time().is_some()
                && run.started < by.began
                && run.reporting.is_none()
        };
        promise!(
            self,
            !self.working(now).any(waits_for_it)
                || self.excuses(DELAY, Subject::Stack, Timestamp(0)..=now),
            "Approvals: {} is refused, with a run under way in its conversation",
            click.id
        );
    }

    /// Its slots went back before a worker had taken it in, and no sooner than they may.
    pub(super) fn may_be_forfeit(&self, ticket: Ticket, now: Timestamp) -> bool {
        let life = &self.tickets[&ticket];
        life.taken_in_at.unwrap_or(now) + CLOCK_SKEW > life.issued_at + TIME_TO_BE_TAKEN_IN
    }

    pub(super) fn undo_failed(&mut self, ticket: Ticket, by: Caller, now: Timestamp) {
        self.life(ticket).undo_failed = true;
        promise!(
            self,
            self.excuses_caller(UNDO_FAILED, by, now),
            "No leak: the undo of {} failed, with no fault to blame",
            short(ticket)
        );
    }

    pub(super) fn said_to_be_over(&mut self, ticket: Ticket, by: Caller, now: Timestamp) {
        self.in_hand.entry(by.invocation).or_default().push(ticket);
        self.ticket_ended(ticket, now);
    }

    pub(super) fn ticket_ended(&mut self, ticket: Ticket, now: Timestamp) {
        self.life(ticket).ended.get_or_insert(now);
    }

    /// One that was not killed has given back the slots of what it ended, and of what it did not admit.
    pub fn invocation_ended(&mut self, caller: Caller, now: Timestamp) {
        for ticket in self.in_hand.remove(&caller.invocation).unwrap_or_default() {
            let life = self.life(ticket);
            // No line says that a notice was admitted, nor that an unconfirmed send went through.
            let may_run = life.was_admitted
                || (life.may_be_queued && (life.is_for_a_notice || life.undo_failed));
            if may_run && life.ended.is_none() {
                continue;
            }
            let (issuer, issued_at) = (life.issuer, life.issued_at);
            self.ticket_ended(ticket, now);
            // A failed read names no ticket, and can leave an admission too little time for its writes.
            let was_rushed = || {
                self.excuses(
                    SLOT_LEFT,
                    Subject::Invocation(issuer.invocation),
                    issued_at - ADMISSION_TAKES..=issued_at,
                )
            };
            promise!(
                self,
                self.keys_holding(ticket).is_empty()
                    || self.excuses(SLOT_LEFT, Subject::Ticket(ticket), issued_at..=now)
                    || was_rushed(),
                "No leak: {} keeps a slot, with no fault to blame",
                short(ticket)
            );
        }
    }

    /// The slots that one good sweep must free: those whose tickets are done with, or are too old and
    /// have no message to bring them to a worker.
    pub fn needless(&self, grace: Duration, now: Timestamp) -> Vec<Slot> {
        let is_needless = |ticket: &Ticket| {
            self.tickets.get(ticket).is_some_and(|life| {
                let has_expired = life.issued_at + self.configured.detach_timeout + grace < now;
                let is_forfeit = life.issued_at + TIME_TO_BE_TAKEN_IN + 2 * CLOCK_SKEW < now;
                ((has_expired || is_forfeit)
                    && life.taken_in_at.is_none()
                    && (life.was_redriven || !life.may_be_queued))
                    || (life.ended.is_some() && !life.undo_failed)
            })
        };
        let slots = self.counters.iter().flat_map(|(key, holders)| {
            holders.iter().map(move |(ticket, taken)| (key, *ticket, *taken))
        });
        slots
            .filter(|(_, ticket, _)| is_needless(ticket))
            .map(|(key, ticket, taken)| (key.clone(), ticket, taken))
            .collect()
    }

    /// One that a late write has taken again is the next sweep's to free.
    pub fn swept(&self, needless: &[Slot]) {
        for (key, ticket, taken) in needless {
            promise!(
                self,
                self.counters[key].get(ticket) != Some(taken),
                "No leak: a sweep left {} in {key}",
                short(*ticket)
            );
        }
    }

    /// Nothing is queued or running, so a ticket that has not ended never will.
    pub fn tickets_at_rest(&self, now: Timestamp) {
        let abandoned =
            self.tickets.iter().filter(|(_, life)| life.was_held_to_expiry && life.ended.is_none());
        for (ticket, life) in abandoned {
            let excuses =
                |allowance, subject| self.excuses(allowance, subject, life.issued_at..=now);
            promise!(
                self,
                life.undo_failed
                    || (life.taken_in_at.is_some()
                        && self.end_may_be_unlogged(&self.envelope(*ticket).event.id, now))
                    || (!self.queued.contains_key(ticket)
                        && excuses(ISSUER_DIED, Subject::Invocation(life.issuer.invocation)))
                    || (life.was_redriven && excuses(MESSAGE_TAKEN, Subject::Ticket(*ticket))),
                "No leak: {} kept a slot until it expired, with no fault to blame",
                short(*ticket)
            );
        }
    }

    pub fn sweep_failed(&self, cause: &dyn Display, by: Caller, now: Timestamp) {
        let faults =
            self.excusing(FAILED_SWEEP, Subject::Invocation(by.invocation), by.began..=now);
        promise!(self, faults.len() > 1, "Progress: one passing fault ended a sweep ({cause})");
    }

    /// When the last ticket that holds a slot expires.
    pub fn latest_expiry(&self) -> Option<Timestamp> {
        let holders = self.counters.values().flat_map(BTreeMap::keys);
        let latest = holders.map(|ticket| self.tickets[ticket].issued_at).max()?;
        Some(latest + self.configured.detach_timeout)
    }

    pub(super) fn keys_holding(&self, ticket: Ticket) -> Vec<&String> {
        let holding = self.counters.iter().filter(|(_, holders)| holders.contains_key(&ticket));
        holding.map(|(key, _)| key).collect()
    }

    fn holds(&self, ticket: Ticket, scope: &str) -> bool {
        self.shards(scope).any(|holders| holders.contains_key(&ticket))
    }

    fn shards(&self, scope: &str) -> impl Iterator<Item = &BTreeMap<Ticket, Timestamp>> {
        self.counters.range(format!("{scope}#0")..format!("{scope}#:")).map(|(_, holders)| holders)
    }
}
