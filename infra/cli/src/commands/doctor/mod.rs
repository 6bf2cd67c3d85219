//! `tidegate doctor`. If it passes, events reach the app.

mod account;
mod config_file;
mod gate;
mod settings;
mod workers;

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::Serialize;
use tidegate::Adapter;
use tidegate::internal::{Finding, parse_duration};

use crate::deployment::Deployment;
use crate::output::{Format, plain, table};

#[derive(clap::Args)]
pub struct Options {
    /// How long your handler takes on average, to check the sizing rule against
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    handler_time: Option<Duration>,
    /// A samconfig.toml, whose parameters the stack should have
    #[arg(long, value_name = "FILE", requires = "stack")]
    config_file: Option<PathBuf>,
    /// The environment in that file
    #[arg(long, value_name = "NAME", default_value = "default", requires = "config_file")]
    config_env: String,
}

#[derive(Default, Serialize)]
struct Report {
    checks: Vec<Check>,
}

#[derive(Serialize)]
struct Check {
    check: String,
    #[serde(flatten)]
    finding: Finding,
}

impl Report {
    /// A check that could not be made has failed.
    fn add(&mut self, check: impl Into<String>, finding: Result<Finding>) {
        let finding = finding.unwrap_or_else(|error| Finding::Failed(format!("{error:#}")));
        self.checks.push(Check { check: check.into(), finding });
    }
}

pub async fn run(mut deployment: Deployment, options: Options, format: Format) -> Result<()> {
    let mut report = Report::default();
    report.add("secrets", gate::secrets(&mut deployment).await);
    let deployment = &deployment;
    settings::each(deployment).into_iter().for_each(|it| report.add("settings", Ok(it)));
    report.add("timeouts", settings::timeouts(&deployment.settings));
    report.add("sizing", settings::sizing(deployment, options.handler_time).await);
    if let Some(worker) = deployment.output("WorkerFunction") {
        report.add("worker", account::worker_timeout(deployment, worker).await);
        report.add("concurrency", account::concurrency(deployment).await);
        report.add("environment", Ok(account::environment(deployment)));
    }
    if let Some(path) = &options.config_file {
        report.add("parameters", config_file::compare(deployment, path, &options.config_env).await);
    }
    for adapter in [Adapter::Slack, Adapter::Linear] {
        report.add(format!("{adapter} handshake"), gate::handshake(deployment, adapter).await);
    }
    report.add("admission", gate::admission(deployment).await);
    match gate::knows_probes(deployment).await {
        Ok(()) => {
            report.add("ingress", gate::ingress(deployment).await);
            workers::probe_all(deployment, &mut report).await;
        }
        Err(error) => report.add("ingress", Err(error)),
    }

    let failed = report.checks.iter().filter(|it| matches!(it.finding, Finding::Failed(_))).count();
    format.print(&report)?;
    ensure!(failed == 0, "{failed} of the checks failed");
    Ok(())
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = self.checks.iter().map(|Check { check, finding }| {
            let (result, detail) = match finding {
                Finding::Good(detail) => ("ok", detail),
                Finding::Warning(detail) => ("warning", detail),
                Finding::Failed(detail) => ("failed", detail),
            };
            [check.clone(), result.into(), plain(detail)]
        });
        f.write_str(&table(["check", "result", "detail"], rows))
    }
}
