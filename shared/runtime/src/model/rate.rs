//! How many runs a tenant may start in a window.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Serialize, Serializer};

const UNITS: [(&str, u64); 4] = [("d", 24 * 3600), ("h", 3600), ("m", 60), ("s", 1)];
const LONGEST_WINDOW: Duration = Duration::from_secs(31 * 24 * 3600);

/// Written `500/d`, `30/h`, `5/m` or `100/15m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    pub runs: u32,
    /// In whole seconds.
    pub window: Duration,
}

impl Rate {
    /// No limit. A plan that says so does not take the default's.
    pub const NONE: Self = Self { runs: 0, window: Duration::ZERO };

    pub fn unless_none(self) -> Option<Self> {
        (self != Self::NONE).then_some(self)
    }
}

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let plain = text.trim().to_ascii_lowercase();
        if ["0", "none", "off"].contains(&&*plain) {
            return Ok(Self::NONE);
        }
        let parsed = plain.split_once('/').and_then(|(runs, window)| {
            let window = window.trim();
            let count = if window.starts_with(|it: char| it.is_ascii_digit()) { "" } else { "1" };
            let window = humantime::parse_duration(&format!("{count}{window}")).ok()?;
            Some(Self { runs: runs.trim().parse().ok()?, window })
        });
        match parsed {
            None => Err(format!("{text:?} is not a rate such as 500/d, 30/h or 5/m")),
            Some(Self { runs: 0, .. }) => {
                Err(format!("{text:?} would let nothing run: write none for no limit"))
            }
            Some(Self { window, .. })
                if window.is_zero() || window > LONGEST_WINDOW || window.subsec_nanos() > 0 =>
            {
                Err(format!("the window in {text:?} is not whole seconds from 1s to 31d"))
            }
            Some(rate) => Ok(rate),
        }
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.window.as_secs();
        match UNITS.into_iter().find(|(_, length)| seconds > 0 && seconds.is_multiple_of(*length)) {
            None => f.write_str("none"),
            Some((unit, length)) if length == seconds => write!(f, "{}/{unit}", self.runs),
            Some((unit, length)) => write!(f, "{}/{}{unit}", self.runs, seconds / length),
        }
    }
}

impl Serialize for Rate {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_in_any_usual_form_is_written_in_one_that_reads_back() {
        for (text, written) in [
            ("500/d", "500/d"),
            (" 500 / Day ", "500/d"),
            ("30/60min", "30/h"),
            ("5/M", "5/m"),
            ("100/15m", "100/15m"),
            ("7/week", "7/7d"),
            ("OFF", "none"),
        ] {
            let rate: Rate = text.parse().unwrap();
            assert_eq!((rate.to_string(), written.parse()), (written.into(), Ok(rate)));
        }
    }

    #[test]
    fn a_mistaken_rate_is_refused_with_the_cause() {
        for (text, cause) in [
            ("500", "such as"),
            ("5/", "such as"),
            ("-1/d", "such as"),
            ("0/d", "nothing run"),
            ("5/y", "31d"),
            ("5/500ms", "whole seconds"),
        ] {
            assert!(text.parse::<Rate>().unwrap_err().contains(cause), "{text}");
        }
    }
}
