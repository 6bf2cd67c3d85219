//! Reads variables one by one, and keeps every mistake for one report.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use strum::VariantNames;
use url::Url;

/// Environment variables, passed in so that nothing else reads the process's own.
#[derive(Clone, Default)]
pub struct Variables(BTreeMap<String, String>);

impl Variables {
    pub fn from_process() -> Self {
        let lossy = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        std::env::vars_os().map(|(name, value)| (lossy(name), lossy(value))).collect()
    }

    /// A blank value is no value: it is how a template leaves a variable unset.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    pub fn set(&mut self, name: impl Into<String>, value: impl Into<String>) {
        self.0.insert(name.into(), value.into());
    }

    pub fn set_if_unset(&mut self, name: &str, value: impl Into<String>) {
        if self.get(name).is_none() {
            self.set(name, value);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }
}

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Variables {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

/// Every mistake in the settings, each under its variable's name.
#[derive(Debug, thiserror::Error)]
pub struct SettingsError(Vec<String>);

impl Display for SettingsError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the settings are not valid:")?;
        self.0.iter().try_for_each(|mistake| write!(f, "\n  {mistake}"))
    }
}

pub struct Reader<'a> {
    pub variables: &'a Variables,
    pub names_read: BTreeSet<String>,
    unparsed: BTreeSet<String>,
    pub mistakes: Vec<String>,
}

impl<'a> Reader<'a> {
    pub fn new(variables: &'a Variables) -> Self {
        Self {
            variables,
            names_read: BTreeSet::new(),
            unparsed: BTreeSet::new(),
            mistakes: Vec::new(),
        }
    }

    pub fn text(&mut self, name: &str) -> Option<&'a str> {
        self.names_read.insert(name.to_owned());
        self.variables.get(name)
    }

    pub fn optional<T>(
        &mut self,
        name: &str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<T> {
        let parsed = parse(self.text(name)?);
        if let Err(why) = &parsed {
            self.unparsed.insert(name.to_owned());
            self.mistake(name, why);
        }
        parsed.ok()
    }

    /// `default` is written as a user would write it, and stands in for a mistaken value.
    pub fn or<T>(
        &mut self,
        name: &str,
        default: &str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> T {
        self.optional(name, &parse).unwrap_or_else(|| parse(default).expect("defaults are valid"))
    }

    pub fn required(&mut self, name: &str) -> String {
        let value = self.text(name);
        if value.is_none() {
            self.mistake(name, "must be set");
        }
        value.unwrap_or_default().to_owned()
    }

    pub fn mistake(&mut self, name: &str, why: impl Display) {
        self.mistakes.push(format!("{name}: {why}"));
    }

    pub fn could_not_parse(&self, name: &str) -> bool {
        self.unparsed.contains(name)
    }

    pub fn finish<T>(self, value: T) -> Result<T, SettingsError> {
        if self.mistakes.is_empty() { Ok(value) } else { Err(SettingsError(self.mistakes)) }
    }
}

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
