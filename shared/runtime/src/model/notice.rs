//! What a person can be told about their event.

use tidegate_core::Overrun;

use super::{Refusal, Timestamp};

/// `NOTICES`
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum NoticeMode {
    Owed,
    All,
    Forward,
    Off,
}

/// Who is behind an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    /// They have asked for something, and the platform shows them waiting for it.
    Owed,
    /// They have written to the bot, in a mention or a direct message.
    Addresser,
    /// They have written a message that may have been meant for someone else.
    Author,
}

/// What there is to tell.
#[derive(Clone, Copy, Debug, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Occasion<'a> {
    Waiting(Delay),
    Failed { reason: &'static str, error: Option<&'a str> },
    Refused(Refusal),
    OverRate { renews_at: Timestamp, is_personal: bool },
    OverBudget(Overrun),
}

/// Why an event waits.
#[derive(Clone, Copy, Debug, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Delay {
    Busy,
    Paused,
    AppInTrouble,
}

impl Occasion<'_> {
    /// The reason of a failure that is only the want of a listener.
    pub const UNHANDLED: &'static str = "unhandled";

    /// The names of those that say that the event was given up.
    pub const FINAL: [&'static str; 3] = ["failed", "over_rate", "over_budget"];

    pub fn is_final(self) -> bool {
        Self::FINAL.contains(&self.name())
    }

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn reason(self) -> &'static str {
        match self {
            Self::Waiting(delay) => delay.into(),
            Self::Failed { reason, .. } => reason,
            Self::Refused(refusal) => refusal.into(),
            Self::OverRate { is_personal: true, .. } => "person_rate",
            Self::OverRate { .. } => "tenant_rate",
            Self::OverBudget(overrun) => overrun.spender.into(),
        }
    }

    /// When the rate or the budget that was used up is there again.
    pub fn renews_at(self) -> Option<Timestamp> {
        match self {
            Self::OverRate { renews_at, .. } => Some(renews_at),
            Self::OverBudget(overrun) => overrun.renews_at,
            Self::Waiting(_) | Self::Failed { .. } | Self::Refused(_) => None,
        }
    }
}
