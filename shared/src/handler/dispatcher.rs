//! Picks each event's handler: its platform's target if there is one, otherwise the bot.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use http::Response;

use super::invoke::Invoker;
use super::target::{Forwarder, Reply};
use super::{Answer, DynHandler, Event, Failure};
use crate::aws::Aws;
use crate::bot::Bot;
use crate::clock::{Clock, Timestamp};
use crate::config::Settings;
use crate::platform::Summary;
use crate::reply::Apis;
use crate::tenant::Adapter;
use crate::transport::Transport;

/// Runs events, wherever their handlers are.
pub struct Dispatcher {
    handler: Arc<dyn DynHandler>,
    forwarders: BTreeMap<Adapter, Forwarder>,
    apis: Arc<Apis>,
}

impl Dispatcher {
    /// `transport` carries forwarded events and replies; `aws` is for targets that are functions.
    pub fn new(
        bot: Bot,
        settings: Arc<Settings>,
        transport: Arc<dyn Transport>,
        aws: &Aws,
        clock: Arc<dyn Clock>,
    ) -> Self {
        let forwarder = |adapter| {
            let platform = settings.platform(adapter);
            let (target, secrets) = (platform.target.clone()?, platform.secrets.clone()?);
            let invoker = Invoker::new(aws.through(transport.clone()));
            let (transport, clock) = (transport.clone(), clock.clone());
            Some((adapter, Forwarder { target, secrets, transport, invoker, clock }))
        };
        let forwarders =
            [Adapter::Slack, Adapter::Linear].into_iter().filter_map(forwarder).collect();
        let apis = Arc::new(Apis { settings, transport, clock, tokens: bot.tokens });
        Self { handler: bot.handler, forwarders, apis }
    }

    pub(crate) fn event(
        &self,
        summary: Summary,
        body: Bytes,
        attempt: u32,
        deadline: Timestamp,
    ) -> Event {
        Event { summary, body, attempt, deadline, payload: Arc::default(), apis: self.apis.clone() }
    }

    /// Whether the platform's events run in this process.
    pub(crate) fn is_local(&self, adapter: Adapter) -> bool {
        !self.forwarders.contains_key(&adapter)
    }

    pub(crate) async fn run(&self, event: Event) -> Result<Answer, Failure> {
        let handler = match self.forwarders.get(&event.tenant().adapter()) {
            Some(forwarder) => forwarder,
            None => &*self.handler,
        };
        unpanicking("the handler", async { handler.call(event).await }).await
    }

    /// Runs an event whose sender is waiting, and gives the handler's own response.
    pub(crate) async fn pass_through(&self, event: Event) -> Result<Response<Bytes>, Failure> {
        let Some(forwarder) = self.forwarders.get(&event.tenant().adapter()) else {
            return Ok(self.run(event).await?.0);
        };
        match forwarder.call(&event).await? {
            Reply { loss: Some(loss), .. } => Err(Failure::permanent(loss)),
            // Slack would follow it, around the gate.
            Reply { response, .. } if response.status().is_redirection() => {
                Err(Failure::permanent(format!("the target answered {}", response.status())))
            }
            Reply { response, .. } => Ok(response),
        }
    }
}

/// Runs the user's code. A panic's own message is left out, since it may quote someone.
pub(crate) async fn unpanicking<T>(
    what: &str,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let result = AssertUnwindSafe(work).catch_unwind().await;
    result.unwrap_or_else(|_| Err(Failure::retry(format!("{what} panicked"))))
}
