//! The stack's secret in Secrets Manager. A deploy adds to it, and removes nothing.

use std::path::Path;

use anyhow::{Context, Error, Result, bail};
use tidegate_runtime::aws::{Aws, StoredSecrets};
use tidegate_runtime::config::secret_variables;
use tidegate_runtime::ports::{CallError, Variables};

use crate::output::plain;
use crate::token::random_token;

pub struct Secret {
    pub name: String,
    /// The names whose values are yet to be saved.
    pub changes: Vec<String>,
    aws: Aws,
    content: StoredSecrets,
    /// None if there is no such secret yet.
    stored_version: Option<String>,
    /// Chosen here, so that the change set can be checked before the secret is written.
    new_version: String,
}

impl Secret {
    pub async fn read(aws: &Aws, name: &str) -> Result<Self> {
        let (content, stored_version) =
            match aws.secrets_manager().get_secret_value().secret_id(name).send().await {
                Ok(reply) => {
                    let content = StoredSecrets::parse(reply.secret_string().unwrap_or_default());
                    (
                        content.map_err(|why| Error::msg(format!("secret {name} {why}")))?,
                        reply.version_id,
                    )
                }
                Err(error)
                    if error
                        .as_service_error()
                        .is_some_and(|it| it.is_resource_not_found_exception()) =>
                {
                    Default::default()
                }
                Err(error) => bail!(
                    "cannot read secret {name}: {}. To use another, pass --set SecretName=NAME",
                    CallError::from(error)
                ),
            };
        Ok(Self {
            name: name.into(),
            changes: Vec::new(),
            aws: aws.clone(),
            content,
            stored_version,
            new_version: random_token(),
        })
    }

    pub fn variables(&self) -> Result<Variables> {
        self.content
            .variables()
            .map_err(|why| Error::msg(format!("in secret {}, {why}", self.name)))
    }

    pub fn add_file(&mut self, path: &Path) -> Result<()> {
        // The path is not shown, since the secrets themselves may have been given in its place.
        let shown = "the file that --secrets names";
        let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {shown}"))?;
        let given =
            StoredSecrets::parse(&text).map_err(|why| Error::msg(format!("{shown} {why}")))?;
        if let Some(unknown) = given.unknown_names().next() {
            bail!(
                "{shown} has {}, and may have only {}",
                plain(unknown),
                secret_variables().join(", ")
            );
        }
        let given = given.variables().map_err(|why| Error::msg(format!("in {shown}, {why}")))?;
        given.iter().for_each(|(name, value)| self.set(name, value));
        Ok(())
    }

    pub fn set(&mut self, name: &str, value: &str) {
        if !value.trim().is_empty() && self.content.set(name, value.trim()) {
            self.changes.push(name.into());
        }
    }

    pub fn exists(&self) -> bool {
        self.stored_version.is_some()
    }

    /// The id that it has once it is saved.
    pub fn version(&self) -> &str {
        self.stored_version
            .as_ref()
            .filter(|_| self.changes.is_empty())
            .unwrap_or(&self.new_version)
    }

    pub async fn save(&self) -> Result<()> {
        let (client, name) = (self.aws.secrets_manager(), &self.name);
        if self.changes.is_empty() {
            return Ok(());
        }
        // One that exists with no value reads as if it did not exist.
        if !self.exists()
            && let Err(error) = client.create_secret().name(name).send().await
            && !error.as_service_error().is_some_and(|it| it.is_resource_exists_exception())
        {
            bail!("cannot create secret {name}: {}", CallError::from(error));
        }
        let request =
            client.put_secret_value().secret_id(name).client_request_token(self.version());
        let saved = request.secret_string(self.content.to_json()).send().await;
        saved
            .map(drop)
            .map_err(CallError::from)
            .with_context(|| format!("cannot write secret {name}"))
    }
}
