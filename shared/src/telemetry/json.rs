//! Writes each tracing event as one flat JSON line.

use std::fmt;
use std::io::Write;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::{Serialize, Serializer};
use serde_json::Value;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::{Context, SubscriberExt};

use super::metrics::{self, Metric};
use crate::clock::{Clock, SystemClock};

static STACK: LazyLock<String> =
    LazyLock::new(|| std::env::var("STACK_NAME").unwrap_or_else(|_| "local".into()));

/// Whether standard output is the log. In a user's own tests it is not.
static IS_INSTALLED: AtomicBool = AtomicBool::new(false);

/// Logs to standard output. If the program already has a subscriber, only the metrics go there.
pub fn install() {
    IS_INSTALLED.store(true, Ordering::Relaxed);
    _ = tracing::subscriber::set_global_default(json_lines(print));
}

pub fn json_lines(sink: impl Fn(&str) + Send + Sync + 'static) -> impl Subscriber + Send + Sync {
    let wanted = filter_fn(is_wanted).with_max_level_hint(Level::INFO);
    tracing_subscriber::registry().with(JsonLines(sink)).with(wanted)
}

pub(super) fn write_alone(metrics: Vec<Metric>) {
    if IS_INSTALLED.load(Ordering::Relaxed) {
        print(&line(Level::INFO, metrics, |fields| fields.put("message", "metrics")));
    }
}

fn print(line: &str) {
    // A closed pipe must not take the function down.
    _ = std::io::stdout().write_all(line.as_bytes());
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

struct JsonLines<Sink>(Sink);

impl<S: Subscriber, Sink: Fn(&str) + 'static> Layer<S> for JsonLines<Sink> {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let level = *event.metadata().level();
        self.0(&line(level, metrics::take_riding(), |fields| event.record(fields)));
    }
}

fn line(level: Level, metrics: Vec<Metric>, record: impl FnOnce(&mut Fields)) -> String {
    let (mut fields, now) = (Fields(Vec::with_capacity(16)), SystemClock.now());
    fields.put("timestamp", now.to_string());
    fields.put("level", level.as_str());
    record(&mut fields);
    let metrics = metrics::embed(metrics, &mut fields, &STACK, now);
    serde_json::to_string(&Line { fields, metrics }).expect("a line is plain data") + "\n"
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

    pub fn put_if_absent(&mut self, name: &'static str, value: &str) {
        if self.0.iter().all(|(field, _)| *field != name) {
            self.put(name, value);
        }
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
