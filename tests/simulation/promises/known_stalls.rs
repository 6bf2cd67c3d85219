//! Tells the idle waits that are known faults from any other. It excuses none of them.

use std::collections::BTreeMap;
use std::time::Duration;

use tidegate::Tenant;
use tidegate_runtime::model::{Ticket, Timestamp};
use tidegate_runtime::ports::Queue;

use super::progress::LONGEST_IDLE;
use super::{Control, Promises, Queued, Subject};

/// Once so many events have failed in a row, any failure can be taken for the app's trouble.
const FAILURES_OF_AN_OUTAGE: usize = 5;
/// A window that has shrunk is forgotten once no run has ended in it for so long.
const WINDOW_LASTS: Duration = Duration::from_secs(20 * 60);
/// However far it was cut, a window lets one run go on for every so many successes since.
const SUCCESSES_FOR_A_PLACE: usize = 3;
const LONG_PAUSE: Duration = Duration::from_secs(2 * 3600);
const SLOWEST_RESUME: Duration = Duration::from_secs(15 * 60);

/// What has happened that can bring about a known stall.
#[derive(Default)]
pub(super) struct Omens {
    /// Each pool has one for the fleet, and one for each tenant.
    windows: BTreeMap<(Queue, Option<Tenant>), Window>,
    wake_lost_at: BTreeMap<Queue, Timestamp>,
}

/// What can be told from outside of one of the scheduler's windows.
#[derive(Default)]
struct Window {
    /// The events that have failed since the last success, and by when the gate knew of each.
    failed: BTreeMap<Ticket, Timestamp>,
    /// The last moment at which it may have shrunk.
    cut_by: Option<Timestamp>,
    /// The same, or when a run's end last kept it from being forgotten.
    changed_by: Option<Timestamp>,
    successes_since_cut: usize,
}

impl Window {
    fn may_hold_back(&self, permits_taken: usize, since: Timestamp) -> bool {
        // It is shut while trouble is fresh, and after that only by the permits that fill it.
        let is_full = permits_taken >= (self.successes_since_cut / SUCCESSES_FOR_A_PLACE).max(1);
        self.cut_by.is_some_and(|time| time > since)
            || (is_full && self.changed_by.is_some_and(|time| time + WINDOW_LASTS > since))
    }
}

fn windows_of(queued: &Queued) -> [(Queue, Option<Tenant>); 2] {
    [None, Some(queued.envelope.event.tenant.clone())].map(|whose| (queued.queue, whose))
}

impl Promises {
    pub(super) fn windows_see_failure(&mut self, of: Ticket, is_refusal: bool, by: Timestamp) {
        for key in windows_of(&self.queued[&of]) {
            let window = self.omens.windows.entry(key).or_default();
            window.failed.insert(of, by);
            if is_refusal || window.failed.len() >= FAILURES_OF_AN_OUTAGE {
                window.cut_by = window.cut_by.max(Some(by));
                window.changed_by = window.changed_by.max(Some(by));
                window.successes_since_cut = 0;
            }
        }
    }

    pub(super) fn windows_see_end(&mut self, of: Ticket, is_success: bool, now: Timestamp) {
        let queued = &self.queued[&of];
        // A fault can keep a success from the windows, and a stop runs outside them.
        let event = &queued.envelope.event;
        let is_counted =
            is_success && !event.is_stop() && !self.was_touched(&Subject::Event(event.id.clone()));
        for key in windows_of(queued) {
            let window = self.omens.windows.entry(key).or_default();
            if window.changed_by.is_some_and(|time| time + WINDOW_LASTS > now) {
                window.changed_by = window.changed_by.max(Some(now));
            }
            if is_counted {
                window.failed.retain(|_, known_by| *known_by >= now);
                window.successes_since_cut += usize::from(window.cut_by < Some(now));
            }
        }
    }

    /// SQS has said that it showed a hidden message, and has not.
    pub fn wake_lost(&mut self, pool: Queue, now: Timestamp) {
        self.omens.wake_lost_at.insert(pool, now);
    }

    /// The words that end the violation's text. There are none for a stall that is not known.
    pub(super) fn known_stall(
        &self,
        queued: &Queued,
        idle: Duration,
        permits_taken: usize,
        now: Timestamp,
    ) -> &'static str {
        let mut windows = windows_of(queued).into_iter().flat_map(|it| self.omens.windows.get(&it));
        let wake_lost_at = self.omens.wake_lost_at.get(&queued.queue);
        let sat_through_a_long_pause = |whom| {
            let paused = Control::Paused(whom);
            [Timestamp(0)..=now - LONG_PAUSE, queued.envelope.admitted_at..=now]
                .into_iter()
                .all(|span| self.controls.possible(&paused, span).contains(&1))
        };
        let mut pauses = [None, Some(queued.envelope.event.tenant.clone())].into_iter();
        if windows.any(|window| window.may_hold_back(permits_taken, now - idle)) {
            ", after trouble that is over or is another's"
        } else if wake_lost_at.is_some_and(|time| *time + LONGEST_IDLE > now) {
            ", while wakes go on being lost"
        } else if idle <= SLOWEST_RESUME && pauses.any(sat_through_a_long_pause) {
            ", after a pause that began hours ago"
        } else {
            ""
        }
    }
}
