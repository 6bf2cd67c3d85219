//! The production log lines, kept apart for each test's thread.

use std::cell::RefCell;
use std::sync::Once;

use serde_json::Value;
use tidegate_cli::local::log_buffer::LogBuffer;
use tidegate_runtime::telemetry::json_lines;

use crate::Journal;

thread_local! {
    static CAPTURED: RefCell<Option<Logs>> = const { RefCell::new(None) };
    static BUFFER: RefCell<Option<LogBuffer>> = const { RefCell::new(None) };
}

#[derive(Clone, Default)]
pub struct Logs(pub Journal<Value>);

impl Logs {
    /// Keeps what this thread logs from now on, so the test needs a single-threaded runtime.
    pub fn capture() -> Self {
        static INSTALL: Once = Once::new();
        INSTALL.call_once(|| {
            let subscriber = json_lines(|line| {
                BUFFER.with_borrow(|buffer| buffer.iter().for_each(|it| it.push(line)));
                CAPTURED.with_borrow(|logs| {
                    logs.iter().for_each(|logs| logs.0.push(serde_json::from_str(line).unwrap()));
                });
            });
            tracing::subscriber::set_global_default(subscriber).unwrap();
        });
        let logs = Self::default();
        CAPTURED.set(Some(logs.clone()));
        logs
    }

    /// Gives a stack's log group this thread's lines too, as `tidegate dev` does.
    pub fn share_with(buffer: &LogBuffer) {
        BUFFER.set(Some(buffer.clone()));
    }

    pub fn named(&self, message: &str) -> Vec<Value> {
        self.0.all().into_iter().filter(|line| line["message"] == message).collect()
    }

    /// Every delivery's outcome, sorted.
    pub fn outcomes(&self) -> Vec<String> {
        let lines = self.0.all();
        let outcomes = lines.iter().filter_map(|line| line["outcome"].as_str());
        let mut outcomes: Vec<_> = outcomes.map(str::to_owned).collect();
        outcomes.sort();
        outcomes
    }

    pub fn text(&self) -> String {
        Value::from(self.0.all()).to_string()
    }
}
