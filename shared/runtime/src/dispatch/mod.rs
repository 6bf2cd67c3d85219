//! Runs an event where its handler is: at its platform's target if there is one, and otherwise in
//! the Rust bot.

mod call_result;
mod callback;
mod cost;
mod target;

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
pub(crate) use call_result::CallResult;
pub(crate) use callback::{CALLBACK_ROUTE, Callback, CallbackRun, StoredRun};
pub(crate) use cost::cost_in;
use http::Response;
pub(crate) use target::{Forwarder, GATE_HEADER, Handover, Reading, quote, store_answer};

use crate::aws::Aws;
use crate::config::{PlatformSettings, Settings};
use crate::handler::{Answer, ApiAccess, Bot, DynHandler, Event, Failure, LogOnly, catch_panic};
use crate::model::{Adapter, Finding, Summary, Timestamp};
use crate::platform::{self, VariableNames};
use crate::ports::{Backend, Clock, Transport};

/// Runs events, wherever their handlers are.
pub struct Dispatcher {
    handler: Option<Arc<dyn DynHandler>>,
    forwarders: BTreeMap<Adapter, Forwarder>,
    apis: BTreeMap<Adapter, Arc<ApiAccess>>,
    keeps_error_body: bool,
    clock: Arc<dyn Clock>,
}

impl Dispatcher {
    /// As `new`, after the bot's own set-up.
    pub async fn start(
        bot: Bot,
        settings: &Settings,
        transport: Arc<dyn Transport>,
        aws: &Aws,
        backend: &Backend,
    ) -> Result<Self, String> {
        Ok(Self::new(bot.run_set_up().await?, settings, transport, aws, backend))
    }

    /// `transport` carries forwarded events and replies; `aws` is for targets that are functions.
    pub fn new(
        bot: Bot,
        settings: &Settings,
        transport: Arc<dyn Transport>,
        aws: &Aws,
        backend: &Backend,
    ) -> Self {
        let forwarder = |adapter: &Adapter| {
            Some((*adapter, Forwarder::new(*adapter, settings, &transport, aws, backend)?))
        };
        Self {
            forwarders: Adapter::ALL.iter().filter_map(forwarder).collect(),
            ..Self::of_the_bot(bot, settings, transport.clone(), backend.clock.clone())
        }
    }

    /// It has no targets, so every event goes to the bot.
    pub(crate) fn of_the_bot(
        bot: Bot,
        settings: &Settings,
        transport: Arc<dyn Transport>,
        clock: Arc<dyn Clock>,
    ) -> Self {
        assert!(bot.set_up.is_none(), "a bot that has a set-up needs `Dispatcher::start`");
        let mut apis = BTreeMap::new();
        for PlatformSettings { adapter, api_url, token, own, .. } in settings.platforms() {
            let api = ApiAccess {
                url: api_url.clone(),
                token: token.clone(),
                token_owner: Default::default(),
                lookup: bot.tokens.clone(),
                token_maker: own.token_maker.clone(),
                transport: transport.clone(),
                clock: clock.clone(),
            };
            apis.insert(*adapter, Arc::new(api));
        }
        Self {
            handler: bot.handler,
            forwarders: BTreeMap::new(),
            apis,
            keeps_error_body: settings.keeps_error_body,
            clock,
        }
    }

    pub(crate) fn event(
        &self,
        summary: Summary,
        body: Bytes,
        attempt: u32,
        deadline: Timestamp,
    ) -> Event {
        let api = self.apis[&summary.tenant.adapter()].clone();
        Event::new(summary, body, attempt, deadline, api)
    }

    /// Whether the platform's events run in this process.
    pub(crate) fn is_local(&self, adapter: Adapter) -> bool {
        !self.forwarders.contains_key(&adapter)
    }

    /// Whether there is a token, or a way to look one up, for calls to the platform's API.
    pub(crate) fn may_have_a_token(&self, adapter: Adapter) -> bool {
        let api = &self.apis[&adapter];
        api.token.is_some() || api.lookup.is_some() || api.token_maker.is_some()
    }

    /// The platform's target, if its runs can report back.
    pub(crate) fn reporting_target(&self, adapter: Adapter) -> Option<&Forwarder> {
        self.forwarders.get(&adapter).filter(|it| it.reports_back())
    }

    pub(crate) fn target(&self, adapter: Adapter) -> Option<&Forwarder> {
        self.forwarders.get(&adapter)
    }

    /// Runs an event, until its deadline at the latest.
    pub(crate) async fn run(&self, event: Event) -> CallResult {
        if let Some(forwarder) = self.forwarders.get(&event.tenant().adapter()) {
            return forwarder.run(&event).await;
        }
        match self.clock.until(event.deadline, self.run_here(event)).await {
            Some(result) => result.map_or_else(CallResult::Failed, CallResult::Answered),
            None => CallResult::timed_out(),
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
        match self.clock.until(event.deadline, self.run_here(event.clone())).await {
            Some(result) => Ok(result?.0),
            None => Err(Failure::passing("the handler did not answer in time")),
        }
    }

    /// Says whether a platform's events would reach an app. It runs no handler.
    pub(crate) async fn probe(&self, adapter: Adapter, deadline: Timestamp) -> Finding {
        match (self.forwarders.get(&adapter), &self.handler) {
            (Some(forwarder), _) => forwarder.probe(deadline).await,
            (None, Some(_)) => Finding::Good("there is none, so events go to the Rust bot".into()),
            (None, None) => {
                let VariableNames { target, secret, .. } = platform::profile(adapter).variables;
                Finding::Failed(format!(
                    "there is no target and no Rust bot, so events are only logged: set {target}, or remove {secret} to turn {adapter} off"
                ))
            }
        }
    }

    pub(crate) async fn run_here(&self, event: Event) -> Result<Answer, Failure> {
        let handler = self.handler.as_deref().unwrap_or(&LogOnly);
        let result = catch_panic("the handler", async { handler.call(event).await }).await;
        result.map_err(|it| if self.keeps_error_body { it } else { it.without_the_bots_words() })
    }
}
