//! The metrics that a log line carries, in CloudWatch's embedded format. The tenant is never a
//! dimension, since each value of one is a metric to pay for.

use serde_json::{Map, Value, json};

use crate::clock::Timestamp;

const NAMESPACE: &str = "Tidegate";

struct Metric {
    name: &'static str,
    unit: &'static str,
    /// The field that divides it, besides `stack`.
    by: Option<&'static str>,
    value: u64,
}

/// Adds a line's metrics to it. They ride on the line, so that they cost no line of their own.
pub fn embed(line: &mut Map<String, Value>, stack: &str, now: Timestamp) {
    let mut directives = Vec::new();
    for Metric { name, unit, by, value } in metrics_of(line) {
        let dimensions = Vec::from_iter(["stack"].into_iter().chain(by));
        let metrics = json!([{ "Name": name, "Unit": unit }]);
        directives.push(
            json!({ "Namespace": NAMESPACE, "Dimensions": [dimensions], "Metrics": metrics }),
        );
        line.insert(name.into(), value.into());
    }
    if !directives.is_empty() {
        line.insert("stack".into(), stack.into());
        let metadata =
            [("Timestamp", Value::from(now.0)), ("CloudWatchMetrics", directives.into())];
        line.insert("_aws".into(), Value::from_iter(metadata));
    }
}

fn metrics_of(line: &Map<String, Value>) -> Vec<Metric> {
    let text = |field| line.get(field).and_then(Value::as_str);
    let number = |field| line.get(field).and_then(Value::as_u64);
    let count = |name, by, value| Some(Metric { name, unit: "Count", by, value });
    let level = |name, field| count(name, None, number(field)?);
    let time = |name, unit, field| Some(Metric { name, unit, by: None, value: number(field)? });

    let mut metrics = match (text("message"), text("outcome")) {
        (Some("admission_rejected"), _) => vec![count("Rejections", Some("reason"), 1)],
        (Some("run_ended" | "run_failed"), _) => {
            vec![
                time("WaitTime", "Milliseconds", "wait_ms"),
                time("RunTime", "Milliseconds", "run_ms"),
            ]
        }
        (Some("ticket_swept"), _) => vec![count("SweptTickets", None, 1)],
        (Some("sweep"), _) => vec![
            level("InFlight", "in_flight"),
            level("Limit", "limit"),
            time("OldestTicket", "Seconds", "oldest_seconds"),
        ],
        (_, Some("bad-signature")) => vec![count("BadSignatures", None, 1)],
        _ => Vec::new(),
    };
    if text("outcome").is_some() {
        metrics.push(count("Outcomes", Some("outcome"), 1));
    }
    // Only events count towards a platform's switching the app off. The average is the share.
    if let (Some("event"), Some(status)) = (text("shape"), number("status")) {
        metrics.push(count("FailedAnswers", Some("adapter"), u64::from(status != 200)));
    }
    metrics.into_iter().flatten().collect()
}
