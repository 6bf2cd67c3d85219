//! What only a stack on AWS can get wrong.

use anyhow::{Context, Result, ensure};
use aws_sdk_sqs::types::QueueAttributeName::VisibilityTimeout;
use tidegate_runtime::config::{PlatformSettings, secret_variables};
use tidegate_runtime::model::{Finding, Limits, NoticeMode};
use tidegate_runtime::ports::Queue;

use crate::ops::{ConnectorState, Deployment};

/// The sweeper, and enough ingress instances for about 200 deliveries a second.
const OTHER_FUNCTIONS: u32 = 11;
/// The sweeper and one ingress instance. A new account's quota of 10 has no room for many more.
const LEAST_SPARE: i64 = 2;
/// With no more workers than this, the template gives each other queue as few invocations.
const FEW: u32 = 2;
const ENVIRONMENT_BYTES: usize = 4096;

/// The function and the queues can be changed behind the template's back.
pub async fn worker_timeout(deployment: &Deployment, function: &str) -> Result<Finding> {
    let (lambda, expected) =
        (deployment.aws.lambda(), deployment.settings.worker_timeout.as_secs());
    let read =
        || async { Ok(lambda.get_function_configuration().function_name(function).send().await?) };
    let actual = deployment
        .backend
        .retry_until(deployment.deadline(), read)
        .await?
        .timeout
        .unwrap_or_default() as u64;
    ensure!(
        actual == expected,
        "its timeout is {actual} s, and WORKER_TIMEOUT is {expected} s: set both with the WorkerTimeout parameter"
    );
    for queue in Queue::WORK {
        let [visibility] = deployment.queue_numbers(queue, [VisibilityTimeout]).await?;
        ensure!(
            (actual..=2 * actual).contains(&visibility),
            "the {queue} queue's visibility timeout is {visibility} s: set it to the worker's {actual} s"
        );
    }
    Ok(Finding::Good("its timeout and the queues' visibility agree".into()))
}

pub async fn concurrency(deployment: &Deployment) -> Result<Finding> {
    let lambda = deployment.aws.lambda();
    let read = || async { Ok(lambda.get_account_settings().send().await?) };
    let limits = deployment.backend.retry_until(deployment.deadline(), read).await?.account_limit;
    let quota =
        limits.map(|it| it.unreserved_concurrent_executions.unwrap_or(it.concurrent_executions));
    let (quota, settings) = (quota.context("Lambda gave no quota")?, &deployment.settings);
    // A worker waits for the function that it invokes, so each run then takes two.
    let invokes = settings.platforms().any(PlatformSettings::targets_a_function);
    let (each, who) = if invokes { (2, "workers and their targets") } else { (1, "workers") };
    // A run that reports back leaves its invocation as soon as the app has answered, but an app
    // that is only offered callbacks may have no helper.
    let may_answer_last =
        settings.callbacks.as_ref().is_none_or(|it| it.are_offered || !it.are_for_apps);
    let is_only_for_connectors = settings.has_connectors()
        && settings
            .platforms()
            .all(|it| it.targets_connectors() || (!it.is_on() && it.target.is_none()));
    let waits = invokes || (may_answer_last && !is_only_for_connectors);
    // Each connector holds a poll, and makes one other request at a time.
    let connectors = deployment.connections().await?.all;
    let polls =
        2 * connectors.iter().filter(|it| it.state <= ConnectorState::AppDown).count() as u32;
    let workers = polls + if waits { 2 * each * settings.limits.workers } else { 0 };
    let who = if polls > 0 { &format!("{who} and connectors") } else { who };
    let stops =
        Limits::STOPS + if settings.notices == NoticeMode::Forward { Limits::NOTICES } else { 0 };
    let brief =
        each * stops
            + [Queue::Main, Queue::Express, Queue::Parked, Queue::Steps]
                .map(|it| {
                    if settings.limits.workers <= FEW { FEW } else { it.most_invocations() as u32 }
                })
                .iter()
                .sum::<u32>();
    let detail = format!(
        "{quota} unreserved, for {workers} {who} and {OTHER_FUNCTIONS} for the ingress and sweeper"
    );

    let spare = i64::from(quota) - i64::from(workers);
    ensure!(
        spare >= LEAST_SPARE,
        "{detail}: busy workers would throttle the ingress. Lower WorkerConcurrency, ask AWS for more, \
         or if your app has the helper, set Completion=callback"
    );
    if spare < i64::from(OTHER_FUNCTIONS) {
        return Ok(Finding::Warning(format!(
            "{detail}: a burst may be throttled. Ask AWS for more"
        )));
    }
    if spare < i64::from(OTHER_FUNCTIONS + brief) {
        return Ok(Finding::Warning(format!(
            "{detail}: a flood could take up to {brief} more for a moment, and throttle the ingress"
        )));
    }
    Ok(Finding::Good(detail))
}

/// A deploy that passes Lambda's limit fails, and `TenantLimits` is what grows.
pub fn environment(deployment: &Deployment) -> Finding {
    let secrets = secret_variables();
    let deployed = deployment.variables.iter().filter(|(name, _)| !secrets.contains(name));
    // Lambda measures them as a JSON object.
    let bytes: usize =
        deployed.map(|(name, value)| name.len() + value.len() + r#""":"","#.len()).sum();
    let detail = format!("the variables take about {bytes} of Lambda's {ENVIRONMENT_BYTES} bytes");
    if bytes > ENVIRONMENT_BYTES * 9 / 10 {
        Finding::Warning(format!(
            "{detail}: give further tenants their limits with `tidegate limit set`"
        ))
    } else {
        Finding::Good(detail)
    }
}
