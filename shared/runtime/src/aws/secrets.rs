//! Secrets from AWS Secrets Manager, read once at start.

use std::time::Duration;

use aws_sdk_secretsmanager::config::Builder;
use aws_smithy_types::retry::RetryConfig;
use aws_smithy_types::timeout::TimeoutConfig;
use serde_json::{Map, Value};

use super::Aws;
use crate::config::secret_variables;
use crate::ports::{CallError, Variables};

impl Aws {
    /// Fills the secret variables that are unset from the JSON object that `SECRET_ID` names.
    pub async fn add_stored_secrets(&self, variables: &mut Variables) -> Result<(), String> {
        let Some(id) = variables.get("SECRET_ID").map(str::to_owned) else { return Ok(()) };
        // A plain read, so the SDK's retries will do. Lambda allows a start ten seconds.
        let timeouts = TimeoutConfig::builder().operation_attempt_timeout(Duration::from_secs(2));
        let with_retries = Builder::new()
            .retry_config(RetryConfig::standard().with_initial_backoff(Duration::from_millis(50)))
            .timeout_config(timeouts.build());
        let request = self.secrets_manager().get_secret_value().secret_id(&id);
        let reply = request.customize().config_override(with_retries).send().await;
        let reply =
            reply.map_err(|it| format!("SECRET_ID: cannot read {id}: {}", CallError::from(it)))?;

        let stored = StoredSecrets::parse(reply.secret_string().unwrap_or_default());
        let stored = stored.map_err(|why| format!("SECRET_ID: {id} {why}"))?.variables();
        let stored = stored.map_err(|why| format!("SECRET_ID: in {id}, {why}"))?;
        stored.iter().for_each(|(name, secret)| variables.set_if_unset(name, secret.to_owned()));
        Ok(())
    }
}

/// A secret's JSON object. Its names may be in any case, and it may have members of the user's own.
#[derive(Default)]
pub struct StoredSecrets(Map<String, Value>);

impl StoredSecrets {
    pub fn parse(text: &str) -> Result<Self, String> {
        // Windows editors begin a file with a byte order mark.
        serde_json::from_str(text.trim_start_matches('\u{feff}')).map(Self).map_err(|error| {
            let (line, column) = (error.line(), error.column());
            format!("is not a JSON object of names and secrets (line {line}, column {column})")
        })
    }

    pub fn variables(&self) -> Result<Variables, String> {
        let mut variables = Variables::default();
        for (name, value) in self.0.iter().filter_map(|(name, it)| Some((variable(name)?, it))) {
            match value {
                Value::String(secret) => variables.set_if_unset(name, secret.clone()),
                // An app's id may be written as one.
                Value::Number(id) if name.ends_with("_ID") => {
                    variables.set_if_unset(name, id.to_string())
                }
                Value::Null => {}
                _ => return Err(format!("{name} is not a string")),
            }
        }
        Ok(variables)
    }

    pub fn unknown_names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str).filter(|name| variable(name).is_none())
    }

    /// False if it had that value already.
    pub fn set(&mut self, name: &str, secret: &str) -> bool {
        let is_new = self.variables().ok().is_none_or(|it| it.get(name) != Some(secret));
        self.0.retain(|other, _| variable(other) != Some(name));
        self.0.insert(name.into(), secret.into());
        is_new
    }

    pub fn to_json(&self) -> String {
        Value::Object(self.0.clone()).to_string()
    }
}

fn variable(name: &str) -> Option<&'static str> {
    secret_variables().into_iter().find(|it| it.eq_ignore_ascii_case(name.trim()))
}
