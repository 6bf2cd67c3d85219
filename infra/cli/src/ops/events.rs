//! The feed of events: a row when one is admitted, when a run fails, and when a delivery has its
//! outcome.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::RangeInclusive;
use std::time::Duration;

use serde::Serialize;
use tidegate_runtime::model::{EventId, Tenant, Ticket, Timestamp};

use super::logs::{ADMISSIONS, Effort, LogLine, Pattern, RUN_ENDS, Tail};
use super::{Deployment, OperationError};

const ADMITTED: &str = "admitted";
const WOULD_REJECT: &str = "would-reject";
const RUN_FAILED: &str = "run-failed";
/// Events whose ends were never read would otherwise pile up while the feed is followed.
const EVENTS_REMEMBERED: usize = 100_000;

/// A row must match every kind of filter that is given.
#[derive(Clone, Default)]
pub struct EventFilter {
    pub tenants: Vec<Tenant>,
    /// By the platform's ids.
    pub people: Vec<String>,
    /// From [`EventFilter::OUTCOMES`].
    pub outcomes: Vec<&'static str>,
}

/// It holds no message text.
#[derive(Clone, Default, Serialize)]
pub struct EventRow {
    pub timestamp: String,
    pub outcome: String,
    pub tenant: Option<Tenant>,
    pub person: Option<String>,
    pub event: Option<EventId>,
    pub kind: Option<String>,
    pub source_id: Option<String>,
    pub ticket: Option<Ticket>,
    pub reason: Option<String>,
    pub error: Option<String>,
    pub attempts: Option<u32>,
    pub wait_ms: Option<u64>,
    /// Its last run's.
    pub run_ms: Option<u64>,
}

pub struct EventList {
    /// Oldest first.
    pub rows: Vec<EventRow>,
    /// Older rows were left out, since enough had been found.
    pub has_more: bool,
    /// Set if the logs held more than may be read at once. Rows before this time are missing.
    pub reached: Option<Timestamp>,
}

/// A list that can be read on from where it ended.
pub struct EventFeed {
    filter: EventFilter,
    tail: Tail,
    rows: Rows,
}

/// Turns lines into rows.
#[derive(Default)]
struct Rows {
    /// What earlier lines have said of each unfinished event.
    known: HashMap<EventId, EventRow>,
}

impl EventFilter {
    pub const OUTCOMES: [&str; 26] = [
        ADMITTED,
        RUN_FAILED,
        "handled",
        "admission-rejected",
        WOULD_REJECT,
        "parked",
        "dead-lettered",
        "unhandled",
        "duplicate",
        "superseded",
        "batched",
        "dropped",
        "cancelled",
        "over-rate",
        "over-budget",
        "bot-loop",
        "blocked",
        "unconfirmed",
        "ignored",
        "passed-through",
        "unanswered",
        "bad-signature",
        "malformed",
        "too-large",
        "platform-off",
        "own-target",
    ];

    /// The outcomes of a run that failed, and of a delivery that was refused or given up.
    pub const FAILURES: [&str; 11] = [
        RUN_FAILED,
        "dead-lettered",
        "admission-rejected",
        "over-rate",
        "over-budget",
        "unconfirmed",
        "unanswered",
        "bad-signature",
        "malformed",
        "too-large",
        "own-target",
    ];

    /// The lines that rows are made from, besides those that have an outcome.
    pub(super) const MESSAGES: [&[&str]; 3] =
        [ADMISSIONS, RUN_ENDS, &["would_reject", "dead_letter"]];

    pub fn outcome(text: &str) -> Result<&'static str, String> {
        let name = text.trim().to_ascii_lowercase().replace(['_', ' '], "-");
        let name = if name == "rejected" { "admission-rejected" } else { &name };
        let known = Self::OUTCOMES.into_iter().find(|it| *it == name);
        known.ok_or_else(|| format!("the outcomes are {}", Self::OUTCOMES.join(", ")))
    }

    /// The newest `most` rows of `lines`, oldest first.
    pub(super) fn list(&self, lines: &[LogLine], most: usize) -> EventList {
        Rows::default().list(self, lines, most)
    }

    pub(super) fn pattern(&self) -> Pattern {
        // CloudWatch minds case. Slack's ids are in capitals, and Linear's are not.
        let cases = |id: &str| [id.to_owned(), id.to_ascii_uppercase(), id.to_ascii_lowercase()];
        let spellings = (self.tenants.iter())
            .flat_map(|it| cases(it.id()).map(|id| ("tenant", format!("{}:{id}", it.adapter()))));
        let people = self.people.iter().flat_map(|it| cases(it)).map(|id| ("person", id));
        let outcomes = if self.outcomes.is_empty() { &["*"][..] } else { &self.outcomes };
        let messages = outcomes.iter().flat_map(|outcome| match *outcome {
            "*" => Self::MESSAGES.concat(),
            ADMITTED => ADMISSIONS.to_vec(),
            WOULD_REJECT => vec!["would_reject"],
            RUN_FAILED => vec!["run_failed"],
            "handled" | "unhandled" => RUN_ENDS.to_vec(),
            "dead-lettered" => vec!["run_failed", "dead_letter"],
            _ => Vec::new(),
        });
        let kinds =
            messages.map(|it| ("message", it)).chain(outcomes.iter().map(|it| ("outcome", *it)));
        Pattern::default()
            .any_of(BTreeSet::from_iter(spellings))
            .any_of(BTreeSet::from_iter(people))
            .any_of(BTreeSet::from_iter(kinds))
    }

    /// For pages of the logs, newest first: whether they have made over `most` rows.
    fn fills(&self, most: usize) -> impl FnMut(&[LogLine]) -> bool {
        let (mut ended, mut rows) = (HashSet::new(), 0);
        move |page| {
            ended.extend(self.tickets_ended_in(page));
            let is_a_row = |it: &&LogLine| {
                self.matches(it)
                    && !is_outdone(outcome_of(it).unwrap_or_default(), it.ticket, &ended)
            };
            rows += page.iter().filter(is_a_row).count();
            rows > most
        }
    }

    fn tickets_ended_in(&self, lines: &[LogLine]) -> impl Iterator<Item = Ticket> {
        lines.iter().filter(|line| line.is_end() && self.matches(line)).filter_map(|it| it.ticket)
    }

    fn matches(&self, line: &LogLine) -> bool {
        let is_its =
            |it: &Tenant| line.tenant.as_ref().is_some_and(|of| of.lowercased() == it.lowercased());
        let is_theirs =
            |it: &String| line.person.as_ref().is_some_and(|of| of.eq_ignore_ascii_case(it));
        outcome_of(line).is_some_and(|it| self.outcomes.is_empty() || self.outcomes.contains(&it))
            && (self.tenants.is_empty() || self.tenants.iter().any(is_its))
            && (self.people.is_empty() || self.people.iter().any(is_theirs))
    }
}

impl Deployment {
    /// The newest `most` rows of the last `since`.
    pub async fn events(
        &self,
        filter: EventFilter,
        since: Duration,
        most: usize,
    ) -> Result<(EventList, EventFeed), OperationError> {
        let mut tail = Tail::new(filter.pattern(), self.backend.now() - since);
        let reading = self.read_on(&mut tail, Effort::SEARCH, filter.fills(most)).await?;
        let mut rows = Rows::default();
        let mut list = rows.list(&filter, &reading.lines, most);
        list.reached = reading.reached.filter(|_| !list.has_more);
        Ok((list, EventFeed { filter, tail, rows }))
    }

    /// The newest `most` rows of a time that has passed.
    pub async fn events_during(
        &self,
        filter: &EventFilter,
        time: RangeInclusive<Timestamp>,
        most: usize,
    ) -> Result<EventList, OperationError> {
        let reading =
            self.read_logs(&filter.pattern(), time, Effort::SEARCH, filter.fills(most)).await?;
        let list = filter.list(&reading.lines, most);
        Ok(EventList { reached: reading.reached.filter(|_| !list.has_more), ..list })
    }

    /// The rows since the feed was last read.
    pub async fn more_events(&self, feed: &mut EventFeed) -> Result<EventList, OperationError> {
        let reading = self.read_on(&mut feed.tail, Effort::GLANCE, |_| false).await?;
        let rows =
            reading.lines.iter().filter_map(|line| feed.rows.of(line, &feed.filter)).collect();
        Ok(EventList { rows, has_more: false, reached: reading.reached })
    }
}

impl Rows {
    fn list(&mut self, filter: &EventFilter, lines: &[LogLine], most: usize) -> EventList {
        let ended = filter.tickets_ended_in(lines).collect();
        let mut rows = Vec::from_iter(lines.iter().filter_map(|line| self.of(line, filter)));
        rows.retain(|row| !is_outdone(&row.outcome, row.ticket, &ended));
        let older = rows.len().saturating_sub(most);
        EventList { rows: rows.split_off(older), has_more: older > 0, reached: None }
    }

    fn of(&mut self, line: &LogLine, filter: &EventFilter) -> Option<EventRow> {
        let known =
            line.event.as_ref().and_then(|event| self.learn(event, line)).unwrap_or_default();
        let outcome = outcome_of(line).filter(|_| filter.matches(line))?;
        Some(EventRow {
            timestamp: line.at.to_string(),
            outcome: outcome.into(),
            tenant: line.tenant.clone(),
            person: line.person.clone(),
            event: line.event.clone(),
            kind: line.kind.clone(),
            ticket: line.ticket,
            source_id: line.source_id.clone().or(known.source_id),
            reason: line.reason.clone().or(known.reason),
            error: line.error.clone().or(known.error),
            ..known
        })
    }

    /// At the end of a run or of the event, gives what is known of it.
    fn learn(&mut self, event: &EventId, line: &LogLine) -> Option<EventRow> {
        if line.is_end() {
            let is_its_own = line.outcome.as_deref().is_some_and(|it| it != "duplicate");
            return is_its_own.then(|| self.known.remove(event))?;
        }
        if !(line.is_admission() || line.run_ms.is_some() || line.message == "dead_letter") {
            return None;
        }
        if self.known.len() >= EVENTS_REMEMBERED {
            self.known.clear();
        }
        let known = self.known.entry(event.clone()).or_default();
        if line.is_admission() {
            known.source_id = line.source_id.clone();
        } else {
            (known.reason, known.error) = (line.reason.clone(), line.error.clone());
            known.attempts = line.attempt.or(known.attempts);
            known.wait_ms = line.wait_ms.or(known.wait_ms);
            known.run_ms = line.run_ms.or(known.run_ms);
        }
        line.run_ms.map(|_| known.clone())
    }
}

/// An admission or a failed run is left out of a list that has its end.
fn is_outdone(outcome: &str, ticket: Option<Ticket>, ended: &HashSet<Ticket>) -> bool {
    [ADMITTED, RUN_FAILED].contains(&outcome) && ticket.is_some_and(|it| ended.contains(&it))
}

fn outcome_of(line: &LogLine) -> Option<&str> {
    match &*line.message {
        _ if line.is_admission() => Some(ADMITTED),
        "would_reject" => Some(WOULD_REJECT),
        "run_failed" => Some(RUN_FAILED),
        _ => line.outcome.as_deref(),
    }
}
