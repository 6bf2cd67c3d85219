//! Finds the events that a query names, trying the cheapest place first.

use std::collections::BTreeMap;
use std::time::Duration;

use aws_sdk_dynamodb::primitives::Blob;
use aws_sdk_dynamodb::types::AttributeValue;
use tidegate_runtime::model::{EventId, Timestamp};
use tidegate_runtime::ports::{Item, causes};
use tidegate_runtime::store::Record;

use crate::ops::logs::{Effort, LogLine};
use crate::ops::query::Fit;
use crate::ops::{Deployment, EventQuery, OperationError, failed};

/// What has been read of an event on the way to finding it.
#[derive(Default)]
pub struct Found {
    pub fit: Option<Fit>,
    pub record: Option<Record>,
    pub logged_at: Option<Timestamp>,
}

impl Deployment {
    /// Gives those that fit best, and why the logs could not be searched, if they could not.
    pub(super) async fn find_events(
        &self,
        query: &EventQuery,
        since: Duration,
        on_page: impl Fn(u64),
    ) -> Result<(BTreeMap<EventId, Found>, Option<String>), OperationError> {
        if let EventQuery::Whole(event) = query
            && let record @ Some(_) = self.record_of(event).await?
        {
            return Ok(([(event.clone(), Found { record, ..Found::default() })].into(), None));
        }
        let fit = |line: &LogLine| {
            query.fit(line.event.as_ref()?, line.source_id.as_deref(), line.ticket)
        };
        let is_enough = |page: &[LogLine]| page.iter().any(|line| fit(line) == Some(Fit::Exact));
        let (pattern, now) = (query.pattern(), self.backend.now());
        let logged = self.read_logs(&pattern, now - since..=now, Effort::SEARCH, is_enough).await;
        let mut events = BTreeMap::<_, Found>::new();
        for line in logged.iter().flat_map(|it| &it.lines) {
            if let (fit @ Some(_), Some(event)) = (fit(line), &line.event) {
                let found = events.entry(event.clone()).or_default();
                (found.fit, found.logged_at) = (found.fit.max(fit), Some(line.at));
            }
        }
        // Tidegate's own id is nearly always given whole, and then a scan could not find it either.
        let is_settled = logged.is_ok() && matches!(query, EventQuery::Whole(_));
        if !is_settled && events.values().all(|it| it.fit != Some(Fit::Exact)) {
            for item in self.search_records(query, on_page).await? {
                let Some(event) = Record::event_id(item.key()) else { continue };
                let record = Record::read(&item);
                if let fit @ Some(_) = query.fit(&event, item.text("source_id"), record.tickets()) {
                    let found = events.entry(event).or_default();
                    (found.fit, found.record) = (found.fit.max(fit), Some(record));
                }
            }
        }
        if events.is_empty() && query.is_short() {
            return Err(query.too_short());
        }
        let best = events.values().filter_map(|it| it.fit).max();
        events.retain(|_, found| found.fit == best);
        let caveat = match logged {
            Ok(reading) => {
                reading.reached.map(|time| format!("the logs were searched only back to {time}"))
            }
            Err(error) => Some(causes(&error)),
        };
        Ok((events, caveat.filter(|_| best != Some(Fit::Exact))))
    }

    pub(in crate::ops) async fn record_of(
        &self,
        event: &EventId,
    ) -> Result<Option<Record>, OperationError> {
        let (backend, key) = (&self.backend, Record::key(event));
        let item = backend.retry_until(self.deadline(), || backend.events.get(&key)).await;
        let item = item.map_err(failed("cannot read the events table"))?;
        Ok((!item.0.is_empty()).then(|| Record::read(&item)))
    }

    /// Reads the whole table. An index would be quicker, and would double every event's writes.
    async fn search_records(
        &self,
        query: &EventQuery,
        on_page: impl Fn(u64),
    ) -> Result<Vec<Item>, OperationError> {
        let (id, lower) = (query.id(), query.id().to_ascii_lowercase());
        let what = "cannot search the events table";
        let scan = (self.aws.dynamodb().scan())
            .table_name(&self.resources.events_table)
            .expression_attribute_values(":source", AttributeValue::S(query.as_source_id()));
        if query.is_short() {
            let scan = scan.filter_expression(Record::SOURCE_FILTER);
            return self.scan_all(scan, on_page).await.map_err(failed(what));
        }
        let mut scan = scan
            .filter_expression(Record::SEARCH_FILTER)
            .expression_attribute_values(":id", AttributeValue::S(id.to_owned()))
            .expression_attribute_values(":lower", AttributeValue::S(lower.clone()));
        if let Ok(bytes) = hex::decode(&id.as_bytes()[..id.len() / 2 * 2]) {
            scan = scan
                .filter_expression(format!(
                    "{} OR {}",
                    Record::SEARCH_FILTER,
                    Record::TICKET_FILTER
                ))
                .expression_attribute_values(":bytes", AttributeValue::B(Blob::new(bytes)))
                .expression_attribute_names("#replay", Record::replay_attribute(&lower));
        }
        self.scan_all(scan, on_page).await.map_err(failed(what))
    }
}
