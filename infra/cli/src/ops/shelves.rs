//! How many events are parked, and how many are dead letters.

use aws_sdk_dynamodb::types::{AttributeValue, Select};
use tidegate_runtime::ports::{Item, Queue};
use tidegate_runtime::store::Shelf;

use super::deployment::Depth;
use super::{Deployment, OperationError, failed};

/// A count reads every entry, and an open console counts every few seconds.
const MOST_COUNTED: u64 = 20_000;

impl Deployment {
    /// What is on the shelf counts as waiting, beside what is on the queue that leads to it.
    pub async fn shelved(&self, shelf: Shelf) -> Result<Depth, OperationError> {
        let queue = match shelf {
            Shelf::Parked => Queue::Parked,
            Shelf::DeadLetters => Queue::DeadLetters,
        };
        // In this order, one that moves meanwhile is not missed.
        let queued = self.depth(queue).await?;
        Ok(Depth { waiting: queued.waiting + self.count(shelf).await?, ..queued })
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
