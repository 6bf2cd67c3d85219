//! The ids that an operator has given, and the letters that they turn out to name. Whether the
//! start of an id names one event is known only when the whole shelf has been seen.

use std::collections::{BTreeMap, HashSet};

use tidegate_runtime::model::Tenant;
use tidegate_runtime::store::Entry;

use super::{LetterSummary, PassReport};
use crate::ops::EventQuery;
use crate::ops::query::Fit;

pub struct Names(Vec<Name>);

struct Name {
    typed: String,
    query: EventQuery,
    has_fitted_exactly: bool,
    /// The letters of the first two events that it fits in part.
    partly: BTreeMap<String, Vec<String>>,
}

impl Names {
    pub fn read(ids: &[String]) -> Result<Self, String> {
        let name = |typed: &String| {
            // It would fit the events of any tenant whose id begins so.
            if typed.parse::<Tenant>().is_ok() {
                return Err(format!(
                    "{} is a tenant, and not an id: put --tenant before it",
                    typed.trim()
                ));
            }
            let query = EventQuery::read(typed)?;
            Ok(Name {
                typed: typed.clone(),
                query,
                has_fitted_exactly: false,
                partly: BTreeMap::new(),
            })
        };
        ids.iter().map(name).collect::<Result<_, _>>().map(Self)
    }

    /// Whether a letter is to be taken now. With no ids, all are.
    pub fn note(&mut self, summary: &LetterSummary, letter: &Entry) -> bool {
        let mut is_named = self.0.is_empty();
        for name in &mut self.0 {
            match name.query.fit_letter(letter) {
                Some(Fit::Exact) => (name.has_fitted_exactly, is_named) = (true, true),
                Some(Fit::Partial) if name.partly.len() < 2 => {
                    let event = summary.event.as_ref().map_or(&*summary.id, |it| it.as_str());
                    name.partly.entry(event.into()).or_default().push(summary.id.clone());
                }
                _ => {}
            }
        }
        is_named
    }

    /// Gives the letters that are named in part, and beyond doubt. The other ids go in the report.
    pub fn resolve(self, report: &mut PassReport, saw_enough: bool) -> HashSet<String> {
        let mut letters = HashSet::new();
        for Name { typed, partly, .. } in self.0.into_iter().filter(|it| !it.has_fitted_exactly) {
            match partly.len() {
                0 => report.unmatched_ids.push(typed),
                1 if saw_enough => letters.extend(partly.into_values().flatten()),
                _ => report.ambiguous_ids.push(typed),
            }
        }
        letters
    }
}
