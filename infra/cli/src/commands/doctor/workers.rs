//! Whether a worker takes what is queued, and can reach the app from where it runs.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::future::join_all;
use tidegate::internal::{Finding, Probe, Queue, TargetFindings};

use super::Report;
use crate::deployment::Deployment;

/// Enough for a worker's cold start, and then an app's.
const PATIENCE: Duration = Duration::from_secs(25);
const PATIENCE_BEHIND_A_BACKLOG: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(200);

enum Heard {
    Report(TargetFindings),
    /// The probe waits behind work that workers are taking.
    Backlog(u64),
}

pub async fn probe_all(deployment: &Deployment, report: &mut Report) {
    let queues = deployment.resources.work_queues();
    // The last of them is the one that nothing slow holds up.
    let probes = queues.iter().map(|queue| probe(deployment, *queue, Some(queue) == queues.last()));
    let mut targets = TargetFindings::new();
    for (queue, heard) in queues.iter().zip(join_all(probes).await) {
        let finding = heard.map(|heard| match heard {
            Heard::Report(findings) => {
                targets.extend(findings);
                Finding::Good("a worker took a probe from it".into())
            }
            Heard::Backlog(waiting) => Finding::Warning(format!(
                "workers are taking from it, and the probe waits behind {waiting} events"
            )),
        });
        report.add(format!("{queue} queue"), finding);
    }
    if targets.is_empty() {
        report.add("targets", Err(anyhow!("no worker has reported on them")));
    }
    for (adapter, finding) in targets {
        report.add(format!("{adapter} target"), Ok(finding));
    }
}

async fn probe(deployment: &Deployment, queue: Queue, tries_targets: bool) -> Result<Heard> {
    let (backend, depth) = (&deployment.backend, deployment.depth(queue).await?);
    let is_busy = !tries_targets
        && depth.hidden > 0
        && depth.total() >= deployment.settings.worker_concurrency.into();
    let deadline = backend.now() + if is_busy { PATIENCE_BEHIND_A_BACKLOG } else { PATIENCE };
    // The worker's clock is not this machine's.
    let probe = Probe::new(backend, deadline + Duration::from_secs(300), tries_targets);
    probe.send(backend, queue, deployment.deadline()).await.context("cannot send a probe")?;
    while backend.now() < deadline {
        let report = probe.report(backend, deployment.deadline()).await;
        if let Some(findings) = report.context("cannot read the worker's report")? {
            return Ok(Heard::Report(findings));
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    is_busy.then_some(Heard::Backlog(depth.total())).with_context(|| format!(
        "no worker answered a probe in {} s: check that the queue's trigger is enabled, and look for `fatal` and `call_failed` lines in the logs",
        PATIENCE.as_secs()
    ))
}
