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

mod aws;
mod backend;
#[warn(missing_docs)]
mod bot;
mod budget;
mod clock;
mod config;
mod control;
mod conversation;
mod counters;
mod dead_letters;
mod envelope;
mod finding;
mod gate;
#[warn(missing_docs)]
mod handler;
mod ingress;
#[doc(hidden)]
pub mod internal;
mod lambda;
mod ledger;
mod name;
mod parking;
mod platform;
mod probe;
mod queue;
mod random;
#[warn(missing_docs)]
mod reply;
mod strategy;
mod sweeper;
mod table;
mod target;
mod telemetry;
#[warn(missing_docs)]
mod tenant;
mod ticket;
mod transport;
mod worker;

pub use bot::{Bot, sweeper};
pub use handler::{
    AgentSession, Answer, Command, Event, Failure, Handler, Interaction, Kind, Message,
};
pub use reply::{Activity, Text};
/// The JSON library whose `Value` this API takes and gives.
pub use serde_json;
pub use tenant::{Adapter, ParseTenantError, Tenant};
