//! The name of one delivery.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Timestamp;

const RANDOM_BITS: u32 = 80;

/// 48 bits of deadline in milliseconds, then 80 random bits. Because the deadline is in the
/// ticket, a counter item alone tells the sweeper which of its holders have expired.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Ticket(u128);

impl Ticket {
    pub fn new(deadline: Timestamp, random_bits: u128) -> Self {
        Self(u128::from(deadline.0) << RANDOM_BITS | random_bits & ((1 << RANDOM_BITS) - 1))
    }

    pub fn deadline(self) -> Timestamp {
        Timestamp((self.0 >> RANDOM_BITS) as u64)
    }

    /// How long ago it was issued, if that was for `life`.
    pub fn age(self, now: Timestamp, life: Duration) -> Duration {
        now.since(self.deadline() - life)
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
