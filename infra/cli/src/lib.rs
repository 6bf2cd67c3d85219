//! Tidegate's local stack, for running a bot on your own machine and in your own tests, and the
//! `tidegate` command.
//!
//! The names at this level keep working in later releases. The modules are how the command is made,
//! and any release may change them.

mod cloudwatch;
mod commands;
mod console;
mod discovery;
mod interrupts;
pub mod load;
pub mod local;
pub mod ops;
mod output;
mod spreadsheet;
mod token;

pub use commands::{dev, main};
pub use local::{Stack, StackBuilder};
