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

        // Windows editors begin a file with a byte order mark.
        let text = reply.secret_string().unwrap_or_default().trim_start_matches('\u{feff}');
        let stored: Map<String, Value> = serde_json::from_str(text).map_err(|error| {
        let (line, column) = (error.line(), error.column());
        format!("SECRET_ID: {id} is not a JSON object of names and secrets (line {line}, column {column})")
    })?;
        for (name, value) in stored {
            let name = name.trim().to_ascii_uppercase();
            match value {
                _ if !secret_variables().contains(&name.as_str()) => {}
                Value::String(secret) => variables.set_if_unset(&name, secret),
                Value::Null => {}
                _ => return Err(format!("SECRET_ID: {name} in {id} is not a string")),
            }
        }
        Ok(())
    }
}
