//! Tidegate's local stack, for running a bot on your own machine and in your own tests, and the
//! `tidegate` command.

mod cloudwatch;
mod commands;
mod console;
mod discovery;
mod interrupts;
mod load;
mod local;
pub mod ops;
mod output;
mod samples;
mod token;

pub use commands::dev;
pub use local::{Stack, StackBuilder};

/// For this workspace's binary and tests. It is not public API: any release may change it.
#[doc(hidden)]
pub mod internal {
    pub use crate::commands::main;
    pub use crate::load::Load;
    pub use crate::local::engines::{Engines, queue_attributes, tables};
    pub use crate::local::faults::{Fault, Faulty, chaos};
    pub use crate::local::log_buffer::LogBuffer;
    pub use crate::local::retention::forget_all_but;
    pub use crate::samples::{Draft, Sample};
}
