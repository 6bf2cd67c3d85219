//! What an operator does to a tenant's work and data. It is here, and not in the CLI, because a
//! worker finishes an erasure, and the simulation runs both.

mod cancel;
mod erase;

pub use cancel::{Cancelled, cancel_all, cancel_parked, cancel_tenant, tickets_of};
pub use erase::{Erased, erase, erase_again};

const CALLS_AT_ONCE: usize = 32;
