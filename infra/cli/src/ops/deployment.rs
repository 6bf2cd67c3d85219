//! A running stack, local or on AWS, as an operator reaches it.

use std::sync::Arc;
use std::time::Duration;

use aws_sdk_dynamodb::operation::scan::builders::ScanFluentBuilder;
use aws_sdk_sqs::types::QueueAttributeName::{
    self, ApproximateNumberOfMessages, ApproximateNumberOfMessagesNotVisible,
};
use bytes::Bytes;
use http::Request;
use serde::Serialize;
use tidegate_runtime::aws::Aws;
use tidegate_runtime::config::{Purpose, Resources, Settings, secret_variables};
use tidegate_runtime::model::{Adapter, EventId, Invalid, Timestamp};
use tidegate_runtime::platform::{self, Delivery};
use tidegate_runtime::ports::{Backend, CallError, Item, Queue, Variables};

use super::{Client, LogGroup, OperationError, failed};

/// How long an operation goes on resending one call.
pub(super) const CALL_TIMEOUT: Duration = Duration::from_secs(15);
/// An operator can be an ocean away from the stack.
const REMOTE_ATTEMPT_TIMEOUT: Duration = Duration::from_secs(6);

pub struct Deployment {
    /// The gate's URL, without a route.
    pub url: String,
    pub hosting: Hosting,
    /// The stack's own, not the caller's.
    pub variables: Variables,
    pub settings: Arc<Settings>,
    pub resources: Resources,
    pub aws: Aws,
    pub backend: Backend,
    pub client: Client,
    /// Given by whoever found the stack.
    pub logs: Option<Arc<dyn LogGroup>>,
    sqs: aws_sdk_sqs::Client,
}

pub enum Hosting {
    Local,
    /// With the names that the stack's outputs give.
    Aws {
        log_group: Option<String>,
        worker_function: Option<String>,
    },
}

/// SQS's counts, which can lag by a minute.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Depth {
    pub waiting: u64,
    /// Received and not yet deleted: being worked on, or being listed.
    pub hidden: u64,
}

impl Depth {
    pub fn total(self) -> u64 {
        self.waiting + self.hidden
    }
}

impl Deployment {
    pub fn new(
        url: String,
        hosting: Hosting,
        variables: Variables,
        aws: Aws,
    ) -> Result<Self, OperationError> {
        let loaded = Settings::load(&variables, Purpose::Maintenance);
        let (settings, resources) = loaded.map_err(|it| OperationError::Invalid(it.to_string()))?;
        Ok(Self {
            client: Client::new(&url, &variables)?,
            backend: Backend { attempt_timeout: REMOTE_ATTEMPT_TIMEOUT, ..aws.backend(&resources) },
            sqs: aws.sqs(),
            logs: None,
            settings: settings.into(),
            url,
            hosting,
            variables,
            resources,
            aws,
        })
    }

    /// With other clients for the same stack.
    pub fn reached_through(self, aws: Aws) -> Self {
        let backend =
            Backend { attempt_timeout: REMOTE_ATTEMPT_TIMEOUT, ..aws.backend(&self.resources) };
        Self { aws, backend, ..self }
    }

    /// Gets the stack's secrets, and gives their names. For any that it does not tell, those in
    /// the operator's `own` variables stand in.
    pub async fn load_secrets(
        &mut self,
        own: &Variables,
    ) -> Result<Vec<&'static str>, OperationError> {
        self.aws.add_stored_secrets(&mut self.variables).await.map_err(OperationError::Invalid)?;
        let mut told = secret_variables();
        told.retain(|name| self.variables.get(name).is_some());
        for name in secret_variables().into_iter().chain(["EXTRA_CA_FILE"]) {
            self.variables.set_if_unset(name, own.get(name).unwrap_or_default());
        }
        self.client = Client::new(&self.url, &self.variables)?;
        Ok(told)
    }

    /// When to give up on a call that starts now.
    pub fn deadline(&self) -> Timestamp {
        self.backend.now() + CALL_TIMEOUT
    }

    pub fn is_local(&self) -> bool {
        matches!(self.hosting, Hosting::Local)
    }

    /// Tells `on_page` how many more items it has searched.
    pub(super) async fn scan_all(
        &self,
        scan: ScanFluentBuilder,
        on_page: impl Fn(u64),
    ) -> Result<Vec<Item>, CallError> {
        let (mut items, mut start) = (Vec::new(), None);
        loop {
            let page =
                || async { Ok(scan.clone().set_exclusive_start_key(start.clone()).send().await?) };
            let page = self.backend.retry_until(self.deadline(), page).await?;
            on_page(page.scanned_count as u64);
            items.extend(page.items.into_iter().flatten().map(Item));
            start = page.last_evaluated_key;
            if start.is_none() {
                return Ok(items);
            }
        }
    }

    /// The event that the gate will take a signed request for, or why it will refuse it. None for a
    /// handshake, and where there is no secret to check it with.
    pub fn event_in(
        &self,
        adapter: Adapter,
        request: &Request<Bytes>,
    ) -> Result<Option<EventId>, Invalid> {
        let Ok(secrets) = self.client.secrets(adapter) else { return Ok(None) };
        let (body, now) = (request.body().clone(), self.backend.now());
        let verified = platform::verify(adapter, request.headers(), body, &secrets, now)?;
        Ok(match self.settings.classify(&verified)? {
            Delivery::Work(event) | Delivery::Ignored(event, _) => Some(event.id),
            Delivery::Handshake(_) => None,
        })
    }

    pub async fn depth(&self, queue: Queue) -> Result<Depth, OperationError> {
        let names = [ApproximateNumberOfMessages, ApproximateNumberOfMessagesNotVisible];
        let [waiting, hidden] = self.queue_numbers(queue, names).await?;
        Ok(Depth { waiting, hidden })
    }

    pub(super) async fn queue_numbers<const N: usize>(
        &self,
        queue: Queue,
        names: [QueueAttributeName; N],
    ) -> Result<[u64; N], OperationError> {
        let request = self.sqs.get_queue_attributes().queue_url(&self.resources.queue_urls[&queue]);
        let read = || async {
            let reply = request.clone().set_attribute_names(Some(names.to_vec())).send().await?;
            let (attributes, mut numbers) = (reply.attributes.unwrap_or_default(), [0; N]);
            for (number, name) in numbers.iter_mut().zip(&names) {
                let value = attributes.get(name).and_then(|it| it.parse().ok());
                *number = value.ok_or_else(|| CallError::Failed(format!("it gave no {name}")))?;
            }
            Ok(numbers)
        };
        let numbers = self.backend.retry_until(self.deadline(), read).await;
        numbers.map_err(failed(format!("cannot read the {queue} queue")))
    }
}
