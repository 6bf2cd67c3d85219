//! Waking is setting a waiter's visibility to zero. It is only a hint: if it is lost, the message
//! comes back by itself, and if it is stale, the message finds no room and waits again.

use futures::future::join_all;

use super::Scheduler;
use super::snapshot::Snapshot;
use crate::model::Timestamp;
use crate::ports::CallError;
use crate::store::{Standing, Waiter};
use crate::telemetry;

/// Each one after the first is for the turns of waiters that could not be woken.
const TRIES: usize = 3;

impl Scheduler<'_> {
    /// For when permits may have come free with no run's end to notice.
    pub async fn wake_next(self) -> Result<(), CallError> {
        let fleet = self.schedule.fleet().await?;
        self.wake_those_next(Snapshot::new(self, fleet, None)).await
    }

    pub(super) async fn wake_those_next(self, mut snapshot: Snapshot<'_>) -> Result<(), CallError> {
        if snapshot.pool.running >= snapshot.pool.limit() {
            return Ok(());
        }
        snapshot.add_other_tenants().await?;
        for _ in 0..TRIES {
            if self.wake(&snapshot.choose(None).await?).await {
                break;
            }
        }
        Ok(())
    }

    /// False if any could not be woken. One that has been woken already keeps its turn meanwhile.
    pub(super) async fn wake(self, chosen: &[(&Standing, Waiter)]) -> bool {
        let asleep = chosen.iter().filter(|(_, waiter)| waiter.woken_at.is_none());
        let wakes = Vec::from_iter(asleep.map(|(tenant, waiter)| self.wake_one(tenant, waiter)));
        let results = join_all(wakes).await.into_iter();
        results.filter_map(Result::err).inspect(|it| telemetry::step_failed("wake", it)).count()
            == 0
    }

    async fn wake_one(
        self,
        Standing { tenant, .. }: &Standing,
        waiter: &Waiter,
    ) -> Result<(), CallError> {
        let schedule = self.schedule;
        if !schedule.mark_woken(tenant, waiter).await? {
            return Ok(());
        }
        let shown = schedule
            .backend
            .set_visible_at(schedule.queue, &waiter.receipt, Timestamp(0), schedule.deadline)
            .await;
        if shown.is_err() {
            schedule.remove_from_line(tenant, waiter).await?;
        }
        shown
    }
}
