//! A tenant may hold at most 4 × its weight × the fleet's free slots, so no flood fills the backlog.
//!
//! The figures are cached, so the share is approximate. The counters still enforce the Bound.

use std::collections::HashMap;
use std::time::Duration;

use futures::lock::Mutex;

use super::person_share::{PersonShares, lone_share};
use crate::model::{PersonTag, Tenant, Terms, Timestamp};
use crate::ports::{Backend, CallError};
use crate::store::{Counters, SHARD_SLOTS, Scope};

const SLOTS_FOR_EACH_FREE_ONE: u64 = 4;
/// Many floods together leave only a slot or two, so this part of the backlog is kept for tenants
/// that have nothing in it.
pub(super) const RESERVED_PART: u32 = 100;
/// A look is good until a tenant has grown by this part of the free slots,
const TENANTS_STEP: u32 = 4;
/// or until this instance, which is one of many, has given out this part of them.
const INSTANCES_STEP: u32 = 16;
/// A tenant may take this part of the free slots with no look at its own use.
const TRIFLE: u32 = 32;
/// A look that finds no room refuses as many deliveries as it takes to cost each this much.
const READ_UNITS_FOR_A_REFUSAL: u32 = 2;
const FRESH_FOR: Duration = Duration::from_secs(1);
const FRESH_WHILE_HALF_EMPTY: Duration = Duration::from_secs(10);

/// One instance's view of who holds how much.
pub struct FairShares {
    backend: Backend,
    counters: Counters,
    /// Held across a look, so that a burst of deliveries makes one.
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    /// From the last look at the fleet: its free slots, and when that figure is too old.
    free: u32,
    fresh_until: Timestamp,
    /// How many more deliveries this instance may let through on that look.
    grants: u32,
    tenants: HashMap<Tenant, Look>,
}

/// A look at one tenant.
struct Look {
    share: Share,
    /// How many more of its deliveries may be let through, or refused, by `share`.
    grants: u32,
    /// The other tenants' use. A stale total would let one burst take everything.
    others: u32,
    people: PersonShares,
    /// How many more of its deliveries may be refused by `people`.
    refusals_of_people: u32,
    ended_at: Timestamp,
    fresh_until: Timestamp,
}

#[derive(Clone, Copy)]
pub enum Share {
    /// The limit to try on the tenant's counter.
    UpTo(u32),
    UsedUp,
    UsedUpByPerson,
    FleetIsFull,
}

impl FairShares {
    pub fn new(backend: Backend) -> Self {
        Self { counters: Counters::new(backend.clone()), backend, seen: Mutex::default() }
    }

    /// `refused_at` is a limit that this delivery has found the tenant's counter to have reached.
    pub async fn share(
        &self,
        (tenant, person): (&Tenant, PersonTag),
        terms: &Terms,
        fleet_limit: u32,
        refused_at: Option<u32>,
        deadline: Timestamp,
    ) -> Result<Share, CallError> {
        let asked_at = self.backend.now();
        let seen = &mut *self.seen.lock().await;
        let now = self.backend.now();
        let most = terms.ceiling.unwrap_or(u32::MAX);
        // With no look, nobody is known to hold less than the tenant does.
        let most_unseen = if person == PersonTag::NOBODY { most } else { lone_share(most) };
        if let Some(share) = seen.recall((tenant, person), most_unseen, refused_at, asked_at, now) {
            return Ok(share);
        }

        let scope = Scope::Tenant(tenant.clone());
        let held = self.counters.held_by_person(&scope, fleet_limit.min(most), deadline);
        let mut read_units = Counters::read_units_to_count(fleet_limit.min(most));
        let refusals_of_people = refusals_for(read_units);
        let (held, others, fresh_until) = match seen.tenants.get(tenant) {
            // It had no room when last seen. Its own use is enough to tell if it has now.
            Some(last) if last.had_no_room_for(person) && now < last.fresh_until => {
                (held.await?, last.others, last.fresh_until)
            }
            _ => {
                let all = self.counters.in_use(&Scope::Global, fleet_limit, deadline);
                let (held, all) = futures::try_join!(held, all)?;
                seen.note_fleet(all, fleet_limit, now);
                read_units += Counters::read_units_to_count(fleet_limit);
                let others = all.saturating_sub(held.values().sum());
                (held, others, seen.fresh_until)
            }
        };
        let own: u32 = held.values().sum();
        let available = fleet_limit.saturating_sub(others);
        let free = available.saturating_sub(own);
        let step = (free / TENANTS_STEP).max(1);
        let unreserved =
            if own == 0 { free } else { free.saturating_sub(fleet_limit / RESERVED_PART) };
        let room =
            fair_share(available, terms.weight).saturating_sub(own).min(step).min(unreserved);
        let share = match (room, free) {
            (1.., _) => Share::UpTo(own + room),
            (0, 0) => Share::FleetIsFull,
            (0, _) => Share::UsedUp,
        };
        let mut look = Look {
            share,
            grants: room.checked_sub(1).unwrap_or(refusals_for(read_units)),
            others,
            people: PersonShares::new(held, fair_share(available, terms.weight).min(most)),
            refusals_of_people,
            ended_at: self.backend.now(),
            fresh_until,
        };
        let share = match share {
            Share::UpTo(limit) => look
                .people
                .grant(person)
                .map_or(Share::UsedUpByPerson, |it| Share::UpTo(it.min(limit))),
            refusal => refusal,
        };
        seen.tenants.insert(tenant.clone(), look);
        Ok(share)
    }
}

impl Look {
    fn had_no_room_for(&self, person: PersonTag) -> bool {
        match self.share {
            Share::UpTo(_) => self.people.is_used_up(person),
            share => matches!(share, Share::UsedUp),
        }
    }
}

/// Besides the one that the look was for.
fn refusals_for(read_units: u32) -> u32 {
    read_units.saturating_sub(1) / READ_UNITS_FOR_A_REFUSAL
}

impl Seen {
    /// None if it takes a new look.
    fn recall(
        &mut self,
        (tenant, person): (&Tenant, PersonTag),
        most_unseen: u32,
        refused_at: Option<u32>,
        asked_at: Timestamp,
        now: Timestamp,
    ) -> Option<Share> {
        let may_grant = self.grants > 0 && now < self.fresh_until;
        let share = match self.tenants.get_mut(tenant).filter(|look| now < look.fresh_until) {
            None if refused_at.is_some() => return None,
            None if may_grant => {
                Share::UpTo((self.free / TRIFLE).clamp(1, SHARD_SLOTS.min(most_unseen)))
            }
            None => Share::UpTo(1),
            Some(look)
                if matches!(look.share, Share::UpTo(_)) && look.people.is_used_up(person) =>
            {
                if look.ended_at <= asked_at {
                    let is_fresh = now < look.ended_at + FRESH_FOR;
                    look.refusals_of_people =
                        look.refusals_of_people.checked_sub(1).filter(|_| is_fresh)?;
                }
                return Some(Share::UsedUpByPerson);
            }
            Some(Look { share: Share::UpTo(limit), grants, people, .. }) => {
                let limit = people.grant(person)?.min(*limit);
                *grants =
                    grants.checked_sub(1).filter(|_| may_grant && refused_at < Some(limit))?;
                Share::UpTo(limit)
            }
            // A refusal stands for the deliveries that were waiting for it, and for its grants.
            Some(look) => {
                if look.ended_at <= asked_at {
                    look.grants = look.grants.checked_sub(1)?;
                }
                return Some(look.share);
            }
        };
        self.grants = self.grants.saturating_sub(1);
        Some(share)
    }

    fn note_fleet(&mut self, in_use: u32, limit: u32, now: Timestamp) {
        self.free = limit.saturating_sub(in_use);
        self.fresh_until =
            now + if self.free > limit / 2 { FRESH_WHILE_HALF_EMPTY } else { FRESH_FOR };
        self.grants = self.free / INSTANCES_STEP;
        self.tenants.retain(|_, look| now < look.fresh_until);
    }
}

/// The most that a tenant may hold of the slots that the others leave `available`. Anyone may hold one.
pub(super) fn fair_share(available: u32, weight: u32) -> u32 {
    let ratio = SLOTS_FOR_EACH_FREE_ONE * u64::from(weight);
    ((u64::from(available) * ratio / (ratio + 1)) as u32).max(1)
}

#[cfg(test)]
mod tests {
    use super::fair_share;

    #[test]
    fn one_flood_fills_four_fifths_and_ten_leave_room() {
        assert_eq!([fair_share(1000, 1), fair_share(1700, 4), fair_share(1, 1)], [800, 1600, 1]);
        let mut held = [0; 10];
        for turn in 0..10_000 {
            let others = held.iter().sum::<u32>() - held[turn % 10];
            held[turn % 10] += u32::from(held[turn % 10] < fair_share(1024 - others, 1));
        }
        assert_eq!(1024 - held.iter().sum::<u32>(), 25);
    }
}
