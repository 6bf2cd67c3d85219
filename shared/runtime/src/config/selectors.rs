//! Lists that pick out events by type.

use crate::model::{Adapter, Shape, Summary, name};
use crate::platform;
use crate::ports::parse::items;
use crate::ports::spelling::{nearest, typo_of};

/// Entries such as `app_mention`, `Comment/create` or `/deploy`, in any case.
#[derive(Clone, Debug, Default)]
pub struct Selectors(Vec<Selector>);

#[derive(Clone, Debug)]
struct Selector {
    kind: String,
    detail: Option<String>,
    /// All of the entry, for a sender whose types have slashes in them.
    whole: String,
    /// Written with a `+`: the operator knows of a type that this release does not.
    is_declared_new: bool,
}

impl Selectors {
    /// For the events of these platforms.
    pub fn parse(list: &str, adapters: &[Adapter]) -> Result<Self, String> {
        let profiles = || adapters.iter().map(|it| platform::profile(*it));
        // Some frameworks write a type and its detail so. Other platforms have full stops in their types.
        let at_a_full_stop = |entry| {
            str::split_once(entry, '.')
                .filter(|(kind, _)| profiles().any(|it| it.spelling_of(kind).is_some()))
        };
        let selectors = items(list).map(|entry| {
            let (is_declared_new, entry) =
                (entry.starts_with('+'), entry.trim_start_matches('+').trim());
            let (kind, detail) = match entry.split_once('/') {
                Some(("", command)) => ("command", Some(command.trim())),
                Some((kind, detail)) => (kind.trim(), Some(detail.trim())),
                None => at_a_full_stop(entry)
                    .map_or((entry, None), |(kind, detail)| (kind, Some(detail))),
            };
            if kind.is_empty() || name::part(kind) != kind || detail == Some("") {
                return Err(format!(
                    "{entry:?} is not a type or type/detail; separate with commas"
                ));
            }
            for profile in profiles() {
                (profile.check_event_type)(entry.split('/').next().unwrap_or_default().trim())
                    .map_err(|why| format!("{entry:?} {why}"))?;
            }
            let (kind, detail) = (kind.to_owned(), detail.map(name::part));
            Ok(Selector { kind, detail, whole: name::part(entry), is_declared_new })
        });
        selectors.collect::<Result<_, _>>().map(Self)
    }

    /// Takes commands and interactions too, whose misspelling is refused. `default` stands for
    /// those that must be answered at once.
    pub fn parse_shapes(list: &str) -> Result<Self, String> {
        let expanded = items(list).flat_map(|entry| match entry.to_ascii_lowercase().as_str() {
            "default" => default_pass_through().collect(),
            "none" => Vec::new(),
            _ => vec![entry],
        });
        let selectors = Self::parse(&expanded.collect::<Vec<_>>().join(","), Adapter::ALL)?;
        let is_typo = |it: &&Selector| {
            !it.is_form()
                && it.unknown_to(Adapter::ALL).is_some()
                && typo_of(&it.kind, forms()).is_some()
        };
        match selectors.0.iter().find(is_typo) {
            Some(Selector { kind, .. }) => Err(format!(
                "{kind:?} is not default, none, a /command, an event's type, a form's type or type/id; the types are {}",
                Vec::from_iter(forms()).join(", ")
            )),
            None => Ok(selectors),
        }
    }

    /// What is wrong with each entry that no event of these platforms is known to match.
    pub fn unknown_events(&self, adapters: &[Adapter]) -> Vec<String> {
        self.0.iter().filter_map(|it| it.unknown_to(adapters)).collect()
    }

    /// As `unknown_events`, for a list that may name forms too.
    pub fn unknown_shapes(&self) -> Vec<String> {
        let events = self.0.iter().filter(|it| !it.is_form());
        events.filter_map(|it| it.unknown_to(Adapter::ALL)).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, event: &Summary) -> bool {
        self.0.iter().any(|it| it.matches(event))
    }

    /// For a list that may name forms. Another platform can have an event of the same name as one.
    pub fn matches_its_shape(&self, event: &Summary) -> bool {
        self.0.iter().any(|it| it.matches(event) && !(event.shape == Shape::Event && it.is_form()))
    }
}

impl Selector {
    fn matches(&self, event: &Summary) -> bool {
        let detail = event.detail.as_deref().unwrap_or_default();
        let has_the_detail = self.detail.as_ref().is_none_or(|it| it.eq_ignore_ascii_case(detail));
        self.whole.eq_ignore_ascii_case(&event.kind)
            || (self.kind.eq_ignore_ascii_case(&event.kind) && has_the_detail)
    }

    fn is_form(&self) -> bool {
        forms().any(|form| form.eq_ignore_ascii_case(&self.kind))
    }

    fn unknown_to(&self, adapters: &[Adapter]) -> Option<String> {
        if self.is_declared_new {
            return None;
        }
        let (written, profiles) = (&self.kind, adapters.iter().map(|it| platform::profile(*it)));
        let Some((profile, kind)) =
            profiles.clone().find_map(|it| Some((it, it.spelling_of(written)?)))
        else {
            // A platform that lists no types may have any.
            let near = nearest(written, profiles.flat_map(|it| it.event_types.split_whitespace()))?;
            let advice = match written.split_once(':') {
                _ if written.eq_ignore_ascii_case("all") => {
                    "for every event, leave the list empty".into()
                }
                Some((kind, detail)) => format!("did you mean {kind}/{detail}?"),
                None => format!("the nearest is {near}. If it is a new type, write +{written}"),
            };
            return Some(format!("no event is known to have the type {written}; {advice}"));
        };
        let detail = self.detail.as_ref()?;
        let known = Vec::from_iter((profile.event_details)(kind).split_whitespace());
        if known.iter().any(|it| it.eq_ignore_ascii_case(detail)) {
            return None;
        }
        Some(match nearest(detail, known) {
            Some(near) if *detail != name::part("*") => format!(
                "no {kind} is known to be a {kind}/{detail}; the nearest is {kind}/{near}. If it is a new one, write +{kind}/{detail}"
            ),
            _ => format!(
                "what follows {kind}/ matches nothing; for every {kind}, write {kind} alone"
            ),
        })
    }
}

fn default_pass_through() -> impl Iterator<Item = &'static str> {
    platform::profiles().flat_map(|it| it.default_pass_through).copied()
}

fn forms() -> impl Iterator<Item = &'static str> {
    default_pass_through().chain(platform::profiles().flat_map(|it| it.other_forms).copied())
}
