//! Admission control for Slack and Linear bots on AWS Lambda.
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
//! To run the same bot on your own machine and in your tests, see the `tidegate-cli` crate.

// The layers, from the bottom. Each imports only from those listed before it, which
// `tests/e2e/layers.rs` checks. `docs/architecture.md` says what each is for.
mod model;

mod ports;

mod telemetry;

mod store;

#[warn(missing_docs)]
mod handler;

mod platform;

mod config;

mod aws;

mod dispatch;

mod admission;

mod scheduler;

mod ingress;

mod worker;

mod sweeper;

mod ops;

mod lambda;

#[doc(hidden)]
pub mod internal;

pub use handler::{
    AgentSession, Answer, Bot, Command, Event, Failure, Handler, Interaction, Kind, Message,
    Notice, Text,
};
pub use lambda::sweeper;
pub use model::{Adapter, ParseTenantError, Tenant};
pub use platform::{Activity, EventBuilder};
/// The JSON library whose `Value` this API takes and gives.
pub use serde_json;
