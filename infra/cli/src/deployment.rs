//! A running stack, local or on AWS, as an operator reaches it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use aws_sdk_sqs::types::QueueAttributeName::{
    self, ApproximateNumberOfMessages, ApproximateNumberOfMessagesNotVisible,
};
use serde::Serialize;
use tidegate::internal::{
    Aws, Backend, CallError, Overrides, Queue, Resources, SECRET_VARIABLES, Settings, Timestamp,
    Transports, Variables, add_stored_secrets, behavior_version, http_client, load_leniently,
};

use crate::client::Client;
use crate::local::gateway::DESCRIPTION_PATH;

/// How long a command keeps at one call.
const PATIENCE: Duration = Duration::from_secs(15);
/// An operator can be an ocean away from the stack.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(6);

pub struct Deployment {
    /// The gate's URL, without a route.
    pub url: String,
    /// The stack's own, not the caller's.
    pub variables: Variables,
    pub settings: Arc<Settings>,
    pub resources: Resources,
    pub aws: Aws,
    pub backend: Backend,
    pub client: Client,
    /// The settings that this release cannot read. Their defaults stand in.
    pub mistakes: Vec<String>,
    /// None for a local stack.
    pub cloud_formation: Option<CloudFormation>,
    sqs: aws_sdk_sqs::Client,
}

pub struct CloudFormation {
    pub client: aws_sdk_cloudformation::Client,
    pub stack_name: String,
    pub parameters: BTreeMap<String, String>,
    outputs: BTreeMap<String, String>,
}

/// SQS's counts, which can lag by a minute.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Depth {
    pub waiting: u64,
    /// Received and not yet deleted: running, backing off or being listed.
    pub hidden: u64,
}

impl Depth {
    pub fn total(self) -> u64 {
        self.waiting + self.hidden
    }
}

impl Deployment {
    pub fn new(url: String, variables: Variables, aws: Aws) -> Result<Self> {
        let (settings, resources, mistakes) = load_leniently(&variables)?;
        Ok(Self {
            client: Client::new(&url, &variables)?,
            backend: Backend { attempt_timeout: ATTEMPT_TIMEOUT, ..aws.backend(&resources) },
            sqs: aws.sqs(),
            settings: settings.into(),
            cloud_formation: None,
            mistakes,
            url,
            variables,
            resources,
            aws,
        })
    }

    pub async fn local(port: u16) -> Result<Self> {
        let url = format!("http://127.0.0.1:{port}");
        let answer = Client::new(&url, &Variables::default())?.get(DESCRIPTION_PATH).await;
        let answer = answer.with_context(|| {
            format!("no local stack on port {port}: start one with `tidegate dev --port {port}`")
        })?;
        let described: BTreeMap<String, String> = serde_json::from_slice(answer.body())
            .with_context(|| format!("what listens on port {port} is not `tidegate dev`"))?;
        let variables = Variables::from_iter(described);
        let transport = Transports::new(&variables).map_err(anyhow::Error::msg)?.aws;
        let aws = Aws::from_variables(&variables, transport).map_err(anyhow::Error::msg)?;
        Self::new(url, variables, aws)
    }

    pub async fn on_aws(name: &str, profile: Option<&str>, region: Option<&str>) -> Result<Self> {
        let transport =
            Transports::new(&Variables::from_process()).map_err(anyhow::Error::msg)?.aws;
        let mut loader =
            aws_config::defaults(behavior_version()).http_client(http_client(transport));
        if let Some(profile) = profile {
            loader = loader.profile_name(profile);
        }
        if let Some(region) = region {
            loader = loader.region(aws_config::Region::new(region.to_owned()));
        }
        let timeouts = aws_config::timeout::TimeoutConfig::builder().operation_timeout(PATIENCE);
        let config = loader.timeout_config(timeouts.build()).load().await;
        let Some(region) = config.region() else {
            bail!("no AWS region is set: pass --region, or set AWS_REGION");
        };

        let client = aws_sdk_cloudformation::Client::new(&config);
        let stacks = client
            .describe_stacks()
            .stack_name(name)
            .send()
            .await
            .map_err(CallError::from)
            .with_context(|| {
                format!(
                    "cannot read stack {name} in {region}: check its name, --region and --profile"
                )
            })?;
        let outputs = stacks.stacks().iter().flat_map(|stack| stack.outputs());
        let outputs: BTreeMap<_, _> =
            outputs.filter_map(|it| it.output_key.clone().zip(it.output_value.clone())).collect();
        let parameters = stacks.stacks().iter().flat_map(|stack| stack.parameters());
        let parameters = parameters
            .filter_map(|it| it.parameter_key.clone().zip(it.parameter_value.clone()))
            .collect();
        let output = |key: &str| {
            outputs
                .get(key)
                .with_context(|| format!("{name} has no {key} output: is it a Tidegate stack?"))
        };

        let function = aws_sdk_lambda::Client::new(&config).get_function_configuration();
        let function = function.function_name(output("IngressFunction")?).send().await;
        let function =
            function.map_err(CallError::from).context("cannot read the ingress's variables")?;
        let variables =
            function.environment.and_then(|it| it.variables).into_iter().flatten().collect();
        let url = output("SlackUrl")?.trim_end_matches("/slack").to_owned();
        let deployment = Self::new(url, variables, Aws::from_config(config));
        Ok(Self {
            cloud_formation: Some(CloudFormation {
                client,
                stack_name: name.into(),
                parameters,
                outputs,
            }),
            ..deployment.with_context(|| format!("stack {name} cannot run as deployed"))?
        })
    }

    /// Gets the stack's secrets, and gives their names. For any that it does not tell, the
    /// caller's own stand in.
    pub async fn load_secrets(&mut self) -> Result<Vec<&'static str>> {
        add_stored_secrets(&self.aws, &mut self.variables).await.map_err(anyhow::Error::msg)?;
        let told = SECRET_VARIABLES
            .into_iter()
            .filter(|name| self.variables.get(name).is_some())
            .collect();
        for (name, value) in Variables::from_process().iter() {
            if SECRET_VARIABLES.contains(&name) || name == "EXTRA_CA_FILE" {
                self.variables.set_if_unset(name, value);
            }
        }
        self.client = Client::new(&self.url, &self.variables)?;
        Ok(told)
    }

    pub fn output(&self, name: &str) -> Option<&str> {
        self.cloud_formation.as_ref()?.outputs.get(name).map(String::as_str)
    }

    /// When to give up on a call that starts now.
    pub fn deadline(&self) -> Timestamp {
        self.backend.now() + PATIENCE
    }

    pub async fn overrides(&self) -> Result<Overrides> {
        Overrides::read(&self.backend, self.deadline()).await.context("cannot read the overrides")
    }

    pub async fn depth(&self, queue: Queue) -> Result<Depth> {
        let names = [ApproximateNumberOfMessages, ApproximateNumberOfMessagesNotVisible];
        let [waiting, hidden] = self.queue_numbers(queue, names).await?;
        Ok(Depth { waiting, hidden })
    }

    pub async fn queue_numbers<const N: usize>(
        &self,
        queue: Queue,
        names: [QueueAttributeName; N],
    ) -> Result<[u64; N]> {
        let request = self.sqs.get_queue_attributes().queue_url(&self.resources.queue_urls[&queue]);
        let read = || async {
            Ok(request.clone().set_attribute_names(Some(names.to_vec())).send().await?)
        };
        let reply = self.backend.persist(self.deadline(), read).await;
        let attributes = reply
            .with_context(|| format!("cannot read the {queue} queue"))?
            .attributes
            .unwrap_or_default();
        let mut numbers = [0; N];
        for (number, name) in numbers.iter_mut().zip(&names) {
            let value = attributes.get(name).and_then(|it| it.parse().ok());
            *number = value.with_context(|| format!("the {queue} queue gave no {name}"))?;
        }
        Ok(numbers)
    }

    /// How to get the log lines that `filter`, a Logs Insights expression, picks.
    pub fn log_query(&self, filter: &str) -> String {
        match self.output("LogGroup") {
            Some(group) => format!("in CloudWatch Logs Insights, on {group}: {filter}"),
            None => format!("in the output of `tidegate dev`; as a Logs Insights query: {filter}"),
        }
    }
}
