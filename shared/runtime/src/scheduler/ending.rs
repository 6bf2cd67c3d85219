//! The end of a run: its permit goes back, the windows learn how it went, and the next is woken.

use std::time::Duration;

use super::Scheduler;
use super::snapshot::Snapshot;
use crate::model::{Tag, Tenant, Terms, Timestamp, Trouble, Window};
use crate::ports::CallError;
use crate::store::{Fleet, Permit, Standing};
use crate::telemetry;

/// What a run says about the app.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunResult {
    Success,
    /// As when it was cancelled, or refused for good.
    Nothing,
    /// One that is worth retrying, and may be the event's own.
    Failure(Tag),
    /// The app could take no work.
    Trouble,
}

pub struct Ending<'a> {
    pub tenant: &'a Tenant,
    pub terms: Terms,
    pub permit: &'a Permit,
    /// The work may still be going on, so the permit stays until it lapses.
    pub keeps_permit: bool,
    pub result: RunResult,
    pub started: Timestamp,
    pub retry_after: Option<Duration>,
    /// When its event last failed, before this run.
    pub troubled_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Verdict {
    /// False under `fifo`, where a failure is only a failure.
    pub is_judged: bool,
    pub is_apps_trouble: bool,
    /// Another of the tenant's events has succeeded since this one last failed.
    pub others_succeeded: bool,
    /// The event should come back then, since nothing else will notice.
    pub hold_ends: Option<Timestamp>,
}

impl Scheduler<'_> {
    /// A call that fails costs only time: the permit lapses, and waiters come back by themselves.
    pub async fn end(self, mut ending: Ending<'_>) -> Verdict {
        if !self.is_fair {
            ending.result = RunResult::Nothing;
        }
        let mut verdict = Verdict {
            is_judged: self.is_fair,
            is_apps_trouble: ending.result == RunResult::Trouble,
            ..Verdict::default()
        };
        if let Err(cause) = self.try_to_end(&ending, &mut verdict).await {
            telemetry::step_failed("pass a permit on", &cause);
        }
        verdict
    }

    async fn try_to_end(self, ending: &Ending<'_>, verdict: &mut Verdict) -> Result<(), CallError> {
        let schedule = self.schedule;
        // First, so that runs which fail together do not count each other as still running.
        if !ending.keeps_permit {
            schedule.give_back(ending.permit).await?;
        }
        let (mut fleet, own) =
            futures::try_join!(schedule.fleet(), schedule.standing(ending.tenant))?;
        let mut own = own.under(&ending.terms);
        verdict.others_succeeded =
            ending.troubled_at.is_some_and(|time| own.window.has_succeeded_since(time));
        let were_held = [fleet.window.hold, own.window.hold].map(|hold| hold.is_some());

        let now = schedule.backend.now();
        match ending.result {
            RunResult::Success => {
                let succeed = |window: &mut Window| window.note_success(self.workers, now);
                self.change_windows(&mut fleet, succeed, &mut own, succeed).await?;
            }
            RunResult::Failure(event) => {
                let fail = |window: &mut Window| window.note_failure(event, now);
                self.change_windows(&mut fleet, fail, &mut own, fail).await?;
                verdict.is_apps_trouble =
                    fleet.window.is_failing_throughout() || own.window.is_failing_throughout();
            }
            RunResult::Nothing | RunResult::Trouble => {}
        }
        if verdict.is_apps_trouble {
            self.shrink_windows(ending, &mut fleet, &mut own).await?;
        }
        let windows = [(None, &fleet.window), (Some(ending.tenant), &own.window)];
        for ((tenant, window), was_held) in windows.into_iter().zip(were_held) {
            if window.hold.is_some() != was_held {
                telemetry::hold_changed(schedule.queue, tenant, !was_held);
            }
        }

        let snapshot = Snapshot::new(self, fleet, Some(own));
        verdict.hold_ends = snapshot.hold_ends(snapshot.own());
        self.move_on(snapshot).await
    }

    async fn shrink_windows(
        self,
        ending: &Ending<'_>,
        fleet: &mut Fleet,
        own: &mut Standing,
    ) -> Result<(), CallError> {
        let Ending { started, retry_after, .. } = *ending;
        let (ended, is_repeat) = (self.schedule.backend.now(), ending.troubled_at.is_some());
        let trouble = Trouble { started, ended, retry_after, is_repeat };
        // A run that timed out keeps its permit. So has any earlier one that is still there.
        let running = if ending.keeps_permit {
            fleet.started_after(ending.permit.run)
        } else {
            fleet.running()
        };
        let (in_fleet, in_tenant) =
            (running.values().sum(), running.get(&own.tag).copied().unwrap_or(0));
        let (tenant, was_held) = (own.tag, own.window.hold.is_some());
        let for_fleet =
            |it: &mut Window| it.note_tenants_trouble(trouble, in_fleet, tenant, was_held);
        self.change_windows(fleet, for_fleet, own, |it| it.note_trouble(trouble, in_tenant)).await
    }

    async fn change_windows(
        self,
        fleet: &mut Fleet,
        for_fleet: impl Fn(&mut Window),
        own: &mut Standing,
        for_tenant: impl Fn(&mut Window),
    ) -> Result<(), CallError> {
        let fleet = self.schedule.change_fleets_window(&mut fleet.window, for_fleet);
        futures::try_join!(fleet, self.schedule.change_tenants_window(own, for_tenant)).map(drop)
    }
}
