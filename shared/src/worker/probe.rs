//! The worker's part in `tidegate doctor`.

use std::time::Duration;

use futures::future::join_all;

use super::Worker;
use crate::clock::Timestamp;
use crate::probe::Probe;
use crate::telemetry;
use crate::tenant::Adapter;

const TIME_TO_REPORT: Duration = Duration::from_secs(1);

impl Worker {
    pub(super) async fn answer(&self, probe: &Probe, deadline: Timestamp) {
        if self.backend.now() > probe.deadline() {
            return;
        }
        let is_wanted =
            |it: &Adapter| probe.tries_targets && self.settings.platform(*it).secrets.is_some();
        let findings = [Adapter::Slack, Adapter::Linear].into_iter().filter(is_wanted).map(
            |adapter| async move {
                (
                    adapter.to_string(),
                    self.dispatcher.probe(adapter, deadline - TIME_TO_REPORT).await,
                )
            },
        );
        let report = join_all(findings).await.into_iter().collect();
        if let Err(cause) = probe.leave_report(&self.backend, &report, self.briefly(deadline)).await
        {
            telemetry::upkeep_failed("answer a probe", &cause);
        }
    }
}
