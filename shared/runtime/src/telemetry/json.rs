//! Writes each tracing event as one flat JSON line, with the metrics that belong to it.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::fmt::format::{JsonFields, Writer};
use tracing_subscriber::fmt::{self, FmtContext, FormatEvent};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::registry::LookupSpan;

use super::metrics::{self, Embedded, Metric};
use crate::ports::{Clock, SystemClock};

const USUAL_LINE_BYTES: usize = 512;

/// Whether standard output is the log. In a user's own tests it is not.
static IS_INSTALLED: AtomicBool = AtomicBool::new(false);

/// Logs to standard output. If the program already has a subscriber, only the metrics go there.
pub fn install() {
    install_with(print);
}

/// As `install`, with each line given to `sink` instead.
pub fn install_with(sink: impl Fn(&str) + Send + Sync + 'static) {
    IS_INSTALLED.store(true, Ordering::Relaxed);
    _ = tracing::subscriber::set_global_default(json_lines(sink));
}

pub fn json_lines(sink: impl Fn(&str) + Send + Sync + 'static) -> impl Subscriber + Send + Sync {
    let timer: fn(&mut Writer<'_>) -> _ = |line| write!(line, "{}", SystemClock.now());
    let json = fmt::format()
        .json()
        .flatten_event(true)
        .with_target(false)
        .with_current_span(false)
        .with_span_list(false)
        .with_timer(timer);
    let lines =
        fmt::layer().json().event_format(WithMetrics(json)).with_writer(Arc::new(Lines(sink)));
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

/// Metrics need a nested object, which a tracing field cannot be, so they are added to the text.
struct WithMetrics<Json>(Json);

impl<S, Json> FormatEvent<S, JsonFields> for WithMetrics<Json>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    Json: FormatEvent<S, JsonFields>,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, JsonFields>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> std::fmt::Result {
        // `writer` is reused, so a field that panicked half way into it would spoil the next line.
        let mut line = String::with_capacity(USUAL_LINE_BYTES);
        self.0.format_event(context, Writer::new(&mut line), event)?;
        match &metrics::take_pending()[..] {
            [] => writer.write_str(&line),
            metrics => writer.write_str(&joined(&line, metrics)),
        }
    }
}

/// The subscriber writes each line in one call.
struct Lines<Sink>(Sink);

impl<Sink: Fn(&str)> Write for &Lines<Sink> {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0(str::from_utf8(line).map_err(io::Error::other)?);
        Ok(line.len())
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

#[cfg(test)]
mod tests {
    use std::panic::catch_unwind;
    use std::sync::mpsc;

    use serde_json::Value;

    use super::*;

    #[test]
    fn a_field_that_panics_does_not_spoil_the_next_line_or_its_metrics() {
        let (sender, lines) = mpsc::channel();
        let subscriber = json_lines(move |line| sender.send(line.to_owned()).unwrap());
        tracing::subscriber::with_default(subscriber, || {
            let broken = std::fmt::from_fn(|_| panic!("in a handler's own type"));
            catch_unwind(|| tracing::info!(%broken)).unwrap_err();
            metrics::measured([Metric::count("Things", 2)], || tracing::info!("next"));
        });
        let line: Value = serde_json::from_str(&lines.try_recv().unwrap()).unwrap();
        let metric = &line["_aws"]["CloudWatchMetrics"][0]["Metrics"][0]["Name"];
        assert_eq!(json!([line["message"], line["Things"], metric]), json!(["next", 2, "Things"]));
    }
}
