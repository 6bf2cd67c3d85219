//! What becomes of a run that leaves its event unfinished: when it comes back, and whether it has
//! spent an attempt.

use std::time::Duration;

use super::Next;
use super::job::{Job, Step};
use crate::handler::{Failure, RetryPolicy};
use crate::model::{CLOCK_SKEW, DeathReason, Delay, Hold, Timestamp};
use crate::scheduler::{Verdict, return_time};
use crate::store::{Lease, Setback};
use crate::telemetry;

/// An event that has met trouble so often while others succeeded is taken to be its cause.
const STRIKES: u32 = 3;
/// SQS counts in whole seconds.
const A_MOMENT: Duration = Duration::from_secs(1);

impl Job<'_> {
    pub async fn retry_or_dead_letter(
        &self,
        mut lease: Lease,
        failure: &Failure,
        verdict: Verdict,
    ) -> Step {
        if self.note_setback(&mut lease, verdict) {
            return self
                .wait_out_trouble(lease, failure.to_string(), failure.asked_wait(), verdict)
                .await;
        }
        let runs = lease.attempt;
        lease.last_error = Some(failure.to_string());
        if failure.retry_policy == RetryPolicy::Never {
            return self.dead_letter(lease, DeathReason::PermanentFailure, runs).await;
        }
        if runs >= self.worker.settings.max_attempts {
            return self.dead_letter(lease, DeathReason::AttemptsSpent, runs).await;
        }
        let delay = failure.asked_wait().unwrap_or_else(|| self.worker.delay_after_failure(runs));
        self.return_after(delay, lease, runs).await
    }

    /// The work may still be going on, so the lease and the slots stay as after a crash.
    pub async fn outwait(
        &self,
        mut lease: Lease,
        over_within: Option<Duration>,
        verdict: Verdict,
    ) -> Next {
        let is_excused = self.note_setback(&mut lease, verdict);
        let runs = lease.attempt - u32::from(is_excused);
        let until = over_within.map_or(self.deadline, |it| self.deadline.min(self.now() + it));
        self.suspend(lease, runs, until).await;
        let lapses = until + CLOCK_SKEW;
        if self.is_local() { Next::Abandon(lapses) } else { Next::ReturnAt(lapses) }
    }

    /// True if the event is not to blame. Any failure is noted, since it then makes a poor probe.
    pub fn note_setback(&self, lease: &mut Lease, verdict: Verdict) -> bool {
        let is_strike = verdict.is_apps_trouble && verdict.others_succeeded;
        let strikes = lease.setback.map_or(0, |it| it.strikes) + u32::from(is_strike);
        if verdict.is_judged {
            lease.setback = Some(Setback { at: self.now(), strikes });
        }
        verdict.is_apps_trouble && !(is_strike && strikes >= STRIKES)
    }

    /// The attempt is given back. A hold paces the tries, or if there is none, the usual back-off.
    pub async fn wait_out_trouble(
        &self,
        lease: Lease,
        why: String,
        asked: Option<Duration>,
        verdict: Verdict,
    ) -> Step {
        let (now, strikes) = (self.now(), lease.setback.map_or(0, |it| it.strikes));
        let held = verdict.hold_ends.map(|end| end.since(now));
        // The app may be back sooner than it says, so a wait that outlasts the ticket is cut short.
        let fits = |wait| now + wait <= self.latest_start();
        let asked = asked.map(|wait| if fits(wait) { wait } else { wait.min(Hold::LONGEST_ASKED) });
        let wait = held.max(asked).unwrap_or_else(|| self.worker.delay_after_failure(strikes + 1));
        let spaced = return_time(wait, self.message.receives, self.latest_start(), now).since(now);
        let next = self.put_off(lease, why, wait.max(spaced)).await?;
        if let Next::ReturnAt(due) = next {
            self.tell_of_wait(Delay::AppInTrouble, due).await;
        }
        Ok(next)
    }

    /// The handler did not run, so the attempt that the claim counted is given back.
    pub async fn postpone(&self, lease: Lease, why: String) -> Step {
        self.put_off(lease, why, self.worker.delay_after_outage(self.message.receives)).await
    }

    /// The record has changed since it showed that this message would not run.
    pub async fn ask_again(&self, lease: Lease) -> Step {
        let runs = lease.attempt - 1;
        self.return_after(A_MOMENT, lease, runs).await
    }

    async fn put_off(&self, mut lease: Lease, why: String, delay: Duration) -> Step {
        telemetry::postponed(self.envelope, &why);
        lease.last_error = Some(why);
        let runs = lease.attempt - 1;
        self.return_after(delay, lease, runs).await
    }

    async fn return_after(&self, delay: Duration, lease: Lease, runs: u32) -> Step {
        let due = self.now() + delay;
        if due > self.latest_start() {
            return self.dead_letter(lease, DeathReason::Expired, runs).await;
        }
        self.suspend(lease, runs, Timestamp(0)).await;
        Ok(Next::ReturnAt(due))
    }

    /// If this is not written, the next receipt waits the lease out, as after a crash.
    async fn suspend(&self, lease: Lease, runs: u32, lease_until: Timestamp) {
        let suspended =
            self.worker.ledger.suspend(lease, runs, lease_until, self.record_deadline());
        if let Err(cause) = suspended.await {
            telemetry::call_failed("end the lease", self.envelope, &cause);
        }
    }
}
