//! Counts a tenant's parked events without reading them all, and without a count that could drift.
//!
//! Each takes the next number, as at a counter in a shop. They leave from the oldest, so the gap
//! between the oldest number on the shelf and the newest is how many are there. Nothing counts down,
//! and a number that a fault has wasted stops counting once those before it have left.

use super::Shelf;
use super::shelves::SHELF_LIFE;
use crate::model::{Tenant, Timestamp};
use crate::ports::{Backend, CallError, Write, Written};

const KEY: &str = "parked_numbers";
const FORMAT_VERSION: u32 = 1;

/// Not only the first, which can be a notice, or have been parked while the table was failing.
const OLDEST_READ: usize = 10;

/// None if the tenant has `most` parked already.
pub async fn number_a_parked_event(
    backend: &Backend,
    tenant: &Tenant,
    most: u64,
    deadline: Timestamp,
) -> Result<Option<u64>, CallError> {
    let start = Some(Shelf::start_of(tenant));
    let first = Shelf::Parked.open(backend, deadline).page(start.as_deref(), OLDEST_READ).await?;
    let theirs = first.entries.iter().filter(|it| it.start() == start);
    let mut next = Write::update(KEY, "SET v = :v, expires_at = :expires ADD newest :one")
        .at(&tenant.lowercased().to_string())
        .value(":v", FORMAT_VERSION)
        .value(":expires", (backend.now() + SHELF_LIFE).seconds())
        .value(":one", 1u64);
    if let Some(oldest) = theirs.filter_map(|it| it.envelope()?.parked_as).min() {
        next = next
            .only_if("attribute_not_exists(newest) OR newest < :last")
            .value(":last", oldest + most - 1);
    }
    Ok(match backend.retry_until(deadline, || backend.schedule.write(&next)).await? {
        Written::Applied(item) => item.number("newest"),
        _ => None,
    })
}
