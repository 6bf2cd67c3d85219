//! The events that are parked, and those that are dead letters: how many, and which.

use std::collections::BTreeMap;

use aws_sdk_dynamodb::types::{AttributeValue, Select};
use tidegate_runtime::model::Tenant;
use tidegate_runtime::ports::{Item, Queue};
use tidegate_runtime::store::{Entry, Shelf};

use super::deployment::Depth;
use super::{Deployment, OperationError, failed};

/// A count reads every entry.
const MOST_COUNTED: u64 = 20_000;

/// What a shelf holds, without the bodies.
#[derive(Default)]
pub struct Shelved {
    /// The oldest admission first.
    pub entries: Vec<Entry>,
    pub by_tenant: BTreeMap<Tenant, u64>,
    /// False if it holds more than may be read at once.
    pub is_whole: bool,
    /// Those on the queue that leads to it.
    pub on_their_way: u64,
}

impl Shelved {
    pub fn total(&self) -> u64 {
        self.entries.len() as u64 + self.on_their_way
    }
}

fn queue_to(shelf: Shelf) -> Queue {
    match shelf {
        Shelf::Parked => Queue::Parked,
        Shelf::DeadLetters => Queue::DeadLetters,
    }
}

impl Deployment {
    /// What is on the shelf counts as waiting, beside what is on the queue that leads to it.
    pub async fn shelved(&self, shelf: Shelf) -> Result<Depth, OperationError> {
        // In this order, one that moves meanwhile is not missed.
        let queued = self.depth(queue_to(shelf)).await?;
        Ok(Depth { waiting: queued.waiting + self.count(shelf).await?, ..queued })
    }

    pub async fn read_shelf(&self, shelf: Shelf) -> Result<Shelved, OperationError> {
        let on_their_way = self.depth(queue_to(shelf)).await?.total();
        let (mut entries, mut after) = (Vec::new(), None::<String>);
        loop {
            let (shelf, room) =
                (shelf.open(&self.backend, self.deadline()), MOST_COUNTED as usize - entries.len());
            let page = shelf.page(after.as_deref(), room).await;
            let page = page.map_err(failed("cannot read the schedule table"))?;
            entries.extend(page.entries);
            after = page.next;
            if after.is_none() || entries.len() as u64 >= MOST_COUNTED {
                break;
            }
        }
        entries.sort_by_key(|it| it.envelope().map(|it| it.admitted_at));
        let mut by_tenant = BTreeMap::new();
        for envelope in entries.iter().filter_map(Entry::envelope) {
            *by_tenant.entry(envelope.event.tenant.clone()).or_default() += 1;
        }
        Ok(Shelved { entries, by_tenant, is_whole: after.is_none(), on_their_way })
    }

    async fn count(&self, shelf: Shelf) -> Result<u64, OperationError> {
        let mut query = (self.aws.dynamodb().query())
            .table_name(&self.resources.schedule_table)
            .key_condition_expression(format!("{} = :shelf", Item::KEY))
            .filter_expression(format!("{} > :now", Item::EXPIRY))
            .expression_attribute_values(":shelf", AttributeValue::S(shelf.key().into()))
            .expression_attribute_values(
                ":now",
                AttributeValue::N(self.backend.now().seconds().to_string()),
            )
            .select(Select::Count);
        let mut count = 0;
        loop {
            let read = || async { Ok(query.clone().send().await?) };
            let page = self.backend.retry_until(self.deadline(), read).await;
            let page = page.map_err(failed("cannot read the schedule table"))?;
            count += page.count as u64;
            match page.last_evaluated_key.filter(|key| !key.is_empty() && count < MOST_COUNTED) {
                None => return Ok(count.min(MOST_COUNTED)),
                after => query = query.set_exclusive_start_key(after),
            }
        }
    }
}
