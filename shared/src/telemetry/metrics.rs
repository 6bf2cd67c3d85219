//! The metrics that a log line carries, in CloudWatch's embedded format. The tenant is never a
//! dimension, since each value of one is a metric to pay for.

use serde::Serialize;
use serde_json::Value;

use super::json::Fields;
use crate::clock::Timestamp;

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
    dimensions: [Dimensions; 1],
    metrics: [Metric; 1],
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Metric {
    name: &'static str,
    unit: &'static str,
    #[serde(skip)]
    dimensions: Dimensions,
    #[serde(skip)]
    value: u64,
}

/// The fields that divide a metric.
type Dimensions = &'static [&'static str];

const STACK: Dimensions = &["stack"];

/// Adds a line's metrics to its fields, and gives what must go under `_aws`. They ride on the
/// line, so that they cost no line of their own.
pub fn embed(line: &mut Fields, stack: &str, timestamp: Timestamp) -> Option<Metadata> {
    let mut cloud_watch_metrics = Vec::new();
    for metric in metrics_of(line) {
        line.put(metric.name, metric.value);
        cloud_watch_metrics.push(Directive {
            namespace: "Tidegate",
            dimensions: [metric.dimensions],
            metrics: [metric],
        });
    }
    if cloud_watch_metrics.is_empty() {
        return None;
    }
    line.put("stack", stack);
    Some(Metadata { timestamp, cloud_watch_metrics })
}

fn metrics_of(line: &Fields) -> Vec<Metric> {
    let text = |field| line.get(field).and_then(Value::as_str);
    let number = |field| line.get(field).and_then(Value::as_u64);
    let count = |name, dimensions, value| Some(Metric { name, unit: "Count", dimensions, value });
    let measure =
        |name, unit, field| Some(Metric { name, unit, dimensions: STACK, value: number(field)? });

    let mut metrics = match (text("message"), text("outcome")) {
        (Some("admission_rejected"), _) => vec![count("Rejections", &["stack", "reason"], 1)],
        (Some("run_ended" | "run_failed"), _) => {
            vec![
                measure("WaitTime", "Milliseconds", "wait_ms"),
                measure("RunTime", "Milliseconds", "run_ms"),
            ]
        }
        (Some("ticket_swept"), _) => vec![count("SweptTickets", STACK, 1)],
        (Some("sweep"), _) => vec![
            measure("InFlight", "Count", "in_flight"),
            measure("Limit", "Count", "limit"),
            measure("OldestTicket", "Seconds", "oldest_seconds"),
        ],
        (_, Some("bad-signature" | "platform-off")) => vec![count("BadSignatures", STACK, 1)],
        _ => Vec::new(),
    };
    if text("outcome").is_some() {
        metrics.push(count("Outcomes", &["stack", "outcome"], 1));
    }
    // Only events count towards a platform's switching the app off. The average is the share.
    if let (Some("event"), Some(status)) = (text("shape"), number("status")) {
        metrics.push(count("FailedAnswers", &["stack", "adapter"], u64::from(status != 200)));
    }
    metrics.into_iter().flatten().collect()
}
