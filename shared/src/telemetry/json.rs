//! Writes each tracing event as one flat JSON line.

use std::fmt;
use std::io::Write;

use serde::{Serialize, Serializer};
use serde_json::Value;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::{Context, SubscriberExt};

use super::metrics;
use crate::clock::{Clock, SystemClock};

/// Logs to standard output, unless the program already has a subscriber.
pub fn install() {
    // A closed pipe must not take the function down.
    let subscriber = json_lines(|line| _ = std::io::stdout().write_all(line.as_bytes()));
    _ = tracing::subscriber::set_global_default(subscriber);
}

pub fn json_lines(sink: impl Fn(&str) + Send + Sync + 'static) -> impl Subscriber + Send + Sync {
    let stack = std::env::var("STACK_NAME").unwrap_or_else(|_| "local".into());
    let wanted = filter_fn(is_wanted).with_max_level_hint(Level::INFO);
    tracing_subscriber::registry().with(JsonLines { sink, stack }).with(wanted)
}

fn is_wanted(metadata: &Metadata<'_>) -> bool {
    let is_from = |crates: &[&str]| crates.iter().any(|it| metadata.target().starts_with(it));
    let lowest = if is_from(&["dynoxide", "rustack"]) {
        // The embedded engines warn of every false condition.
        Level::ERROR
    } else if is_from(&["aws_", "hyper", "lambda_", "rustls"]) {
        // At lower levels, some of these log whole requests.
        Level::WARN
    } else {
        Level::INFO
    };
    metadata.is_event() && *metadata.level() <= lowest
}

struct JsonLines<Sink> {
    sink: Sink,
    stack: String,
}

impl<S: Subscriber, Sink: Fn(&str) + 'static> Layer<S> for JsonLines<Sink> {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let (mut fields, now) = (Fields(Vec::with_capacity(16)), SystemClock.now());
        fields.put("timestamp", now.to_string());
        fields.put("level", event.metadata().level().as_str());
        event.record(&mut fields);
        // A handler's own lines may use the same field names.
        let is_ours = event.metadata().target() == "tidegate::telemetry";
        let metrics = is_ours.then(|| metrics::embed(&mut fields, &self.stack, now)).flatten();
        let line = serde_json::to_string(&Line { fields, metrics }).expect("a line is plain data");
        (self.sink)(&(line + "\n"));
    }
}

#[derive(Serialize)]
struct Line {
    #[serde(flatten)]
    fields: Fields,
    #[serde(rename = "_aws", skip_serializing_if = "Option::is_none")]
    metrics: Option<metrics::Metadata>,
}

/// In the order logged.
pub(super) struct Fields(Vec<(&'static str, Value)>);

impl Fields {
    pub fn put(&mut self, name: &'static str, value: impl Into<Value>) {
        self.0.push((name, value.into()));
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.iter().find(|(field, _)| *field == name).map(|(_, value)| value)
    }
}

impl Serialize for Fields {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.put(field.name(), format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.put(field.name(), value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.put(field.name(), value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.put(field.name(), value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.put(field.name(), value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.put(field.name(), value);
    }
}
