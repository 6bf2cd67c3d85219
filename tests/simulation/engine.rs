//! The embedded DynamoDB engine, called directly.

use std::collections::HashMap;

use aws_sdk_dynamodb::primitives::Blob;
use aws_sdk_dynamodb::types::AttributeValue as Sdk;
use dynoxide::Database;
use dynoxide::actions::delete_item::DeleteItemRequest;
use dynoxide::actions::get_item::GetItemRequest;
use dynoxide::actions::scan::ScanRequest;
use dynoxide::actions::update_item::UpdateItemRequest;
use dynoxide::errors::DynoxideError;
use dynoxide::types::AttributeValue as Engine;
use serde_json::json;
use tidegate::internal::ports::{Item, Page, Write, Written};

pub const COUNTERS: &str = "counters";
pub const EVENTS: &str = "events";

/// Small, so that scans have several pages.
const PAGE_ITEMS: usize = 4;

thread_local! {
    // Emptying the tables is much quicker than making them.
    static DATABASE: Database = {
        let database = Database::memory().unwrap();
        for table in [COUNTERS, EVENTS] {
            let definition = json!({
                "TableName": table,
                "BillingMode": "PAY_PER_REQUEST",
                "KeySchema": [{ "AttributeName": Item::KEY, "KeyType": "HASH" }],
                "AttributeDefinitions": [{ "AttributeName": Item::KEY, "AttributeType": "S" }],
            });
            database.create_table(serde_json::from_value(definition).unwrap()).unwrap();
        }
        database
    };
}

pub fn write(table: &str, write: &Write) -> Written {
    let (table_name, key) = (table.to_owned(), keyed(&write.key));
    let names = (!write.names.is_empty()).then(|| write.names.clone());
    let values = write.values.iter().map(|(name, value)| (name.clone(), to_engine(value)));
    let values = (!write.values.is_empty()).then(|| values.collect());
    let result = DATABASE.with(|database| match write.update.clone() {
        Some(update) => database
            .update_item(UpdateItemRequest {
                table_name,
                key,
                update_expression: Some(update),
                condition_expression: write.condition.clone(),
                expression_attribute_names: names,
                expression_attribute_values: values,
                return_values: Some("ALL_NEW".into()),
                return_values_on_condition_check_failure: Some("ALL_OLD".into()),
                ..Default::default()
            })
            .map(|reply| reply.attributes),
        None => database
            .delete_item(DeleteItemRequest {
                table_name,
                key,
                condition_expression: write.condition.clone(),
                expression_attribute_names: names,
                expression_attribute_values: values,
                return_values_on_condition_check_failure: Some("ALL_OLD".into()),
                ..Default::default()
            })
            .map(|_| None),
    });
    match result {
        Ok(new) => Written::Applied(to_item(new.unwrap_or_default())),
        Err(DynoxideError::ConditionalCheckFailedException(_, old)) => {
            Written::Refused(to_item(old.unwrap_or_default()))
        }
        Err(error) => panic!("the engine refused {write:?}: {error}"),
    }
}

pub fn get(table: &str, key: &str) -> Item {
    let request =
        GetItemRequest { table_name: table.into(), key: keyed(key), ..Default::default() };
    to_item(DATABASE.with(|database| database.get_item(request)).unwrap().item.unwrap_or_default())
}

pub fn scan(table: &str, after: Option<&str>) -> Page {
    let request = ScanRequest {
        table_name: table.into(),
        exclusive_start_key: after.map(keyed),
        limit: Some(PAGE_ITEMS),
        ..Default::default()
    };
    let reply = DATABASE.with(|database| database.scan(request)).unwrap();
    Page {
        items: reply.items.into_iter().flatten().map(to_item).collect(),
        next: reply.last_evaluated_key.map(|key| to_item(key).key().to_owned()),
    }
}

pub fn items(table: &str) -> Vec<Item> {
    let first = Some(scan(table, None));
    let pages =
        std::iter::successors(first, |page| page.next.as_deref().map(|it| scan(table, Some(it))));
    pages.flat_map(|page| page.items).collect()
}

pub fn delete_where(table: &str, is_doomed: impl Fn(&Item) -> bool) {
    for item in items(table).iter().filter(|item| is_doomed(item)) {
        write(table, &Write::delete(item.key()));
    }
}

fn keyed(key: &str) -> HashMap<String, Engine> {
    HashMap::from([(Item::KEY.to_owned(), Engine::S(key.to_owned()))])
}

fn to_engine(value: &Sdk) -> Engine {
    match value.clone() {
        Sdk::S(text) => Engine::S(text),
        Sdk::N(number) => Engine::N(number),
        Sdk::B(bytes) => Engine::B(bytes.into_inner()),
        Sdk::Bs(set) => Engine::BS(set.into_iter().map(Blob::into_inner).collect()),
        other => panic!("Tidegate stores no {other:?}"),
    }
}

fn to_item(attributes: HashMap<String, Engine>) -> Item {
    let to_sdk = |value| match value {
        Engine::S(text) => Sdk::S(text),
        Engine::N(number) => Sdk::N(number),
        Engine::B(bytes) => Sdk::B(Blob::new(bytes)),
        Engine::BS(set) => Sdk::Bs(set.into_iter().map(Blob::new).collect()),
        other => panic!("Tidegate stores no {other:?}"),
    };
    Item(attributes.into_iter().map(|(name, value)| (name, to_sdk(value))).collect())
}
