//! Picks each event's handler: its platform's target if there is one, otherwise the bot.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use http::Response;

use super::{Answer, DynHandler, Event, Failure, LogOnly, RunEnd};
use crate::aws::Aws;
use crate::bot::Bot;
use crate::clock::{Clock, Timestamp};
use crate::config::{Settings, secret_variable};
use crate::finding::Finding;
use crate::platform::Summary;
use crate::reply::Apis;
use crate::target::{Forwarder, Invoker};
use crate::tenant::Adapter;
use crate::transport::Transport;

/// Runs events, wherever their handlers are.
pub struct Dispatcher {
    handler: Option<Arc<dyn DynHandler>>,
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
            let (not_found, gate_id) = (settings.not_found, settings.gate_id.clone());
            Some((
                adapter,
                Forwarder {
                    adapter,
                    target,
                    not_found,
                    gate_id,
                    secrets,
                    transport,
                    invoker,
                    clock,
                },
            ))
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

    /// Runs an event, until its deadline at the latest.
    pub(crate) async fn run(&self, event: Event) -> RunEnd {
        if let Some(forwarder) = self.forwarders.get(&event.tenant().adapter()) {
            return forwarder.run(&event).await;
        }
        match self.apis.clock.until(event.deadline, self.run_here(event)).await {
            Some(result) => result.map_or_else(RunEnd::Failed, RunEnd::Answered),
            None => RunEnd::timed_out(),
        }
    }

    /// Runs an event whose sender is waiting, and gives the handler's own response.
    pub(crate) async fn pass_through(
        &self,
        event: &Event,
        signed_at: Timestamp,
    ) -> Result<Response<Bytes>, Failure> {
        if let Some(forwarder) = self.forwarders.get(&event.tenant().adapter()) {
            return forwarder.pass_through(event, signed_at).await;
        }
        match self.apis.clock.until(event.deadline, self.run_here(event.clone())).await {
            Some(result) => Ok(result?.0),
            None => Err(Failure::retry("the handler did not answer in time")),
        }
    }

    /// Says whether a platform's events would reach an app. It runs no handler.
    pub(crate) async fn probe(&self, adapter: Adapter, deadline: Timestamp) -> Finding {
        match (self.forwarders.get(&adapter), &self.handler) {
            (Some(forwarder), _) => forwarder.probe(deadline).await,
            (None, Some(_)) => Finding::Good("there is none, so events go to the Rust bot".into()),
            (None, None) => Finding::Failed(format!(
                "there is no target and no Rust bot, so events are only logged: set {}_TARGET, or remove {} to turn {adapter} off",
                adapter.name().to_ascii_uppercase(),
                secret_variable(adapter)
            )),
        }
    }

    async fn run_here(&self, event: Event) -> Result<Answer, Failure> {
        let handler = self.handler.as_deref().unwrap_or(&LogOnly);
        unpanicking("the handler", async { handler.call(event).await }).await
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
