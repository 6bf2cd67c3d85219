//! How hard the sweeper presses on one limit: harder while it finds room, and gently when it does not.

use std::time::Duration;

use crate::model::Timestamp;

const MOST_AT_ONCE: u32 = 32;
const SHORTEST_REST: Duration = Duration::from_millis(50);
const LONGEST_REST: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Pace {
    under_way: u32,
    /// Turns that have found room since the last that did not. Each allows one more at once.
    streak: u32,
    full_since: Option<Timestamp>,
    pub rests_until: Timestamp,
}

impl Pace {
    pub fn is_busy(&self) -> bool {
        self.under_way > self.streak.min(MOST_AT_ONCE - 1)
    }

    pub fn is_resting(&self, now: Timestamp) -> bool {
        now < self.rests_until
    }

    pub fn begin(&mut self) {
        self.under_way += 1;
    }

    /// A rest is a quarter of the wait so far, so a freed slot is idle for little of its time.
    pub fn end(&mut self, had_room: bool, now: Timestamp) {
        self.under_way -= 1;
        if had_room {
            (self.streak, self.full_since) = (self.streak + 1, None);
        } else {
            let waited = now.since(*self.full_since.get_or_insert(now));
            self.streak = 0;
            self.rests_until = now + (waited / 4).clamp(SHORTEST_REST, LONGEST_REST);
        }
    }
}
