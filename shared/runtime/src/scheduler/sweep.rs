//! The sweeper's part: it clears what crashes have left, and wakes whoever has been missed.

use futures::{StreamExt, TryStreamExt, stream};

use super::Scheduler;
use super::snapshot::tidy_line;
use crate::model::ScheduleSweep;
use crate::ports::CallError;
use crate::store::Standing;

const TENANTS_AT_ONCE: usize = 16;
/// The rest of a line that has been left behind waits for the next sweep.
const WAITERS_IN_A_SWEEP: usize = 100;

impl Scheduler<'_> {
    /// Adds what it finds to `found`.
    pub async fn sweep(self, found: &mut ScheduleSweep) -> Result<(), CallError> {
        let (schedule, now) = (self.schedule, self.schedule.backend.now());
        let (fleet, standings) = futures::try_join!(schedule.fleet(), schedule.all_standings())?;
        schedule.sweep_fleet(&fleet).await?;
        let tidying = Vec::from_iter(standings.iter().map(|it| self.tidy(it)));
        stream::iter(tidying).buffer_unordered(TENANTS_AT_ONCE).try_collect::<()>().await?;

        let running = fleet.running();
        let tenants = standings
            .iter()
            .filter_map(|it| it.window.held_for(running.contains_key(&it.tag), now));
        let longest = tenants
            .clone()
            .chain(fleet.window.held_for(!running.is_empty(), now))
            .max()
            .unwrap_or_default();
        found.running += u64::from(running.values().sum::<u32>());
        found.held_tenants += tenants.count() as u64;
        found.held_seconds = found.held_seconds.max(longest.as_secs());
        Ok(())
    }

    async fn tidy(self, tenant: &Standing) -> Result<(), CallError> {
        // Those who wait join again every time that they come back.
        let left_since = self.schedule.backend.now() - super::hiding::LONGEST_IN_LINE;
        if tenant.joined_at.is_some_and(|time| time < left_since) {
            tidy_line(self.schedule, tenant, WAITERS_IN_A_SWEEP).await?;
        }
        self.schedule.delete_if_idle(tenant).await
    }
}
