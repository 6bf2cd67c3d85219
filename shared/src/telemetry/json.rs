//! Writes each tracing event as one flat JSON line, with the metrics that belong to it.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;
use tracing::{Level, Metadata, Subscriber};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::layer::SubscriberExt;

use super::metrics::{self, Embedded, Metric};
use crate::ports::{Clock, SystemClock};

/// Whether standard output is the log. In a user's own tests it is not.
static IS_INSTALLED: AtomicBool = AtomicBool::new(false);

/// Logs to standard output. If the program already has a subscriber, only the metrics go there.
pub fn install() {
    IS_INSTALLED.store(true, Ordering::Relaxed);
    _ = tracing::subscriber::set_global_default(json_lines(print));
}

pub fn json_lines(sink: impl Fn(&str) + Send + Sync + 'static) -> impl Subscriber + Send + Sync {
    let timer: fn(&mut Writer<'_>) -> _ = |line| write!(line, "{}", SystemClock.now());
    let lines = tracing_subscriber::fmt::layer()
        .json()
        .flatten_event(true)
        .with_target(false)
        .with_current_span(false)
        .with_span_list(false)
        .with_timer(timer)
        .with_writer(Arc::new(WithMetrics(sink)));
    let wanted = filter_fn(is_wanted).with_max_level_hint(Level::INFO);
    tracing_subscriber::registry().with(lines).with(wanted)
}

/// For metrics that no line of `json_lines` took.
pub(super) fn write_alone(metrics: &[Metric]) {
    if IS_INSTALLED.load(Ordering::Relaxed) {
        let now = SystemClock.now().to_string();
        let mut line = json!({ "timestamp": now, "level": "INFO", "message": "metrics" });
        for (field, value) in metrics.iter().filter_map(|metric| metric.dimension) {
            line[field] = value.into();
        }
        print(&joined(&line.to_string(), metrics));
    }
}

fn print(line: &str) {
    // A closed pipe must not take the function down.
    _ = io::stdout().write_all(line.as_bytes());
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

/// Takes each whole line from the formatter. Metrics need a nested object, which a tracing field
/// cannot be, so they are added to the text.
struct WithMetrics<Sink>(Sink);

impl<Sink: Fn(&str)> Write for &WithMetrics<Sink> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let line = str::from_utf8(bytes).map_err(io::Error::other)?;
        match &metrics::take_pending()[..] {
            [] => self.0(line),
            metrics => self.0(&joined(line, metrics)),
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// One line with the members of the JSON object `line`, and then those of the metrics.
fn joined(line: &str, metrics: &[Metric]) -> String {
    let embedded = Embedded { metrics, timestamp: SystemClock.now() };
    let embedded = serde_json::to_string(&embedded).expect("metrics are plain data");
    let unclosed = line.trim_end().strip_suffix('}').unwrap_or(line);
    format!("{unclosed},{}\n", &embedded[1..])
}
