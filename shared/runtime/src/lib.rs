//! What Tidegate's three functions do: the gate, the store, the workers, the platforms and AWS.
//!
//! A bot depends on the `tidegate` crate, which shows the part of this one that is stable. The rest
//! is for Tidegate's own CLI and tests, and any release may change it. `docs/architecture.md` says
//! what each module is for.

pub mod admission;
pub mod aws;
pub mod config;
pub mod connector;
pub mod dispatch;
#[warn(missing_docs)]
pub mod handler;
mod inbox;
pub mod ingress;
pub mod lambda;
pub mod meter;
pub mod model;
pub mod operator;
pub mod platform;
pub mod ports;
pub mod scheduler;
pub mod stepper;
pub mod store;
pub mod sweeper;
pub mod telemetry;
pub mod worker;
