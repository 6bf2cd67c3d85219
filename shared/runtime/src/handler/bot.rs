//! What a user builds the three functions around.

use std::sync::Arc;

use futures::future::BoxFuture;

use super::{DynHandler, Failure, Handler, catch_panic};
use crate::model::Tenant;

pub(crate) type TokenLookup =
    dyn Fn(Tenant) -> BoxFuture<'static, Result<Option<String>, Failure>> + Send + Sync;

type SetUp = dyn Fn() -> BoxFuture<'static, Result<Bot, Failure>> + Send + Sync;

/// A handler, ready to run as Lambda functions or in the local stack.
///
/// A platform that has a target (such as `SLACK_TARGET`) has its events forwarded
/// there instead.
#[derive(Clone)]
pub struct Bot {
    /// With none, events are only logged.
    pub(crate) handler: Option<Arc<dyn DynHandler>>,
    pub(crate) tokens: Option<Arc<TokenLookup>>,
    /// If there is one, it gives the bot that has the handler.
    pub(crate) set_up: Option<Arc<SetUp>>,
}

impl Bot {
    /// A bot whose events `handler` handles.
    pub fn new(handler: impl Handler) -> Self {
        Self { handler: Some(Arc::new(handler)), ..Self::default() }
    }

    /// A bot that must wait for something before it can start, such as a database connection.
    ///
    /// `set_up` runs once as each instance of the ingress or the worker starts, and once in a local
    /// stack. If it fails, the function logs the reason and does not start. Keep it short: Lambda
    /// allows a start ten seconds, and the ingress's start is part of a webhook's three.
    ///
    /// ```
    /// use tidegate::{Bot, Event};
    ///
    /// # async fn load_greeting() -> std::io::Result<String> { Ok("Hello".into()) }
    /// let bot = Bot::with_setup(|| async {
    ///     let greeting = load_greeting().await?;
    ///     Ok(Bot::new(move |event: Event| {
    ///         let greeting = greeting.clone();
    ///         async move { event.reply(greeting).await }
    ///     }))
    /// });
    /// ```
    pub fn with_setup<Setup>(set_up: impl Fn() -> Setup + Send + Sync + 'static) -> Self
    where
        Setup: Future<Output = Result<Self, Failure>> + Send + 'static,
    {
        Self { set_up: Some(Arc::new(move || Box::pin(set_up()))), ..Self::default() }
    }

    /// Finds each tenant's API token, in place of the stack's one, such as `SLACK_BOT_TOKEN`. A GitHub
    /// App's own key comes before it.
    /// It is called for every reply, so cache what is slow to fetch.
    ///
    /// ```
    /// # async fn token_from_your_store(_: &str) -> std::io::Result<Option<String>> { Ok(None) }
    /// let bot = tidegate::Bot::default()
    ///     .tokens(|tenant| async move { Ok(token_from_your_store(tenant.id()).await?) });
    /// ```
    #[must_use]
    pub fn tokens<Lookup>(self, lookup: impl Fn(Tenant) -> Lookup + Send + Sync + 'static) -> Self
    where
        Lookup: Future<Output = Result<Option<String>, Failure>> + Send + 'static,
    {
        Self { tokens: Some(Arc::new(move |tenant| Box::pin(lookup(tenant)))), ..self }
    }

    /// A lookup that was given to the outer bot beats the one that its set-up gives.
    pub(crate) async fn run_set_up(mut self) -> Result<Self, String> {
        while let Some(set_up) = self.set_up {
            let inner = catch_panic("it", async { set_up().await }).await;
            let inner = inner.map_err(|why| format!("the bot's set-up failed: {why}"))?;
            self = Self { tokens: self.tokens.or(inner.tokens), ..inner };
        }
        Ok(self)
    }
}

/// A bot that only logs each event's metadata.
impl Default for Bot {
    fn default() -> Self {
        Self { handler: None, tokens: None, set_up: None }
    }
}
