use std::collections::HashMap;

use async_trait::async_trait;
use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::operation::delete_item::DeleteItemError;
use aws_sdk_dynamodb::operation::update_item::UpdateItemError;
use aws_sdk_dynamodb::types::{
    AttributeValue, KeysAndAttributes, ReturnValue, ReturnValuesOnConditionCheckFailure,
};

use crate::ports::{
    Batch, CallError, Consistency, Item, Page, SortedTable, Start, Table, Write, Written,
};

type Attributes = HashMap<String, AttributeValue>;

pub struct DynamoTable {
    pub client: Client,
    pub name: String,
}

#[async_trait]
impl Table for DynamoTable {
    async fn write(&self, write: &Write) -> Result<Written, CallError> {
        match &write.update {
            Some(expression) => self.update(write, expression).await,
            None => self.delete(write).await,
        }
    }

    async fn get(&self, key: &str) -> Result<Item, CallError> {
        let request = self.client.get_item().table_name(&self.name).set_key(Some(keyed(key)));
        Ok(item(request.consistent_read(true).send().await?.item))
    }

    async fn get_many(&self, keys: &[String], attribute: &str) -> Result<Batch, CallError> {
        let wanted = KeysAndAttributes::builder()
            .set_keys(Some(keys.iter().map(|key| keyed(key)).collect()))
            .projection_expression(format!("{}, {attribute}", Item::KEY))
            .consistent_read(true)
            .build()
            .expect("the keys are set");
        let reply = self.client.batch_get_item().request_items(&self.name, wanted).send().await?;
        let items = reply.responses.into_iter().flat_map(HashMap::into_values).flatten();
        let unread = reply.unprocessed_keys.into_iter().flat_map(HashMap::into_values);
        Ok(Batch {
            items: items.map(Item).collect(),
            unprocessed: unread.flat_map(|it| it.keys).map(key_of).collect(),
        })
    }

    async fn scan(&self, after: Option<&str>) -> Result<Page, CallError> {
        let request = self.client.scan().table_name(&self.name).consistent_read(true);
        let reply = request.set_exclusive_start_key(after.map(keyed)).send().await?;
        Ok(Page {
            items: reply.items.into_iter().flatten().map(Item).collect(),
            next: reply.last_evaluated_key.filter(|key| !key.is_empty()).map(key_of),
        })
    }
}

#[async_trait]
impl SortedTable for DynamoTable {
    async fn write(&self, write: &Write) -> Result<Written, CallError> {
        Table::write(self, write).await
    }

    async fn get(
        &self,
        key: &str,
        sort: &str,
        consistency: Consistency,
    ) -> Result<Item, CallError> {
        let request =
            self.client.get_item().table_name(&self.name).set_key(Some(sorted(key, Some(sort))));
        Ok(item(request.consistent_read(consistency == Consistency::Strong).send().await?.item))
    }

    async fn query(&self, key: &str, from: Start<'_>, most: usize) -> Result<Page, CallError> {
        let request = self
            .client
            .query()
            .table_name(&self.name)
            .key_condition_expression(format!("{} = :key", Item::KEY))
            .expression_attribute_values(":key", AttributeValue::S(key.to_owned()))
            .consistent_read(true)
            .limit(most.try_into().unwrap_or(i32::MAX));
        let beyond = |comparison: &str, bound: &str| {
            let (key, sort) = (Item::KEY, Item::SORT_KEY);
            (request.clone())
                .key_condition_expression(format!("{key} = :key AND {sort} {comparison} :bound"))
                .expression_attribute_values(":bound", AttributeValue::S(bound.to_owned()))
        };
        let request = match from {
            Start::After(bound) => beyond(">", bound),
            Start::Before(bound) => beyond("<", bound).scan_index_forward(false),
            Start::First => request,
            Start::Last => request.scan_index_forward(false),
        };
        let reply = request.send().await?;
        let last = reply.last_evaluated_key.filter(|key| !key.is_empty());
        Ok(Page {
            items: reply.items.into_iter().flatten().map(Item).collect(),
            next: last.map(|key| Item(key).sort_key().to_owned()),
        })
    }
}

impl DynamoTable {
    async fn update(&self, write: &Write, expression: &str) -> Result<Written, CallError> {
        let request = self
            .client
            .update_item()
            .table_name(&self.name)
            .set_key(Some(sorted(&write.key, write.sort.as_deref())))
            .update_expression(expression)
            .set_condition_expression(write.condition.clone())
            .set_expression_attribute_names(unless_empty(&write.names))
            .set_expression_attribute_values(unless_empty(&write.values))
            .set_return_values(write.wants_new_item.then_some(ReturnValue::AllNew))
            .return_values_on_condition_check_failure(ReturnValuesOnConditionCheckFailure::AllOld);
        match request.send().await {
            Ok(reply) => Ok(Written::Applied(item(reply.attributes))),
            Err(error) => match error.as_service_error() {
                Some(UpdateItemError::ConditionalCheckFailedException(refusal)) => {
                    Ok(Written::Refused(item(refusal.item.clone())))
                }
                _ => Err(error.into()),
            },
        }
    }

    async fn delete(&self, write: &Write) -> Result<Written, CallError> {
        let request = self
            .client
            .delete_item()
            .table_name(&self.name)
            .set_key(Some(sorted(&write.key, write.sort.as_deref())))
            .set_condition_expression(write.condition.clone())
            .set_expression_attribute_names(unless_empty(&write.names))
            .set_expression_attribute_values(unless_empty(&write.values))
            .return_values_on_condition_check_failure(ReturnValuesOnConditionCheckFailure::AllOld);
        match request.send().await {
            Ok(_) => Ok(Written::Applied(Item::default())),
            Err(error) => match error.as_service_error() {
                Some(DeleteItemError::ConditionalCheckFailedException(refusal)) => {
                    Ok(Written::Refused(item(refusal.item.clone())))
                }
                _ => Err(error.into()),
            },
        }
    }
}

fn keyed(key: &str) -> Attributes {
    HashMap::from([(Item::KEY.to_owned(), AttributeValue::S(key.to_owned()))])
}

fn sorted(key: &str, sort: Option<&str>) -> Attributes {
    let mut key = keyed(key);
    key.extend(sort.map(|it| (Item::SORT_KEY.to_owned(), AttributeValue::S(it.to_owned()))));
    key
}

fn key_of(attributes: Attributes) -> String {
    Item(attributes).key().to_owned()
}

fn item(attributes: Option<Attributes>) -> Item {
    Item(attributes.unwrap_or_default())
}

/// DynamoDB refuses an empty map of placeholders.
fn unless_empty<V: Clone>(map: &HashMap<String, V>) -> Option<HashMap<String, V>> {
    (!map.is_empty()).then(|| map.clone())
}
