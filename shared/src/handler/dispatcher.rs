//! Picks each event's handler: its platform's target if there is one, otherwise the bot.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;

use super::target::Forwarder;
use super::{Answer, DynHandler, Event, Failure};
use crate::bot::Bot;
use crate::clock::Clock;
use crate::config::Settings;
use crate::tenant::Adapter;
use crate::transport::Transport;

/// Runs events, wherever their handlers are.
pub struct Dispatcher {
    handler: Arc<dyn DynHandler>,
    forwarders: BTreeMap<Adapter, Forwarder>,
}

impl Dispatcher {
    /// `transport` carries what is forwarded.
    pub fn new(
        bot: Bot,
        settings: &Settings,
        transport: Arc<dyn Transport>,
        clock: Arc<dyn Clock>,
    ) -> Self {
        let forwarders = [Adapter::Slack, Adapter::Linear].into_iter().filter_map(|adapter| {
            let platform = settings.platform(adapter);
            let (target, secrets) = (platform.target.clone()?, platform.secrets.clone()?);
            let (transport, clock) = (transport.clone(), clock.clone());
            Some((adapter, Forwarder { target, secrets, transport, clock }))
        });
        Self { handler: bot.handler, forwarders: forwarders.collect() }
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
        // The panic's own message may quote a user.
        let run = AssertUnwindSafe(async { handler.call(event).await }).catch_unwind();
        run.await.unwrap_or_else(|_| Err(Failure::retry("the handler panicked")))
    }
}
