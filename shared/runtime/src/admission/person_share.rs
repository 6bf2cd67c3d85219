//! A person may hold at most 4 × their tenant's free slots, as a tenant may of the fleet's. Each
//! ticket says whose it is, so the tenant's own counter is all that this needs.

use std::collections::HashMap;

use super::fair_share::{RESERVED_PART, fair_share};
use crate::model::PersonTag;

/// A tenant with less room than this has no whole slot in the fifth that is kept from one person.
const LEAST_ROOM_TO_SHARE: u32 = 5;

/// The most that one person may hold of a tenant's room, when nobody else holds any.
pub(super) fn lone_share(tenants_room: u32) -> u32 {
    if tenants_room < LEAST_ROOM_TO_SHARE { tenants_room } else { fair_share(tenants_room, 1) }
}

/// Who held a tenant's slots at one look.
pub(super) struct PersonShares {
    held: HashMap<PersonTag, u32>,
    /// All that the tenant may hold, by its share and its ceiling.
    tenants_room: u32,
    /// What this instance has let through since.
    granted: HashMap<PersonTag, u32>,
}

impl PersonShares {
    pub fn new(held: HashMap<PersonTag, u32>, tenants_room: u32) -> Self {
        Self { held, tenants_room, granted: HashMap::new() }
    }

    pub fn is_used_up(&self, person: PersonTag) -> bool {
        self.room_for(person) == 0
    }

    /// The limit to try on the tenant's counter, if the look has any room left for this person. That
    /// is on the tenant's total, so the write holds racing instances to it.
    pub fn grant(&mut self, person: PersonTag) -> Option<u32> {
        let (room, total) = (self.room_for(person), self.total());
        let granted = self.granted.entry(person).or_default();
        *granted += 1;
        (*granted <= room).then(|| total.saturating_add(room))
    }

    fn total(&self) -> u32 {
        self.held.values().sum()
    }

    fn room_for(&self, person: PersonTag) -> u32 {
        let free = self.tenants_room.saturating_sub(self.total());
        // A tenant that is full is refused for that.
        if person == PersonTag::NOBODY || free == 0 || self.tenants_room < LEAST_ROOM_TO_SHARE {
            return u32::MAX;
        }
        match self.held.get(&person) {
            None => fair_share(free, 1),
            Some(held) => fair_share(free + held, 1)
                .saturating_sub(*held)
                .min(free.saturating_sub(self.tenants_room / RESERVED_PART)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What each comes to hold, if they take turns to ask until all are refused.
    fn flood(people: u128, tenants_room: u32) -> PersonShares {
        let mut held = HashMap::new();
        for person in (0..tenants_room).flat_map(|_| 1..=people).map(PersonTag::from_bits) {
            if !PersonShares::new(held.clone(), tenants_room).is_used_up(person) {
                *held.entry(person).or_default() += 1;
            }
        }
        PersonShares::new(held, tenants_room)
    }

    #[test]
    fn floods_leave_room_for_a_colleague() {
        let floods = [flood(1, 30), flood(10, 819), flood(100, 819)];
        assert_eq!(floods.each_ref().map(PersonShares::total), [24, 799, 811]);
        assert!(floods.iter().all(|it| !it.is_used_up(PersonTag::from_bits(999))));
    }

    #[test]
    fn one_person_may_fill_a_very_small_ceiling() {
        assert_eq!([1, 2, 4, 5, 10].map(|room| flood(1, room).total()), [1, 2, 4, 4, 8]);
    }
}
