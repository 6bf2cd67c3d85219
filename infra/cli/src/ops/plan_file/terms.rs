//! A plan's terms, as a file names and writes them.

use std::ops::RangeInclusive;

use tidegate_runtime::model::{Budget, Limits, Plan};

use super::parse_short;

pub struct Term {
    pub name: &'static str,
    get: fn(&Plan) -> Option<String>,
    set: fn(&mut Plan, &str) -> Result<(), String>,
}

macro_rules! term {
    ($field:ident, $parse:expr) => {
        Term {
            name: stringify!($field),
            get: |plan| plan.$field.map(|it| it.to_string()),
            set: |plan, text| parse_short(text, $parse).map(|it| plan.$field = Some(it)),
        }
    };
}

pub static TERMS: [Term; 9] = [
    term!(weight, number_in(1..=Plan::MAX_WEIGHT)),
    term!(running, number_in(0..=Limits::MAX_WORKERS)),
    term!(backlog, number_in(0..=Limits::MAX)),
    term!(rate, str::parse),
    term!(spend, Budget::parse_renewing),
    term!(event_spend, Budget::parse_for_an_event),
    term!(person_spend, Budget::parse_renewing),
    term!(person_rate, str::parse),
    term!(person_running, number_in(0..=Limits::MAX_WORKERS)),
];

impl Term {
    pub fn named(name: &str) -> Option<&'static Self> {
        TERMS.iter().find(|term| term.name == name)
    }

    /// None if the plan leaves it out.
    pub fn of(&self, plan: &Plan) -> Option<String> {
        (self.get)(plan)
    }

    pub(super) fn set(&self, plan: &mut Plan, text: &str) -> Result<(), String> {
        (self.set)(plan, text).map_err(|why| format!("{}: {why}", self.name))
    }
}

fn number_in(range: RangeInclusive<u32>) -> impl Fn(&str) -> Result<u32, String> {
    move |text| {
        // As for a rate or a budget.
        let digits = if text.eq_ignore_ascii_case("none") { "0" } else { text };
        digits.parse().ok().filter(|it| range.contains(it)).ok_or_else(|| {
            format!("{text:?} is not a whole number from {} to {}", range.start(), range.end())
        })
    }
}
