//! Whether a webhook would be verified and admitted.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use serde_json::Value;
use tidegate_runtime::config::PlatformSettings;
use tidegate_runtime::model::{Adapter, Admission, Finding, name};
use tidegate_runtime::platform::{self, Profile, TargetCheck, VariableNames};
use tidegate_runtime::ports::Variables;
use tidegate_runtime::store::{PROBE_MEMBER, Scope};

use crate::ops::{Deployment, Webhook};

/// Two of the sweeper's minutes, and one to spare.
const SWEPT_WITHIN: Duration = Duration::from_secs(180);

pub async fn secrets(deployment: &mut Deployment, own: &Variables) -> Result<Finding> {
    let stored = deployment
        .load_secrets(own)
        .await
        .context("create the secret, or correct the SecretName parameter")?;
    if deployment.variables.get("SECRET_ID").is_none() {
        return Ok(Finding::Good("the stack has its secrets in variables".into()));
    }
    let signing = Vec::from_iter(platform::profiles().map(|it| it.variables.secret));
    ensure!(
        signing.iter().any(|it| stored.contains(it)),
        "the secret has no {}: add one",
        name::one_of(&signing)
    );
    for PlatformSettings { adapter, target, .. } in deployment.settings.platforms() {
        let name = platform::profile(*adapter).variables.secret;
        ensure!(
            stored.contains(&name) || target.is_none(),
            "{adapter} has a target, so the secret needs {name}"
        );
    }
    Ok(Finding::Good(format!("the secret has {}", stored.join(", "))))
}

/// Neither request is an event, so nothing runs.
pub async fn handshake(deployment: &Deployment, adapter: Adapter) -> Result<Finding> {
    let (client, url) = (&deployment.client, format!("{}/{adapter}", deployment.url));
    let Profile { variables: VariableNames { secret, .. }, target_check, .. } =
        platform::profile(adapter);
    let challenge = format!("{:x}", deployment.backend.random.bits());
    let body = match target_check {
        TargetCheck::Handshake { body, .. } => body(&challenge),
        TargetCheck::WrongSignature => probe(adapter, challenge.as_str().into()),
    };
    let can_sign = client.secrets(adapter).is_ok();
    let answer = if can_sign {
        client.deliver(&Webhook::new(adapter, body)).await?
    } else {
        client.send(http::Request::post(&url).body(Bytes::new())?).await?
    };
    let body = String::from_utf8_lossy(answer.body());
    Ok(match answer.status().as_u16() {
        200 if body.contains(&challenge) => {
            Finding::Good(format!("{url} takes what is signed with {secret}"))
        }
        404 if !can_sign && body.contains("is off") => Finding::Good(format!("{adapter} is off")),
        401 if !can_sign => {
            Finding::Warning(format!("{url} is on; set {secret} here to try a signed request"))
        }
        401 | 404 if deployment.is_local() => {
            bail!("{url} does not have this {secret}: set here what `tidegate dev` was given")
        }
        401 | 404 => bail!(
            "{url} does not have this {secret}. After changing the secret, deploy with a new SecretRevision"
        ),
        got => bail!("{url} answered {got}. Look for a `fatal` line in the logs"),
    })
}

pub async fn admission(deployment: &Deployment) -> Result<Finding> {
    let overrides = deployment.overrides().await?;
    let limits = overrides.over(&deployment.settings.limits);
    ensure!(
        limits.admission != Admission::Closed,
        "it is closed, so every delivery is answered busy or parked: run `tidegate open`"
    );

    let shards = deployment.shards().await?;
    let swept_by_now = deployment.backend.now() - deployment.settings.expiry_grace - SWEPT_WITHIN;
    let overdue =
        shards.iter().flat_map(|it| &it.holders).filter(|it| it.deadline() < swept_by_now).count();
    ensure!(
        overdue == 0,
        "{overdue} slots are held by tickets that expired minutes ago: check that the sweeper runs"
    );

    let fleet = shards.iter().filter(|shard| shard.scope == Scope::Global);
    let (in_flight, limit) = (fleet.map(|shard| shard.in_flight).sum::<u64>(), limits.global);
    let mut notes = vec![format!("it is open, with {in_flight} of {limit} in flight")];
    if limits.admission == Admission::Observe {
        notes
            .push("this is a trial, so nothing bounds the backlog: `tidegate open` ends it".into());
    } else if in_flight >= limit.into() {
        notes.push("new deliveries are answered busy or parked for now".into());
    }
    notes.extend(overrides.blocked.iter().map(|tenant| format!("{tenant} is blocked")));
    notes.extend(overrides.paused.iter().map(|tenant| format!("{tenant} is paused")));
    notes.extend(overrides.is_paused.then(|| "every run is paused: run `tidegate resume`".into()));
    Ok(if notes.len() > 1 {
        Finding::Warning(notes.join("; "))
    } else {
        Finding::Good(notes.remove(0))
    })
}

pub async fn ingress(deployment: &Deployment) -> Result<Finding> {
    let client = &deployment.client;
    let Some(adapter) = Adapter::ALL.iter().copied().find(|it| client.secrets(*it).is_ok()) else {
        return Ok(Finding::Warning(
            "set a signing secret here, to see whether it can use its table and queue".into(),
        ));
    };
    let answer = client.deliver(&Webhook::new(adapter, probe(adapter, true.into()))).await?;
    let (status, cause) = (answer.status(), String::from_utf8_lossy(answer.body()));
    ensure!(
        status.is_success(),
        "it answered {status} when asked to try its table and queue: {cause}"
    );
    Ok(Finding::Good("it can write to the counters and send to the main queue".into()))
}

/// A body that can be signed and verified, and is no event.
fn probe(adapter: Adapter, question: Value) -> String {
    let required = platform::profile(adapter).required_members.iter().map(|name| (*name, 0.into()));
    Value::from_iter(required.chain([(PROBE_MEMBER, question)])).to_string()
}
