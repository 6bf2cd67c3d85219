//! How a call to a table or a queue can fail.

use std::error::Error;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum CallError {
    /// Not applied.
    #[error("throttled: {0}")]
    Throttled(String),
    /// Not applied, and sending it again will not help.
    #[error("{0}")]
    Failed(String),
    /// It may have been applied, or may yet be.
    #[error("{0}")]
    Unknown(String),
}

/// An error and its sources, outermost first.
pub fn causes(error: &dyn Error) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
