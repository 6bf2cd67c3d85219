//! What a user builds the three functions around.

use std::process::ExitCode;
use std::sync::Arc;

use crate::handler::{DynHandler, Handler, LogOnly};
use crate::lambda;

/// A handler, ready to run as Lambda functions or in the local stack.
///
/// A platform that has a target (`SLACK_TARGET`, `LINEAR_TARGET`) has its events forwarded
/// there instead.
#[derive(Clone)]
pub struct Bot {
    pub(crate) handler: Arc<dyn DynHandler>,
}

impl Bot {
    /// A bot whose events `handler` handles.
    pub fn new(handler: impl Handler) -> Self {
        Self { handler: Arc::new(handler) }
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
        Self::new(LogOnly)
    }
}

/// Runs the sweeper function. Call it from a plain `main`: it starts its own runtime.
pub fn sweeper() -> ExitCode {
    lambda::main(lambda::sweeper())
}
