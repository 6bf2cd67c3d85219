//! `tidegate doctor`. If it passes, events reach the app.

mod config_file;

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::Serialize;
use tidegate_runtime::model::Finding;
use tidegate_runtime::ports::Variables;
use tidegate_runtime::ports::parse::parse_duration;

use crate::discovery::CloudFormation;
use crate::ops::{Check, Deployment};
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

#[derive(Serialize)]
pub struct Report {
    pub checks: Vec<Check>,
}

pub async fn run(
    mut deployment: Deployment,
    stack: Option<CloudFormation>,
    options: Options,
    format: Format,
) -> Result<()> {
    let mut checks = deployment.doctor(&Variables::from_process(), options.handler_time).await;
    // This check needs CloudFormation and the operator's own files, which the library knows nothing of.
    if let Some(path) = &options.config_file {
        let finding = config_file::compare(stack.as_ref(), path, &options.config_env).await;
        checks.push(Check::new("parameters", finding));
    }
    let report = Report { checks };
    format.print(&report)?;
    report.verdict()
}

impl Report {
    pub fn verdict(&self) -> Result<()> {
        let failed =
            self.checks.iter().filter(|it| matches!(it.finding, Finding::Failed(_))).count();
        ensure!(failed == 0, "{failed} of the checks failed");
        Ok(())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = self.checks.iter().map(|Check { name, finding, .. }| {
            let (result, detail) = match finding {
                Finding::Good(detail) => ("ok", detail),
                Finding::Warning(detail) => ("warning", detail),
                Finding::Failed(detail) => ("failed", detail),
            };
            [name.clone(), result.into(), plain(detail)]
        });
        f.write_str(&table(["check", "result", "detail"], rows))
    }
}
