//! The template's parameters, and the settings that they become.

use anyhow::{Context, Result, bail, ensure};
use serde_norway::Value;
use tidegate::Adapter;
use tidegate_runtime::config::{Purpose, Settings, Target};
use tidegate_runtime::platform::{profile, profiles};
use tidegate_runtime::ports::Variables;
use tidegate_runtime::ports::spelling::nearest;

use super::cloudformation::Parameters;
use crate::output::plain;

pub struct Template {
    pub text: String,
    pub defaults: Parameters,
    tree: Value,
}

impl Template {
    pub fn parse(text: String) -> Result<Self> {
        let tree: Value = serde_norway::from_str(&text).context("the template is not YAML")?;
        let declared = tree["Parameters"].as_mapping().context("the template has no parameters")?;
        let defaults = declared.iter().map(|(name, it)| (scalar(name), scalar(&it["Default"])));
        Ok(Self { text, defaults: defaults.collect(), tree })
    }

    pub fn default_of(&self, name: &str) -> &str {
        &self.defaults[name]
    }

    /// Takes `Name=value`, in any case, and gives both as the template spells them.
    pub fn read_setting(&self, setting: &str) -> Result<(String, String)> {
        // It is not quoted, since a target's URL can hold a credential.
        let (given, value) = setting.split_once('=').context("--set takes NAME=VALUE")?;
        let (given, value, names) = (given.trim(), value.trim(), self.defaults.keys());
        let Some(name) = names.clone().find(|it| it.eq_ignore_ascii_case(&given.replace('_', "")))
        else {
            let near = nearest(given, names.map(String::as_str)).unwrap_or_default();
            bail!("{} is no parameter, and the nearest is {near}", plain(given));
        };
        if value.is_empty() {
            return Ok((name.clone(), self.default_of(name).into()));
        }
        let Some(allowed) = self.tree["Parameters"][name]["AllowedValues"].as_sequence() else {
            return Ok((name.clone(), value.into()));
        };
        let allowed = Vec::from_iter(allowed.iter().map(scalar));
        let value = allowed.iter().find(|it| it.eq_ignore_ascii_case(value));
        let value =
            value.with_context(|| format!("{name} must be one of {}", allowed.join(", ")))?;
        Ok((name.clone(), value.clone()))
    }

    /// CloudFormation would deploy settings that no function starts with, or that lose events, as a
    /// misspelt event type does.
    pub fn check(&self, parameters: &Parameters, secrets: &Variables) -> Result<()> {
        let mut variables = secrets.clone();
        let given = self.tree["Globals"]["Function"]["Environment"]["Variables"].as_mapping();
        for (variable, source) in given.into_iter().flatten() {
            let value = source.as_str().and_then(|name| parameters.get(name));
            value.iter().for_each(|value| variables.set(scalar(variable), *value));
        }
        for platform in profiles() {
            variables.set(
                platform.variables.target,
                target(parameters, platform.adapter).unwrap_or_default(),
            );
        }
        let settings =
            Settings::parse(&variables, Purpose::Ingress).context("nothing was deployed")?;
        let mistakes =
            Vec::from_iter(settings.warnings(&variables).iter().map(ToString::to_string));
        ensure!(mistakes.is_empty(), "nothing was deployed: {}", plain(&mistakes.join("; ")));
        Ok(())
    }
}

/// The one for a URL, and the one for a function. They spell the platform as its variant does.
fn target_parameters(platform: Adapter) -> [String; 2] {
    [format!("{platform:?}Target"), format!("{platform:?}TargetFunction")]
}

/// The platform whose target the parameter `name` gives, if it gives one.
pub fn platform_targeted_by(name: &String) -> Option<Adapter> {
    Adapter::ALL.iter().copied().find(|it| target_parameters(*it).contains(name))
}

pub fn target(parameters: &Parameters, platform: Adapter) -> Option<&str> {
    target_parameters(platform)
        .iter()
        .rev()
        .map(|name| &*parameters[name])
        .find(|it| !it.is_empty())
}

fn targets(parameters: &Parameters) -> impl Iterator<Item = &str> {
    Adapter::ALL.iter().filter_map(|it| target(parameters, *it))
}

/// A function has a parameter of its own, from which the template gives permission to invoke it.
pub fn set_target(parameters: &mut Parameters, platform: Adapter, target: &str) -> Result<()> {
    let target = target.trim();
    let (url, function) = match target.split_once(':') {
        Some(("arn", _)) => ("", target),
        Some(("http" | "https", _)) => (target, ""),
        _ if target.eq_ignore_ascii_case(Target::CONNECT) => (Target::CONNECT, ""),
        _ => {
            let title = profile(platform).title;
            bail!(
                "the target for {title} must be `connect`, or begin with https://, http:// or arn:"
            )
        }
    };
    parameters.extend(target_parameters(platform).into_iter().zip([url.into(), function.into()]));
    Ok(())
}

pub fn has_connectors(parameters: &Parameters) -> bool {
    targets(parameters).any(|it| it == Target::CONNECT)
}

/// If so, the limits bound none of the work that the app does after it acknowledges.
pub fn ends_runs_at_a_urls_answer(parameters: &Parameters) -> bool {
    parameters["Completion"] == "response"
        && targets(parameters).any(|it| it.starts_with("http") || it == Target::CONNECT)
}

/// As CloudFormation takes it.
fn scalar(value: &Value) -> String {
    match value {
        Value::Number(number) => number.to_string(),
        Value::Bool(flag) => flag.to_string(),
        other => other.as_str().unwrap_or_default().into(),
    }
}
