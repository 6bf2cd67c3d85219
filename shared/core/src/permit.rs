//! A permit: one event's place among the workers.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Tag, Ticket, Timestamp};

/// A permit says all that the scheduler needs to know of its run, so the few items that hold a
/// pool's permits tell how many each tenant and each target has running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Permit {
    pub ticket: Ticket,
    pub tenant: Tag,
    pub target: u8,
    /// Its event may be what kills the app's process. See [`Permit::isolates_until`].
    pub is_suspect: bool,
    /// Which of the pool's items holds it.
    pub shard: u8,
    /// In seconds since the Unix epoch.
    pub granted_second: u32,
    /// No two grants are alike, so a write that lands late cannot return the event's next permit.
    pub nonce: [u8; 3],
}

impl Permit {
    /// So many permits, with their item's key, stay under 1 KB, so that a write costs one unit.
    pub const IN_A_SHARD: u32 = 25;

    const ISOLATION: Duration = Duration::from_secs(120);

    pub fn granted_at(self) -> Timestamp {
        Timestamp(u64::from(self.granted_second) * 1000)
    }

    /// Until then no other suspect starts at its target. Otherwise an event that kills its process
    /// would take the same neighbours with it every time, and they would all be dead-lettered.
    pub fn isolates_until(self) -> Option<Timestamp> {
        self.is_suspect.then(|| self.granted_at() + Self::ISOLATION)
    }

    pub fn to_bytes(self) -> Vec<u8> {
        let flags = [self.target << 1 | u8::from(self.is_suspect), self.shard];
        let (ticket, tenant) = (self.ticket.to_bytes(), self.tenant.bits().to_be_bytes());
        [&ticket[..], &tenant[3..], &flags, &self.granted_second.to_be_bytes(), &self.nonce]
            .concat()
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (ticket, rest) = bytes.split_at_checked(16)?;
        let (tenant, rest) = rest.split_first_chunk::<5>()?;
        let (&[target, shard], rest) = rest.split_first_chunk()?;
        let (granted, nonce) = rest.split_first_chunk()?;
        Some(Self {
            ticket: Ticket::from_bytes(ticket)?,
            tenant: Tag::from_bits(
                tenant.iter().fold(0, |bits, byte| bits << 8 | u128::from(*byte)),
            ),
            target: target >> 1,
            is_suspect: target & 1 == 1,
            shard,
            granted_second: u32::from_be_bytes(*granted),
            nonce: nonce.try_into().ok()?,
        })
    }
}

impl TryFrom<String> for Permit {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let bytes = hex::decode(text).unwrap_or_default();
        Self::from_bytes(&bytes).ok_or("a permit is 60 hexadecimal digits")
    }
}

impl From<Permit> for String {
    fn from(permit: Permit) -> Self {
        hex::encode(permit.to_bytes())
    }
}
