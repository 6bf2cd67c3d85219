//! Checks a stack. If nothing fails, events reach the app. `docs/doctor.md` describes each check.

mod account;
mod gate;
mod logs;
mod settings;
mod workers;

use std::time::Duration;

use serde::Serialize;
use tidegate_runtime::model::{Adapter, Finding};
use tidegate_runtime::ports::Variables;

use super::{Deployment, Hosting};

#[derive(Serialize)]
pub struct Check {
    #[serde(rename = "check")]
    pub name: String,
    #[serde(flatten)]
    pub finding: Finding,
    /// Such a failure may pass by itself, on a stack that has just been deployed.
    #[serde(skip)]
    pub is_an_unanswered_probe: bool,
}

impl Check {
    /// A check that could not be made has failed.
    pub fn new(name: impl Into<String>, finding: anyhow::Result<Finding>) -> Self {
        let finding = finding.unwrap_or_else(|error| Finding::Failed(format!("{error:#}")));
        Self { name: name.into(), finding, is_an_unanswered_probe: false }
    }
}

impl Deployment {
    /// `own` is as for [`Self::load_secrets`]. `handler_time` is how long a run takes on average.
    pub async fn doctor(&mut self, own: &Variables, handler_time: Option<Duration>) -> Vec<Check> {
        let mut checks = vec![Check::new("secrets", gate::secrets(self, own).await)];
        checks.extend(settings::each(self).into_iter().map(|it| Check::new("settings", Ok(it))));
        checks.push(Check::new("timeouts", settings::timeouts(&self.settings)));
        checks.push(Check::new("sizing", settings::sizing(self, handler_time).await));
        if let Hosting::Aws { worker_function: Some(worker), .. } = &self.hosting {
            checks.push(Check::new("worker", account::worker_timeout(self, worker).await));
            checks.push(Check::new("concurrency", account::concurrency(self).await));
            checks.push(Check::new("environment", Ok(account::environment(self))));
        }
        for &adapter in Adapter::ALL {
            checks.push(Check::new(
                format!("{adapter} handshake"),
                gate::handshake(self, adapter).await,
            ));
        }
        checks.push(Check::new("admission", gate::admission(self).await));
        // A worker of another release might dead-letter a probe.
        match self.client.check_release().await {
            Ok(()) => {
                checks.push(Check::new("ingress", gate::ingress(self).await));
                checks.extend(workers::probe_all(self).await);
            }
            Err(error) => checks.push(Check::new("ingress", Err(error.into()))),
        }
        checks.extend(logs::check_all(self, handler_time).await);
        checks
    }
}
