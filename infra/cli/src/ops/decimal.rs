//! Amounts that are printed exactly, since people bill from them.

use std::fmt;

use serde::ser::Error;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use tidegate_runtime::model::Money;

/// In JSON it is a number with every digit, which a float could not promise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decimal {
    Money(Money),
    Thousandths(u64),
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Money(amount) => amount.fmt(f),
            Self::Thousandths(count) => {
                let exact = format!("{}.{:03}", count / 1000, count % 1000);
                f.write_str(exact.trim_end_matches('0').trim_end_matches('.'))
            }
        }
    }
}

impl Serialize for Decimal {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        RawValue::from_string(self.to_string()).map_err(Error::custom)?.serialize(serializer)
    }
}
