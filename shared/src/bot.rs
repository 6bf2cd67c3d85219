//! What a user builds the three functions around.

use std::process::ExitCode;
use std::sync::Arc;

use crate::handler::{DynHandler, Failure, Handler};
use crate::lambda;
use crate::reply::TokenLookup;
use crate::tenant::Tenant;

/// A handler, ready to run as Lambda functions or in the local stack.
///
/// A platform that has a target (`SLACK_TARGET`, `LINEAR_TARGET`) has its events forwarded
/// there instead.
#[derive(Clone)]
pub struct Bot {
    /// With none, events are only logged.
    pub(crate) handler: Option<Arc<dyn DynHandler>>,
    pub(crate) tokens: Option<Arc<TokenLookup>>,
}

impl Bot {
    /// A bot whose events `handler` handles.
    pub fn new(handler: impl Handler) -> Self {
        Self { handler: Some(Arc::new(handler)), tokens: None }
    }

    /// Finds each tenant's API token, in place of `SLACK_BOT_TOKEN` and `LINEAR_ACCESS_TOKEN`.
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

    /// Runs the ingress function. Call it from a plain `main`: it starts its own runtime.
    pub fn ingress(self) -> ExitCode {
        lambda::main(lambda::ingress(self))
    }

    /// Runs the worker function. Call it from a plain `main`: it starts its own runtime.
    pub fn worker(self) -> ExitCode {
        lambda::main(lambda::worker(self))
    }
}

/// A bot that only logs each event's metadata.
impl Default for Bot {
    fn default() -> Self {
        Self { handler: None, tokens: None }
    }
}

/// Runs the sweeper function. Call it from a plain `main`: it starts its own runtime.
pub fn sweeper() -> ExitCode {
    lambda::main(lambda::sweeper())
}
