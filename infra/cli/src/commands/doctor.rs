//! `tidegate doctor`

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use aws_sdk_sqs::types::QueueAttributeName::VisibilityTimeout;
use bytes::Bytes;
use serde::Serialize;
use tidegate::Adapter;
use tidegate::internal::{Queue, secret_variable};

use crate::client::Webhook;
use crate::deployment::Deployment;
use crate::output::{Format, age, plain, table};
use crate::samples::{Draft, Sample};

/// The sweeper, and enough ingress instances for about 200 deliveries a second.
const OTHER_FUNCTIONS: u32 = 11;
/// The sweeper and one ingress instance. A new account's quota of 10 has no room for many more.
const LEAST_SPARE: i64 = 2;
const LEAST_MARGIN: Duration = Duration::from_secs(2);

#[derive(Serialize)]
struct Report {
    checks: Vec<Check>,
}

#[derive(Serialize)]
struct Check {
    check: String,
    result: &'static str,
    detail: String,
}

/// What a check that did not fail has to say.
enum Finding {
    Good(String),
    Warning(String),
}

impl Check {
    fn new(check: impl Into<String>, finding: Result<Finding>) -> Self {
        let (result, detail) = match finding {
            Ok(Finding::Good(detail)) => ("ok", detail),
            Ok(Finding::Warning(detail)) => ("warning", detail),
            Err(error) => ("failed", format!("{error:#}")),
        };
        Self { check: check.into(), result, detail }
    }
}

pub async fn run(mut deployment: Deployment, format: Format) -> Result<()> {
    let mut checks = vec![
        Check::new("secrets", secrets(&mut deployment).await),
        Check::new("timeouts", timeouts(&deployment)),
    ];
    if let Some(worker) = deployment.outputs.get("WorkerFunction") {
        checks.push(Check::new("worker", worker_timeout(&deployment, worker).await));
        checks.push(Check::new("concurrency", concurrency(&deployment).await));
    }
    for adapter in [Adapter::Slack, Adapter::Linear] {
        checks.push(Check::new(
            format!("{adapter} handshake"),
            handshake(&deployment, adapter).await,
        ));
    }
    let failed = checks.iter().filter(|check| check.result == "failed").count();
    format.print(&Report { checks })?;
    ensure!(failed == 0, "{failed} of the checks failed");
    Ok(())
}

async fn secrets(deployment: &mut Deployment) -> Result<Finding> {
    let stored = deployment
        .load_secrets()
        .await
        .context("create the secret, or correct the SecretName parameter")?;
    if deployment.variables.get("SECRET_ID").is_none() {
        return Ok(Finding::Good("the stack has its secrets in variables".into()));
    }
    let signing = [Adapter::Slack, Adapter::Linear].map(secret_variable);
    ensure!(
        signing.iter().any(|it| stored.contains(it)),
        "the secret has neither {}: add one",
        signing.join(" nor ")
    );
    for adapter in [Adapter::Slack, Adapter::Linear] {
        let (name, has_target) =
            (secret_variable(adapter), deployment.settings.platform(adapter).target.is_some());
        ensure!(
            stored.contains(&name) || !has_target,
            "{adapter} has a target, so the secret needs {name}"
        );
    }
    Ok(Finding::Good(format!("the secret has {}", stored.join(", "))))
}

fn timeouts(deployment: &Deployment) -> Result<Finding> {
    let settings = &deployment.settings;
    let (handler, worker, ticket) =
        (settings.handler_timeout, settings.worker_timeout, settings.detach_timeout);
    ensure!(
        worker >= handler + LEAST_MARGIN,
        "WORKER_TIMEOUT leaves no time to record a run that uses all of HANDLER_TIMEOUT: raise it by 30 s"
    );
    let all_attempts = worker * (settings.max_attempts - 1) + handler;
    if all_attempts > ticket {
        return Ok(Finding::Warning(format!(
            "MAX_ATTEMPTS runs that time out need {}: raise DETACH_TIMEOUT to allow them all",
            age(all_attempts)
        )));
    }
    Ok(Finding::Good(format!(
        "handler {}, worker {}, ticket {}",
        age(handler),
        age(worker),
        age(ticket)
    )))
}

/// The function and the queues can be changed behind the template's back.
async fn worker_timeout(deployment: &Deployment, function: &str) -> Result<Finding> {
    let (lambda, expected) =
        (deployment.aws.lambda(), deployment.settings.worker_timeout.as_secs());
    let read =
        || async { Ok(lambda.get_function_configuration().function_name(function).send().await?) };
    let actual =
        deployment.backend.persist(deployment.deadline(), read).await?.timeout.unwrap_or_default()
            as u64;
    ensure!(
        actual == expected,
        "its timeout is {actual} s, and WORKER_TIMEOUT is {expected} s: set both with the WorkerTimeout parameter"
    );
    for queue in [Queue::Main, Queue::Express] {
        let [visibility] = deployment.queue_numbers(queue, [VisibilityTimeout]).await?;
        ensure!(
            (actual..=2 * actual).contains(&visibility),
            "the {queue} queue's visibility timeout is {visibility} s: set it to the worker's {actual} s"
        );
    }
    Ok(Finding::Good("its timeout and the queues' visibility agree".into()))
}

async fn concurrency(deployment: &Deployment) -> Result<Finding> {
    let lambda = deployment.aws.lambda();
    let read = || async { Ok(lambda.get_account_settings().send().await?) };
    let limits = deployment.backend.persist(deployment.deadline(), read).await?.account_limit;
    let quota =
        limits.map(|it| it.unreserved_concurrent_executions.unwrap_or(it.concurrent_executions));
    let (quota, workers) =
        (quota.context("Lambda gave no quota")?, 2 * deployment.settings.worker_concurrency);
    let detail = format!(
        "{quota} unreserved, for {workers} workers and {OTHER_FUNCTIONS} for the ingress and sweeper"
    );
    let spare = i64::from(quota) - i64::from(workers);
    ensure!(
        spare >= LEAST_SPARE,
        "{detail}: busy workers would throttle the ingress. Lower WorkerConcurrency, or ask AWS for more"
    );
    if spare < i64::from(OTHER_FUNCTIONS) {
        return Ok(Finding::Warning(format!(
            "{detail}: a burst may be throttled. Ask AWS for more"
        )));
    }
    Ok(Finding::Good(detail))
}

/// Neither request is an event, so nothing runs.
async fn handshake(deployment: &Deployment, adapter: Adapter) -> Result<Finding> {
    let (client, url, secret) =
        (&deployment.client, format!("{}/{adapter}", deployment.url), secret_variable(adapter));
    let challenge = format!("{:x}", fastrand::u64(..));
    let (webhook, status, text) = match adapter {
        Adapter::Slack => (
            Draft { text: challenge.clone(), ..Draft::new("", 0) }.build(Sample::SlackHandshake),
            200,
            &*challenge,
        ),
        // Linear has no handshake, but only a body whose signature was good is called malformed.
        _ => (Webhook::new(adapter, r#"{"webhookTimestamp":0}"#), 400, "`type`"),
    };
    let can_sign = client.secrets(adapter).is_ok();
    let answer = if can_sign {
        client.deliver(&webhook).await?
    } else {
        client.send(http::Request::post(&url).body(Bytes::new())?).await?
    };
    let body = String::from_utf8_lossy(answer.body());
    Ok(match answer.status().as_u16() {
        got if got == status && body.contains(text) => {
            Finding::Good(format!("{url} takes what is signed with {secret}"))
        }
        404 if !can_sign && body.contains("is off") => Finding::Good(format!("{adapter} is off")),
        401 if !can_sign => {
            Finding::Warning(format!("{url} is on; set {secret} here to try a signed request"))
        }
        401 | 404 => bail!(
            "{url} does not have this {secret}. After changing the secret, deploy with a new SecretRevision"
        ),
        got => bail!("{url} answered {got}. Look for a `fatal` line in the logs"),
    })
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows =
            self.checks.iter().map(|it| [it.check.clone(), it.result.into(), plain(&it.detail)]);
        f.write_str(&table(["check", "result", "detail"], rows))
    }
}
