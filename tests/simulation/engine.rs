//! The embedded DynamoDB engine, called directly. It evaluates every write. Reads have no
//! expressions to get wrong, and are served from a copy of its results, which is much quicker.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::ops::Bound::{Excluded, Unbounded};
use std::rc::Rc;

use aws_sdk_dynamodb::primitives::Blob;
use aws_sdk_dynamodb::types::AttributeValue as Sdk;
use dynoxide::Database;
use dynoxide::actions::delete_item::DeleteItemRequest;
use dynoxide::actions::update_item::UpdateItemRequest;
use dynoxide::errors::DynoxideError;
use dynoxide::types::AttributeValue as Engine;
use serde_json::{Value, json};
use tidegate_cli::local::engines::tables;
use tidegate_runtime::model::{Ticket, Timestamp};
use tidegate_runtime::ports::{Item, Page, Start, Write, Written};
use tidegate_runtime::store::{Entry, PoolState, Shelf, StoredEvent};

use crate::promises::{Leftover, StoredWork};

pub const COUNTERS: &str = "counters";
pub const EVENTS: &str = "events";
pub const BODIES: &str = "bodies";
pub const SCHEDULE: &str = "schedule";
pub const USAGE: &str = "usage";

/// Small, so that scans have several pages.
const PAGE_ITEMS: usize = 4;

thread_local! {
    /// By table, key and sort key.
    static ITEMS: RefCell<BTreeMap<[String; 3], Item>> = RefCell::default();

    /// Those that have not ended, as last written.
    static UNFINISHED: RefCell<BTreeMap<String, Rc<StoredEvent>>> = RefCell::default();

    // Emptying the tables is much quicker than making them.
    static DATABASE: Database = {
        let database = Database::memory().unwrap();
        for (_, table, keys) in tables() {
            let schema = keys.iter().zip(["HASH", "RANGE"]);
            let definition = json!({
                "TableName": table,
                "BillingMode": "PAY_PER_REQUEST",
                "KeySchema": Value::from_iter(schema.map(|(key, kind)| json!({ "AttributeName": key, "KeyType": kind }))),
                "AttributeDefinitions": Value::from_iter(keys.iter().map(|key| json!({ "AttributeName": key, "AttributeType": "S" }))),
            });
            database.create_table(serde_json::from_value(definition).unwrap()).unwrap();
        }
        database
    };
}

pub fn write(table: &str, write: &Write) -> Written {
    let (table_name, key) = (table.to_owned(), keyed(&write.key, write.sort.as_deref()));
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
        Ok(new) => {
            let (place, new) = (place(table, &write.key, write.sort.as_deref()), new.map(to_item));
            if write.key.starts_with("ticket#") {
                let event = new.as_ref().and_then(|it| StoredEvent::read(it).unwrap());
                UNFINISHED.with_borrow_mut(|all| match event.filter(|it| !it.life.has_ended()) {
                    Some(event) => all.insert(write.key.clone(), event.into()),
                    None => all.remove(&write.key),
                });
            }
            ITEMS.with_borrow_mut(|items| match new.clone() {
                Some(new) => items.insert(place, new),
                None => items.remove(&place),
            });
            Written::Applied(new.unwrap_or_default())
        }
        Err(DynoxideError::ConditionalCheckFailedException(_, old)) => {
            Written::Refused(to_item(old.unwrap_or_default()))
        }
        Err(error) => panic!("the engine refused {write:?}: {error}"),
    }
}

pub fn get(table: &str, key: &str, sort: Option<&str>) -> Item {
    ITEMS.with_borrow(|items| items.get(&place(table, key, sort)).cloned().unwrap_or_default())
}

pub fn scan(table: &str, after: Option<&str>) -> Page {
    let start = place(table, after.unwrap_or_default(), None);
    page(start, 1, PAGE_ITEMS, Item::key)
}

pub fn query(table: &str, key: &str, from: Start<'_>, most: usize) -> Page {
    let backwards = |bound| {
        let all = place(table, key, None)..place(table, key, Some(bound));
        let items =
            ITEMS.with_borrow(|it| it.range(all).rev().take(most).map(|it| it.1.clone()).collect());
        Page { items, next: None }
    };
    match from {
        Start::First => page(place(table, key, None), 2, most, Item::sort_key),
        Start::After(sort) => page(place(table, key, Some(sort)), 2, most, Item::sort_key),
        Start::Last => backwards("~"),
        Start::Before(sort) => backwards(sort),
    }
}

/// Whether an item with this key is the operator's.
pub fn is_an_override(key: &str) -> bool {
    ["control", "rule#", "exceptions"].iter().any(|prefix| key.starts_with(prefix))
}

pub fn everything() -> Vec<Leftover> {
    items_in([COUNTERS, EVENTS, BODIES, SCHEDULE, USAGE]).map(leftover).collect()
}

fn items_in<const N: usize>(tables: [&str; N]) -> impl Iterator<Item = (&str, Item)> {
    tables.into_iter().flat_map(|table| items(table).into_iter().map(move |item| (table, item)))
}

fn leftover((table, item): (&str, Item)) -> Leftover {
    Leftover {
        is_for_scheduling: table == SCHEDULE
            && !["rates", "parked_numbers"].iter().any(|it| item.key().starts_with(it)),
        is_a_body: table == BODIES,
        key: format!("{} {}", item.key(), item.sort_key()),
        ticket: ticket_in(item.key(), Some(item.sort_key())),
        text: item.0.values().filter_map(|value| Some(value.as_s().ok()?.as_str())).collect(),
        holds_a_set: item.0.values().any(Sdk::is_bs),
        expires: item.number("expires_at").map(|seconds| Timestamp(seconds * 1000)),
    }
}

/// All that the functions have stored, but for the counters, usage and the dead letters.
pub fn leftovers() -> Vec<Leftover> {
    let letters = shelved(Shelf::DeadLetters);
    let is_a_letters = |item: &Item| {
        let ticket = ticket_in(item.key(), Some(item.sort_key()));
        letters.iter().filter_map(Entry::envelope).any(|letter| match item.key() {
            key if key.starts_with("checkpoint#") => ticket == Some(letter.first_ticket()),
            key => key.starts_with(Shelf::DeadLetters.key()) && ticket == Some(letter.ticket),
        })
    };
    items_in([EVENTS, BODIES, SCHEDULE])
        .filter(|(_, item)| !is_an_override(item.key()) && !is_a_letters(item))
        .map(leftover)
        .collect()
}

/// The ticket that an item's keys name.
pub fn ticket_in(key: &str, sort: Option<&str>) -> Option<Ticket> {
    let mut parts = key.split('#').chain(sort.unwrap_or_default().split('#'));
    parts.find(|part| part.len() == 32)?.to_owned().try_into().ok()
}

/// Those that still have their bodies.
pub fn shelved(shelf: Shelf) -> Vec<Entry> {
    let items = query(SCHEDULE, shelf.key(), Start::First, usize::MAX).items;
    let has_a_body = |it: &Entry| {
        !get(BODIES, &format!("{}#{}#0", shelf.key(), shelf.name_of(it)), None).0.is_empty()
    };
    items.iter().map(|item| Entry::read(item).unwrap()).filter(has_a_body).collect()
}

pub fn has_a_body(ticket: Ticket) -> bool {
    !get(BODIES, &format!("body#{ticket}#0"), None).0.is_empty()
}

pub fn unfinished_count() -> usize {
    UNFINISHED.with_borrow(BTreeMap::len)
}

/// None unless it is unfinished.
pub fn stored_event(ticket: Ticket) -> Option<Rc<StoredEvent>> {
    UNFINISHED.with_borrow(|all| all.get(&format!("ticket#{ticket}")).cloned())
}

pub fn stored_work() -> StoredWork {
    let mut work = StoredWork {
        unfinished: UNFINISHED.with_borrow(|all| all.values().cloned().collect()),
        ..StoredWork::default()
    };
    ITEMS.with_borrow(|items| {
        for ([_, key, sort], item) in items.range(place(SCHEDULE, "", None)..) {
            match key.split('#').next().unwrap() {
                "conversation" => work
                    .conversations
                    .entry(key.clone())
                    .or_default()
                    .extend(ticket_in("", Some(sort))),
                "line" => work.in_line.extend(ticket_in("", Some(sort))),
                "permits" if !PoolState::permits_in(item).is_empty() => {
                    work.has_permits_taken = true
                }
                _ => {}
            }
        }
    });
    work
}
pub fn items(table: &str) -> Vec<Item> {
    page(place(table, "", None), 1, usize::MAX, Item::key).items
}

/// The items after `start` whose places share its first `parts`. As in DynamoDB, a full page has a
/// `next` even if nothing follows.
fn page(start: [String; 3], parts: usize, most: usize, cursor: fn(&Item) -> &str) -> Page {
    let items: Vec<_> = ITEMS.with_borrow(|items| {
        let after = items.range((Excluded(start.clone()), Unbounded));
        let within = after.take_while(|(place, _)| place[..parts] == start[..parts]);
        within.take(most).map(|(_, item)| item.clone()).collect()
    });
    Page { next: items.get(most - 1).map(|last| cursor(last).to_owned()), items }
}

fn place(table: &str, key: &str, sort: Option<&str>) -> [String; 3] {
    [table, key, sort.unwrap_or_default()].map(str::to_owned)
}

pub fn delete_where(table: &str, is_doomed: impl Fn(&Item) -> bool) {
    for item in items(table).iter().filter(|item| is_doomed(item)) {
        let sort = item.text(Item::SORT_KEY).map(str::to_owned);
        write(table, &Write { sort, ..Write::delete(item.key()) });
    }
}

fn keyed(key: &str, sort: Option<&str>) -> HashMap<String, Engine> {
    let parts = [(Item::KEY, Some(key)), (Item::SORT_KEY, sort)].into_iter();
    parts.filter_map(|(name, text)| Some((name.into(), Engine::S(text?.into())))).collect()
}

fn to_engine(value: &Sdk) -> Engine {
    match value.clone() {
        Sdk::S(text) => Engine::S(text),
        Sdk::N(number) => Engine::N(number),
        Sdk::Ns(set) => Engine::NS(set),
        Sdk::B(bytes) => Engine::B(bytes.into_inner()),
        Sdk::Bs(set) => Engine::BS(set.into_iter().map(Blob::into_inner).collect()),
        other => panic!("Tidegate stores no {other:?}"),
    }
}

fn to_item(attributes: HashMap<String, Engine>) -> Item {
    let to_sdk = |value| match value {
        Engine::S(text) => Sdk::S(text),
        Engine::N(number) => Sdk::N(number),
        Engine::NS(set) => Sdk::Ns(set),
        Engine::B(bytes) => Sdk::B(Blob::new(bytes)),
        Engine::BS(set) => Sdk::Bs(set.into_iter().map(Blob::new).collect()),
        other => panic!("Tidegate stores no {other:?}"),
    };
    Item(attributes.into_iter().map(|(name, value)| (name, to_sdk(value))).collect())
}
