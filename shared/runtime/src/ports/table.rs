//! The port to a DynamoDB table. It carries expressions, not intentions, so that every test
//! runs the production expressions on a real engine.

use std::collections::HashMap;

use async_trait::async_trait;
use aws_sdk_dynamodb::primitives::Blob;
use aws_sdk_dynamodb::types::AttributeValue;

use super::CallError;
use crate::model::{Money, PlatformTime, Ticket, Timestamp};

/// Each method makes exactly one request.
#[async_trait]
pub trait Table: Send + Sync {
    async fn write(&self, write: &Write) -> Result<Written, CallError>;
    /// Strongly consistent. A missing item reads as an empty one.
    async fn get(&self, key: &str) -> Result<Item, CallError>;
    /// Strongly consistent, for up to 100 keys. Each item has only its key and `attribute`.
    async fn get_many(&self, keys: &[String], attribute: &str) -> Result<Batch, CallError>;
    /// Strongly consistent. `after` is the previous page's `next`.
    async fn scan(&self, after: Option<&str>) -> Result<Page, CallError>;
}

/// A table with a sort key. Each method makes exactly one request.
#[async_trait]
pub trait SortedTable: Send + Sync {
    async fn write(&self, write: &Write) -> Result<Written, CallError>;
    /// A missing item reads as an empty one.
    async fn get(&self, key: &str, sort: &str, consistency: Consistency)
    -> Result<Item, CallError>;
    /// Strongly consistent. Up to `most` of the items under `key`.
    async fn query(&self, key: &str, from: Start<'_>, most: usize) -> Result<Page, CallError>;
}

/// Where a query begins.
#[derive(Clone, Copy, Debug)]
pub enum Start<'a> {
    First,
    /// A sort key, such as the previous page's `next`.
    After(&'a str),
    /// From this and the next, it goes backwards.
    Last,
    Before(&'a str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Consistency {
    Strong,
    /// Half the cost, and usually under a second behind.
    Eventual,
}

#[derive(Clone, Debug)]
pub struct Write {
    pub key: String,
    /// In a table that has a sort key.
    pub sort: Option<String>,
    /// An update expression, or none to delete the item.
    pub update: Option<String>,
    pub condition: Option<String>,
    pub names: HashMap<String, String>,
    pub values: HashMap<String, AttributeValue>,
    pub wants_new_item: bool,
}

impl Write {
    pub fn update(key: &str, expression: impl Into<String>) -> Self {
        Self { update: Some(expression.into()), ..Self::delete(key) }
    }

    /// Sets each attribute that has a value, and removes the others. `version` is the item's format.
    pub fn edit(
        key: &str,
        version: u32,
        attributes: impl IntoIterator<Item = (impl AsRef<str>, Option<String>)>,
    ) -> Self {
        let mut write = Self::delete(key).value(":v", version);
        let (mut update, mut removals) = ("SET v = :v".to_owned(), Vec::new());
        for (at, (name, value)) in attributes.into_iter().enumerate() {
            write = write.name(&format!("#n{at}"), name.as_ref());
            match value {
                Some(value) => {
                    update += &format!(", #n{at} = :n{at}");
                    write = write.value(&format!(":n{at}"), value.as_str());
                }
                None => removals.push(format!("#n{at}")),
            }
        }
        if !removals.is_empty() {
            update += &format!(" REMOVE {}", removals.join(", "));
        }
        Self { update: Some(update), ..write }
    }

    pub fn delete(key: &str) -> Self {
        let (names, values) = Default::default();
        Self {
            key: key.to_owned(),
            sort: None,
            update: None,
            condition: None,
            names,
            values,
            wants_new_item: true,
        }
    }

    pub fn at(self, sort: &str) -> Self {
        Self { sort: Some(sort.to_owned()), ..self }
    }

    pub fn only_if(mut self, condition: impl Into<String>) -> Self {
        self.condition = Some(condition.into());
        self
    }

    pub fn without_new_item(self) -> Self {
        Self { wants_new_item: false, ..self }
    }

    pub fn name(mut self, placeholder: &str, name: &str) -> Self {
        self.names.insert(placeholder.to_owned(), name.to_owned());
        self
    }

    pub fn value(mut self, placeholder: &str, value: impl Attribute) -> Self {
        self.values.insert(placeholder.to_owned(), value.into_attribute());
        self
    }
}

#[derive(Clone, Debug)]
pub enum Written {
    /// With the item as it now is, if that was wanted.
    Applied(Item),
    /// The condition was false of this item.
    Refused(Item),
}

impl Written {
    pub fn into_item(self) -> Item {
        let (Self::Applied(item) | Self::Refused(item)) = self;
        item
    }
}

#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub items: Vec<Item>,
    /// Keys that were not read. Any other key with no item does not exist.
    pub unprocessed: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Page {
    pub items: Vec<Item>,
    pub next: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Item(pub HashMap<String, AttributeValue>);

impl Item {
    /// The partition key of every table.
    pub const KEY: &str = "pk";
    /// In seconds. DynamoDB may delete the item after this time.
    pub const EXPIRY: &str = "expires_at";
    pub const SORT_KEY: &str = "sk";

    pub fn sort_key(&self) -> &str {
        self.text(Self::SORT_KEY).unwrap_or_default()
    }

    pub fn key(&self) -> &str {
        self.text(Self::KEY).unwrap_or_default()
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        Some(self.0.get(name)?.as_s().ok()?)
    }

    pub fn number(&self, name: &str) -> Option<u64> {
        self.0.get(name)?.as_n().ok()?.parse().ok()
    }

    pub fn time(&self, name: &str) -> Option<Timestamp> {
        self.number(name).map(Timestamp)
    }

    /// None counts as nothing.
    pub fn money(&self, name: &str) -> Money {
        Money(self.number(name).unwrap_or(0))
    }

    pub fn numbers(&self, name: &str) -> Vec<u64> {
        let set = self.0.get(name).and_then(|set| set.as_ns().ok()).into_iter().flatten();
        let mut numbers = Vec::from_iter(set.filter_map(|it| it.parse().ok()));
        numbers.sort_unstable();
        numbers
    }

    pub fn platform_time(&self, name: &str) -> Option<PlatformTime> {
        self.number(name).map(PlatformTime::from_micros)
    }

    pub fn bytes(&self, name: &str) -> Option<&[u8]> {
        Some(self.0.get(name)?.as_b().ok()?.as_ref())
    }

    pub fn ticket(&self, name: &str) -> Option<Ticket> {
        Ticket::from_bytes(self.bytes(name)?)
    }

    pub fn tickets(&self, name: &str) -> Vec<Ticket> {
        let set = self.0.get(name).and_then(|set| set.as_bs().ok()).into_iter().flatten();
        let mut tickets = Vec::from_iter(set.filter_map(|it| Ticket::from_bytes(it.as_ref())));
        tickets.sort();
        tickets
    }
}

pub trait Attribute {
    fn into_attribute(self) -> AttributeValue;
}

macro_rules! numeric_attribute {
    ($($number:ty),*) => {$(
        impl Attribute for $number {
            fn into_attribute(self) -> AttributeValue {
                AttributeValue::N(self.to_string())
            }
        }
    )*};
}
numeric_attribute!(i32, u32, u64);

impl Attribute for Timestamp {
    fn into_attribute(self) -> AttributeValue {
        self.0.into_attribute()
    }
}

impl Attribute for Money {
    fn into_attribute(self) -> AttributeValue {
        self.0.into_attribute()
    }
}

/// A set, which may not be empty.
impl Attribute for &[u64] {
    fn into_attribute(self) -> AttributeValue {
        AttributeValue::Ns(self.iter().map(u64::to_string).collect())
    }
}

impl Attribute for PlatformTime {
    fn into_attribute(self) -> AttributeValue {
        self.micros().into_attribute()
    }
}

impl Attribute for &str {
    fn into_attribute(self) -> AttributeValue {
        AttributeValue::S(self.to_owned())
    }
}

impl Attribute for Ticket {
    fn into_attribute(self) -> AttributeValue {
        AttributeValue::B(Blob::new(self.to_bytes()))
    }
}

/// A set, which may not be empty.
impl Attribute for &[Ticket] {
    fn into_attribute(self) -> AttributeValue {
        AttributeValue::Bs(self.iter().map(|ticket| Blob::new(ticket.to_bytes())).collect())
    }
}

impl Attribute for [Ticket; 1] {
    fn into_attribute(self) -> AttributeValue {
        self.as_slice().into_attribute()
    }
}

impl Attribute for Vec<u8> {
    fn into_attribute(self) -> AttributeValue {
        AttributeValue::B(Blob::new(self))
    }
}
