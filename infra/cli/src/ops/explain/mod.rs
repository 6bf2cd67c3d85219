//! What became of an event. The table says how it stands, and the logs say how it got there.

mod find;
mod line;
mod state;
mod timeline;
mod turned_away;
mod waiting;

use std::ops::RangeInclusive;
use std::time::Duration;

use find::Found;
use serde::Serialize;
pub(super) use state::EventState;
use tidegate_runtime::model::{EventId, Timestamp};
use tidegate_runtime::ports::causes;
use tidegate_runtime::store::{Record, StoredEvent};
pub use timeline::Step;
pub use turned_away::TurnedAway;
pub(super) use waiting::Wait;

use super::logs::{Effort, LogLine, Pattern};
use super::{BudgetUse, Deployment, EventQuery, OperationError};

/// A query that names more is answered from their records alone, so as not to search for each.
const MOST_TIMELINES: usize = 5;
/// Slack's retries all come within the first of these, and Linear's within the second.
const NEAR: Duration = Duration::from_secs(7 * 60);
const FAR: Duration = Duration::from_secs(8 * 3600);

type Stretch = (RangeInclusive<Timestamp>, Effort);

/// How the one event that a query names stands.
pub(super) struct Located {
    pub event: EventId,
    pub state: EventState,
    /// Its lines in the logs, unless the table says all.
    pub lines: Vec<LogLine>,
}

impl Located {
    /// None unless the event is in flight.
    pub fn twin(&self) -> Option<&EventId> {
        let EventState::Stored(stored) = &self.state else { return None };
        stored.envelope.event.twin.as_ref()
    }
}

pub enum EventProgress {
    Ended { outcome: String },
    Unfinished { state: String },
}

#[derive(Serialize)]
pub struct Explanation {
    /// In order of id.
    pub records: Vec<EventHistory>,
    /// Why the timelines may lack something.
    pub caveat: Option<String>,
}

#[derive(Serialize)]
pub struct EventHistory {
    pub event: EventId,
    /// The platform's id for whoever caused it.
    pub person: Option<String>,
    /// None while it is unfinished.
    pub outcome: Option<String>,
    pub state: String,
    pub waiting_for: Option<String>,
    pub can_be_cancelled: bool,
    pub attempts: u32,
    pub last_error: Option<String>,
    /// Those that were revoked after a send that failed. Other rejections are only in the timeline.
    pub rejected_deliveries: usize,
    /// The event whose run saw it, in a burst.
    pub batched_into: Option<EventId>,
    /// As they stand now.
    pub budgets: Vec<BudgetUse>,
    /// Oldest first.
    pub timeline: Vec<Step>,
}

impl Deployment {
    /// An event that has no record is looked for in the last `since` of the logs. A scan of the
    /// table tells `on_page` how many more records it has searched.
    pub async fn explain(
        &self,
        query: &EventQuery,
        since: Duration,
        on_page: impl Fn(u64),
    ) -> Result<Explanation, OperationError> {
        let (events, caveat) = self.find_events(query, since, on_page).await?;
        let mut explanation = Explanation { records: Vec::new(), caveat };
        if events.len() > MOST_TIMELINES {
            explanation.caveat =
                Some(format!("{} events match: name one of them for its timeline", events.len()));
        }
        let has_timelines = events.len() <= MOST_TIMELINES;
        for (event, Found { record, logged_at, .. }) in events {
            let record = match record {
                None if has_timelines => self.record_of(&event).await?,
                record => record,
            };
            let (record, mut lines) = (record.unwrap_or_default(), Vec::new());
            if has_timelines {
                let stretches = self.where_to_look(&record, logged_at);
                let caveat = self.add_lines_about(&event, stretches, &mut lines).await;
                explanation.caveat = caveat.err().or(explanation.caveat);
            }
            let stored = self.state_of_owner(&record).await?;
            let (attempts, last_error) = match stored.as_ref().map(|it| &it.life) {
                Some(life) => {
                    (life.tries.attempts + u32::from(life.run().is_some()), life.last_error.clone())
                }
                None => (record.attempts, record.last_error.clone()),
            };
            let mut person = stored.as_ref().and_then(|it| it.envelope.event.person.clone());
            let mut budgets = Vec::new();
            if has_timelines {
                if stored.is_none() {
                    person = self.person_of(&record, &lines).await?;
                }
                match self.budgets_of(&event, person.clone()).await {
                    Ok(found) => budgets = found,
                    Err(error) => explanation.caveat = Some(causes(&error)),
                }
            }
            let state = EventState::of(&record, stored, &lines, self.backend.now());
            let waiting_for = match has_timelines {
                true => self.waiting_for(&event, &state, &lines).await?,
                false => None,
            };

            explanation.records.push(EventHistory {
                event,
                person,
                budgets,
                outcome: state.outcome().map(str::to_owned),
                state: state.to_string(),
                can_be_cancelled: state.can_be_cancelled(),
                waiting_for: waiting_for.map(|it| it.to_string()),
                timeline: timeline::of(&record, &lines),
                attempts,
                last_error,
                rejected_deliveries: record.revoked.len(),
                batched_into: record.batched_into,
            });
        }
        Ok(explanation)
    }

    /// One that has an outcome and has yet to give back its slots is still unfinished.
    pub async fn progress_of(&self, event: &EventId) -> Result<EventProgress, OperationError> {
        let record = self.record_of(event).await?.unwrap_or_default();
        if let Some(ticket) = record.owner
            && let Some(stored) = self.stored_event(ticket).await?
            && !stored.life.has_ended()
        {
            return Ok(EventProgress::Unfinished {
                state: EventState::Stored(stored.into()).to_string(),
            });
        }
        let found = Found { record: Some(record), ..Found::default() };
        Ok(match self.state_of_found(event.clone(), found).await?.state {
            EventState::Ended { outcome, .. } => EventProgress::Ended { outcome },
            other => EventProgress::Unfinished { state: other.to_string() },
        })
    }

    pub(super) async fn locate(
        &self,
        query: &EventQuery,
        since: Duration,
    ) -> Result<Located, OperationError> {
        let (events, caveat) = self.find_events(query, since, drop).await?;
        let (id, count, ids) = (query.id(), events.len(), Vec::from_iter(events.keys().cloned()));
        for (event, found) in events.into_iter().filter(|_| count <= 2) {
            let located = self.state_of_found(event, found).await?;
            // Twins are one request, which the one that is in flight stands for.
            if count == 1 || located.twin().is_some_and(|it| ids.contains(it)) {
                return Ok(located);
            }
        }
        Err(OperationError::Invalid(match (count, caveat) {
            (0, None) => format!("no event matches {id:?}: `tidegate events` lists them"),
            (0, Some(why)) => format!("no event matches {id:?}, though {why}"),
            _ => format!("{id:?} matches {count} events, which `tidegate explain` shows: name one"),
        }))
    }

    async fn state_of_found(
        &self,
        event: EventId,
        found: Found,
    ) -> Result<Located, OperationError> {
        let record = match found.record {
            Some(record) => record,
            None => self.record_of(&event).await?.unwrap_or_default(),
        };
        let (stored, mut lines) = (self.state_of_owner(&record).await?, Vec::new());
        if stored.is_none() {
            // The record still says much, if the logs cannot be read.
            let stretches = self.where_to_look(&record, found.logged_at);
            _ = self.add_lines_about(&event, stretches, &mut lines).await;
        }
        let state = EventState::of(&record, stored, &lines, self.backend.now());
        Ok(Located { event, state, lines })
    }

    /// The table is believed over the logs, which go on naming a person who has been erased.
    async fn person_of(
        &self,
        record: &Record,
        lines: &[LogLine],
    ) -> Result<Option<String>, OperationError> {
        if let Some(ticket) = record.owner
            && let Some(stored) = self.stored_event(ticket).await?
        {
            return Ok(stored.envelope.event.person);
        }
        Ok(lines.iter().find_map(|line| line.person.clone()))
    }

    /// None once the event has ended.
    async fn state_of_owner(&self, record: &Record) -> Result<Option<StoredEvent>, OperationError> {
        match record.owner.filter(|_| record.outcome.is_none()) {
            Some(ticket) => self.stored_event(ticket).await,
            None => Ok(None),
        }
    }

    /// Gives why some may be missing.
    async fn add_lines_about(
        &self,
        event: &EventId,
        stretches: Vec<Stretch>,
        lines: &mut Vec<LogLine>,
    ) -> Result<(), String> {
        let (pattern, mut is_whole) =
            (Pattern::default().any_of([("event", event.as_str())]), true);
        for (stretch, effort) in stretches {
            let reading = self.read_logs(&pattern, stretch, effort, |_| false).await;
            let reading = reading.map_err(|error| causes(&error))?;
            is_whole &= reading.reached.is_none();
            lines.extend(reading.lines.into_iter().filter(|it| it.event.as_ref() == Some(event)));
        }
        match (is_whole, lines.is_empty()) {
            (false, _) => {
                Err("the logs were too long to search in full, so steps may be missing".into())
            }
            (true, true) => {
                Err("the logs have nothing on it: they are late, or no longer kept".into())
            }
            (true, false) => Ok(()),
        }
    }

    /// Oldest first. Most of the effort goes on the time in which the event is known to have lived.
    fn where_to_look(&self, record: &Record, logged_at: Option<Timestamp>) -> Vec<Stretch> {
        let (now, tick) = (self.backend.now(), Duration::from_millis(1));
        let first_ticket =
            record.tickets().map(|it| now - it.age(now, self.settings.detach_timeout)).min();
        let admitted = [first_ticket, record.finished_at, logged_at]
            .into_iter()
            .flatten()
            .min()
            .unwrap_or(now);
        let ended = match first_ticket {
            Some(_) => {
                record.finished_at.filter(|_| record.waiting_replay().is_none()).unwrap_or(now)
            }
            None => admitted,
        };
        let mut stretches = vec![
            (admitted - FAR..=admitted - NEAR - tick, Effort::GLANCE),
            (admitted - NEAR..=ended + NEAR, Effort::SEARCH),
            (ended + NEAR + tick..=ended + FAR, Effort::GLANCE),
        ];
        stretches.retain(|(stretch, _)| *stretch.start() <= now);
        stretches
    }
}
