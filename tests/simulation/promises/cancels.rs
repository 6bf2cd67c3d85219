//! An operator's cancel ends what was in flight, and an erasure leaves nothing that anyone wrote.

use std::ops::RangeInclusive;

use tidegate::Tenant;
use tidegate_runtime::model::{Envelope, EventId, Ticket, Timestamp};

use super::notices::ERROR;
use super::{CLOCK_SKEW, Control, Leftover, Promises};

pub(super) struct Cancel {
    tenant: Tenant,
    /// The tickets that were queued and held slots as it began.
    in_flight: Vec<Ticket>,
    /// It has no end until the command has succeeded.
    during: RangeInclusive<Timestamp>,
}

impl Promises {
    pub fn cancel_began(&mut self, tenant: &Tenant, now: Timestamp) {
        let theirs = self.admissions_of(tenant).filter(|it| !it.event.is_outside_the_limits());
        let in_flight = theirs.map(|it| it.ticket).filter(|it| !self.keys_holding(*it).is_empty());
        let (tenant, in_flight) = (tenant.clone(), in_flight.collect());
        self.cancels.push(Cancel { tenant, in_flight, during: now..=Timestamp(u64::MAX) });
    }

    pub fn cancel_was_made(&mut self, now: Timestamp) {
        let cancel = self.cancels.last_mut().unwrap();
        cancel.during = *cancel.during.start()..=now;
    }

    pub(super) fn was_cancelled(&self, event: &Envelope, before: Timestamp) -> bool {
        self.cancels
            .iter()
            .any(|it| it.in_flight.contains(&event.ticket) && *it.during.end() < before)
    }

    pub(super) fn may_be_cancelled(&self, event: &Envelope) -> bool {
        let issued_at = self.tickets[&event.ticket].issued_at;
        !event.event.is_stop() && self.had_a_cancel_after(&event.event.tenant, issued_at)
    }

    /// A parked event's ticket was never issued, so only its envelope says when it came.
    pub(super) fn may_be_cancelled_on_the_shelf(&self, parked: &Envelope) -> bool {
        !parked.event.is_stop() && self.had_a_cancel_after(&parked.event.tenant, parked.admitted_at)
    }

    /// A stop ends so only if it came too late to run, and an operator has cancelled it too.
    pub(super) fn may_be_blocked(&self, event: &Envelope, now: Timestamp) -> bool {
        let is_spared = event.event.is_stop()
            && !(self.may_be_forfeit(event.ticket, now)
                && self.had_a_cancel_after(
                    &event.event.tenant,
                    self.tickets[&event.ticket].issued_at,
                ));
        !is_spared && self.may_have_met_a_block(event, now)
    }

    pub(super) fn may_have_met_a_block(&self, event: &Envelope, now: Timestamp) -> bool {
        let (blocked, since) =
            (Control::Blocked(event.event.tenant.clone()), self.tickets[&event.ticket].issued_at);
        self.controls.may_be_stored(&blocked, since..=now)
    }

    /// Whether an operator may have taken it off a shelf.
    pub(super) fn may_be_deleted_by_an_operator(&self, id: &EventId) -> bool {
        let (tenant, parked_at) = (id.tenant().unwrap(), self.events[id].first_parked);
        self.erasures.contains_key(&tenant)
            || parked_at.is_some_and(|at| self.had_a_cancel_after(&tenant, at - CLOCK_SKEW))
    }

    fn had_a_cancel_after(&self, tenant: &Tenant, time: Timestamp) -> bool {
        self.cancels.iter().any(|it| it.tenant == *tenant && time <= *it.during.end())
    }

    /// Its work has ended, and the rest is about to be deleted.
    pub fn erasure_began(&mut self, tenant: &Tenant, now: Timestamp) {
        self.erasures.entry(tenant.clone()).or_insert(now);
    }

    /// `items` gives those of every table. No fault excuses anything here.
    pub fn erased_at_rest(&self, items: fn() -> Vec<Leftover>) {
        for (tenant, since) in &self.erasures {
            let theirs = || self.admissions_of(tenant).map(|it| &it.event);
            // A stop passes the block, and one that came later is new.
            if self
                .admissions_of(tenant)
                .any(|it| self.tickets[&it.ticket].issued_at > *since - CLOCK_SKEW)
            {
                continue;
            }
            for item in &items() {
                let event = item.ticket.and_then(|it| self.event_of(it));
                let is_theirs = event.is_some_and(|it| it.tenant().as_ref() == Some(tenant))
                    || format!("{} {}", item.key, item.text)
                        .to_lowercase()
                        .contains(&tenant.lowercased().to_string());
                let names = |id: &String| item.key.contains(id) || item.text.contains(id);
                let has_words = item.is_a_body || item.text.contains(ERROR);
                promise!(
                    self,
                    !is_theirs
                        || !(has_words || theirs().filter_map(|it| it.person.as_ref()).any(names)),
                    "Erasure: {tenant} still has {}",
                    item.key
                );
            }
        }
    }
}
