//! `X-Tidegate-Cost`, on a callback or on the app's answer.

use http::HeaderMap;

use crate::model::{Money, connect};

/// Nothing, if there is no such header. The error names the value.
pub fn cost_in(headers: &HeaderMap) -> Result<Money, String> {
    let Some(value) = headers.get(connect::COST) else { return Ok(Money::ZERO) };
    let text = String::from_utf8_lossy(value.as_bytes());
    Money::parse(&text, Money::HIGHEST_COST).map_err(|why| {
        format!(
            "X-Tidegate-Cost {:?} {why}: give the run's running total, such as 0.42",
            &text[..text.floor_char_boundary(40)]
        )
    })
}
