//! What the scheduler must hear of an operator's changes.

use tidegate_core::Brake;

use crate::admission::FRESH_FOR;
use crate::model::{Adapter, Tenant, Timestamp};
use crate::ports::{Backend, CallError, Queue};
use crate::store::{Change, Schedule, Step};

/// For a change that has been stored. No run's end need come to start the events that it lets start.
pub async fn announce(
    change: &Change,
    backend: &Backend,
    deadline: Timestamp,
) -> Result<(), CallError> {
    match change {
        Change::Pause(tenant, false) => clear_brakes(backend, tenant.as_ref(), deadline).await?,
        Change::Workers(_) | Change::Assign(..) | Change::Plan(..) | Change::WholePlan(..) => {}
        _ => return Ok(()),
    }
    announce_new_terms(backend, deadline).await
}

/// The pools are looked at as soon as no worker can still be going by the terms from before.
pub async fn announce_new_terms(backend: &Backend, deadline: Timestamp) -> Result<(), CallError> {
    for pool in Queue::POOLS {
        Step::Pool(pool).send_after(backend, backend.now(), FRESH_FOR, deadline).await?;
    }
    Ok(())
}

/// One tenant's, or with none, every target's and every tenant's.
async fn clear_brakes(
    backend: &Backend,
    tenant: Option<&Tenant>,
    deadline: Timestamp,
) -> Result<(), CallError> {
    for schedule in Queue::POOLS.map(|pool| Schedule::of(backend, pool, deadline)) {
        let mut brakes = if tenant.is_some() { Vec::new() } else { schedule.pool().await?.brakes };
        let mut standings = schedule.all_standings(Adapter::ALL).await?;
        standings
            .retain(|it| tenant.is_none_or(|named| named.lowercased() == it.tenant.lowercased()));
        brakes.extend(standings.into_iter().map(|it| it.brake));
        for brake in &mut brakes {
            schedule.change_brake(brake, |it| *it = Brake::default()).await?;
        }
    }
    Ok(())
}
