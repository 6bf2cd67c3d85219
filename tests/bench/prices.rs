//! What one event uses, and the list price of a million, in us-east-1 on x86.

use std::sync::Once;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use tidegate_runtime::telemetry::json_lines;

/// Assumed, not measured: one invocation's round trips, at AWS's usual latencies.
const INVOCATION_SECONDS: f64 = 0.040;
const INGRESS_GB: f64 = 0.5;
const WORKER_GB: f64 = 0.25;

#[derive(Clone, Copy, Default)]
pub struct Use {
    pub requests: f64,
    pub worker_invocations: f64,
    /// Those in which the worker waits for the app.
    pub waiting_seconds: f64,
    pub write_units: f64,
    pub read_units: f64,
    pub fifo_requests: f64,
    pub standard_requests: f64,
    pub log_bytes: f64,
}

impl Use {
    /// Each item's name, its quantity for one event, and the dollars for a million. The last is the total.
    pub fn bill(self) -> Vec<(&'static str, f64, f64)> {
        let invocations = self.requests + self.worker_invocations;
        let own_time =
            (self.requests * INGRESS_GB + self.worker_invocations * WORKER_GB) * INVOCATION_SECONDS;
        let mut items = Vec::from(
            [
                ("HTTP API requests", self.requests, 1.00),
                ("Lambda requests", invocations, 0.20),
                ("Lambda GB-seconds, working", own_time, 16.67),
                ("Lambda GB-seconds, waiting", self.waiting_seconds * WORKER_GB, 16.67),
                ("DynamoDB write units", self.write_units, 0.625),
                ("DynamoDB read units", self.read_units, 0.125),
                ("SQS FIFO requests", self.fifo_requests, 0.50),
                ("SQS standard requests", self.standard_requests, 0.40),
                ("Logs, kB", self.log_bytes / 1000.0, 0.50),
            ]
            .map(|(item, quantity, price)| (item, quantity, quantity * price)),
        );
        items.push(("Total", 1.0, items.iter().map(|it| it.2).sum()));
        items
    }
}

/// A row for each item, and a column for each of `uses`.
pub fn rows(uses: &[Use]) -> Vec<Vec<String>> {
    let bills = Vec::from_iter(uses.iter().map(|it| it.bill()));
    let row = |line: usize| {
        let cells = bills.iter().map(|bill| format!("{:.2} ({:.2})", bill[line].2, bill[line].1));
        [bills[0][line].0.to_owned()].into_iter().chain(cells).collect()
    };
    (0..bills[0].len()).map(row).collect()
}

/// The bytes that have been logged since the last call.
pub fn take_log_bytes() -> f64 {
    static BYTES: AtomicUsize = AtomicUsize::new(0);
    static COUNTING: Once = Once::new();
    COUNTING.call_once(|| {
        let counter = json_lines(|line| _ = BYTES.fetch_add(line.len(), SeqCst));
        tracing::subscriber::set_global_default(counter).unwrap();
    });
    BYTES.swap(0, SeqCst) as f64
}
