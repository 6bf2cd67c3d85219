//! The whole stack in one process: the functions' own code, the real SDK, embedded engines.

mod builder;
pub mod engines;
pub mod faults;
pub mod gateway;
pub mod log_buffer;
mod oldest_first;
mod poller;
mod punctual;
pub mod retention;
pub mod stand_in;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
pub use builder::StackBuilder;
use bytes::Bytes;
use engines::Engines;
use futures::future::try_join_all;
use tidegate::{Adapter, Bot};
use tidegate_core::{Deferral, State};
use tidegate_runtime::ingress::Ingress;
use tidegate_runtime::ports::Queue;
use tidegate_runtime::store::{Events, Shelf, StoredEvent};
use tokio::task::JoinSet;
use tokio_util::task::TaskTracker;

use crate::ops::{Deployment, Webhook};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// A running local stack. Its state is in memory, and dropping it stops it.
///
/// ```
/// # #[tokio::main] async fn main() -> anyhow::Result<()> {
/// use tidegate::{Adapter, Bot};
/// use tidegate_cli::Stack;
///
/// let stack = Stack::builder(Bot::default()).set("MAX_DETACHED", "10").start().await?;
/// let body = r#"{"type":"event_callback","team_id":"T1","event_id":"Ev1","event":{"type":"team_join"}}"#;
/// assert_eq!(stack.deliver(Adapter::Slack, body).await?.status(), 200);
/// stack.settle().await?;
/// # Ok(()) }
/// ```
#[warn(missing_docs)]
pub struct Stack {
    port: u16,
    deployment: Arc<Deployment>,
    ingress: Arc<Ingress>,
    invocations: TaskTracker,
    _services: JoinSet<()>,
    engines: Engines,
}

#[warn(missing_docs)]
impl Stack {
    /// Describes a stack that runs `bot`.
    pub fn builder(bot: Bot) -> StackBuilder {
        StackBuilder::new(bot)
    }

    /// Where the gate listens, such as `http://127.0.0.1:4180`.
    pub fn url(&self) -> &str {
        &self.deployment.url
    }

    /// The port in that URL.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Signs `body` as the platform would, posts it, and gives the gate's answer.
    pub async fn deliver(
        &self,
        adapter: Adapter,
        body: impl Into<Bytes>,
    ) -> Result<http::Response<Bytes>> {
        self.deliver_with_headers(adapter, &[], body).await
    }

    /// As [`deliver`](Self::deliver), for a platform that says in its headers what the event is.
    pub async fn deliver_with_headers(
        &self,
        adapter: Adapter,
        headers: &[(&str, &str)],
        body: impl Into<Bytes>,
    ) -> Result<http::Response<Bytes>> {
        let mut webhook = Webhook::new(adapter, body);
        for (name, value) in headers {
            webhook.headers.insert(name.parse::<http::HeaderName>()?, value.parse()?);
        }
        Ok(self.deployment.client.deliver(&webhook).await?)
    }

    /// Waits until every admitted event has reached its end. A notice that the app has failed can be
    /// tried for hours, so its next try is not waited for.
    pub async fn settle(&self) -> Result<()> {
        // An event is on a queue before it is stored, and has a step on one after its slots go back.
        while !(self.is_idle().await?
            && !self.has_unfinished_events().await?
            && self.is_idle().await?)
        {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }

    /// A timer that is not yet due does not count, since one can outlast its event.
    async fn is_idle(&self) -> Result<bool> {
        if !self.invocations.is_empty() {
            return Ok(false);
        }
        let depths = try_join_all(Queue::WORK.map(|queue| self.deployment.depth(queue))).await?;
        Ok(depths.iter().all(|depth| depth.total() == 0) && self.invocations.is_empty())
    }

    async fn has_unfinished_events(&self) -> Result<bool> {
        let deployment = &self.deployment;
        for ticket in deployment.shards().await?.iter().flat_map(|shard| &shard.holders) {
            let event =
                Events::of(&deployment.backend, deployment.deadline()).load(*ticket).await?;
            let is_a_failed_notice = |it: &StoredEvent| {
                let backs_off =
                    matches!(it.life.state, State::Deferred { why: Deferral::BackOff, .. });
                it.envelope.event.is_notice && backs_off
            };
            if event.is_some_and(|it| !it.life.has_ended() && !is_a_failed_notice(&it)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
    /// Answers new deliveries busy from now on, and waits for admitted work to end, and for as
    /// much parked work as the gate will admit.
    pub async fn drain(&self) -> Result<()> {
        self.ingress.shut_down();
        let deployment = &self.deployment;
        let mut parked_before = u64::MAX;
        loop {
            self.settle().await?;
            let parked = deployment.shelved(Shelf::Parked).await?.total();
            if parked == 0 || parked >= parked_before {
                // The last of them may have moved since the work queues were looked at.
                return self.settle().await;
            }
            parked_before = parked;
            // With nothing in flight, a count that does not shrink in this time never will.
            let shrinks = async {
                while deployment.shelved(Shelf::Parked).await?.total() >= parked {
                    tokio::time::sleep(POLL_INTERVAL).await;
                }
                anyhow::Ok(())
            };
            tokio::time::timeout(Duration::from_secs(5), shrinks).await.unwrap_or(Ok(()))?;
        }
    }

    /// What the commands operate on.
    pub fn deployment(&self) -> &Deployment {
        &self.deployment
    }

    /// The embedded DynamoDB and SQS, and the logs.
    pub fn engines(&self) -> &Engines {
        &self.engines
    }

    /// For giving it a request with no HTTP between.
    pub fn ingress(&self) -> &Arc<Ingress> {
        &self.ingress
    }
}
