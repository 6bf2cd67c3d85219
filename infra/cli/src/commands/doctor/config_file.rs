//! Whether a stack has the parameters that its `samconfig.toml` gives. SAM says nothing when it
//! cuts a value at a space, skips a misspelt name, or keeps the last value of one that was removed.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tidegate_runtime::model::Finding;
use tidegate_runtime::ports::CallError;
use tidegate_runtime::ports::spelling::nearest;
use toml::{Table, Value};

use crate::discovery::CloudFormation;

pub async fn compare(
    stack: Option<&CloudFormation>,
    path: &Path,
    environment: &str,
) -> Result<Finding> {
    let written =
        read(path, environment).with_context(|| format!("cannot read {}", path.display()))?;
    let Some(written) = written else {
        return Ok(Finding::Warning("they are one string, which is not compared: write them as a table, as infra/samconfig.toml does".into()));
    };
    let stack = stack.context("a local stack has no parameters")?;
    let summary = stack.client.get_template_summary().stack_name(&stack.stack_name).send().await;
    let summary =
        summary.map_err(CallError::from).context("cannot read the template's defaults")?;

    let mut differences = Vec::new();
    for name in written.keys().filter(|name| !stack.parameters.contains_key(*name)) {
        let near = nearest(name, stack.parameters.keys().map(String::as_str)).unwrap_or_default();
        differences.push(format!("{name} is no parameter, and the nearest is {near}"));
    }
    for declared in summary.parameters() {
        let (name, default) = (
            declared.parameter_key().unwrap_or_default(),
            declared.default_value().unwrap_or_default(),
        );
        // Values are not quoted, since a target's URL can hold a credential.
        match (written.get(name), stack.parameters.get(name)) {
            (Some(wanted), Some(deployed)) if wanted != deployed => {
                let is_cut = wanted.split(' ').next() == Some(deployed);
                let why = if is_cut { "was cut at its first space" } else { "is deployed with another value" };
                differences.push(format!("{name} {why}"));
            }
            (None, Some(deployed)) if deployed != default => differences.push(format!(
                "{name} is not in the file, and keeps an earlier value: write it out, or its default of {default:?}"
            )),
            _ => {}
        }
    }
    ensure!(differences.is_empty(), "{}", differences.join("; "));
    Ok(Finding::Good("the stack has the file's, and the defaults for the rest".into()))
}

/// None if they are in the form that only SAM can take apart.
fn read(path: &Path, environment: &str) -> Result<Option<BTreeMap<String, String>>> {
    let file: Table = std::fs::read_to_string(path)?.parse()?;
    let commands =
        file.get(environment).with_context(|| format!("it has no [{environment}] tables"))?;
    let given = ["deploy", "global"]
        .into_iter()
        .find_map(|command| commands.get(command)?.get("parameters")?.get("parameter_overrides"));
    let entry = |entry: &Value| {
        let (name, value) = entry
            .as_str()
            .and_then(|it| it.split_once('='))
            .context("an entry is not Name=value")?;
        Ok((name.trim().to_owned(), value.trim_matches(['"', '\'']).to_owned()))
    };
    Ok(match given {
        None => Some(BTreeMap::new()),
        Some(Value::Table(table)) => {
            Some(table.iter().map(|(name, value)| (name.clone(), text(value))).collect())
        }
        Some(Value::Array(entries)) => Some(entries.iter().map(entry).collect::<Result<_>>()?),
        Some(_) => None,
    })
}

/// As SAM gives a table's value to CloudFormation.
fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Integer(number) => number.to_string(),
        Value::Array(items) => Vec::from_iter(items.iter().map(text)).join(","),
        other => format!("{other:?}"),
    }
}
