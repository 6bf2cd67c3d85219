//! Reads variables one by one, and keeps every mistake for one report.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use crate::ports::Variables;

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
    mistakes: Vec<String>,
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
