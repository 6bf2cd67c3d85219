//! `tidegate deploy`, which makes or upgrades a stack from a release bundle, with no other tool.

mod bundle;
mod cloudformation;
mod code;
mod questions;
mod secret;
mod targets;
mod template;
mod upgrade;

use std::collections::BTreeMap;
use std::fmt;
use std::io::{IsTerminal, stdout};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use aws_config::SdkConfig;
use bundle::Bundle;
use cloudformation::{OnFailure, Parameters, Stack};
use questions::Asker;
use secret::Secret;
use serde::Serialize;
use targets::Targets;
use tidegate::Adapter;
use tidegate_runtime::aws::Aws;
use tidegate_runtime::model::Finding;
use tidegate_runtime::model::connect::TOKEN_VARIABLE;
use tidegate_runtime::platform::{Profile, profiles};
use tidegate_runtime::ports::Variables;

use super::{StackChoice, connect, doctor};
use crate::discovery;
use crate::ops::{Check, Deployment};
use crate::output::{Format, spinner, tell};
use crate::token::random_token;

/// Each waits 25 s for a worker.
const DOCTOR_TRIES: u32 = 3;
const DEFAULT_STACK: &str = "tidegate";

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    targets: Targets,
    /// A file with a JSON object such as {"SLACK_SIGNING_SECRET": "..."}, to add to the stack's secret
    #[arg(long, value_name = "FILE")]
    secrets: Option<PathBuf>,
    /// A parameter of the template. The others keep their values. `NAME=` goes back to the default
    #[arg(long = "set", value_name = "NAME=VALUE")]
    parameters: Vec<String>,
    /// Ask nothing
    #[arg(long, short)]
    yes: bool,
    /// Go on even if resources would be deleted, such as a table in a roll-back
    #[arg(long)]
    allow_data_loss: bool,
    /// The unpacked bundle [default: the folder that this program is in]
    #[arg(long, value_name = "FOLDER")]
    bundle: Option<PathBuf>,
}

#[derive(Serialize)]
struct Report {
    stack: String,
    /// False if the stack was already as it was asked to be.
    changed: bool,
    /// Such as `slack_url`, for every platform.
    #[serde(flatten)]
    urls: BTreeMap<String, String>,
    /// What to run beside an app whose target is `connect`.
    #[serde(skip_serializing_if = "Option::is_none")]
    connect_command: Option<String>,
    #[serde(skip)]
    token: Token,
    #[serde(flatten)]
    doctor: doctor::Report,
}

/// Where a connector's token is to be found.
enum Token {
    /// It was made just now, and a person is reading. Anything else may be keeping a log.
    Shown(String),
    InSecret(String),
}

pub async fn run(chosen: &StackChoice, options: Options, format: Format) -> Result<()> {
    ensure!(chosen.local.is_none(), "deploy is for AWS: `tidegate dev` serves a local stack");
    let name = chosen.stack.as_deref().unwrap_or(DEFAULT_STACK);
    let (bundle, asker) = (Bundle::open(options.bundle.as_deref())?, Asker::new(options.yes)?);
    let config = chosen.aws_config().await?;
    let (changed, token) = deploy(&config, name, &bundle, &asker, &options).await?;

    let found = discovery::on_aws(&config, name).await?.reached_at(chosen.url.as_ref());
    // The release is one of the checks, so that a mismatch is reported with the URLs.
    let (mut deployment, _) = found.open()?;
    let mut checks = examine(&mut deployment, changed).await;
    // A connector cannot have been started before its gate.
    for platform in deployment.connections().await.unwrap_or_default().unserved {
        let (name, advice) = (
            format!("{platform} target"),
            "it has no connector yet: run the command below, and then `tidegate doctor`",
        );
        checks
            .iter_mut()
            .filter(|it| it.name == name)
            .for_each(|it| *it = Check::new(&*name, Ok(Finding::Warning(advice.into()))));
    }
    let settings = &deployment.settings;
    let connect_command =
        settings.has_connectors().then(|| connect::command(&deployment.url, settings));
    let urls = Adapter::ALL
        .iter()
        .map(|it| (format!("{it}_url"), format!("{}/{it}", deployment.url)))
        .collect();
    let doctor = doctor::Report { checks };
    let report = Report { stack: name.into(), changed, urls, connect_command, token, doctor };
    format.print(&report)?;
    report.doctor.verdict().with_context(|| {
        format!("the stack is deployed, and `tidegate doctor --stack {name}` will check it again")
    })
}

/// Lambda can take a minute or two to begin reading a queue, so a probe that is not taken is sent again.
async fn examine(deployment: &mut Deployment, is_fresh: bool) -> Vec<Check> {
    let (mut tries_left, _spinner) =
        (if is_fresh { DOCTOR_TRIES } else { 1 }, spinner("checking the stack"));
    loop {
        // A secret in this shell may be another app's.
        let checks = deployment.doctor(&Variables::default(), None).await;
        tries_left -= 1;
        if tries_left == 0 || !checks.iter().any(|it| it.is_an_unanswered_probe) {
            return checks;
        }
    }
}

/// Gives whether anything had to change. Nothing is written until the person has agreed, and nothing that
/// the running functions use until the change set has been checked.
async fn deploy(
    config: &SdkConfig,
    name: &str,
    bundle: &Bundle,
    asker: &Asker,
    options: &Options,
) -> Result<(bool, Token)> {
    let mut stack = Stack::find(config, name).await?;

    let before = stack.parameters();
    let mut parameters = wanted_parameters(bundle, &stack, options)?;
    let aws = Aws::from_config(config.clone());
    let mut secret = Secret::read(&aws, &parameters["SecretName"]).await?;
    if let Some(file) = &options.secrets {
        secret.add_file(file)?;
    }
    asker.fill_in(&mut secret, &mut parameters)?;
    let mut token = Token::InSecret(secret.name.clone());
    if template::has_connectors(&parameters) && secret.variables()?.get(TOKEN_VARIABLE).is_none() {
        let made = random_token();
        secret.set(TOKEN_VARIABLE, &made);
        if stdout().is_terminal() {
            token = Token::Shown(made);
        }
    }
    bundle.template.check(&parameters, &secret.variables()?)?;
    let changes = parameters.iter().filter(|(name, value)| {
        before.get(*name).map_or(bundle.template.default_of(name), String::as_str) != *value
    });
    if template::ends_runs_at_a_urls_answer(&parameters) {
        tell(format_args!(
            "With Completion=response, a run ends when your app answers. If it acknowledges first, as \
             Bolt does, the limits will not bound its work: see docs/frameworks.md."
        ));
    }
    asker.confirm(&stack, changes.map(|(name, _)| &**name).collect(), &secret)?;

    let template = code::upload(config, name, bundle).await?;
    // The functions read the secret as they start, so a new version must restart them.
    parameters.insert("SecretRevision".into(), secret.version().into());
    let Some(change_set) = stack.plan(&template, &parameters, options.allow_data_loss).await?
    else {
        return Ok((false, token));
    };
    secret.save().await?;
    if upgrade::is_needed(&before) {
        upgrade::keeping_order(config, name, stack.execute(&change_set, OnFailure::Stay)).await?;
    } else {
        stack.execute(&change_set, OnFailure::RollBack).await?;
    }
    Ok((true, token))
}

/// The template's defaults, under what the stack has now, under what was asked for.
fn wanted_parameters(bundle: &Bundle, stack: &Stack, options: &Options) -> Result<Parameters> {
    let mut parameters = bundle.template.defaults.clone();
    let mut inherited = stack.parameters();
    if stack.is_new() {
        // With a name of its own, a second stack cannot overwrite the first one's secret.
        inherited.insert("SecretName".into(), stack.name.clone());
    }
    upgrade::clear_old_defaults(&mut inherited);
    // That one is the bundle's to say.
    inherited.retain(|name, _| name != "Architecture" && parameters.contains_key(name));
    parameters.extend(inherited);
    for setting in &options.parameters {
        let (name, value) = bundle.template.read_setting(setting)?;
        ensure!(
            name != "SecretRevision",
            "SecretRevision follows the secret's version, and cannot be set"
        );
        match template::platform_targeted_by(&name).filter(|_| !value.is_empty()) {
            Some(platform) => template::set_target(&mut parameters, platform, &value)?,
            None => _ = parameters.insert(name, value),
        }
    }
    for (platform, target) in &options.targets.0 {
        template::set_target(&mut parameters, *platform, target)?;
    }
    Ok(parameters)
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { stack, changed, urls, connect_command, token, doctor } = self;
        let state = if *changed { "is deployed" } else { "was up to date" };
        writeln!(f, "{doctor}\n\nStack {stack} {state}.")?;
        for Profile { adapter, title, .. } in profiles() {
            writeln!(f, "The URL for {title}: {}", urls[&format!("{adapter}_url")])?;
        }
        let Some(command) = connect_command else { return Ok(()) };
        match token {
            Token::Shown(token) => write!(
                f,
                "\nRun this beside your app, with its own URL after --to:\n{TOKEN_VARIABLE}={token} {command}"
            ),
            Token::InSecret(name) => write!(
                f,
                "\nRun this beside your app, with its own URL after --to. The token is in the secret {name}:\n{TOKEN_VARIABLE}=... {command}"
            ),
        }
    }
}
