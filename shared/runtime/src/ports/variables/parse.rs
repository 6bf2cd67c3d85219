//! Parsers for [`Reader`](super::Reader). Each error completes the sentence "NAME: ...".

use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use strum::VariantNames;
use url::Url;

pub fn number(range: RangeInclusive<u32>) -> impl Fn(&str) -> Result<u32, String> {
    move |text| {
        text.trim().parse().ok().filter(|number| range.contains(number)).ok_or_else(|| {
            format!("{text:?} is not a whole number from {} to {}", range.start(), range.end())
        })
    }
}

/// `500ms`, `30s`, `5m`, `1h 30m`, or bare seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    let unit = if text.ends_with(|last: char| last.is_ascii_digit()) { "s" } else { "" };
    humantime::parse_duration(&format!("{}{unit}", text.to_ascii_lowercase()))
        .map_err(|_| format!("{text:?} is not a duration such as 500ms, 30s or 5m"))
}

pub fn duration_up_to(longest: Duration) -> impl Fn(&str) -> Result<Duration, String> {
    move |text| match parse_duration(text)? {
        duration if (Duration::from_millis(1)..=longest).contains(&duration) => Ok(duration),
        _ => Err(format!("{text:?} is not from 1ms to {}", humantime::format_duration(longest))),
    }
}

pub fn choice<T: FromStr + VariantNames>(text: &str) -> Result<T, String> {
    let parsed = text.to_ascii_lowercase().parse();
    parsed.map_err(|_| format!("{text:?} is not one of {}", T::VARIANTS.join(", ")))
}

pub fn switch(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "on" | "yes" | "1" => Ok(true),
        "false" | "off" | "no" | "0" => Ok(false),
        _ => Err(format!("{text:?} is not true or false")),
    }
}

/// The value is not quoted back, since a URL can hold a credential.
pub fn web_url(text: &str) -> Result<Url, String> {
    match Url::parse(text) {
        Ok(url) if !url.username().is_empty() || url.password().is_some() => {
            Err("a URL may not hold a user name or password".into())
        }
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        _ => Err("not an http:// or https:// URL".into()),
    }
}

pub fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// Takes any punctuation for a separator, since ids get pasted as JSON and in quotes.
pub fn ids(list: &str) -> impl Iterator<Item = &str> {
    list.split(|it: char| !it.is_alphanumeric() && !"-_".contains(it)).filter(|id| !id.is_empty())
}

/// For a warning: such a list is valid, and has probably lost its other items.
pub fn check_list_end(list: &str) -> Result<(), String> {
    if list.ends_with(',') {
        return Err("it ends in a comma, as when SAM has cut a value at its first space".into());
    }
    Ok(())
}
