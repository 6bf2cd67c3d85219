//! The scheduler, which decides when an admitted event runs.
//!
//! No process is in charge. A message asks for a permit, and if it may not start, it joins its
//! tenant's line and stays hidden on the queue. Whoever frees a permit wakes those who are next.

mod ending;
mod hiding;
mod snapshot;
mod sweep;
mod turns;
mod waking;

use std::sync::LazyLock;
use std::time::Duration;

pub use ending::{Ending, RunResult, Verdict};
use futures::future::try_join3;
pub use hiding::{PAUSED_FOR, return_time};
use snapshot::Snapshot;
pub use turns::headroom;

use crate::model::{Adapter, Tenant, Terms, Ticket, Timestamp};
use crate::ports::CallError;
use crate::store::{Fleet, Permit, Place, Schedule, Standing, Waiter};
use crate::telemetry;

/// A take that has failed may have used up its step's time.
const TIME_TO_UNDO: Duration = Duration::from_secs(2);

/// No platform gives such an id.
static EVERYONE: LazyLock<Tenant> = LazyLock::new(|| Tenant::new(Adapter::ALL[0], "every.tenant"));

/// One pool's scheduler, for one step of work.
#[derive(Clone, Copy)]
pub struct Scheduler<'a> {
    pub schedule: Schedule<'a>,
    pub workers: u32,
    /// Otherwise it only bounds the runs: all wait in one line, with no headroom and no windows.
    pub is_fair: bool,
}

/// A message whose conversation's turn has come.
pub struct Candidate<'a> {
    pub tenant: &'a Tenant,
    pub terms: Terms,
    pub place: Place,
    pub receipt: &'a str,
    pub receives: u32,
    pub latest_start: Timestamp,
    /// It wants to come back by then, even if it has no turn.
    pub next_look: Option<Timestamp>,
    /// An earlier run of its event, whose lease has lapsed and whose permit may not have.
    pub lapsed_run: Option<Ticket>,
}

impl<'a> Scheduler<'a> {
    pub fn until(self, deadline: Timestamp) -> Self {
        Self { schedule: self.schedule.until(deadline), ..self }
    }

    /// Whose line a tenant's messages wait in, and on what terms.
    pub fn line_of(self, tenant: &Tenant, terms: Terms) -> (&Tenant, Terms) {
        if self.is_fair {
            (tenant, terms)
        } else {
            (&EVERYONE, Terms { cap: None, weight: 1, is_paused: false, ..terms })
        }
    }

    /// The permit of a run that an earlier invocation started.
    pub async fn find(self, run: Ticket, tenant: &Tenant) -> Result<Permit, CallError> {
        let (fleet, own) =
            futures::try_join!(self.schedule.fleet(), self.schedule.standing(tenant))?;
        Ok(permit_of(run, &fleet, &own))
    }

    /// Gives a permit for `run`. With none, the message is hidden and in its line.
    pub async fn ask(
        self,
        candidate: &Candidate<'_>,
        run: Ticket,
    ) -> Result<Option<Permit>, CallError> {
        let (mut snapshot, mut waiter) = self.look_for(candidate).await?;
        // Whoever woke it has already weighed it against the others.
        let was_woken = waiter.as_ref().is_some_and(|it| it.woken_at.is_some());
        if snapshot.has_room_for(snapshot.own(), &candidate.place)
            && (was_woken || self.is_next(&mut snapshot, candidate).await?)
        {
            // First, since if it were seen both running and in line, it would get a second turn.
            if let Some(waiter) = waiter.take() {
                self.schedule.remove_from_line(candidate.tenant, &waiter).await?;
            }
            if let Some(permit) = self.take_permit(&snapshot, run).await? {
                return Ok(Some(permit));
            }
        }
        self.wait(&snapshot, candidate, was_woken).await.map(|()| None)
    }

    /// For a message that has waited, and will not run after all. Its turn passes to another.
    pub async fn withdraw(self, candidate: &Candidate<'_>) -> Result<(), CallError> {
        let (snapshot, waiter) = self.look_for(candidate).await?;
        if let Some(waiter) = waiter {
            self.schedule.remove_from_line(candidate.tenant, &waiter).await?;
        }
        self.move_on(snapshot).await
    }

    async fn look_for(
        self,
        candidate: &Candidate<'_>,
    ) -> Result<(Snapshot<'a>, Option<Waiter>), CallError> {
        let (schedule, Candidate { tenant, terms, .. }) = (self.schedule, candidate);
        let waiter = async {
            if candidate.receives > 1 {
                schedule.waiter(tenant, &candidate.place).await
            } else {
                Ok(None)
            }
        };
        let (mut fleet, mut own, waiter) =
            try_join3(schedule.fleet(), schedule.standing(tenant), waiter).await?;
        if let Some(left) =
            candidate.lapsed_run.map(|run| permit_of(run, &fleet, &own)).filter(Permit::is_held)
        {
            schedule.give_back(&left).await?;
            (fleet, own) = futures::try_join!(schedule.fleet(), schedule.standing(tenant))?;
        }
        Ok((Snapshot::new(self, fleet, Some(own.under(terms))), waiter))
    }

    /// If it is, any others who have a turn are woken as well.
    async fn is_next(
        self,
        snapshot: &mut Snapshot<'_>,
        candidate: &Candidate<'_>,
    ) -> Result<bool, CallError> {
        snapshot.add_other_tenants().await?;
        let asker = candidate.waiter(Timestamp::default());
        let (own, others): (Vec<_>, Vec<_>) = snapshot
            .choose(Some(&asker))
            .await?
            .into_iter()
            .partition(|(_, it)| it.place == asker.place);
        if !own.is_empty() {
            self.wake(&others).await;
        }
        Ok(!own.is_empty())
    }

    /// None if others were quicker. The snapshot may be stale, so the writes enforce each limit.
    async fn take_permit(
        self,
        snapshot: &Snapshot<'_>,
        run: Ticket,
    ) -> Result<Option<Permit>, CallError> {
        let (schedule, pool, own) = (self.schedule, snapshot.pool, snapshot.own());
        let (fleets_limit, own_limit) = if pool.running < pool.limit_for_the_busy() {
            (pool.limit_for_the_busy(), own.limit())
        } else {
            // Messages that come together must not take the whole headroom for one tenant.
            (pool.limit(), Some(1))
        };
        let mut permit = Permit { run, shard: None, tenant: own_limit.map(|_| own.tenant.clone()) };
        let take = async {
            if let Some(limit) = own_limit
                && !schedule.take_from_tenant(own, run, limit).await?
            {
                permit.tenant = None;
                return Ok(false);
            }
            schedule.take_from_fleet(&mut permit, &snapshot.fleet, fleets_limit).await
        };
        let taken = take.await;
        if taken != Ok(true) {
            schedule.until(schedule.backend.now() + TIME_TO_UNDO).give_back(&permit).await?;
            return taken.map(|_| None);
        }
        if own.joined_at.is_some() {
            _ = schedule
                .note_served(own)
                .await
                .inspect_err(|it| telemetry::step_failed("note a turn", it));
        }
        Ok(Some(permit))
    }

    /// The order matters. A hide that came last would undo a wake, and without the second look, a
    /// permit that was freed meanwhile would go unnoticed.
    async fn wait(
        self,
        before: &Snapshot<'_>,
        candidate: &Candidate<'_>,
        was_woken: bool,
    ) -> Result<(), CallError> {
        let (schedule, own) = (self.schedule, before.own());
        let waiter = candidate.waiter(hiding::due_at(before, candidate));
        schedule
            .backend
            .set_visible_at(schedule.queue, &waiter.receipt, waiter.due_at, schedule.deadline)
            .await?;
        schedule.join_line(candidate.tenant, &waiter).await?;
        let own = schedule.note_joined(own, waiter.due_at).await?;

        let again = Snapshot::new(self, schedule.fleet().await?, Some(own));
        // One that came back by itself may be the first to see that a hold is over, or a wake lost.
        let is_worth_a_look = was_woken
            || again.has_room_for(again.own(), &candidate.place)
            || (candidate.receives > 1 && again.pool.running < again.pool.limit_for_the_busy());
        if is_worth_a_look {
            _ = self
                .wake_those_next(again)
                .await
                .inspect_err(|it| telemetry::step_failed("wake", it));
        }
        Ok(())
    }

    /// After the snapshot's own tenant has given something up.
    async fn move_on(self, snapshot: Snapshot<'_>) -> Result<(), CallError> {
        let own = snapshot.own().clone();
        let is_running = snapshot.running(&own) > 0;
        self.wake_those_next(snapshot).await?;
        match (is_running, own.joined_at) {
            (false, Some(_)) => snapshot::tidy_line(self.schedule, &own, 1).await.map(drop),
            _ => self.schedule.delete_if_idle(&own).await,
        }
    }
}

fn permit_of(run: Ticket, fleet: &Fleet, own: &Standing) -> Permit {
    Permit {
        run,
        shard: fleet.shard_of(run),
        tenant: own.runs.contains(run).then(|| own.tenant.clone()),
    }
}

impl Candidate<'_> {
    fn waiter(&self, due_at: Timestamp) -> Waiter {
        Waiter {
            place: self.place.clone(),
            receipt: self.receipt.to_owned(),
            due_at,
            woken_at: None,
        }
    }
}
