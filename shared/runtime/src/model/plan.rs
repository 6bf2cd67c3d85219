//! What an operator has decided for a tenant, and the terms that follow from it.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use tidegate_core::Spender;

use super::{Budget, Customer, Rate};

/// Lowercase, so that the case that an operator types is no matter.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(transparent)]
pub struct PlanName(String);

/// What a plan leaves out is taken from the plan `default`, and then from the settings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Plan {
    pub weight: Option<u32>,
    /// 0 is no cap.
    pub running: Option<u32>,
    /// 0 is no ceiling.
    pub backlog: Option<u32>,
    /// This and the next are shared by a customer's tenants.
    pub rate: Option<Rate>,
    pub spend: Option<Budget>,
    pub event_spend: Option<Budget>,
    pub person_spend: Option<Budget>,
    pub person_rate: Option<Rate>,
    /// 0 is no cap.
    pub person_running: Option<u32>,
}

/// What has been set for one tenant.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rule {
    pub plan: Option<PlanName>,
    pub customer: Option<Customer>,
    pub ceiling: Option<u32>,
    pub is_blocked: bool,
    pub is_paused: bool,
}

/// What holds for one tenant, with its rule, its plan and the settings all taken into account.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Terms {
    /// The one that it has been assigned.
    pub plan: Option<PlanName>,
    pub customer: Option<Customer>,
    /// The most that it may have in flight.
    pub ceiling: Option<u32>,
    /// The most that it may have running, in each pool.
    pub cap: Option<u32>,
    /// The same, for each of its people.
    pub person_cap: Option<u32>,
    pub weight: u32,
    pub rate: Option<Rate>,
    pub person_rate: Option<Rate>,
    pub budgets: Vec<(Spender, Budget)>,
    pub is_blocked: bool,
    pub is_paused: bool,
}

impl Plan {
    pub const MAX_WEIGHT: u32 = 1000;
    /// Every instance reads all of the plans, every few seconds.
    pub const MAX_PLANS: usize = 30;

    pub fn or(self, other: Self) -> Self {
        Self {
            weight: self.weight.or(other.weight),
            running: self.running.or(other.running),
            backlog: self.backlog.or(other.backlog),
            rate: self.rate.or(other.rate),
            spend: self.spend.or(other.spend),
            event_spend: self.event_spend.or(other.event_spend),
            person_spend: self.person_spend.or(other.person_spend),
            person_rate: self.person_rate.or(other.person_rate),
            person_running: self.person_running.or(other.person_running),
        }
    }
}

impl PlanName {
    const DEFAULT: &str = "default";
    const LONGEST: usize = 24;

    pub fn is_default(&self) -> bool {
        self.0 == Self::DEFAULT
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Default for PlanName {
    fn default() -> Self {
        Self(Self::DEFAULT.into())
    }
}

impl FromStr for PlanName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim().to_ascii_lowercase();
        let is_plain = name.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it));
        if is_plain && (1..=Self::LONGEST).contains(&name.len()) {
            return Ok(Self(name));
        }
        Err(format!(
            "{text:?} is not a plan's name: use up to {} letters, digits, - and _",
            Self::LONGEST
        ))
    }
}

impl fmt::Display for PlanName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
