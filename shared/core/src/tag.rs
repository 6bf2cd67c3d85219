//! Short names, for items that must hold many of them in one write unit.

use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{Ticket, Timestamp};

const BITS: u32 = 40;
const MASK: u128 = (1 << BITS) - 1;

/// 40 bits of a name's digest. Only fairness, budgets and notices go by these, so two that collide
/// lose no work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Tag(u64);

impl Tag {
    pub fn of(name: &str) -> Self {
        let bytes = Sha256::digest(name)[..16].try_into().expect("a digest has 32 bytes");
        Self::from_bits(u128::from_be_bytes(bytes))
    }

    pub fn from_bits(bits: u128) -> Self {
        Self((bits & MASK) as u64)
    }

    pub fn bits(self) -> u64 {
        self.0
    }

    /// As a member of a set, whose members are all tickets in form.
    pub fn as_member(self) -> Ticket {
        Ticket::new(Timestamp(0), self.0.into())
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:010x}", self.0)
    }
}

/// As many bits of a person's digest as a ticket has room for. So slots and permits say how much
/// each person holds, with no counter of their own. Two of a tenant's people who have the same one
/// share their turns and their running cap, and nothing else.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PersonTag(u16);

impl PersonTag {
    pub const BITS: u32 = 14;
    /// For all the events that no person is counted for.
    pub const NOBODY: Self = Self(0);

    pub fn of(person: Option<&str>) -> Self {
        person.map_or(Self::NOBODY, |id| Self::from_bits(Tag::of(id).0.into()).max(Self(1)))
    }

    pub fn from_bits(bits: u128) -> Self {
        Self((bits % (1 << Self::BITS)) as u16)
    }

    pub fn bits(self) -> u16 {
        self.0
    }
}

impl fmt::Display for PersonTag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:04x}", self.0)
    }
}
