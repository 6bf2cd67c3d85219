//! The ports, implemented with the AWS SDK.

mod connector;
mod dynamo;
mod lean;
mod secrets;
mod sqs;

use std::sync::{Arc, OnceLock};

use aws_credential_types::Credentials;
use aws_credential_types::provider::SharedCredentialsProvider;
use aws_sdk_dynamodb::config::{BehaviorVersion, IdentityCache, StalledStreamProtectionConfig};
use aws_sdk_dynamodb::error::{ProvideErrorMetadata, SdkError};
use aws_smithy_async::rt::sleep::TokioSleep;
use aws_smithy_async::time::SystemTimeSource;
use aws_smithy_types::retry::RetryConfig;
use aws_smithy_types::timeout::TimeoutConfig;
use aws_types::SdkConfig;
use aws_types::region::Region;
pub use secrets::StoredSecrets;

use crate::config::Resources;
use crate::ports::{Backend, CallError, SystemClock, SystemRandom, Transport, Variables, causes};

/// What SDK clients are built from.
#[derive(Clone)]
pub struct Aws {
    config: SdkConfig,
    variables: Variables,
    clients: Arc<Clients>,
}

/// Each is built on first use.
#[derive(Default)]
struct Clients {
    dynamodb: OnceLock<aws_sdk_dynamodb::Client>,
    sqs: OnceLock<aws_sdk_sqs::Client>,
    lambda: OnceLock<aws_sdk_lambda::Client>,
    secrets_manager: OnceLock<aws_sdk_secretsmanager::Client>,
}

/// Defines a method that gives one service's client.
macro_rules! client {
    ($method:ident, $sdk:ident, $endpoint_variable:literal) => {
        pub fn $method(&self) -> $sdk::Client {
            let build = || {
                // Set on the shared configuration, this would be overridden by DynamoDB's default.
                let mut config = $sdk::config::Builder::from(&self.config)
                    .retry_config(RetryConfig::disabled())
                    .interceptor(lean::Lean);
                if let Some(url) = self.variables.get($endpoint_variable) {
                    config = config.endpoint_url(url);
                }
                $sdk::Client::from_conf(config.build())
            };
            self.clients.$method.get_or_init(build).clone()
        }
    };
}

impl Aws {
    /// Pinned, since the SDK's defaults change with it.
    pub fn behavior_version() -> BehaviorVersion {
        BehaviorVersion::v2026_12_14()
    }

    /// Takes the region and credentials from the variables alone, as Lambda sets them. No
    /// profile is read and no metadata service is asked.
    pub fn from_variables(
        variables: &Variables,
        transport: Arc<dyn Transport>,
    ) -> Result<Self, String> {
        let required = |name| variables.get(name).ok_or(format!("{name} must be set"));
        let region =
            required("AWS_REGION").or_else(|why| required("AWS_DEFAULT_REGION").or(Err(why)))?;
        let credentials = Credentials::new(
            required("AWS_ACCESS_KEY_ID")?,
            required("AWS_SECRET_ACCESS_KEY")?,
            variables.get("AWS_SESSION_TOKEN").map(str::to_owned),
            None,
            "environment",
        );
        let mut config = SdkConfig::builder()
            .behavior_version(Self::behavior_version())
            .region(Region::new(region.to_owned()))
            .credentials_provider(SharedCredentialsProvider::new(credentials))
            .identity_cache(IdentityCache::no_cache())
            .sleep_impl(TokioSleep::new())
            .time_source(SystemTimeSource::new())
            .http_client(Self::http_client(transport));
        config.set_endpoint_url(variables.get("AWS_ENDPOINT_URL").map(str::to_owned));
        Ok(Self { variables: variables.clone(), ..Self::from_config(config.build()) })
    }

    /// Each call is one request with no timeout of its own: see [`Backend::retry_until`].
    pub fn from_config(config: SdkConfig) -> Self {
        let config = config
            .into_builder()
            .timeout_config(TimeoutConfig::disabled())
            .stalled_stream_protection(StalledStreamProtectionConfig::disabled());
        Self { config: config.build(), variables: Variables::default(), clients: Arc::default() }
    }

    /// For the services that only the CLI calls.
    pub fn config(&self) -> &SdkConfig {
        &self.config
    }

    pub fn through(&self, transport: Arc<dyn Transport>) -> Self {
        let config = self.config.to_builder().http_client(Self::http_client(transport)).build();
        Self { config, variables: self.variables.clone(), clients: Arc::default() }
    }

    /// For a caller that has added something of its own to DynamoDB's client.
    pub fn with_dynamodb(&self, client: aws_sdk_dynamodb::Client) -> Self {
        let clients = Clients { dynamodb: client.into(), ..Clients::default() };
        Self { clients: clients.into(), ..self.clone() }
    }

    client!(dynamodb, aws_sdk_dynamodb, "AWS_ENDPOINT_URL_DYNAMODB");
    client!(sqs, aws_sdk_sqs, "AWS_ENDPOINT_URL_SQS");
    client!(lambda, aws_sdk_lambda, "AWS_ENDPOINT_URL_LAMBDA");
    client!(secrets_manager, aws_sdk_secretsmanager, "AWS_ENDPOINT_URL_SECRETS_MANAGER");

    pub fn backend(&self, resources: &Resources) -> Backend {
        let client = self.dynamodb();
        let table = |name: &str| dynamo::DynamoTable { client: client.clone(), name: name.into() };
        Backend {
            counters: Arc::new(table(&resources.counters_table)),
            events: Arc::new(table(&resources.events_table)),
            bodies: Arc::new(table(&resources.bodies_table)),
            schedule: Arc::new(table(&resources.schedule_table)),
            usage: Arc::new(table(&resources.usage_table)),
            queues: Arc::new(sqs::SqsQueues {
                aws: self.clone(),
                urls: resources.queue_urls.clone(),
            }),
            clock: Arc::new(SystemClock),
            random: Arc::new(SystemRandom),
            attempt_timeout: Backend::ATTEMPT_TIMEOUT,
        }
    }
}

impl<E: ProvideErrorMetadata + std::error::Error + 'static> From<SdkError<E>> for CallError {
    fn from(error: SdkError<E>) -> Self {
        let SdkError::ServiceError(refusal) = &error else {
            return match error {
                SdkError::ConstructionFailure(_) => Self::Failed(causes(&error)),
                _ => Self::Unknown(causes(&error)),
            };
        };
        let status = refusal.raw().status();
        let code = error.code().unwrap_or_default();
        let cause = format!("{code} ({status}) {}", error.message().unwrap_or_default());
        let cause = cause.trim().to_owned();
        if status.is_server_error()
            || status.as_u16() == 408
            || code == "TransactionInProgressException"
        {
            Self::Unknown(cause)
        } else if status.as_u16() == 429
            || code.contains("Throttl")
            || matches!(code, "ProvisionedThroughputExceededException" | "RequestLimitExceeded")
            // The console was saving a form to that item, and the write had no effect.
            || code == "TransactionConflictException"
        {
            Self::Throttled(cause)
        } else {
            Self::Failed(cause)
        }
    }
}
