//! While an event could run and its app is healthy, the workers do not stand idle.
//!
//! This bound leaves time for a brake to come off. The trials hold a stack with no faults to far tighter ones.

use std::collections::BTreeSet;
use std::time::Duration;

use tidegate::Tenant;
use tidegate_runtime::model::Timestamp;
use tidegate_runtime::ports::Queue;

use super::allowances::DELAY;
use super::{Control, Promises, Queued, Subject};

/// The longest gap of a brake, and all of its longest steps.
const LONGEST_IDLE: Duration = Duration::from_secs(150);

impl Promises {
    /// To be called at least once a minute.
    pub fn look_for_idle_workers(&mut self, now: Timestamp) {
        self.unfinished.retain(|_, ticket| {
            let life = &self.tickets[ticket];
            // One that has run goes on without its message, and keeps its place in its conversation.
            (!life.was_redriven || (life.first_tried.is_some() && !life.has_a_stored_end))
                && life.ended.is_none_or(|time| now < time + Duration::from_secs(3600))
        });
        let taken = self.permits_that_may_be_taken(now);
        let (mut blocked_lines, mut readiness) = (BTreeSet::new(), Vec::new());
        for ticket in self.unfinished.values() {
            let (queued, is_over) = (&self.queued[ticket], self.tickets[ticket].ended.is_some());
            let is_delayed = self.excuses(DELAY, Subject::Ticket(*ticket), now..=now);
            if is_over && !is_delayed {
                continue;
            }
            let is_first = self.line_of(queued).is_none_or(|line| blocked_lines.insert(line));
            let holders = holders_in(queued.queue, &taken);
            let is_ready = is_first
                && !is_over
                && !is_delayed
                && self.has_room(queued, &holders, now)
                && self.target_has_had_room_since(queued).is_some()
                && self.is_due(queued, now);
            readiness.push((*ticket, is_ready));
        }
        for (ticket, is_ready) in readiness {
            let life = self.life(ticket);
            life.ready_since = is_ready.then(|| life.ready_since.unwrap_or(now));
            if let Some(since) = life.ready_since {
                self.has_not_waited_idly(&self.queued[&ticket], since, now);
            }
        }
    }

    /// Between two looks, short runs can have kept the workers busy.
    fn has_not_waited_idly(&self, queued: &Queued, ready_since: Timestamp, now: Timestamp) {
        let event = &queued.envelope.event;
        let last_start = self.runs.iter().rev().find(|run| {
            let other = &self.queued[&run.ticket];
            other.queue == queued.queue
                && other.envelope.event.tenant.adapter() == event.tenant.adapter()
        });
        // An app that could not be reached between two looks was not healthy then.
        let last_trouble = self.troubled_until.get(&event.tenant.adapter()).copied();
        let idle = now.since(
            last_start
                .map(|run| run.started)
                .max(last_trouble)
                .max(self.target_has_had_room_since(queued))
                .unwrap_or_default()
                .max(ready_since),
        );
        promise!(
            self,
            idle <= LONGEST_IDLE || self.end_may_be_unlogged(&event.id, now),
            "Progress: {} has waited {idle:?} beside idle workers",
            event.id
        );
    }

    fn runs_that_may_hold_permits(&self, now: Timestamp) -> impl Iterator<Item = &Queued> {
        let runs = self.recent_runs.iter().map(|number| &self.runs[*number]);
        runs.filter(move |run| self.permit_lapses_at(run) > now)
            .map(|run| &self.queued[&run.ticket])
    }

    /// For the sweeper's metric `Running`, if no worker has been invoked since `began`.
    pub fn counted_as_running(&self, running: usize, began: Timestamp) {
        let most = self.permits_that_may_be_taken(began).len();
        promise!(
            self,
            running <= most,
            "No leak: {running} permits are taken, and {most} have a cause"
        );
    }

    /// The pool and the tenant of each. A fault can leave one with no run.
    fn permits_that_may_be_taken(&self, now: Timestamp) -> Vec<(Option<Queue>, &Tenant)> {
        let runs = self.runs_that_may_hold_permits(now);
        let left = self
            .touched_events()
            .filter_map(|id| self.events.get(id)?.event.as_ref())
            .flat_map(|event| {
                let faulty =
                    self.faulty_invocations(DELAY, Subject::Event(event.id.clone()), now..=now);
                faulty.into_iter().map(|_| (None, &event.tenant))
            });
        runs.map(|queued| (Some(queued.queue), &queued.envelope.event.tenant)).chain(left).collect()
    }

    fn has_room(&self, queued: &Queued, holders: &[&Tenant], now: Timestamp) -> bool {
        let tenant = &queued.envelope.event.tenant;
        let least =
            |control| self.controls.possible(&control, now..=now).into_iter().min().unwrap();
        let (workers, own) =
            (least(Control::Workers), holders.iter().filter(|whose| **whose == tenant).count());
        let headroom = if own > 0 && workers >= 4 { (workers / 10).max(1) } else { 0 };
        // Whose permits its tenant's are is not followed here, so any of them may be its person's.
        let person_cap = self.configured.plan.person_running.map_or(usize::MAX, |it| it as usize);
        holders.len() < workers - headroom
            && own < person_cap
            && own < least(self.controls.governing(Control::RunningCap, tenant))
    }

    fn is_due(&self, Queued { envelope, .. }: &Queued, now: Timestamp) -> bool {
        let event = &envelope.event;
        let may_be_paused =
            |whom| self.controls.possible(&Control::Paused(whom), now..=now).contains(&1);
        let is_running = self.runs_related_to(event).any(|(run, other)| {
            other.envelope.event.id == event.id && self.permit_lapses_at(run) > now
        });
        let backs_off = self.tickets[&envelope.ticket].last_tried.is_some_and(|time| {
            now < time + self.longest_wait_after_a_try(envelope).max(self.longest_hold(envelope))
        });
        let is_healthy =
            self.troubled_until.get(&event.tenant.adapter()).is_none_or(|time| *time < now);
        is_healthy
            && !is_running
            && !backs_off
            && !may_be_paused(None)
            && !may_be_paused(Some(event.tenant.clone()))
    }
}

/// The tenant of each permit that may be `pool`'s. One that a fault has left may be any pool's.
fn holders_in<'a>(pool: Queue, taken: &[(Option<Queue>, &'a Tenant)]) -> Vec<&'a Tenant> {
    let in_pool = taken.iter().filter(|(its_pool, _)| its_pool.is_none_or(|it| it == pool));
    in_pool.map(|(_, tenant)| *tenant).collect()
}
