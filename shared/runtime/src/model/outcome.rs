//! How a delivery can end, at the ingress or in a worker.

use super::Ticket;

/// Keeps a record within one write unit.
const MAX_ERROR_BYTES: usize = 250;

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
    StopLimit,
    NoticeLimit,
    Closed,
    /// By the operator. It is acknowledged all the same.
    Blocked,
    ShuttingDown,
    StoreUnavailable,
    QueueUnavailable,
    /// Neither the send nor its revocation was confirmed: the slots stay held, and it may run.
    Unconfirmed,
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

/// How an admitted delivery ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum Outcome {
    Handled,
    /// The target has no listener for it.
    Unhandled,
    Duplicate,
    Superseded,
    /// A run that succeeded saw it in its burst.
    Batched,
    Dropped,
    Cancelled,
    /// Its tenant had used up its rate.
    OverRate,
    /// Too many of its conversation's messages in a row were from bots.
    BotLoop,
    DeadLettered,
}

/// What one run of the sweeper did and found.
#[derive(Debug, serde::Serialize)]
pub struct Sweep {
    /// Slots freed because their tickets had expired.
    pub swept: u64,
    pub unparked: u64,
    pub in_flight: u64,
    /// In flight besides those, past the limits.
    pub excess: u64,
    pub limit: u32,
    pub oldest_seconds: u64,
    /// Only where runs take permits.
    #[serde(flatten)]
    pub schedule: Option<ScheduleSweep>,
}

#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct ScheduleSweep {
    pub running: u64,
    pub held_tenants: u64,
    /// The longest that a tenant, or the fleet, has been held for the app's trouble.
    pub held_seconds: u64,
}

/// As much of an error as is stored and logged.
pub fn truncate_error(error: &str) -> &str {
    &error[..error.floor_char_boundary(MAX_ERROR_BYTES)]
}
