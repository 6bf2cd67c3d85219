//! The name of one delivery.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{PersonTag, Timestamp};

const AFTER_THE_DEADLINE: u32 = 80;
/// Release 0.1's tickets end in random bits, which are these once in a million.
const HAS_A_LIFE: u128 = 0x7_1de9;
const MARK_BITS: u32 = 20;
const LIFE_BITS: u32 = 16;
/// A life is counted in seconds up to here, and then in coarser steps, so that two days fit its bits.
const COUNTED_IN_SECONDS: u64 = 12 * 3600;
const COARSE_STEP_SECONDS: u64 = 6;

/// 48 bits of deadline in milliseconds, 30 random bits, 14 for its person, 16 for its life, and a
/// mark. So a counter item alone says how old its holders are, which have expired, and whose they are.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Ticket(u128);

impl Ticket {
    /// One that does not say when it was issued.
    pub fn new(deadline: Timestamp, bits: u128) -> Self {
        Self(u128::from(deadline.0) << AFTER_THE_DEADLINE | bits & ((1 << AFTER_THE_DEADLINE) - 1))
    }

    pub fn issue(now: Timestamp, life: Duration, person: PersonTag, random_bits: u128) -> Self {
        let beyond = life.as_secs().saturating_sub(COUNTED_IN_SECONDS);
        let count = life.as_secs() - beyond + beyond / COARSE_STEP_SECONDS;
        let count = u16::try_from(count).unwrap_or(u16::MAX);
        let bits = random_bits << PersonTag::BITS | u128::from(person.bits());
        let bits = (bits << LIFE_BITS | u128::from(count)) << MARK_BITS | HAS_A_LIFE;
        Self::new(now + life, bits)
    }

    /// Up to a few seconds late, and never early.
    pub fn issued_at(self) -> Option<Timestamp> {
        let count = u64::from((self.0 >> MARK_BITS) as u16);
        let beyond = count.saturating_sub(COUNTED_IN_SECONDS);
        let life = Duration::from_secs(count - beyond + beyond * COARSE_STEP_SECONDS);
        self.has_the_mark().then(|| self.deadline() - life)
    }

    pub fn person(self) -> PersonTag {
        let person = PersonTag::from_bits(self.0 >> (MARK_BITS + LIFE_BITS));
        if self.has_the_mark() { person } else { PersonTag::NOBODY }
    }

    fn has_the_mark(self) -> bool {
        self.0 & ((1 << MARK_BITS) - 1) == HAS_A_LIFE
    }

    pub fn deadline(self) -> Timestamp {
        Timestamp((self.0 >> AFTER_THE_DEADLINE) as u64)
    }

    /// If it does not say when it was issued, that is taken to have been for `usual_life`.
    pub fn age(self, now: Timestamp, usual_life: Duration) -> Duration {
        now.since(self.issued_at().unwrap_or(self.deadline() - usual_life))
    }

    pub fn to_bytes(self) -> [u8; 16] {
        self.0.to_be_bytes()
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        Some(Self(u128::from_be_bytes(bytes.try_into().ok()?)))
    }
}

impl fmt::Display for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl fmt::Debug for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl TryFrom<String> for Ticket {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let bytes = hex::decode(text).unwrap_or_default();
        Self::from_bytes(&bytes).ok_or("a ticket is 32 hexadecimal digits")
    }
}

impl From<Ticket> for String {
    fn from(ticket: Ticket) -> Self {
        ticket.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_issued_ticket_says_when_that_was() {
        let now = Timestamp(1 << 40);
        for (hours, bits) in [(12, 0), (12, u128::MAX), (48, 0), (48, u128::MAX)] {
            let life = Duration::from_secs(hours * 3600);
            let ticket = Ticket::issue(now, life, PersonTag::from_bits(bits >> 7), bits);
            assert_eq!((ticket.issued_at(), ticket.deadline()), (Some(now), now + life));
            assert_eq!(Ticket::new(now, bits).issued_at(), None);
        }
    }
}
