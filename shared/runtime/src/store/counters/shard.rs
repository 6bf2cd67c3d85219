//! How a limit is split over counter items.

use std::fmt;

use crate::model::{Tenant, Ticket};
use crate::ports::Item;

/// 48 tickets and a key stay under 1 KB, so that every write costs one unit.
pub const SHARD_SLOTS: u32 = 48;

/// The fleet's first shards are soon used again, so deleting them would only add writes.
const SHARDS_KEPT_EMPTY: u32 = 256;

/// What a counter counts. A new kind must be added to `of_key` too, or the sweeper will not see it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Scope {
    Global,
    Tenant(Tenant),
    /// Stop signals, which are outside the limits.
    Stops,
    /// One tenant's share of those.
    TenantStops(Tenant),
    /// Forwarded notices, which are outside the limits too.
    Notices,
    TenantNotices(Tenant),
    /// What a trial has admitted past the limits. It only counts, and refuses nothing.
    Excess(Tenant),
}

impl Scope {
    pub fn key(&self, shard: u32) -> String {
        format!("{self}#{shard}")
    }

    /// None if the key is not a counter's.
    pub fn of_key(key: &str) -> Option<Self> {
        match key.rsplit_once('#')?.0 {
            "global" => Some(Self::Global),
            "stops" => Some(Self::Stops),
            "notices" => Some(Self::Notices),
            other => match other.split_once('#')? {
                ("tenant", tenant) => tenant.parse().ok().map(Self::Tenant),
                ("stops", tenant) => tenant.parse().ok().map(Self::TenantStops),
                ("notices", tenant) => tenant.parse().ok().map(Self::TenantNotices),
                ("excess", tenant) => tenant.parse().ok().map(Self::Excess),
                _ => None,
            },
        }
    }

    /// There can be any number of these, so their items are deleted when they are empty.
    pub fn is_a_tenants(&self) -> bool {
        match self {
            Self::Tenant(_) | Self::TenantStops(_) | Self::TenantNotices(_) | Self::Excess(_) => {
                true
            }
            Self::Global | Self::Stops | Self::Notices => false,
        }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Global => f.write_str("global"),
            Self::Tenant(tenant) => write!(f, "tenant#{tenant}"),
            Self::Stops => f.write_str("stops"),
            Self::TenantStops(tenant) => write!(f, "stops#{tenant}"),
            Self::Notices => f.write_str("notices"),
            Self::TenantNotices(tenant) => write!(f, "notices#{tenant}"),
            Self::Excess(tenant) => write!(f, "excess#{tenant}"),
        }
    }
}

pub fn shard_count(limit: u32) -> u32 {
    limit.div_ceil(SHARD_SLOTS)
}

/// Shards fill from the first. Split evenly, a changed limit would move room between shards
/// while their old holders remained, and the total could pass both the old and the new limit.
pub fn capacity(limit: u32, shard: u32) -> u32 {
    limit.saturating_sub(shard * SHARD_SLOTS).min(SHARD_SLOTS)
}

/// A counter item, as read.
#[derive(Clone, Debug)]
pub struct Shard {
    pub key: String,
    pub scope: Scope,
    pub in_flight: u64,
    pub holders: Vec<Ticket>,
}

impl Shard {
    pub fn read(item: &Item) -> Option<Self> {
        Some(Self {
            key: item.key().to_owned(),
            scope: Scope::of_key(item.key())?,
            in_flight: item.number("in_flight")?,
            holders: item.tickets("holders"),
        })
    }

    /// Whether it is empty, and of a kind that could pile up for every sweep to scan.
    pub fn is_needless(&self) -> bool {
        let number = self.key.rsplit('#').next().and_then(|it| it.parse::<u32>().ok());
        self.in_flight == 0 && (self.scope.is_a_tenants() || number >= Some(SHARDS_KEPT_EMPTY))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shards_add_up_to_the_limit_and_never_shrink_as_it_grows() {
        for limit in 0..500 {
            assert_eq!((0..12).map(|shard| capacity(limit, shard)).sum::<u32>(), limit);
            assert!((0..12).all(|shard| capacity(limit, shard) <= capacity(limit + 1, shard)));
        }
    }
}
