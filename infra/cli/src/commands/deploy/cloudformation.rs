//! One stack, and making it match a template.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use aws_config::SdkConfig;
use aws_sdk_cloudformation::Client;
use aws_sdk_cloudformation::error::ProvideErrorMetadata;
use aws_sdk_cloudformation::types::{
    self, Capability, ChangeAction, ChangeSetStatus, ChangeSetType, Parameter, Replacement,
    ResourceChange, StackStatus,
};
use tidegate_runtime::ports::{CallError, Clock, SystemClock};

use crate::discovery::{outputs_of, parameters_of};
use crate::output::{plain, spinner};

pub type Parameters = BTreeMap<String, String>;

const POLL_INTERVAL: Duration = Duration::from_secs(2);
/// An hour's worth.
const MOST_POLLS: u32 = 1800;
const STATEFUL: [&str; 2] = ["AWS::DynamoDB::Table", "AWS::SQS::Queue"];
/// A release may do without one of these. Anything else that goes may be the user's own.
const WIRING: [&str; 4] = [
    "AWS::CloudWatch::Alarm",
    "AWS::Events::Rule",
    "AWS::Lambda::EventSourceMapping",
    "AWS::Lambda::Permission",
];
/// CloudFormation fails a change set that would change nothing, in one of these ways.
const NO_CHANGES: [&str; 2] = ["didn't contain changes", "No updates are to be performed"];

#[derive(PartialEq, Eq)]
pub enum OnFailure {
    RollBack,
    Stay,
}

pub struct Stack {
    pub name: String,
    pub region: String,
    client: Client,
    described: Option<types::Stack>,
}

impl Stack {
    /// Waits for whatever the stack is doing, such as a deploy that was interrupted.
    pub async fn find(config: &SdkConfig, name: &str) -> Result<Self> {
        let region = config.region().map(ToString::to_string).unwrap_or_default();
        let mut stack =
            Self { name: name.into(), region, client: Client::new(config), described: None };
        stack.wait(|_| true).await?;
        let Some(described) = &stack.described else { return Ok(stack) };
        let status = described.stack_status().map_or("", StackStatus::as_str);
        // A stack that was rolled back has parameters, but no outputs and perhaps no description.
        ensure!(
            described.description().is_some_and(|it| it.contains("Tidegate"))
                || parameters_of(described).contains_key("MaxDetachedPerTenant")
                || stack.output("CodeHost").is_ok()
                || stack.status() == Some(&StackStatus::ReviewInProgress),
            "a stack named {name} exists, and is not Tidegate's: choose another name with --stack"
        );
        ensure!(
            !status.ends_with("_FAILED") || stack.status() == Some(&StackStatus::UpdateFailed),
            "stack {name} is {status}: in CloudFormation's console, finish its roll-back or its deletion"
        );
        Ok(stack)
    }

    /// It has no resources, though an earlier try may have left its name.
    pub fn is_new(&self) -> bool {
        use StackStatus::{DeleteComplete, ReviewInProgress, RollbackComplete};
        matches!(self.status(), None | Some(ReviewInProgress | RollbackComplete | DeleteComplete))
    }

    pub fn parameters(&self) -> Parameters {
        self.described.iter().filter(|_| !self.is_new()).flat_map(parameters_of).collect()
    }

    pub fn output(&self, key: &str) -> Result<String> {
        let value = self.described.as_ref().and_then(|it| outputs_of(it).remove(key));
        value.with_context(|| format!("stack {} has no {key} output", self.name))
    }

    /// Gives the id of a change set that is safe to execute. None if there is nothing to change.
    pub async fn plan(
        &mut self,
        template: &str,
        parameters: &Parameters,
        may_lose_data: bool,
    ) -> Result<Option<String>> {
        if self.status() == Some(&StackStatus::RollbackComplete) {
            // Its first deploy failed. It is empty, and can only be deleted.
            let deleted = self.client.delete_stack().stack_name(&self.name).send().await;
            deleted.map_err(CallError::from).context(self.failure())?;
            self.wait_for_a_change().await?;
        }
        let id = self.propose(template, parameters).await.context(self.failure())?;
        let has_changes = self.review(&id, may_lose_data).await.context(self.failure());
        if !matches!(has_changes, Ok(true)) {
            _ = self.client.delete_change_set().change_set_name(&id).send().await;
        }
        Ok(has_changes?.then_some(id))
    }

    pub async fn execute(&mut self, change_set: &str, on_failure: OnFailure) -> Result<()> {
        // A roll-back would now go to what there was before the update that failed.
        let stays =
            on_failure == OnFailure::Stay || self.status() == Some(&StackStatus::UpdateFailed);
        let execute = self.client.execute_change_set().change_set_name(change_set);
        let executed = execute.set_disable_rollback(stays.then_some(true)).send().await;
        executed.map_err(CallError::from).context(self.failure())?;
        self.wait_for_a_change().await?;
        match self.status() {
            Some(StackStatus::CreateComplete | StackStatus::UpdateComplete) => Ok(()),
            status => {
                let status = status.map_or("gone", StackStatus::as_str);
                bail!("{}, which is now {status}: {}", self.failure(), self.first_failure().await?)
            }
        }
    }

    fn failure(&self) -> String {
        format!("cannot deploy stack {}", self.name)
    }

    /// Gives the change set's id.
    async fn propose(&self, template: &str, parameters: &Parameters) -> Result<String> {
        let parameter = |(name, value): (&String, &String)| {
            Parameter::builder().parameter_key(name).parameter_value(value).build()
        };
        let request = self
            .client
            .create_change_set()
            .stack_name(&self.name)
            .change_set_name(format!("tidegate-{}", SystemClock.now().0))
            .change_set_type(if self.is_new() {
                ChangeSetType::Create
            } else {
                ChangeSetType::Update
            })
            .capabilities(Capability::CapabilityIam)
            .template_body(template)
            .set_parameters(Some(parameters.iter().map(parameter).collect()));
        request.send().await.map_err(CallError::from)?.id.context("the change set has no id")
    }

    /// Whether the change set has anything to do.
    async fn review(&self, id: &str, may_lose_data: bool) -> Result<bool> {
        let (request, _spinner) = (
            self.client.describe_change_set().change_set_name(id),
            spinner("working out the changes"),
        );
        let is_made = async || {
            let set = request.clone().send().await.map_err(CallError::from)?;
            let is_made = matches!(
                set.status,
                Some(ChangeSetStatus::CreateComplete | ChangeSetStatus::Failed)
            );
            Ok(is_made.then_some(set))
        };
        let set = poll(is_made).await?;
        if set.status == Some(ChangeSetStatus::Failed) {
            let why = set.status_reason().unwrap_or_default();
            ensure!(NO_CHANGES.iter().any(|it| why.contains(it)), "{}", plain(why));
            return Ok(false);
        }
        let changes =
            request.into_paginator().items().send().try_collect().await.map_err(CallError::from)?;
        let lost = changes.iter().filter_map(|it| it.resource_change()).filter(|it| loses_data(it));
        let lost = Vec::from_iter(lost.filter_map(ResourceChange::logical_resource_id));
        ensure!(
            may_lose_data || lost.is_empty(),
            "it would delete {}, and whatever is in them. To do that, pass --allow-data-loss",
            lost.join(", ")
        );
        Ok(true)
    }

    /// Just after a change begins, the stack can still be described as it was before.
    async fn wait_for_a_change(&mut self) -> Result<()> {
        let (before, under_review) = (self.described.clone(), Some(StackStatus::ReviewInProgress));
        self.wait(|now| {
            *now != before && now.as_ref().is_none_or(|it| it.stack_status != under_review)
        })
        .await
    }

    async fn wait(&mut self, is_current: impl Fn(&Option<types::Stack>) -> bool) -> Result<()> {
        let _spinner = spinner("waiting for CloudFormation");
        let is_at_rest = async || {
            let described = self.describe().await?;
            let status = described.as_ref().and_then(|it| it.stack_status());
            let is_busy = status.is_some_and(|it| {
                it.as_str().ends_with("_IN_PROGRESS") && *it != StackStatus::ReviewInProgress
            });
            Ok((!is_busy && is_current(&described)).then_some(described))
        };
        self.described = poll(is_at_rest).await?;
        Ok(())
    }

    async fn describe(&self) -> Result<Option<types::Stack>> {
        let Self { name, region, .. } = self;
        match self.client.describe_stacks().stack_name(name).send().await {
            Ok(reply) => Ok(reply.stacks.unwrap_or_default().pop()),
            Err(error) if error.message().is_some_and(|it| it.contains("does not exist")) => {
                Ok(None)
            }
            Err(error) => bail!("cannot read stack {name} in {region}: {}", CallError::from(error)),
        }
    }

    /// The later ones follow from it.
    async fn first_failure(&self) -> Result<String> {
        let mut events = self
            .client
            .describe_stack_events()
            .stack_name(&self.name)
            .into_paginator()
            .items()
            .send();
        let mut first = "CloudFormation gives no reason".to_owned();
        // They come newest first.
        while let Some(event) = events.try_next().await.map_err(CallError::from)? {
            let (resource, why) = (
                event.logical_resource_id().unwrap_or_default(),
                event.resource_status_reason().unwrap_or_default(),
            );
            match event.resource_status().map_or("", |it| it.as_str()) {
                "CREATE_IN_PROGRESS" | "UPDATE_IN_PROGRESS" if resource == self.name => break,
                status if status.ends_with("_FAILED") => {
                    first = format!("{resource}: {}", plain(why))
                }
                _ => {}
            }
        }
        Ok(first)
    }

    fn status(&self) -> Option<&StackStatus> {
        self.described.as_ref()?.stack_status()
    }
}

fn loses_data(change: &ResourceChange) -> bool {
    let kind = change.resource_type().unwrap_or_default();
    match change.action {
        Some(ChangeAction::Remove) => !WIRING.contains(&kind),
        _ => change.replacement == Some(Replacement::True) && STATEFUL.contains(&kind),
    }
}

async fn poll<T>(look: impl AsyncFn() -> Result<Option<T>>) -> Result<T> {
    for _ in 0..MOST_POLLS {
        if let Some(found) = look().await? {
            return Ok(found);
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    bail!("CloudFormation is still at work after an hour: see the stack's events in its console")
}
