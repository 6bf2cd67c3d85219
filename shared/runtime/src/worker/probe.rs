//! The worker's part in `tidegate doctor`.

use std::time::Duration;

use futures::future::join_all;

use super::driver::Driver;
use crate::model::connect::TOKEN_VARIABLE;
use crate::model::{Adapter, Finding, NoticeMode, Timestamp};
use crate::store::Probe;
use crate::{platform, telemetry};

const TIME_TO_REPORT: Duration = Duration::from_secs(1);

impl Driver<'_> {
    pub async fn answer(self, probe: &Probe) {
        if self.backend().now() > probe.deadline() {
            return;
        }
        let platforms =
            self.gate.settings.platforms().filter(|it| probe.tries_targets && it.is_on());
        let findings = platforms.map(|it| async move {
            (it.adapter.to_string(), self.check(it.adapter, self.killed_at - TIME_TO_REPORT).await)
        });
        let report = join_all(findings).await.into_iter().collect();
        if let Err(cause) = probe.leave_report(self.backend(), &report, self.call_deadline()).await
        {
            telemetry::step_failed("answer a probe", &cause);
        }
    }

    async fn check(self, adapter: Adapter, deadline: Timestamp) -> Finding {
        let settings = &self.gate.settings;
        let has_connectors = settings.platform(adapter).targets_connectors();
        if has_connectors && settings.connect_tokens.is_none() {
            return Finding::Failed(format!(
                "its target is `connect`, and the gate has no {TOKEN_VARIABLE}, so no connector can reach it"
            ));
        }
        let (finding, advice) = (
            self.dispatcher.probe(adapter, deadline).await,
            &settings.platform(adapter).own.advice,
        );
        let finding = advice.iter().fold(finding, |finding, advice| finding.with_warning(advice));
        let can_have_a_helper = self.dispatcher.reporting_target(adapter).is_some()
            || (has_connectors && settings.has_callbacks_for(adapter));
        let token = platform::profile(adapter).ways_to_a_token();
        match settings.notices {
            _ if platform::messenger(adapter).is_none() => finding,
            NoticeMode::Forward | NoticeMode::Off => finding,
            _ if self.dispatcher.may_have_a_token(adapter) => finding,
            NoticeMode::All => finding.with_warning(&format!(
                "NOTICES=all has no token to post with: set {token}, or use NOTICES=forward"
            )),
            NoticeMode::Owed if can_have_a_helper => finding,
            NoticeMode::Owed => finding.with_warning(&format!(
                "nobody can be told that their request was given up, with no token and no helper: set {token}, or use NOTICES=forward or off"
            )),
        }
    }
}
