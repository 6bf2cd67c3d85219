//! Amounts of money, and how a budget stands.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, Sub};

use serde::{Deserialize, Serialize};

use crate::Timestamp;

const MILLIONTHS: u64 = 1_000_000;
const WARNING_PERCENT: u128 = 80;

/// Whole millionths of any one currency, so that no sum drifts. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Money(pub u64);

impl Money {
    pub const ZERO: Self = Self(0);
    /// More than this for one run is a mistake, such as a count of tokens or a time.
    pub const HIGHEST_COST: Self = Self(10_000_000 * MILLIONTHS);
    /// Up to here a float holds every millionth.
    pub const HIGHEST_BUDGET: Self = Self(1_000_000_000 * MILLIONTHS);

    /// To the nearest millionth. The error completes a sentence that begins with the amount.
    pub fn from_units(amount: f64, highest: Self) -> Result<Self, String> {
        match (amount * MILLIONTHS as f64).round() {
            _ if amount.is_nan() => Err("is not a number".into()),
            _ if amount < 0.0 => Err("is negative".into()),
            millionths if millionths > highest.0 as f64 => Err(format!("is over {highest}")),
            millionths => Ok(Self(millionths as u64)),
        }
    }

    /// As `from_units`.
    pub fn parse(text: &str, highest: Self) -> Result<Self, String> {
        Self::from_units(text.trim().parse().unwrap_or(f64::NAN), highest)
    }

    pub fn units(self) -> f64 {
        self.0 as f64 / MILLIONTHS as f64
    }
}

/// Exactly, with no more decimals than it needs.
impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let exact = format!("{}.{:06}", self.0 / MILLIONTHS, self.0 % MILLIONTHS);
        f.write_str(exact.trim_end_matches('0').trim_end_matches('.'))
    }
}

impl Add for Money {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Money {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Sum for Money {
    fn sum<Amounts: Iterator<Item = Self>>(amounts: Amounts) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

/// Whose spend a budget bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
pub enum Spender {
    #[strum(serialize = "event_spend")]
    Event,
    #[strum(serialize = "person_spend")]
    Person,
    #[strum(serialize = "customer_spend")]
    Customer,
}

/// A budget that is gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Overrun {
    pub spender: Spender,
    /// An event's own budget never renews.
    pub renews_at: Option<Timestamp>,
}

/// One budget, and how much of it has been spent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Balance {
    pub spender: Spender,
    pub limit: Money,
    pub spent: Money,
    pub renews_at: Option<Timestamp>,
}

impl Balance {
    pub fn is_gone(self) -> bool {
        self.spent >= self.limit
    }

    pub fn is_worth_a_warning(self) -> bool {
        u128::from(self.spent.0) * 100 >= u128::from(self.limit.0) * WARNING_PERCENT
    }

    /// What a run may still spend. None if it has no budget.
    pub fn least_left(balances: &[Self]) -> Option<Money> {
        balances.iter().map(|it| it.limit - it.spent).min()
    }

    /// Of several that are gone, it is the last to renew, since nothing can start before then. An
    /// event's own comes after the others, because its person can ask again only once those renew.
    pub fn overrun(balances: &[Self]) -> Option<Overrun> {
        let gone = balances.iter().filter(|it| it.is_gone()).max_by_key(|it| it.renews_at)?;
        Some(Overrun { spender: gone.spender, renews_at: gone.renews_at })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_read_to_the_nearest_millionth_and_written_exactly() {
        let read = |text| Money::parse(text, Money::HIGHEST_BUDGET).map(|it| it.to_string());
        for (text, written) in [
            ("0.42", "0.42"),
            (" 20 ", "20"),
            ("-0", "0"),
            ("1e-6", "0.000001"),
            ("0.30000000000000004", "0.3"),
            ("999999999.999999", "999999999.999999"),
        ] {
            assert_eq!(read(text).as_deref(), Ok(written));
        }
        assert_eq!(read("-0.0000001").unwrap_err(), "is negative");
        assert_eq!(read("inf").unwrap_err(), "is over 1000000000");
        for text in ["", "NaN", "1,5", "$1"] {
            assert_eq!(read(text).unwrap_err(), "is not a number");
        }
    }

    #[test]
    fn the_budget_that_is_named_is_the_last_to_renew() {
        let balance = |spender, spent, renews_at: Option<u64>| Balance {
            spender,
            limit: Money(10),
            spent: Money(spent),
            renews_at: renews_at.map(Timestamp),
        };
        let (person, customer) =
            (balance(Spender::Person, 10, Some(9)), balance(Spender::Customer, 11, Some(5)));
        let all = [balance(Spender::Event, 10, None), person, customer];
        assert_eq!(Balance::overrun(&all).unwrap().spender, Spender::Person);

        let open = [balance(Spender::Event, 7, None), balance(Spender::Customer, 8, Some(5))];
        assert_eq!((Balance::overrun(&open), Balance::least_left(&open)), (None, Some(Money(2))));
        assert_eq!(open.map(Balance::is_worth_a_warning), [false, true]);
    }
}
