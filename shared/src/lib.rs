//! Admission control for Slack and Linear bots on AWS Lambda.

mod aws;
mod backend;
#[warn(missing_docs)]
mod bot;
mod budget;
mod clock;
mod config;
mod counters;
mod dead_letters;
mod envelope;
mod gate;
#[warn(missing_docs)]
mod handler;
mod ingress;
#[doc(hidden)]
pub mod internal;
mod lambda;
mod ledger;
mod name;
mod platform;
mod queue;
mod random;
mod sweeper;
mod table;
mod telemetry;
#[warn(missing_docs)]
mod tenant;
mod ticket;
mod transport;
mod worker;

pub use bot::{Bot, sweeper};
pub use handler::{Answer, Event, Failure, Handler};
pub use tenant::{Adapter, ParseTenantError, Tenant};
