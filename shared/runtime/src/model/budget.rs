//! Budgets in money, and the UTC days and months that they last.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Serialize, Serializer};

use super::{Money, Timestamp};

const DAY: Duration = Duration::from_secs(24 * 3600);

/// A day by UTC, written `2027-01-31`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Day(u64);

impl Day {
    pub fn of(time: Timestamp) -> Self {
        Self(time.seconds() / DAY.as_secs())
    }

    pub fn start(self) -> Timestamp {
        Timestamp(0) + DAY * self.0 as u32
    }

    #[must_use]
    pub fn plus(self, days: i64) -> Self {
        Self(self.0.saturating_add_signed(days))
    }

    /// Written `2027-01`.
    pub fn month(self) -> String {
        self.to_string()[..7].to_owned()
    }

    /// From 1.
    pub fn of_month(self) -> u8 {
        self.to_string()[8..].parse().expect("a date ends in its day")
    }

    #[must_use]
    pub fn first_of_its_month(self) -> Self {
        self.plus(1 - i64::from(self.of_month()))
    }

    #[must_use]
    pub fn first_of_the_next_month(self) -> Self {
        self.first_of_its_month().plus(31).first_of_its_month()
    }
}

impl FromStr for Day {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let midnight = humantime::parse_rfc3339(&format!("{}T00:00:00Z", text.trim()));
        let midnight =
            midnight.map_err(|_| format!("{text:?} is not a date such as 2027-01-31"))?;
        Ok(Self::of(midnight.into()))
    }
}

impl fmt::Display for Day {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.start().to_string()[..10])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Period {
    Day,
    Month,
    /// All of an event's runs and replays.
    Ever,
}

impl Period {
    /// When the one that holds `day` is over.
    pub fn end(self, day: Day) -> Option<Timestamp> {
        match self {
            Self::Day => Some(day.plus(1).start()),
            Self::Month => Some(day.first_of_the_next_month().start()),
            Self::Ever => None,
        }
    }
}

/// Written `20/day` or `500/month`, or for an event, `5`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    pub limit: Money,
    pub period: Period,
}

impl Budget {
    /// No limit. A plan that says so does not take the default's.
    pub const NONE: Self = Self { limit: Money::ZERO, period: Period::Ever };

    pub fn unless_none(self) -> Option<Self> {
        (self != Self::NONE).then_some(self)
    }

    /// A customer's or a person's.
    pub fn parse_renewing(text: &str) -> Result<Self, String> {
        match Self::parse(text)? {
            budget if budget.period != Period::Ever || budget == Self::NONE => Ok(budget),
            Self { limit, .. } => {
                Err(format!("{text:?} needs a period: write {limit}/day or {limit}/month"))
            }
        }
    }

    pub fn parse_for_an_event(text: &str) -> Result<Self, String> {
        match Self::parse(text)? {
            budget @ Self { period: Period::Ever, .. } => Ok(budget),
            Self { limit, .. } => Err(format!("an event's budget has no period: write {limit}")),
        }
    }

    fn parse(text: &str) -> Result<Self, String> {
        let plain = text.trim().to_ascii_lowercase();
        if ["none", "off"].contains(&&*plain) {
            return Ok(Self::NONE);
        }
        let (amount, period) = match plain.split_once('/').map(|(amount, it)| (amount, it.trim())) {
            None => (&*plain, Period::Ever),
            Some((amount, "d" | "day")) => (amount, Period::Day),
            Some((amount, "mo" | "month")) => (amount, Period::Month),
            Some(_) => return Err(format!("the period in {text:?} is not day or month")),
        };
        // Tidegate takes no side on the currency.
        let limit =
            Money::parse(amount.trim_matches(['$', '€', '£', '¥', ' ']), Money::HIGHEST_BUDGET)
                .map_err(|why| format!("the amount in {text:?} {why}"))?;
        if limit == Money::ZERO
            && (period != Period::Ever || amount.contains(|it| ('1'..='9').contains(&it)))
        {
            return Err(format!("{text:?} would let nothing run: write none for no limit"));
        }
        Ok(Self { limit, period })
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.period {
            _ if *self == Self::NONE => f.write_str("none"),
            Period::Day => write!(f, "{}/day", self.limit),
            Period::Month => write!(f, "{}/month", self.limit),
            Period::Ever => self.limit.fmt(f),
        }
    }
}

impl Serialize for Budget {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_is_read_in_its_usual_forms_and_a_mistake_is_named() {
        let read = |text| Budget::parse_renewing(text).map(|it| it.to_string());
        for text in ["20/day", " 20 / Day ", "$20.00/d", "20 €/DAY"] {
            assert_eq!(read(text).as_deref(), Ok("20/day"));
        }
        assert_eq!(read("0.5/mo").as_deref(), Ok("0.5/month"));
        assert_eq!([read("0"), read("None")], [Ok("none".into()), Ok("none".into())]);
        for (text, why) in [
            ("20", "needs a period"),
            ("20/m", "not day or month"),
            ("-1/day", "is negative"),
            ("1,000/day", "is not a number"),
            ("0/day", "would let nothing run"),
            ("0.0000001", "would let nothing run"),
        ] {
            assert!(read(text).unwrap_err().contains(why), "{text}");
        }
        assert!(Budget::parse_for_an_event("5/day").unwrap_err().contains("no period"));
    }

    #[test]
    fn a_month_ends_at_the_first_midnight_of_the_next() {
        for (day, next) in [
            ("2027-01-31", "2027-02-01"),
            ("2028-02-01", "2028-03-01"),
            ("2027-12-15", "2028-01-01"),
        ] {
            let end = Period::Month.end(day.parse().unwrap()).unwrap();
            assert_eq!(end.to_string(), format!("{next}T00:00:00.000Z"));
        }
    }
}
