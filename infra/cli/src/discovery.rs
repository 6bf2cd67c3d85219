//! Finds the stack that a command acts on.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use aws_config::SdkConfig;
use aws_sdk_cloudformation::types::Stack;
use tidegate_runtime::aws::Aws;
use tidegate_runtime::ports::{CallError, Queue, Transports, Variables, causes};
use url::Url;

use crate::cloudwatch::with_logs;
use crate::local::gateway::DESCRIPTION_PATH;
use crate::ops::{Client, Deployment, Hosting, OperationError};
use crate::output::{plain, tell};

const CALL_TIMEOUT: Duration = Duration::from_secs(15);

pub struct CloudFormation {
    pub client: aws_sdk_cloudformation::Client,
    pub stack_name: String,
    pub parameters: BTreeMap<String, String>,
}

/// Where a stack is. What is there can change, as when it is restarted or deployed again.
pub struct Address {
    pub place: Place,
    /// Where the gate is, if not at the stack's own URL.
    pub url: Option<Url>,
}

pub enum Place {
    Local { port: u16 },
    Aws { config: Box<SdkConfig>, name: String },
}

impl Address {
    pub async fn find(&self) -> Result<Found> {
        let found = match &self.place {
            Place::Local { port } => local(*port).await?,
            Place::Aws { config, name } => on_aws(config, name).await?,
        };
        Ok(found.reached_at(self.url.as_ref()))
    }
}

/// A stack as it describes itself, before anything is made of its settings.
pub struct Found {
    pub url: String,
    hosting: Hosting,
    variables: Variables,
    aws: Aws,
    /// A local stack has none.
    cloud_formation: Option<CloudFormation>,
}

impl Found {
    /// `url` is where the gate is, if not at the stack's own URL.
    pub fn reached_at(mut self, url: Option<&Url>) -> Self {
        if let Some(url) = url {
            self.url = url.as_str().trim_end_matches('/').to_owned();
        }
        self
    }

    /// A gate that cannot answer gets only a warning, since `close` and `pause` are needed most
    /// when a flood or a bad deploy has taken the ingress down.
    pub async fn check_release(&self) -> Result<()> {
        match Client::new(&self.url, &self.variables)?.check_release().await {
            Ok(()) => {}
            Err(OperationError::Invalid(mismatch)) => bail!("{}", plain(&mismatch)),
            Err(unanswered) => tell(format_args!(
                "warning: going on as if the stack were of this CLI's release: {}",
                plain(&causes(&unanswered))
            )),
        }
        Ok(())
    }

    /// Whether it has the settings, the tables and the queues that `deployment` was opened with.
    pub fn is_still(&self, deployment: &Deployment) -> bool {
        self.variables == deployment.variables
    }

    pub async fn open_if_of_this_release(self) -> Result<(Deployment, Option<CloudFormation>)> {
        // First, since a stack of another release may have settings that this one cannot read.
        self.check_release().await?;
        self.open()
    }

    /// For a stack of release 0.1, whose overrides are the same, and which lacks some tables and queues.
    pub fn open_for_overrides(mut self) -> Result<Deployment> {
        let queues = [Queue::Runs, Queue::Steps, Queue::Bells].map(Queue::variable);
        for name in ["BODIES_TABLE", "USAGE_TABLE"].into_iter().chain(queues) {
            self.variables.set_if_unset(name, "none");
        }
        Ok(self.open()?.0)
    }

    pub fn open(self) -> Result<(Deployment, Option<CloudFormation>)> {
        let deployment = Deployment::new(self.url, self.hosting, self.variables, self.aws)
            .context(
                "the stack cannot run as deployed: correct its parameters, and deploy again",
            )?;
        Ok((with_logs(deployment), self.cloud_formation))
    }
}

pub async fn local(port: u16) -> Result<Found> {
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
    Ok(Found { url, hosting: Hosting::Local, variables, aws, cloud_formation: None })
}

/// Finds credentials and the region as the AWS CLI does.
pub async fn aws_config(profile: Option<&str>, region: Option<&str>) -> Result<SdkConfig> {
    let transport = Transports::new(&Variables::from_process()).map_err(anyhow::Error::msg)?.aws;
    let mut loader =
        aws_config::defaults(Aws::behavior_version()).http_client(Aws::http_client(transport));
    if let Some(profile) = profile {
        loader = loader.profile_name(profile);
    }
    if let Some(region) = region {
        loader = loader.region(aws_config::Region::new(region.to_owned()));
    }
    let timeouts = aws_config::timeout::TimeoutConfig::builder().operation_timeout(CALL_TIMEOUT);
    let config = loader.timeout_config(timeouts.build()).load().await;
    ensure!(config.region().is_some(), "no AWS region is set: pass --region, or set AWS_REGION");
    Ok(config)
}

pub async fn on_aws(config: &SdkConfig, name: &str) -> Result<Found> {
    let region = config.region().map(ToString::to_string).unwrap_or_default();
    let client = aws_sdk_cloudformation::Client::new(config);
    let stacks = client
        .describe_stacks()
        .stack_name(name)
        .send()
        .await
        .map_err(CallError::from)
        .with_context(|| {
            format!("cannot read stack {name} in {region}: check its name, --region and --profile")
        })?;
    let outputs = BTreeMap::from_iter(stacks.stacks().iter().flat_map(outputs_of));
    let parameters = stacks.stacks().iter().flat_map(parameters_of).collect();
    let output = |key: &str| {
        outputs
            .get(key)
            .with_context(|| format!("{name} has no {key} output: is it a Tidegate stack?"))
    };

    let function = aws_sdk_lambda::Client::new(config).get_function_configuration();
    let function = function.function_name(output("IngressFunction")?).send().await;
    let function =
        function.map_err(CallError::from).context("cannot read the ingress's variables")?;
    let variables =
        function.environment.and_then(|it| it.variables).into_iter().flatten().collect();
    let url = output("SlackUrl")?.trim_end_matches("/slack").to_owned();
    let hosting = Hosting::Aws {
        log_group: outputs.get("LogGroup").cloned(),
        worker_function: outputs.get("WorkerFunction").cloned(),
    };
    let cloud_formation = Some(CloudFormation { client, stack_name: name.into(), parameters });
    Ok(Found { url, hosting, variables, aws: Aws::from_config(config.clone()), cloud_formation })
}

pub fn outputs_of(stack: &Stack) -> BTreeMap<String, String> {
    stack
        .outputs()
        .iter()
        .filter_map(|it| it.output_key.clone().zip(it.output_value.clone()))
        .collect()
}

pub fn parameters_of(stack: &Stack) -> BTreeMap<String, String> {
    stack
        .parameters()
        .iter()
        .filter_map(|it| it.parameter_key.clone().zip(it.parameter_value.clone()))
        .collect()
}
