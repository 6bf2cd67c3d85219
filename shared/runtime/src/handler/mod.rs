//! What a bot's author sees: what a handler is given, and what it gives back.

mod answer;
mod bot;
mod event;
mod failure;
mod kind;
mod link;
mod text;

pub use answer::Answer;
pub use bot::Bot;
pub(crate) use bot::TokenLookup;
pub use event::Event;
pub(crate) use event::{ApiAccess, TokenMaker};
pub use failure::Failure;
pub(crate) use failure::{RetryPolicy, catch_panic};
use futures::future::BoxFuture;
pub use kind::{AgentSession, Command, Interaction, Kind, Message, Notice};
pub(crate) use link::{Link, Request};
pub use text::Text;

use crate::telemetry;

/// Handles a bot's events. Any `async fn(Event) -> Result<(), Failure>` is one.
///
/// Delivery is at least once: after a crash, a timeout or a retry, an event is handled again.
/// It is never handled twice at the same time, nor again once its success is recorded.
///
/// ```
/// use tidegate::{Answer, Event, Failure, Handler, Kind};
///
/// struct Greeter {
///     greeting: String,
/// }
///
/// impl Handler for Greeter {
///     async fn handle(&self, event: Event) -> Result<Answer, Failure> {
///         match event.kind() {
///             Kind::Command(_) => Ok(Answer::text(&self.greeting)),
///             _ => Ok(Answer::empty()),
///         }
///     }
/// }
///
/// let bot = tidegate::Bot::new(Greeter { greeting: "Hello".into() });
/// ```
pub trait Handler: Send + Sync + 'static {
    /// Handles one event. The future is dropped at [`Event::deadline`], or when a stop cancels it.
    fn handle(&self, event: Event) -> impl Future<Output = Result<Answer, Failure>> + Send;
}

impl<Function, Run, Output> Handler for Function
where
    Function: Fn(Event) -> Run + Send + Sync + 'static,
    Run: Future<Output = Result<Output, Failure>> + Send,
    Output: Into<Answer>,
{
    async fn handle(&self, event: Event) -> Result<Answer, Failure> {
        self(event).await.map(Into::into)
    }
}

pub(crate) trait DynHandler: Send + Sync {
    fn call(&self, event: Event) -> BoxFuture<'_, Result<Answer, Failure>>;
}

impl<H: Handler> DynHandler for H {
    fn call(&self, event: Event) -> BoxFuture<'_, Result<Answer, Failure>> {
        Box::pin(self.handle(event))
    }
}

/// The handler of a stack that has neither a target nor a bot.
pub(crate) struct LogOnly;

impl Handler for LogOnly {
    async fn handle(&self, event: Event) -> Result<Answer, Failure> {
        telemetry::event_seen(&event.summary, event.body.len());
        Ok(Answer::empty())
    }
}
