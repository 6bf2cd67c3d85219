//! The settings, each alone and against each other. `docs/sizing.md` has the rules.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use tidegate_core::fairness::headroom;
use tidegate_runtime::config::{Callbacks, Dispatch, PlatformSettings, Settings};
use tidegate_runtime::ingress::TIME_TO_ANSWER;
use tidegate_runtime::model::{Finding, Limits};

use crate::ops::{Deployment, brief_duration};

const LEAST_MARGIN: Duration = Duration::from_secs(2);

pub fn each(deployment: &Deployment) -> Vec<Finding> {
    let warnings = deployment.settings.warnings(&deployment.variables);
    let failures =
        Vec::from_iter(warnings.iter().map(|warning| Finding::Failed(warning.to_string())));
    if failures.is_empty() { vec![Finding::Good("none looks mistaken".into())] } else { failures }
}

pub fn timeouts(settings: &Settings) -> Result<Finding> {
    let (handler, worker, ticket) =
        (settings.longest_run(), settings.worker_timeout, settings.detach_timeout);
    // What the longest run that fails takes, before the next may start.
    let failing = match &settings.callbacks {
        Some(callbacks) => handler + callbacks.lease,
        None => worker,
    };
    // A timeout past the worker's can only be meant for runs that report back.
    let is_for_reports = |it: &Callbacks| !it.are_offered || settings.handler_timeout > worker;
    ensure!(
        settings.callbacks.as_ref().is_some_and(is_for_reports)
            || worker >= settings.handler_timeout + LEAST_MARGIN,
        "WORKER_TIMEOUT leaves no time to record a run that uses all of HANDLER_TIMEOUT: raise it by 30 s"
    );
    let all_attempts = failing * (settings.max_attempts - 1) + handler;
    if all_attempts > ticket {
        return Ok(Finding::Warning(format!(
            "MAX_ATTEMPTS runs that fail at their deadlines need {}: raise DETACH_TIMEOUT to allow them all",
            brief_duration(all_attempts)
        )));
    }
    Ok(Finding::Good(format!(
        "handler {}{}, worker {}, ticket {}",
        brief_duration(handler),
        limit_without_a_helper(settings)
            .map(|it| format!(" with the helper and {} without", brief_duration(it)))
            .unwrap_or_default(),
        brief_duration(worker),
        brief_duration(ticket)
    )))
}

/// The longest that a URL's run may take if its app ignores the offer, when that is less than it could have.
pub fn limit_without_a_helper(settings: &Settings) -> Option<Duration> {
    // A connector sends the heartbeats for an app that has no helper.
    let has_a_url = settings.platforms().any(PlatformSettings::targets_a_url);
    let is_offered = has_a_url && settings.callbacks.as_ref().is_some_and(|it| it.are_offered);
    let limit = settings.handler_timeout.min(settings.worker_timeout.saturating_sub(LEAST_MARGIN));
    (is_offered && limit < settings.longest_run()).then_some(limit)
}

/// Whether the last event of a full backlog starts in time. Only the user knows how long a run
/// takes, so without `handler_time` the rule can be in doubt, and cannot fail.
pub async fn sizing(deployment: &Deployment, handler_time: Option<Duration>) -> Result<Finding> {
    let settings = &deployment.settings;
    if settings.dispatch == Dispatch::Sync {
        let rule = format!(
            "dispatch is sync, so every run must end within {}",
            brief_duration(TIME_TO_ANSWER)
        );
        return Ok(match handler_time {
            Some(time) if time < TIME_TO_ANSWER => Finding::Good(rule),
            Some(_) => Finding::Failed(format!(
                "{rule}, and yours would be answered 503: set DISPATCH=deferred"
            )),
            None => Finding::Warning(format!("{rule}. Give --handler-time to check yours")),
        });
    }
    if let Some(time) = handler_time.filter(|time| *time >= settings.longest_run()) {
        bail!(
            "runs of {} would not end within HANDLER_TIMEOUT, which is {}",
            brief_duration(time),
            brief_duration(settings.longest_run())
        );
    }
    let overrides = deployment.overrides().await?;
    let Limits { global: limit, workers, .. } = overrides.over(&settings.limits);
    let its_name =
        if overrides.global.is_some() { "the fleet's live limit" } else { "MAX_DETACHED" };
    let workers = workers - headroom(workers);
    let wait = settings.longest_wait();
    let slowest = (wait * workers / limit.max(workers)).min(settings.longest_run());
    if limit <= workers || slowest == settings.longest_run() {
        return Ok(Finding::Good(format!(
            "{workers} workers start a full backlog of {limit} in time, however long runs take"
        )));
    }
    let rule = format!(
        "{workers} workers start a full backlog of {limit} in time if runs average under {}",
        brief_duration(slowest)
    );
    Ok(match handler_time {
        Some(time) if time <= slowest => Finding::Good(rule),
        Some(time) => Finding::Failed(format!(
            "{rule}, so admitted events would expire: lower {its_name} to {}, or raise WORKER_CONCURRENCY or DETACH_TIMEOUT",
            ((wait * workers).div_duration_f64(time) as u32).max(workers)
        )),
        None => Finding::Warning(format!(
            "{rule}; otherwise admitted events expire. Give --handler-time to check yours"
        )),
    })
}
