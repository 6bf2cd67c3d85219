//! What an operator types to name an event: any id that a command has printed, the start of one,
//! or a permalink.

use std::str::FromStr;

use tidegate_runtime::model::{EventId, Tenant, Ticket, name};
use tidegate_runtime::platform;
use tidegate_runtime::store::Entry;
use url::Url;

use super::OperationError;
use super::logs::Pattern;

/// Less than this would match a good part of the table.
const SHORTEST_PART: usize = 6;
/// No id is longer, and a link need not be.
const LONGEST_QUERY: usize = 1000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EventQuery {
    /// Tidegate's own id, or its start.
    Whole(EventId),
    /// Whole parts of the ids of the events that a link points to.
    Link(String),
    /// A ticket or the platform's own id, the start of either, or a part of Tidegate's.
    Part(String),
}

/// An exact match beats any number of partial ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Partial,
    Exact,
}

impl EventQuery {
    pub fn id(&self) -> &str {
        match self {
            Self::Whole(id) => id.as_str(),
            Self::Link(id) | Self::Part(id) => id,
        }
    }

    /// As it is logged and stored, if it is a sender's id for an event.
    pub fn as_source_id(&self) -> String {
        name::part(self.id())
    }

    /// Whether it can only be a whole id, as a sender's `42` is.
    pub(super) fn is_short(&self) -> bool {
        matches!(self, Self::Part(id) if id.len() < SHORTEST_PART)
    }

    /// For one that is short, and has named nothing.
    pub(super) fn too_short(&self) -> OperationError {
        OperationError::Invalid(format!(
            "{:?} is no event's whole id, and is too short to be a part of one: give {SHORTEST_PART} characters or more",
            self.id()
        ))
    }

    /// How well it names an event that has these other names too.
    pub(super) fn fit(
        &self,
        event: &EventId,
        source_id: Option<&str>,
        tickets: impl IntoIterator<Item = Ticket>,
    ) -> Option<Fit> {
        let (event, id) = (event.as_str().to_ascii_lowercase(), self.id().to_ascii_lowercase());
        match self {
            Self::Whole(_) => self.fit_name(&event),
            Self::Link(_) => format!("{event}/").contains(&format!("/{id}/")).then_some(Fit::Exact),
            Self::Part(_) => {
                let names =
                    tickets.into_iter().map(String::from).chain(source_id.map(String::from));
                let is_within = !self.is_short() && event.contains(&id);
                names
                    .filter_map(|name| self.fit_name(&name))
                    .max()
                    .or(is_within.then_some(Fit::Partial))
            }
        }
    }

    pub(super) fn fit_letter(&self, letter: &Entry) -> Option<Fit> {
        let Some(it) = letter.envelope() else { return self.fit_name(&letter.id) };
        let tickets = it.replaces.iter().copied().chain([it.ticket]);
        self.fit(&it.event.id, it.event.source_id.as_deref(), tickets)
    }

    pub(super) fn fit_name(&self, name: &str) -> Option<Fit> {
        let fit = |id: &str| {
            name.get(..id.len()).filter(|start| start.eq_ignore_ascii_case(id))?;
            if id.len() == name.len() {
                Some(Fit::Exact)
            } else {
                (!self.is_short()).then_some(Fit::Partial)
            }
        };
        fit(self.id()).max(fit(&self.as_source_id()))
    }

    /// For the lines that it may fit.
    pub(super) fn pattern(&self) -> Pattern {
        let (id, lower) = (self.id(), self.id().to_ascii_lowercase());
        Pattern::default().any_of(match self {
            Self::Whole(_) => vec![("event", format!("{id}*"))],
            Self::Link(_) => vec![("event", format!("*/{id}*"))],
            Self::Part(_) if self.is_short() => vec![("source_id", self.as_source_id())],
            // No name has such characters as they are, and a pattern could not hold them.
            Self::Part(_) if !Pattern::can_hold(id) => {
                vec![("source_id", self.as_source_id() + "*")]
            }
            Self::Part(_) => vec![
                ("event", format!("*{id}*")),
                ("event", format!("*{lower}*")),
                ("source_id", self.as_source_id() + "*"),
                ("source_id", format!("{id}*")),
                ("source_id", format!("{lower}*")),
                ("ticket", format!("{lower}*")),
            ],
        })
    }

    pub(super) fn read(text: &str) -> Result<Self, String> {
        let text = text.trim().trim_matches(['<', '>', '"', '\'']);
        if text.len() > LONGEST_QUERY {
            Err(format!("an id or a link is at most {LONGEST_QUERY} characters"))
        } else if text.split([':', '/']).next().is_some_and(|it| ["http", "https"].contains(&it)) {
            linked_event(text).map(Self::Link)
        } else if text
            .split_once('/')
            .is_some_and(|(host, _)| host.ends_with(".com") && !host.contains(':'))
        {
            // Browsers leave the scheme out of what they show.
            linked_event(&format!("https://{text}")).map(Self::Link)
        } else if let Some((tenant, rest)) = text.split_once('/')
            && let Ok(tenant) = tenant.parse::<Tenant>()
        {
            Ok(Self::Whole(EventId::existing(&format!("{tenant}/{rest}"))))
        } else {
            Ok(Self::Part(text.to_owned()))
        }
    }
}

impl FromStr for EventQuery {
    type Err = OperationError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match Self::read(text).map_err(OperationError::Invalid)? {
            query if query.id().is_empty() => Err(query.too_short()),
            query => Ok(query),
        }
    }
}

fn linked_event(link: &str) -> Result<String, String> {
    let link = Url::parse(link).map_err(|error| format!("that is not a URL: {error}"))?;
    let known = platform::profiles().filter_map(|it| it.permalinks.as_ref());
    known.clone().find_map(|it| (it.part_of_event_id)(&link)).ok_or_else(|| {
        let ways = Vec::from_iter(known.map(|it| it.where_to_find)).join(", or ");
        format!("that is not a message's permalink: use {ways}")
    })
}

#[cfg(test)]
mod tests {
    use tidegate_runtime::model::Timestamp;

    use super::*;

    #[test]
    fn a_query_is_a_whole_id_a_part_of_one_or_a_link() {
        let query = |text: &str| text.parse::<EventQuery>().map_err(|it| it.to_string());
        assert_eq!(
            query(" Slack:T1/A1/x "),
            Ok(EventQuery::Whole(EventId::existing("slack:T1/A1/x")))
        );
        assert_eq!(query("Ev0SAMPLE"), Ok(EventQuery::Part("Ev0SAMPLE".into())));
        assert_eq!(
            query("<https://a.slack.com/archives/c1/p17000100?x=1>"),
            Ok(EventQuery::Link("C1/17.000100".into()))
        );
        for (text, cause) in [
            (" ", "too short"),
            ("https://a.slack.com/archives/C1/p1", "Copy link"),
            ("http//", "not a URL"),
            (&"é".repeat(501), "at most"),
        ] {
            assert!(query(text).unwrap_err().contains(cause), "{text}");
        }
    }

    #[test]
    fn only_a_whole_name_fits_exactly() {
        let event = EventId::existing("slack:T1/A1/message/C1/17.000100");
        let ticket = Ticket::new(Timestamp(0xabcdef), 1);
        let fit = |text: &str| EventQuery::read(text).unwrap().fit(&event, Some("Ev1"), [ticket]);
        let link = "https://a.slack.com/archives/C1/p17000100";
        for exact in [event.as_str(), "ev1", &ticket.to_string().to_uppercase(), link] {
            assert_eq!(fit(exact), Some(Fit::Exact), "{exact}");
        }
        for partial in ["slack:T1/A", "000000ABC", "message"] {
            assert_eq!(fit(partial), Some(Fit::Partial), "{partial}");
        }
        for other in ["", "Ev", "C1", "abcdef", "slack:T2/", "éééééé", &link.replace("C1", "1")]
        {
            assert_eq!(fit(other), None, "{other}");
        }
    }
}
