//! Admission control for Slack, Linear and GitHub bots on AWS Lambda.
//!
//! Tidegate acknowledges each webhook at once, bounds the work in flight, and runs your handler
//! later. This crate builds its three Lambda functions around one [`Bot`]:
//!
//! ```no_run
//! use tidegate::{Bot, Event, Failure, Kind};
//!
//! async fn hello(event: Event) -> Result<(), Failure> {
//!     match event.kind() {
//!         Kind::Mention(message) => event.reply(format!("You said: {}", message.text)).await,
//!         _ => Ok(()),
//!     }
//! }
//!
//! // The other two binaries call `Bot::ingress` and `tidegate::sweeper`.
//! fn main() -> std::process::ExitCode {
//!     Bot::new(hello).worker()
//! }
//! ```
//!
//! To run the same bot outside Lambda, behind a deployed gate, see [`Connector`]. To run it in a local
//! stack and in your tests, see the `tidegate-cli` crate.

/// The JSON library whose `Value` this API takes and gives.
pub use serde_json;
#[doc(inline)]
pub use tidegate_runtime::connector::{ConnectError, Connector};
#[doc(inline)]
pub use tidegate_runtime::handler::{
    AgentSession, Answer, Bot, Command, Event, Failure, Handler, Interaction, Kind, Message,
    Notice, Text,
};
#[doc(inline)]
pub use tidegate_runtime::lambda::sweeper;
#[doc(inline)]
pub use tidegate_runtime::model::{Adapter, ParseTenantError, Tenant};
#[doc(inline)]
pub use tidegate_runtime::platform::{Activity, EventBuilder};

/// What [`Event::github`] gives.
pub mod github {
    #[doc(inline)]
    pub use tidegate_runtime::platform::github_events::{
        About, Comment, GitHubEvent, Issue, PullRequest, Review,
    };
}
