//! A tenant may hold at most 4 × its weight × the fleet's free slots, so no flood fills the backlog.
//!
//! The figures are cached, so the share is approximate. The counters still enforce the Bound.

use std::collections::HashMap;
use std::time::Duration;

use futures::lock::Mutex;

use crate::model::{Tenant, Terms, Timestamp};
use crate::ports::{Backend, CallError};
use crate::store::{Counters, SHARD_SLOTS, Scope};

const SLOTS_FOR_EACH_FREE_ONE: u64 = 4;
/// Many floods together leave only a slot or two, so this part of the backlog is kept for tenants
/// that have nothing in it.
const RESERVED_PART: u32 = 100;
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
#[derive(Clone, Copy)]
struct Look {
    share: Share,
    /// How many more of its deliveries may be let through, or refused, by `share`.
    grants: u32,
    /// The other tenants' use. A stale total would let one burst take everything.
    others: u32,
    ended_at: Timestamp,
    fresh_until: Timestamp,
}

#[derive(Clone, Copy)]
pub enum Share {
    /// The limit to try on the tenant's counter.
    UpTo(u32),
    UsedUp,
    FleetIsFull,
}

impl FairShares {
    pub fn new(backend: Backend) -> Self {
        Self { counters: Counters::new(backend.clone()), backend, seen: Mutex::default() }
    }

    /// `refused_at` is a limit that this delivery has found the tenant's counter to have reached.
    pub async fn share(
        &self,
        tenant: &Tenant,
        terms: &Terms,
        fleet_limit: u32,
        refused_at: Option<u32>,
        deadline: Timestamp,
    ) -> Result<Share, CallError> {
        let asked_at = self.backend.now();
        let seen = &mut *self.seen.lock().await;
        let now = self.backend.now();
        if let Some(share) = seen.recall(tenant, refused_at, asked_at, now) {
            return Ok(share);
        }

        let (scope, most) = (Scope::Tenant(tenant.clone()), terms.ceiling.unwrap_or(u32::MAX));
        let own = self.counters.in_use(&scope, fleet_limit.min(most), deadline);
        let mut read_units = Counters::read_units_to_count(fleet_limit.min(most));
        let (own, others, fresh_until) = match seen.tenants.get(tenant) {
            // It had no room when last seen. Its own use is enough to tell if it has now.
            Some(last @ Look { share: Share::UsedUp, .. }) if now < last.fresh_until => {
                (own.await?, last.others, last.fresh_until)
            }
            _ => {
                let all = self.counters.in_use(&Scope::Global, fleet_limit, deadline);
                let (own, all) = futures::try_join!(own, all)?;
                seen.note_fleet(all, fleet_limit, now);
                read_units += Counters::read_units_to_count(fleet_limit);
                (own, all.saturating_sub(own), seen.fresh_until)
            }
        };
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
        let grants =
            room.checked_sub(1).unwrap_or(read_units.saturating_sub(1) / READ_UNITS_FOR_A_REFUSAL);
        let ended_at = self.backend.now();
        seen.tenants.insert(tenant.clone(), Look { share, grants, others, ended_at, fresh_until });
        Ok(share)
    }
}

impl Seen {
    /// None if it takes a new look.
    fn recall(
        &mut self,
        tenant: &Tenant,
        refused_at: Option<u32>,
        asked_at: Timestamp,
        now: Timestamp,
    ) -> Option<Share> {
        let may_grant = self.grants > 0 && now < self.fresh_until;
        let share = match self.tenants.get_mut(tenant).filter(|look| now < look.fresh_until) {
            None if refused_at.is_some() => return None,
            None if may_grant => Share::UpTo((self.free / TRIFLE).clamp(1, SHARD_SLOTS)),
            None => Share::UpTo(1),
            Some(Look { share: Share::UpTo(limit), grants, .. }) => {
                *grants =
                    grants.checked_sub(1).filter(|_| may_grant && refused_at < Some(*limit))?;
                Share::UpTo(*limit)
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
fn fair_share(available: u32, weight: u32) -> u32 {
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
