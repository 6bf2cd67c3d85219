//! Tells the idle waits that are known faults from any other. It excuses none of them.

use std::collections::BTreeSet;
use std::time::Duration;

use tidegate::Tenant;
use tidegate::internal::ports::{Ticket, Timestamp};

use super::progress::LONGEST_IDLE;
use super::{Control, Promises};

/// Once so many events have failed, any failure can be taken for the app's trouble.
const FAILURES_OF_AN_OUTAGE: usize = 5;
/// One that has shrunk is forgotten once no run has ended for so long.
const WINDOW_LASTS: Duration = Duration::from_secs(20 * 60);
const LONG_PAUSE: Duration = Duration::from_secs(2 * 3600);
const SLOWEST_RESUME: Duration = Duration::from_secs(15 * 60);

/// What has happened that can bring one about.
#[derive(Default)]
pub(super) struct Omens {
    failed: BTreeSet<Ticket>,
    /// The last moment at which a window may have shrunk, or been renewed.
    window_changed_by: Option<Timestamp>,
    wake_lost_at: Option<Timestamp>,
}

impl Omens {
    pub fn failed(&mut self, ticket: Ticket, was_refused: bool, known_by: Timestamp) {
        self.failed.insert(ticket);
        if was_refused || self.failed.len() >= FAILURES_OF_AN_OUTAGE {
            self.window_changed_by = self.window_changed_by.max(Some(known_by));
        }
    }

    /// Any run's end renews a window that has shrunk.
    pub fn run_end_logged(&mut self, now: Timestamp) {
        if let Some(time) = self.window_changed_by.filter(|time| *time + WINDOW_LASTS > now) {
            self.window_changed_by = Some(time.max(now));
        }
    }
}

impl Promises {
    /// SQS has said that it showed a hidden message, and has not.
    pub fn wake_lost(&mut self, now: Timestamp) {
        self.omens.wake_lost_at = Some(now);
    }

    /// It ends the text of the violation, and is empty if the wait is none that is known.
    pub(super) fn known_stall(
        &self,
        tenant: &Tenant,
        idle: Duration,
        is_behind_a_permit: bool,
        now: Timestamp,
    ) -> &'static str {
        // A window is shut while trouble is fresh, and after that only by the permits that fill it.
        let lasts = if is_behind_a_permit { WINDOW_LASTS } else { Duration::ZERO };
        let was_paused = |whom| {
            let long_ago = Timestamp(0)..=now - LONG_PAUSE;
            self.controls.possible(&Control::Paused(whom), long_ago).contains(&1)
        };
        if self.omens.window_changed_by.is_some_and(|time| time + lasts > now - idle) {
            ", after trouble that is over or is another's"
        } else if self.omens.wake_lost_at.is_some_and(|time| time + LONGEST_IDLE > now) {
            ", while wakes go on being lost"
        } else if idle <= SLOWEST_RESUME && (was_paused(None) || was_paused(Some(tenant.clone()))) {
            ", after a pause that began hours ago"
        } else {
            ""
        }
    }
}
