//! Whether a worker takes what is queued, and can reach the app from where it runs.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::future::join_all;
use tidegate_runtime::model::Finding;
use tidegate_runtime::ports::Queue;
use tidegate_runtime::store::{Probe, TargetFindings};

use super::Check;
use crate::ops::Deployment;

/// Enough for a worker's cold start, and then an app's.
const TIMEOUT: Duration = Duration::from_secs(25);
const TIMEOUT_BEHIND_A_BACKLOG: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(200);

enum ProbeResult {
    Report(TargetFindings),
    /// The probe waits behind work that workers are taking.
    Backlog(u64),
}

pub async fn probe_all(deployment: &Deployment) -> Vec<Check> {
    // Nothing slow holds up the queue for stops.
    let probes = Queue::WORK.map(|queue| probe(deployment, queue, queue == Queue::Stops));
    let (mut checks, mut targets) = (Vec::new(), TargetFindings::new());
    for (queue, result) in Queue::WORK.iter().zip(join_all(probes).await) {
        let finding = result.map(|result| match result {
            ProbeResult::Report(findings) => {
                targets.extend(findings);
                Finding::Good("a worker took a probe from it".into())
            }
            ProbeResult::Backlog(waiting) => Finding::Warning(format!(
                "workers are taking from it, and the probe waits behind {waiting} messages"
            )),
        });
        let is_an_unanswered_probe = finding.is_err();
        checks.push(Check {
            is_an_unanswered_probe,
            ..Check::new(format!("{queue} queue"), finding)
        });
    }
    if targets.is_empty() {
        checks.push(Check::new("targets", Err(anyhow!("no worker has reported on them"))));
    }
    for (adapter, finding) in targets {
        checks.push(Check::new(format!("{adapter} target"), Ok(finding)));
    }
    checks
}

async fn probe(deployment: &Deployment, queue: Queue, tries_targets: bool) -> Result<ProbeResult> {
    let (backend, depth) = (&deployment.backend, deployment.depth(queue).await?);
    let is_busy =
        !tries_targets && depth.hidden > 0 && depth.total() >= queue.most_invocations() as u64;
    let deadline = backend.now() + if is_busy { TIMEOUT_BEHIND_A_BACKLOG } else { TIMEOUT };
    // The worker's clock is not this machine's.
    let probe = Probe::new(backend, deadline + Duration::from_secs(300), tries_targets);
    probe.send(backend, queue, deployment.deadline()).await.context("cannot send a probe")?;
    while backend.now() < deadline {
        let report = probe.report(backend, deployment.deadline()).await;
        if let Some(findings) = report.context("cannot read the worker's report")? {
            return Ok(ProbeResult::Report(findings));
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    is_busy.then_some(ProbeResult::Backlog(depth.total())).with_context(|| format!(
        "no worker answered a probe in {} s: check that the queue's trigger is enabled, and look for `fatal` and `call_failed` lines in the logs",
        TIMEOUT.as_secs()
    ))
}
