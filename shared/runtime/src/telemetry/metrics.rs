//! Metrics, in CloudWatch's embedded format. The tenant is never a dimension, since each value of
//! one is a metric to pay for.
//!
//! They are added to the log line that they belong to, so that they cost no line of their own. A
//! program with its own tracing subscriber would lose them that way, and the alarms would stay
//! green; so whatever no line has taken is written out directly.

use std::cell::Cell;
use std::sync::LazyLock;
use std::time::Duration;

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::json;
use crate::model::{Timestamp, millis};

static STACK: LazyLock<String> =
    LazyLock::new(|| std::env::var("STACK_NAME").unwrap_or_else(|_| "local".into()));

thread_local! {
    /// Those of the line that is being logged.
    static PENDING: Cell<Vec<Metric>> = const { Cell::new(Vec::new()) };
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Metric {
    name: &'static str,
    unit: &'static str,
    #[serde(skip)]
    value: u64,
    /// The field that divides it besides the stack, and that field's value.
    #[serde(skip)]
    pub(super) dimension: Option<(&'static str, &'static str)>,
}

impl Metric {
    pub fn count(name: &'static str, value: u64) -> Self {
        Self { name, unit: "Count", value, dimension: None }
    }

    pub fn milliseconds(name: &'static str, time: Duration) -> Self {
        Self { unit: "Milliseconds", ..Self::count(name, millis(time)) }
    }

    pub fn seconds(name: &'static str, value: u64) -> Self {
        Self { unit: "Seconds", ..Self::count(name, value) }
    }

    pub fn outcome(outcome: &'static str) -> Self {
        Self::count("Outcomes", 1).by("outcome", outcome)
    }

    pub fn by(self, field: &'static str, value: &'static str) -> Self {
        Self { dimension: Some((field, value)), ..self }
    }
}

/// Emits `metrics` with the line that `log` logs, which must have their dimensions as fields.
pub fn measured(metrics: impl IntoIterator<Item = Metric>, log: impl FnOnce()) {
    PENDING.set(metrics.into_iter().collect());
    log();
    let left = take_pending();
    if !left.is_empty() {
        json::write_alone(&left);
    }
}

pub fn take_pending() -> Vec<Metric> {
    PENDING.take()
}

/// Serialises as the members that a log line needs for CloudWatch to find these metrics in it.
pub struct Embedded<'a> {
    pub metrics: &'a [Metric],
    pub timestamp: Timestamp,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Metadata<'a> {
    timestamp: Timestamp,
    cloud_watch_metrics: Vec<Directive<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Directive<'a> {
    namespace: &'static str,
    dimensions: [Vec<&'static str>; 1],
    metrics: [&'a Metric; 1],
}

impl Serialize for Embedded<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut line = serializer.serialize_map(None)?;
        let mut cloud_watch_metrics = Vec::new();
        for metric in self.metrics {
            line.serialize_entry(metric.name, &metric.value)?;
            let dimensions = ["stack"].into_iter().chain(metric.dimension.map(|(field, _)| field));
            cloud_watch_metrics.push(Directive {
                namespace: "Tidegate",
                dimensions: [dimensions.collect()],
                metrics: [metric],
            });
        }
        line.serialize_entry("stack", &*STACK)?;
        line.serialize_entry("_aws", &Metadata { timestamp: self.timestamp, cloud_watch_metrics })?;
        line.end()
    }
}
