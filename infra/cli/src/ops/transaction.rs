//! Making several overrides at once: all of them or none, and never over someone else's change.
//!
//! The functions make no transactions, which would meet on busy items. Only operators write these.

use std::sync::atomic::{AtomicBool, Ordering};

use aws_sdk_dynamodb::operation::transact_write_items::TransactWriteItemsError::TransactionCanceledException as Cancelled;
use aws_sdk_dynamodb::types::{AttributeValue, TransactWriteItem, Update};
use tidegate_runtime::ports::{CallError, Consistency, Item, Write};
use tidegate_runtime::scheduler::announce;
use tidegate_runtime::store::{Change, Writes, rules};

use super::change::check;
use super::{Caveat, Deployment, OperationError, failed};

impl Deployment {
    /// The caller has chosen `changes` by what it read, and `is_as_read` checks that again. A change of
    /// someone else's is found by that check, or if it comes later, by the transaction's conditions.
    pub async fn change_together(
        &self,
        changes: &[Change],
        is_as_read: impl Future<Output = Result<bool, OperationError>>,
    ) -> Result<Vec<Caveat>, OperationError> {
        let (before, _) = self.readable_overrides().await?;
        changes.iter().try_for_each(|it| check(it, &before)).map_err(OperationError::Invalid)?;
        let mut caveats = Vec::new();
        for change in changes {
            caveats.extend(self.caveat(change, &before).await);
        }
        let writes = Change::writes(changes);
        let items = self
            .on_condition_of_no_change(&writes)
            .await
            .map_err(failed("cannot read the overrides"))?;
        if !(is_as_read.await? && self.transact(items).await?) {
            return Err(OperationError::Overtaken);
        }
        for write in &writes.schedule {
            // An empty rule that is left behind says nothing.
            _ = rules::delete_if_empty(&self.backend, write, self.deadline()).await;
        }
        for change in changes {
            let failure = announce(change, &self.backend, self.deadline()).await.err();
            caveats.extend(failure.map(|_| Caveat::Unannounced));
        }
        caveats.dedup();
        Ok(caveats)
    }

    async fn on_condition_of_no_change(
        &self,
        writes: &Writes,
    ) -> Result<Vec<TransactWriteItem>, CallError> {
        let (backend, tables) = (&self.backend, &self.resources);
        let now = backend
            .retry_until(self.deadline(), || backend.counters.get(&writes.counters.key))
            .await?;
        let mut items =
            vec![update(&tables.counters_table, unless_changed(&writes.counters, &now))];
        for write in &writes.schedule {
            let get = || {
                backend.schedule.get(
                    &write.key,
                    write.sort.as_deref().unwrap_or_default(),
                    Consistency::Strong,
                )
            };
            let now = backend.retry_until(self.deadline(), get).await?;
            items.push(update(&tables.schedule_table, unless_changed(write, &now)));
        }
        Ok(items)
    }

    /// False if someone else's write was in its way.
    async fn transact(&self, items: Vec<TransactWriteItem>) -> Result<bool, OperationError> {
        // With the same token, a request that is resent is not refused by its own first copy.
        let token = format!("{:032x}", self.backend.random.bits());
        let request = self.aws.dynamodb().transact_write_items().client_request_token(token);
        let (request, is_overtaken) =
            (request.set_transact_items(Some(items)), AtomicBool::new(false));
        let send = || async {
            let Err(error) = request.clone().send().await else { return Ok(()) };
            let Some(Cancelled(cancelled)) = error.as_service_error() else {
                return Err(error.into());
            };
            let has_reason = |codes: &[&str]| {
                cancelled
                    .cancellation_reasons()
                    .iter()
                    .filter_map(|it| it.code())
                    .any(|it| codes.contains(&it))
            };
            if has_reason(&["ConditionalCheckFailed"]) {
                is_overtaken.store(true, Ordering::Relaxed);
                Ok(())
            } else if has_reason(&[
                "TransactionConflict",
                "ThrottlingError",
                "ProvisionedThroughputExceeded",
            ]) {
                Err(CallError::Throttled(cancelled.to_string()))
            } else {
                Err(error.into())
            }
        };
        self.write_override(|| self.backend.retry_until(self.deadline(), &send)).await?;
        Ok(!is_overtaken.into_inner())
    }
}

/// On condition that each attribute which it sets or removes is still as it is in `item`.
fn unless_changed(write: &Write, item: &Item) -> Write {
    let (mut write, mut conditions) = (write.clone(), Vec::new());
    for (at, (placeholder, name)) in write.names.iter().enumerate() {
        conditions.push(match item.0.get(name) {
            Some(value) => {
                write.values.insert(format!(":was{at}"), value.clone());
                format!("{placeholder} = :was{at}")
            }
            None => format!("attribute_not_exists({placeholder})"),
        });
    }
    write.only_if(conditions.join(" AND "))
}

fn update(table: &str, write: Write) -> TransactWriteItem {
    let key = write.sort.map(|it| (Item::SORT_KEY, it)).into_iter().chain([(Item::KEY, write.key)]);
    let update = Update::builder()
        .table_name(table)
        .set_key(Some(key.map(|(name, it)| (name.into(), AttributeValue::S(it))).collect()))
        .set_update_expression(write.update)
        .set_condition_expression(write.condition)
        .set_expression_attribute_names(Some(write.names))
        .set_expression_attribute_values(Some(write.values));
    TransactWriteItem::builder().update(update.build().expect("each write is an update")).build()
}
