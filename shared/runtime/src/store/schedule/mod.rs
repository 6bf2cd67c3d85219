//! One pool's items in the schedule table. Each kind has a partition of its own, so that its writes
//! and reads do not use up another's capacity.

mod brakes;
mod lines;
mod permits;
mod standings;

pub use brakes::StoredBrake;
pub use lines::Waiter;
pub use permits::PoolState;
pub use standings::Standing;

use crate::model::Timestamp;
use crate::ports::{Backend, CallError, Consistency, Item, Page, Queue, Start, Write, Written};

const FORMAT_VERSION: u32 = 1;

/// For one step of work, all of whose calls share a deadline.
#[derive(Clone, Copy)]
pub struct Schedule<'a> {
    pub backend: &'a Backend,
    pub queue: Queue,
    pub deadline: Timestamp,
}

impl<'a> Schedule<'a> {
    pub fn of(backend: &'a Backend, queue: Queue, deadline: Timestamp) -> Self {
        Self { backend, queue, deadline }
    }

    pub(super) async fn write(&self, write: Write) -> Result<Written, CallError> {
        self.backend.retry_until(self.deadline, || self.backend.schedule.write(&write)).await
    }

    async fn get(&self, key: &str, sort: &str) -> Result<Item, CallError> {
        self.backend
            .retry_until(self.deadline, || {
                self.backend.schedule.get(key, sort, Consistency::Strong)
            })
            .await
    }

    async fn query(&self, key: &str, from: Start<'_>, most: usize) -> Result<Page, CallError> {
        self.backend
            .retry_until(self.deadline, || self.backend.schedule.query(key, from, most))
            .await
    }

    pub(super) async fn query_all(&self, key: &str) -> Result<Vec<Item>, CallError> {
        self.backend.query_all(&*self.backend.schedule, key, self.deadline).await
    }
}
