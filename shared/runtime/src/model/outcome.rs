//! What the ingress can make of a delivery, and what a sweep can find.

use super::Ticket;

/// What the ingress did with a verified delivery.
pub enum Decision {
    Admitted(Ticket),
    Ignored(&'static str),
    Refused(Refusal),
    /// Refused for this reason, and kept for later.
    Parked(Refusal),
    /// Given straight to the handler, which answered.
    PassedThrough,
    /// Given straight to the handler, which failed in this way or was too slow.
    Unanswered(String),
}

impl Decision {
    /// None for an admitted event, whose outcome a worker gives.
    pub fn outcome(&self) -> Option<&'static str> {
        Some(match self {
            Self::Admitted(_) => return None,
            Self::Ignored(_) => "ignored",
            Self::Parked(_) => "parked",
            Self::PassedThrough => "passed-through",
            Self::Unanswered(_) => "unanswered",
            Self::Refused(Refusal::Blocked) => "blocked",
            Self::Refused(Refusal::Unconfirmed) => "unconfirmed",
            Self::Refused(_) => "admission-rejected",
        })
    }

    /// The reason, if the delivery was answered busy.
    pub fn rejection(&self) -> Option<Refusal> {
        match self {
            Self::Refused(Refusal::Blocked | Refusal::Unconfirmed) => None,
            Self::Refused(reason) => Some(*reason),
            _ => None,
        }
    }
}

/// Why an event was not admitted. It never runs under this delivery, unless `Unconfirmed`.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr, strum::Display,
)]
#[strum(serialize_all = "snake_case")]
pub enum Refusal {
    GlobalLimit,
    TenantLimit,
    /// The tenant holds as much of the backlog as is fair.
    FairShare,
    /// Its person holds as much of their tenant's room as is fair.
    PersonShare,
    StopLimit,
    NoticeLimit,
    /// It would have been parked, and its tenant has as many parked as it may.
    ParkingLimit,
    Closed,
    /// By the operator. It is acknowledged all the same.
    Blocked,
    ShuttingDown,
    StoreUnavailable,
    QueueUnavailable,
    /// Neither the send nor its revocation was confirmed: the slots stay held, and it may run.
    Unconfirmed,
}

impl Refusal {
    /// Whether a limit on work in flight has been reached.
    pub fn is_for_want_of_room(self) -> bool {
        matches!(self, Self::GlobalLimit | Self::TenantLimit | Self::FairShare | Self::PersonShare)
    }
}

/// Why a request was turned away before it counted as a delivery.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum BadRequestKind {
    BadSignature,
    PlatformOff,
    TooLarge,
    /// The gate is its own target.
    OwnTarget,
    Malformed,
}

/// What one run of the sweeper did and found.
#[derive(Debug, serde::Serialize)]
pub struct Sweep {
    /// Slots freed because no worker had taken their tickets in.
    pub swept: u64,
    pub unparked: u64,
    pub in_flight: u64,
    /// In flight besides those, past the limits.
    pub excess: u64,
    pub limit: u32,
    pub oldest_seconds: u64,
    /// The longest that any event which it looked at has been in line for a permit.
    pub longest_in_line_seconds: u64,
    /// How many of those wait because their platform has no connector that can take them.
    pub without_a_connector: u64,
    /// Events that a fault had left with nothing to move them on, and permits that it had left taken.
    pub rescued: u64,
    /// It counts no more than 100, and none that was only over a rate or a budget.
    pub dead_letters: u64,
    #[serde(flatten)]
    pub schedule: ScheduleSweep,
}

#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct ScheduleSweep {
    pub running: u64,
    pub held_tenants: u64,
    /// The longest that a tenant, or a target, has been held for the app's trouble.
    pub held_seconds: u64,
}
