//! Everything outside the process, behind traits that the simulation can replace: tables, queues,
//! HTTP, the clock, randomness and the environment. `aws` implements the first two.

mod backend;
mod clock;
mod error;
mod https;
mod queue;
mod random;
mod table;
mod transport;
mod variables;

pub use backend::{Backend, MAX_WRITE_DELAY};
pub use clock::{Clock, SystemClock};
pub use error::{CallError, causes};
pub use https::Transports;
pub use queue::{Outgoing, Queue, Queues, Received};
pub use random::{Random, SystemRandom};
pub use table::{Batch, Consistency, Item, Page, SortedTable, Start, Table, Write, Written};
pub use transport::{PendingBody, Transport, TransportError};
pub use variables::{Reader, SettingsError, Variables, parse, spelling};
