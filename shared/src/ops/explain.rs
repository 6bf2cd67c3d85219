//! What became of an event, from its record.

use std::str::FromStr;

use aws_sdk_dynamodb::types::AttributeValue;
use url::Url;

use super::{Deployment, OperationError, failed};
use crate::model::{EventId, Outcome, Tenant, Timestamp};
use crate::platform;
use crate::ports::{CallError, Item};
use crate::store::Record;

/// Less than this would match a good part of the table.
const SHORTEST_ID: usize = 6;

/// What an operator has typed to name an event.
#[derive(Debug, PartialEq, Eq)]
pub enum EventQuery {
    /// It takes one read to find.
    Whole(EventId),
    /// A part of an event's id, or the platform's own id for it. It takes a scan.
    Part(String),
}

pub struct EventHistory {
    pub event: EventId,
    pub state: EventState,
    pub attempts: u32,
    pub last_error: Option<String>,
    /// Those that were revoked after a send that failed. Other rejections leave no mark.
    pub rejected_deliveries: usize,
    /// The event whose run saw it, in a burst.
    pub batched_into: Option<EventId>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum EventState {
    /// It was answered busy, and no later delivery has reached a worker.
    Rejected,
    /// It is running, or its worker has died.
    Leased {
        until: Timestamp,
    },
    AwaitingRetry,
    /// Its burst's run has succeeded, and it has yet to have its turn.
    Answered,
    Ended {
        outcome: Outcome,
        at: Timestamp,
    },
}

impl Deployment {
    /// Gives every event that matches, in order of id. A scan tells `on_page` how many more records
    /// it has searched.
    pub async fn explain(
        &self,
        query: &EventQuery,
        on_page: impl Fn(u64),
    ) -> Result<Vec<EventHistory>, OperationError> {
        let items = match query {
            EventQuery::Whole(id) => {
                let (backend, key) = (&self.backend, Record::key(id));
                let item = backend.retry_until(self.deadline(), || backend.events.get(&key)).await;
                vec![item.map_err(failed("cannot read the events table"))?]
            }
            EventQuery::Part(id) => {
                self.search(id, on_page).await.map_err(failed("cannot search the events table"))?
            }
        };
        let now = self.backend.now();
        let history = |item: &Item| {
            Some(EventHistory::of(Record::event_id(item.key())?, Record::read(item), now))
        };
        let mut found = Vec::from_iter(items.iter().filter_map(history));
        found.sort_by(|one, other| one.event.cmp(&other.event));
        Ok(found)
    }

    /// Reads the whole table. An index would be quicker, and would double every event's writes.
    async fn search(&self, id: &str, on_page: impl Fn(u64)) -> Result<Vec<Item>, CallError> {
        let scan = self
            .aws
            .dynamodb()
            .scan()
            .table_name(&self.resources.events_table)
            .filter_expression(Record::SEARCH_FILTER)
            .expression_attribute_values(":id", AttributeValue::S(id.to_owned()))
            .expression_attribute_values(":lower", AttributeValue::S(id.to_ascii_lowercase()));
        let (mut items, mut start) = (Vec::new(), None);
        loop {
            let page =
                || async { Ok(scan.clone().set_exclusive_start_key(start.clone()).send().await?) };
            let page = self.backend.retry_until(self.deadline(), page).await?;
            on_page(page.scanned_count as u64);
            items.extend(page.items.into_iter().flatten().map(Item));
            start = page.last_evaluated_key;
            if start.is_none() {
                return Ok(items);
            }
        }
    }
}

impl EventQuery {
    pub fn id(&self) -> &str {
        match self {
            Self::Whole(id) => id.as_str(),
            Self::Part(id) => id,
        }
    }
}

impl FromStr for EventQuery {
    type Err = OperationError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().trim_matches(['<', '>']);
        if text.split_once('/').is_some_and(|(tenant, _)| tenant.parse::<Tenant>().is_ok()) {
            return Ok(Self::Whole(EventId::existing(text)));
        }
        let part = if text.starts_with("http") { linked_event(text) } else { Ok(text.to_owned()) };
        match part.map_err(OperationError::Invalid)? {
            part if part.len() >= SHORTEST_ID => Ok(Self::Part(part)),
            _ => Err(OperationError::Invalid(format!("{text:?} is too short to be an id"))),
        }
    }
}

fn linked_event(link: &str) -> Result<String, String> {
    let link = Url::parse(link).map_err(|error| format!("that is not a URL: {error}"))?;
    let known = platform::profiles().filter_map(|it| it.permalinks.as_ref());
    known.clone().find_map(|it| (it.end_of_event_id)(&link)).ok_or_else(|| {
        let ways = Vec::from_iter(known.map(|it| it.where_to_find)).join(", or ");
        format!("that is not a message's permalink: use {ways}")
    })
}

impl EventHistory {
    fn of(event: EventId, record: Record, now: Timestamp) -> Self {
        let state = match (record.outcome, record.owner) {
            (Some(outcome), _) => {
                EventState::Ended { outcome, at: record.finished_at.unwrap_or_default() }
            }
            (None, _) if record.batched_into.is_some() => EventState::Answered,
            (None, None) if record.revoked.is_empty() => EventState::AwaitingRetry,
            (None, None) => EventState::Rejected,
            (None, Some(_)) if record.lease_until > now => {
                EventState::Leased { until: record.lease_until }
            }
            (None, Some(_)) => EventState::AwaitingRetry,
        };
        let Record { attempts, last_error, revoked, batched_into, .. } = record;
        Self {
            event,
            state,
            attempts,
            last_error,
            rejected_deliveries: revoked.len(),
            batched_into,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Ticket;

    #[test]
    fn a_query_is_a_whole_id_a_part_of_one_or_a_link() {
        let query = |text: &str| text.parse::<EventQuery>().map_err(|it| it.to_string());
        assert_eq!(
            query(" slack:T1/A1/x "),
            Ok(EventQuery::Whole(EventId::existing("slack:T1/A1/x")))
        );
        assert_eq!(query("Ev0SAMPLE"), Ok(EventQuery::Part("Ev0SAMPLE".into())));
        assert_eq!(
            query("<https://a.slack.com/archives/c1/p17000100?x=1>"),
            Ok(EventQuery::Part("C1/17.000100".into()))
        );
        for (text, cause) in [
            ("Ev1", "too short"),
            ("https://a.slack.com/archives/C1/p1", "Copy link"),
            ("http//", "not a URL"),
        ] {
            assert!(query(text).unwrap_err().contains(cause), "{text}");
        }
    }

    #[test]
    fn an_unfinished_event_is_leased_only_until_its_lease_ends() {
        let state = |owner: Option<Ticket>, now| {
            let revoked = vec![Ticket::new(Timestamp(20), 1)];
            let record = Record { owner, revoked, lease_until: Timestamp(10), ..Record::default() };
            EventHistory::of(EventId::existing("id"), record, Timestamp(now)).state
        };
        let owner = Some(Ticket::new(Timestamp(20), 0));
        assert_eq!(state(owner, 9), EventState::Leased { until: Timestamp(10) });
        assert_eq!(state(owner, 10), EventState::AwaitingRetry);
        assert_eq!(state(None, 9), EventState::Rejected);
    }
}
