//! How an admitted event can end.

use serde::{Deserialize, Serialize};

/// Keeps a record within one write unit.
const MAX_ERROR_BYTES: usize = 250;

/// How an admitted delivery ended.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
    strum::EnumString,
)]
#[serde(rename_all = "kebab-case")]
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
    /// Its customer or its person had used up a rate.
    OverRate,
    /// A budget in money was gone, before its run or during it.
    OverBudget,
    /// Too many of its conversation's messages in a row were from bots.
    BotLoop,
    DeadLettered,
    /// Its slots had gone back before a worker took it in. It is admitted again, under a new ticket.
    Parked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum DeathReason {
    PermanentFailure,
    AttemptsSpent,
    /// The ticket has too little time left for a run, or would have by the next attempt.
    Expired,
    ParkedTooLong,
    /// Its app was alive and needed more than `HANDLER_TIMEOUT`, so another run would be cut too.
    TimedOut,
    OverRate,
    OverBudget,
}

impl DeathReason {
    /// To be over a rate or a budget is no fault, and sounds no alarm.
    pub fn is_a_fault(self) -> bool {
        !matches!(self, Self::OverRate | Self::OverBudget)
    }
}

impl Outcome {
    /// Whether the event is kept as a dead letter, which can be replayed.
    pub fn leaves_a_letter(self) -> bool {
        matches!(self, Self::DeadLettered | Self::OverRate | Self::OverBudget)
    }
}

/// As much of an error as is stored and logged.
pub fn truncate_error(error: &str) -> &str {
    &error[..error.floor_char_boundary(MAX_ERROR_BYTES)]
}
