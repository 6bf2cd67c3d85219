//! How much an app in trouble is given to do. As in TCP, trouble shrinks a window and successes
//! grow it again. Each tenant has one, and so has the fleet; a healthy app's are empty.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Tag, Timestamp};

/// So many different events failing in a row are not the events' fault.
const FAILURES_OF_AN_OUTAGE: usize = 5;
/// After a cut, the window grows by one a round for this many, and then with every success.
const SLOW_ROUNDS: u32 = 3;
/// A tiny window would otherwise meet its limit again at every other run.
const SHORTEST_ROUND: u32 = 4;
/// Each success then triples the window in a round.
const QUICK_GROWTH: u32 = 2;
const FIRST_HOLD: Duration = Duration::from_secs(1);
const LONGEST_HOLD: Duration = Duration::from_secs(30);
/// If there is an event to probe with, it has come back by then.
const PROBED_WITHIN: Duration = Duration::from_secs(150);
/// Longer than any run, so that a window is forgotten only when nothing is using it.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(20 * 60);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Window {
    /// The most that may run. None is no limit.
    pub size: Option<u32>,
    /// There from when trouble leaves nothing running, until the next success.
    pub hold: Option<Hold>,
    cut_at: Timestamp,
    slow_rounds: u32,
    /// Those of this round.
    successes: u32,
    /// The different events that have failed since the last success.
    failed: Vec<Tag>,
    /// The fleet's only: the first tenant to meet trouble since the last success.
    suspect: Option<Tag>,
    succeeded_at: Timestamp,
    changed_at: Timestamp,
}

/// The wait between one probe and the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    /// When the first probe failed.
    pub since: Timestamp,
    pub until: Timestamp,
    probes: u32,
    /// Those of them that were untried events. Only they lengthen a hold on the untried.
    untried_probes: u32,
    /// The last probe had failed before, and so says nothing of events that have not been tried.
    pub spares_untried: bool,
    /// The fleet's only: it spares none of a tenant that is held, since one of those has just failed.
    pub bars_held_tenants: bool,
}

/// One run that met the app's trouble.
#[derive(Clone, Copy, Debug)]
pub struct Trouble {
    pub started: Timestamp,
    pub ended: Timestamp,
    pub retry_after: Option<Duration>,
    /// Its event had failed before.
    pub is_repeat: bool,
}

impl Hold {
    /// One answer's `Retry-After` must not stop everything for hours.
    pub const LONGEST_ASKED: Duration = Duration::from_secs(300);
}

impl Window {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Empty, if nothing has touched it for long.
    pub fn as_of(&self, now: Timestamp) -> Self {
        if now > self.changed_at + FORGOTTEN_AFTER { Self::default() } else { self.clone() }
    }

    pub fn hold_at(&self, now: Timestamp) -> Option<Hold> {
        self.hold.filter(|hold| now < hold.until)
    }

    /// For operators. None if it is not held, or if nothing has been left to probe with.
    pub fn held_for(&self, is_running: bool, now: Timestamp) -> Option<Duration> {
        let hold = self.hold.filter(|hold| is_running || now < hold.until + PROBED_WITHIN)?;
        Some(now.since(hold.since))
    }

    /// An empty window has had successes enough to open it.
    pub fn has_succeeded_since(&self, time: Timestamp) -> bool {
        self.is_empty() || self.succeeded_at > time
    }

    pub fn is_failing_throughout(&self) -> bool {
        self.failed.len() >= FAILURES_OF_AN_OUTAGE
    }

    pub fn note_success(&mut self, workers: u32, now: Timestamp) {
        let Some(mut size) = self.size else { return *self = Self::default() };
        (self.hold, self.suspect, self.succeeded_at, self.changed_at) = (None, None, now, now);
        self.failed.clear();
        self.successes += 1;
        if self.slow_rounds == 0 {
            size += QUICK_GROWTH;
        } else if self.successes >= size.max(SHORTEST_ROUND) {
            (size, self.successes, self.slow_rounds) = (size + 1, 0, self.slow_rounds - 1);
        }
        if size >= workers {
            *self = Self::default();
        } else {
            self.size = Some(size);
        }
    }

    /// For a failure that may be the event's own.
    pub fn note_failure(&mut self, event: Tag, now: Timestamp) {
        if !self.is_failing_throughout() && !self.failed.contains(&event) {
            self.failed.push(event);
            self.changed_at = now;
        }
    }

    pub fn note_trouble(&mut self, trouble: Trouble, still_running: u32) {
        // Runs that began before the last cut have had theirs. They only do not get replaced.
        let is_new_round = trouble.started >= self.cut_at;
        let bearable = if is_new_round { still_running * 9 / 10 } else { still_running };
        self.size = Some(bearable.min(self.size.unwrap_or(u32::MAX)).max(1));
        self.changed_at = trouble.ended;
        if is_new_round {
            (self.cut_at, self.slow_rounds, self.successes) = (trouble.ended, SLOW_ROUNDS, 0);
        }
        if still_running == 0 {
            self.slow_rounds = 0;
            self.hold_off(trouble, is_new_round);
        }
    }

    /// The fleet's window takes no notice of one tenant's trouble. Tenants that were already held
    /// do not shrink it either: they are only made to take turns at probing.
    pub fn note_tenants_trouble(
        &mut self,
        trouble: Trouble,
        still_running: u32,
        tenant: Tag,
        was_held: bool,
    ) {
        // While others' work goes on, a held tenant's probe must not pass for the first of two.
        if was_held && still_running > 0 {
            return;
        }
        let is_alone = *self.suspect.get_or_insert(tenant) == tenant && self.hold.is_none();
        self.changed_at = trouble.ended;
        match (is_alone, was_held) {
            (false, false) => {
                self.note_trouble(trouble, still_running);
                // A few broken tenants look the same. A real limit shows itself again on growing.
                if self.succeeded_at == Timestamp::default() {
                    self.slow_rounds = 0;
                }
            }
            (false, true) => {
                self.hold_off(Trouble { is_repeat: true, retry_after: None, ..trouble }, true);
                self.hold.iter_mut().for_each(|hold| hold.bars_held_tenants = !trouble.is_repeat);
            }
            (true, _) => {}
        }
    }

    fn hold_off(&mut self, trouble: Trouble, is_new_probe: bool) {
        let Trouble { started, ended: now, retry_after, is_repeat } = trouble;
        // A hold that ran out of events to probe with is over, though nothing has succeeded.
        let last = self.hold.filter(|hold| started < hold.until + PROBED_WITHIN);
        let since = last.map_or(now, |hold| hold.since);
        let (mut probes, mut untried_probes) =
            last.map_or((0, 0), |it| (it.probes, it.untried_probes));
        if is_new_probe || last.is_none() {
            probes += 1;
            untried_probes += u32::from(!is_repeat);
        }
        let doublings = if is_repeat { probes } else { untried_probes }.saturating_sub(1);
        let backoff = FIRST_HOLD.saturating_mul(2u32.saturating_pow(doublings)).min(LONGEST_HOLD);
        let wait = retry_after.unwrap_or_default().min(Hold::LONGEST_ASKED).max(backoff);
        let spares_untried = is_repeat && retry_after.is_none();
        self.hold = Some(Hold {
            since,
            until: now + wait,
            probes,
            untried_probes,
            spares_untried,
            bars_held_tenants: false,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trouble(second: u64) -> Trouble {
        let (started, ended) = (Timestamp(second * 1000), Timestamp(second * 1000 + 10));
        Trouble { started, ended, retry_after: None, is_repeat: false }
    }

    fn sizes_after_successes(window: &mut Window, count: usize) -> Vec<Option<u32>> {
        let succeed = |_| {
            window.note_success(50, Timestamp(0));
            window.size
        };
        (0..count).map(succeed).collect()
    }

    #[test]
    fn a_round_is_cut_by_a_tenth_once_and_then_grows_by_one() {
        let mut window = Window::default();
        window.note_trouble(trouble(1), 20);
        window.note_trouble(trouble(1), 19);
        assert_eq!((window.size, window.hold), (Some(18), None));
        assert_eq!(sizes_after_successes(&mut window, 18)[16..], [Some(18), Some(19)]);
    }

    #[test]
    fn probes_back_off_to_half_a_minute_and_recovery_is_quick() {
        let mut window = Window::default();
        let waits = Vec::from_iter((1..=7).map(|probe| {
            window.note_trouble(trouble(probe * 100), 0);
            window.hold.unwrap().until.since(trouble(probe * 100).ended).as_secs()
        }));
        assert_eq!(waits, [1, 2, 4, 8, 16, 30, 30]);
        let sizes = sizes_after_successes(&mut window, 25);
        assert_eq!((sizes[0], sizes[23], window.is_empty()), (Some(3), Some(49), true));
    }

    #[test]
    fn trouble_long_after_the_last_probe_begins_a_new_hold() {
        let mut window = Window::default();
        window.note_trouble(trouble(0), 0);
        assert_eq!(window.held_for(false, trouble(600).ended), None);
        window.note_trouble(trouble(600), 0);
        assert_eq!(window.held_for(false, trouble(601).ended), Some(Duration::from_secs(1)));
    }

    #[test]
    fn retry_after_is_heeded_for_up_to_five_minutes_and_spares_nothing() {
        for (asked, held) in [(90, 90), (9000, 300)] {
            let (mut window, retry_after) = (Window::default(), Some(Duration::from_secs(asked)));
            window.note_trouble(Trouble { retry_after, is_repeat: true, ..trouble(0) }, 0);
            let hold = window.hold.unwrap();
            assert_eq!((hold.until.seconds(), hold.spares_untried), (held, false));
        }
    }

    #[test]
    fn only_five_different_events_with_no_success_between_are_an_outage() {
        let is_outage = |events: &str| {
            let mut window = Window::default();
            for event in events.split(' ') {
                match event {
                    "ok" => window.note_success(50, Timestamp(0)),
                    _ => window.note_failure(Tag::of(event), Timestamp(0)),
                }
            }
            window.is_failing_throughout()
        };
        assert_eq!(
            ["a b c d e", "a a a a a b", "a b ok c d e"].map(is_outage),
            [true, false, false]
        );
    }

    #[test]
    fn a_held_tenants_probe_is_not_the_first_of_two_on_a_working_fleet() {
        let mut fleet = Window::default();
        fleet.note_tenants_trouble(trouble(1), 10, Tag::of("held"), true);
        fleet.note_tenants_trouble(trouble(2), 10, Tag::of("other"), false);
        assert_eq!(fleet.size, None);
    }

    #[test]
    fn the_fleets_shrinks_only_for_a_second_tenant_that_was_not_held() {
        let size = |second: &str, was_held| {
            let mut fleet = Window::default();
            fleet.note_tenants_trouble(trouble(1), 10, Tag::of("first"), false);
            fleet.note_tenants_trouble(trouble(2), 10, Tag::of(second), was_held);
            fleet.size
        };
        assert_eq!(
            [size("first", false), size("other", true), size("other", false)],
            [None, None, Some(9)]
        );
    }
}
