//! The whole stack in one process: the functions' own code, the real SDK, embedded engines.

mod builder;
pub mod engines;
pub mod faults;
pub mod gateway;
pub mod log_buffer;
mod oldest_first;
mod poller;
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
use tidegate_runtime::ingress::Ingress;
use tidegate_runtime::ports::Queue;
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

    /// Signs `body` as the platform would, posts it, and gives the gate's answer.
    pub async fn deliver(
        &self,
        adapter: Adapter,
        body: impl Into<Bytes>,
    ) -> Result<http::Response<Bytes>> {
        Ok(self.deployment.client.deliver(&Webhook::new(adapter, body)).await?)
    }

    /// Waits until every admitted event has reached its end.
    pub async fn settle(&self) -> Result<()> {
        loop {
            if self.invocations.is_empty() {
                let depths =
                    try_join_all(Queue::WORK.map(|queue| self.deployment.depth(queue))).await?;
                if depths.iter().all(|depth| depth.total() == 0) && self.invocations.is_empty() {
                    return Ok(());
                }
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Answers new deliveries busy from now on, and waits for admitted work to end, and for as
    /// much parked work as the gate will admit.
    #[doc(hidden)]
    pub async fn drain(&self) -> Result<()> {
        self.ingress.shut_down();
        let deployment = &self.deployment;
        let mut parked_before = u64::MAX;
        loop {
            self.settle().await?;
            let parked = deployment.depth(Queue::Parked).await?.total();
            if parked == 0 || parked >= parked_before {
                // The last of them may have moved since the work queues were looked at.
                return self.settle().await;
            }
            parked_before = parked;
            // With nothing in flight, a parked queue that does not shrink in this time never will.
            let shrinks = async {
                while deployment.depth(Queue::Parked).await?.total() >= parked {
                    tokio::time::sleep(POLL_INTERVAL).await;
                }
                anyhow::Ok(())
            };
            tokio::time::timeout(Duration::from_secs(5), shrinks).await.unwrap_or(Ok(()))?;
        }
    }

    #[doc(hidden)]
    pub fn deployment(&self) -> &Deployment {
        &self.deployment
    }

    #[doc(hidden)]
    pub fn engines(&self) -> &Engines {
        &self.engines
    }

    #[doc(hidden)]
    pub fn ingress(&self) -> &Arc<Ingress> {
        &self.ingress
    }
}
