//! Metrics, in CloudWatch's embedded format. The tenant is never a dimension, since each value of
//! one is a metric to pay for.
//!
//! They ride on the log line that they belong to, so that they cost no line of their own. A program
//! with its own tracing subscriber would lose them that way, and the alarms would stay green; so
//! whatever no line has taken is written out directly.

use std::cell::Cell;
use std::time::Duration;

use serde::Serialize;

use super::json::{self, Fields};
use crate::clock::{Timestamp, millis};

thread_local! {
    /// Those of the line that is being logged.
    static RIDING: Cell<Vec<Metric>> = const { Cell::new(Vec::new()) };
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
    dimension: Option<(&'static str, &'static str)>,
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

/// Emits `metrics` with the line that `log` logs.
pub fn measured(metrics: impl IntoIterator<Item = Metric>, log: impl FnOnce()) {
    RIDING.set(metrics.into_iter().collect());
    log();
    let left = take_riding();
    if !left.is_empty() {
        json::write_alone(left);
    }
}

pub fn take_riding() -> Vec<Metric> {
    RIDING.take()
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Metadata {
    timestamp: Timestamp,
    cloud_watch_metrics: Vec<Directive>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Directive {
    namespace: &'static str,
    dimensions: [Vec<&'static str>; 1],
    metrics: [Metric; 1],
}

/// Adds metrics to a line's fields, and gives what must go under `_aws`.
pub fn embed(
    metrics: Vec<Metric>,
    line: &mut Fields,
    stack: &str,
    timestamp: Timestamp,
) -> Option<Metadata> {
    if metrics.is_empty() {
        return None;
    }
    let mut cloud_watch_metrics = Vec::new();
    for metric in metrics {
        let mut dimensions = vec!["stack"];
        if let Some((field, value)) = metric.dimension {
            dimensions.push(field);
            line.put_if_absent(field, value);
        }
        line.put(metric.name, metric.value);
        cloud_watch_metrics.push(Directive {
            namespace: "Tidegate",
            dimensions: [dimensions],
            metrics: [metric],
        });
    }
    line.put("stack", stack);
    Some(Metadata { timestamp, cloud_watch_metrics })
}
