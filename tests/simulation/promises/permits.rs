//! Permits never exceed their caps or leak, nothing runs without one, and a pause holds.

use tidegate::internal::ports::{Item, Summary, Write};

use super::{CLOCK_SKEW, Check, OVERRIDES_ARRIVE, Promises, Run, short};

impl Promises {
    pub fn permits_written(&mut self, write: &Write, item: &Item, process: usize) -> Check {
        let (key, runs) = ((write.key.clone(), write.sort.clone().unwrap()), item.tickets("runs"));
        let mut holders = self.permits.remove(&key).unwrap_or_default();
        holders.retain(|run, _| runs.contains(run));
        runs.into_iter().for_each(|run| _ = holders.entry(run).or_insert(process));
        self.permits.extend((!holders.is_empty()).then_some((key, holders)));

        let pool = self.permits.iter().filter(|((key, _), _)| *key == write.key);
        let held: usize = pool.map(|(_, holders)| holders.len()).sum();
        promise!(
            !write.key.starts_with("permits#") || held <= self.workers,
            "Permits: {held} hold {}, whose limit is {}",
            write.key,
            self.workers
        );
        Ok(())
    }

    /// It counts work that its worker has given up on, and so checks how long permits are kept.
    pub(super) fn is_permitted(&self, run: &Run, event: &Summary) -> Check {
        let Some(pool) = run.pool else { return Ok(()) };
        let key = format!("permits#{pool}");
        let mut takers =
            self.permits.iter().filter(|((it, _), _)| *it == key).flat_map(|(_, it)| it.values());
        promise!(
            takers.any(|it| *it == run.process),
            "Permits: {} starts without one",
            short(run.ticket)
        );

        // A stop ends a Rust handler, whose permit is back before that is recorded.
        let is_local = self.settings.platform(event.tenant.adapter()).target.is_none();
        let is_over =
            |it: &Run| is_local && self.was_stopped(self.envelope(it.ticket), run.started);
        let others = Vec::from_iter(
            self.working(run.started).filter(|it| it.pool == run.pool && !is_over(it)),
        );
        promise!(others.len() < self.workers, "Permits: more than {} run at once", self.workers);
        let cap = self
            .caps
            .get(&event.tenant)
            .copied()
            .unwrap_or(self.settings.limits.running_per_tenant);
        let own = others.iter().filter(|it| {
            it.is_judged_fairly && self.envelope(it.ticket).event.tenant == event.tenant
        });
        promise!(
            cap == 0 || !run.is_judged_fairly || own.count() < cap as usize,
            "Permits: {} runs more than {cap} at once",
            event.tenant
        );
        Ok(())
    }

    pub(super) fn is_not_paused(&self, run: &Run, event: &Summary) -> Check {
        let Some((tenant, during)) = &self.pause else { return Ok(()) };
        let is_paused = (during.start + OVERRIDES_ARRIVE..during.end - CLOCK_SKEW)
            .contains(&run.started)
            && tenant.as_ref().is_none_or(|it| *it == event.tenant);
        promise!(
            !is_paused || event.is_stop() || self.faults > 0,
            "Pause: {} starts during one",
            event.id
        );
        Ok(())
    }

    /// Only work that was given up on keeps its permit past its worker.
    pub(super) fn permits_are_returned(&self, process: usize) -> Check {
        let keeps_one = self.permits.values().flat_map(|it| it.values()).any(|it| *it == process);
        let is_unfinished = || self.runs.iter().any(|run| run.process == process && run.may_go_on);
        promise!(
            !keeps_one || self.faults > 0 || is_unfinished(),
            "No leak: a worker kept its permit, with no fault to blame"
        );
        Ok(())
    }

    /// Nothing has been queued or running for an hour, and the sweeper has passed.
    pub fn schedule_at_rest(items: &[Item]) -> Check {
        for item in items {
            let (key, sort) = (item.key(), item.sort_key());
            promise!(item.tickets("runs").is_empty(), "No leak: {key} {sort} still holds a permit");
            promise!(
                !key.starts_with("tenants#") && !key.starts_with("line#"),
                "No leak: an idle tenant keeps {key} {sort}"
            );
        }
        Ok(())
    }
}
