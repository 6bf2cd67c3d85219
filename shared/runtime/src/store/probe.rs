//! A message that `tidegate doctor` puts on a work queue, and the report that a worker leaves for
//! it. The worker is asked because it has the network, role and secrets that events depend on.
//!
//! A probe holds no slot and is no event, so it passes a full gate and counts in no metric.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{Finding, Ticket, Timestamp};
use crate::ports::{Backend, CallError, Outgoing, Queue, Write};

/// A signed body that has this member asks the ingress to try the table and the main queue.
pub const PROBE_MEMBER: &str = "tidegate_probe";

const FORMAT_VERSION: u32 = 1;
const REPORT_LIFE: Duration = Duration::from_secs(3600);

/// What was found of the target of each platform that is on, by the platform's name.
pub type TargetFindings = BTreeMap<String, Finding>;

#[derive(Serialize, Deserialize)]
pub struct Probe {
    v: u32,
    /// Past its deadline, no one is waiting for the report.
    probe: Ticket,
    pub tries_targets: bool,
}

impl Probe {
    pub fn new(backend: &Backend, deadline: Timestamp, tries_targets: bool) -> Self {
        Self { v: FORMAT_VERSION, probe: backend.new_ticket(deadline), tries_targets }
    }

    pub fn decode(body: &str) -> Option<Self> {
        serde_json::from_str(body).ok()
    }

    pub fn deadline(&self) -> Timestamp {
        self.probe.deadline()
    }

    pub async fn send(
        &self,
        backend: &Backend,
        queue: Queue,
        by: Timestamp,
    ) -> Result<(), CallError> {
        let (id, body) = (self.key(), serde_json::to_string(self).expect("a probe is plain data"));
        if !queue.is_fifo() {
            return backend.send_after(queue, &body, Duration::ZERO, by).await;
        }
        backend.send(queue, &Outgoing { group: id.clone(), deduplication_id: id, body }, by).await
    }

    pub async fn leave_report(
        &self,
        backend: &Backend,
        report: &TargetFindings,
        by: Timestamp,
    ) -> Result<(), CallError> {
        let report = serde_json::to_string(report).expect("a report is plain data");
        let write =
            Write::update(&self.key(), "SET v = :v, findings = :report, expires_at = :expires")
                .value(":v", FORMAT_VERSION)
                .value(":report", report.as_str())
                .value(":expires", (backend.now() + REPORT_LIFE).seconds());
        backend.retry_until(by, || backend.events.write(&write)).await.map(drop)
    }

    /// None until a worker has taken the probe.
    pub async fn report(
        &self,
        backend: &Backend,
        by: Timestamp,
    ) -> Result<Option<TargetFindings>, CallError> {
        let key = self.key();
        let item = backend.retry_until(by, || backend.events.get(&key)).await?;
        let report = item.text("findings").map(serde_json::from_str).transpose();
        report.map_err(|_| CallError::Failed("the worker's report is in a later format".into()))
    }

    fn key(&self) -> String {
        format!("probe#{}", self.probe)
    }
}
