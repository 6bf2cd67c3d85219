//! How much an app in trouble is given to do. Each target has a brake, and so has each tenant.
//!
//! A brake's limit grows with time, and never waits for a run to finish. So a few long runs cannot
//! keep it on after the trouble is over. A healthy app's brake is empty.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Permit, Tag, Timestamp};

/// With trouble from so many since the last success, there is an outage.
const AN_OUTAGE: usize = 3;
/// So many are no longer a few bad ones, so any further trouble applies the brake.
const NOT_A_FEW: usize = 8;
const SHORTEST_GAP: Duration = Duration::from_secs(1);
const LONGEST_GAP: Duration = Duration::from_secs(15);
/// The gap doubles if the brake is applied again within this time.
const SOON: Duration = Duration::from_secs(60);
const SHORTEST_STEP: Duration = Duration::from_secs(1);
const LONGEST_STEP: Duration = Duration::from_secs(10);
/// From a run's end to the brake's learning of it. Without this, each step would come just too soon.
const TIME_TO_HEAR: Duration = Duration::from_millis(500);
/// After so many doublings the limit is past any pool's size.
const DOUBLINGS: u32 = 13;
const FORGOTTEN_AFTER: Duration = Duration::from_secs(3600);
/// While any event is left to try, it meets the trouble again within this time.
const TRIED_WITHIN: Duration = Duration::from_secs(330);
/// A run that has had its permit for so long was not refused.
const TAKEN_AFTER: Duration = Duration::from_secs(30);

/// What one run showed of the app.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sign {
    Success { started: Timestamp },
    Trouble { started: Timestamp, ended: Timestamp, is_refusal: bool },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Brake {
    /// Who has had trouble since the last success: events for a tenant's brake, and tenants for a target's.
    troubled: Vec<Tag>,
    /// When the first and the latest of that trouble came.
    since: Timestamp,
    latest: Timestamp,
    is_refusing: bool,
    applied: Option<Applied>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Applied {
    at: Timestamp,
    /// The runs that were still going, which the app may be able to bear.
    carrying: u32,
    /// For so long, no more than those may run.
    gap_ms: u64,
    /// After the gap, the room beyond those doubles each time that this passes.
    step_ms: u64,
}

impl Applied {
    fn gap(self) -> Duration {
        Duration::from_millis(self.gap_ms)
    }

    /// The whole steps since the gap ended. None until it has.
    fn steps(self, now: Timestamp) -> Option<u32> {
        let elapsed = now.0.checked_sub((self.at + self.gap()).0)?;
        Some((elapsed / self.step_ms).min(DOUBLINGS.into()) as u32)
    }
}

impl Brake {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Empty, once it has nothing more to say.
    #[must_use]
    pub fn as_of(self, now: Timestamp) -> Self {
        let is_off = self.limit(now).is_none() && self.applied.is_none_or(|it| now > it.at + SOON);
        let is_over = (self.troubled.is_empty() && is_off) || now > self.latest + FORGOTTEN_AFTER;
        if is_over { Self::default() } else { self }
    }

    pub fn has_trouble(&self) -> bool {
        !self.troubled.is_empty()
    }

    pub fn is_outage(&self) -> bool {
        self.troubled.len() >= AN_OUTAGE
    }

    /// Whether its latest trouble was a refusal, and nothing has succeeded since.
    pub fn is_refusing(&self) -> bool {
        self.has_trouble() && self.is_refusing
    }

    /// The most that may run. None is no limit.
    pub fn limit(&self, now: Timestamp) -> Option<u32> {
        let applied = self.applied?;
        match applied.steps(now) {
            None => Some(applied.carrying),
            Some(DOUBLINGS) => None,
            Some(steps) => Some(applied.carrying + (1 << steps)),
        }
    }

    /// When the limit will first be more than `running`, if it is not now.
    pub fn room_at(&self, running: u32, now: Timestamp) -> Option<Timestamp> {
        let applied =
            self.applied.filter(|_| self.limit(now).is_some_and(|limit| running >= limit))?;
        let steps = (running + 1 - applied.carrying).next_power_of_two().ilog2();
        Some(applied.at + applied.gap() + Duration::from_millis(applied.step_ms) * steps)
    }

    /// For operators: how long an outage has lasted, or how long the app has refused whatever it was
    /// sent. One event is enough for that. `permits` are those of the runs under this brake.
    pub fn held_for(
        &self,
        mut permits: impl Iterator<Item = Permit>,
        now: Timestamp,
    ) -> Option<Duration> {
        let length = self.trouble_for(now)?;
        // After a restart the next success may be 40 minutes away, and the app is well long before it.
        let has_taken_one = permits.any(|it| {
            u64::from(it.granted_second) >= self.latest.seconds()
                && now > it.granted_at() + TAKEN_AFTER
        });
        let is_held = if self.is_refusing { !has_taken_one } else { self.is_outage() };
        is_held.then_some(length)
    }

    fn trouble_for(&self, now: Timestamp) -> Option<Duration> {
        (self.has_trouble() && now < self.latest + TRIED_WITHIN).then(|| now.since(self.since))
    }

    /// Takes note of a run of `who`'s, beside which `still_running` others are going on.
    pub fn note(&mut self, sign: Sign, who: Tag, still_running: u32, now: Timestamp) {
        match sign {
            Sign::Success { started } if self.began_before_it_was_applied(started) => {}
            Sign::Success { .. } => {
                self.troubled.clear();
                self.applied.iter_mut().for_each(|it| it.step_ms = crate::millis(SHORTEST_STEP));
            }
            Sign::Trouble { started, ended, is_refusal } => {
                let is_new = self.remember(who, is_refusal, now);
                if self.began_before_it_was_applied(started) {
                    self.applied
                        .iter_mut()
                        .for_each(|it| it.carrying = it.carrying.min(still_running));
                } else if self.is_outage() && (is_new || self.troubled.len() >= NOT_A_FEW) {
                    self.apply(still_running, ended.since(started), now);
                }
            }
        }
        *self = std::mem::take(self).as_of(now);
    }

    fn began_before_it_was_applied(&self, started: Timestamp) -> bool {
        self.applied.is_some_and(|applied| started < applied.at)
    }

    /// True if this is the first trouble of `who`'s.
    fn remember(&mut self, who: Tag, is_refusal: bool, now: Timestamp) -> bool {
        if self.trouble_for(now).is_none() {
            self.since = now;
        }
        (self.latest, self.is_refusing) = (now, is_refusal);
        let is_new = !self.troubled.contains(&who);
        if is_new && self.troubled.len() < NOT_A_FEW {
            self.troubled.push(who);
        }
        is_new
    }

    /// An app that takes long to fail is given longer to show it, before it is sent twice as much.
    fn apply(&mut self, carrying: u32, run_lasted: Duration, now: Timestamp) {
        let recent = self.applied.filter(|last| now <= last.at + SOON);
        let gap = recent.map_or(SHORTEST_GAP, |last| (last.gap() * 2).min(LONGEST_GAP));
        let step = (run_lasted + TIME_TO_HEAR).clamp(SHORTEST_STEP, LONGEST_STEP);
        let [gap_ms, step_ms] = [gap, step].map(crate::millis);
        self.applied = Some(Applied { at: now, carrying, gap_ms, step_ms });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: u64) -> Timestamp {
        Timestamp(1_000_000 + second * 1000)
    }

    fn refuse(brake: &mut Brake, who: u8, second: u64, still_running: u32) {
        let sign = Sign::Trouble { started: at(second), ended: at(second), is_refusal: true };
        brake.note(sign, Tag::from_bits(who.into()), still_running, at(second));
    }

    fn in_an_outage(still_running: u32) -> Brake {
        let mut brake = Brake::default();
        (0..3).for_each(|who| refuse(&mut brake, who, 0, still_running));
        brake
    }

    #[test]
    fn two_that_fail_again_and_again_apply_nothing() {
        let mut brake = Brake::default();
        (0..20).for_each(|second| refuse(&mut brake, second as u8 % 2, second, 0));
        assert_eq!((brake.is_outage(), brake.limit(at(19))), (false, None));
    }

    #[test]
    fn the_limit_grows_with_time_though_no_run_ends() {
        let brake = in_an_outage(8);
        let limits = [0, 1, 2, 3, 4, 14].map(|second| brake.limit(at(second)));
        assert_eq!(limits, [Some(8), Some(9), Some(10), Some(12), Some(16), None]);
        let room = [7, 8, 9, 10, 12].map(|running| brake.room_at(running, at(0)));
        assert_eq!(room, [None, Some(at(1)), Some(at(2)), Some(at(3)), Some(at(4))]);
    }

    #[test]
    fn the_same_few_do_not_apply_it_again_and_each_newcomer_doubles_the_gap() {
        let mut brake = in_an_outage(0);
        refuse(&mut brake, 0, 5, 0);
        assert_eq!(brake.limit(at(5)), Some(16));
        let gaps = [3, 4, 5, 6, 7, 0].map(|who| {
            let second = brake.applied.unwrap().at.since(at(0)).as_secs() + 20;
            refuse(&mut brake, who, second, 0);
            brake.room_at(0, at(second)).unwrap().since(at(second)).as_secs()
        });
        assert_eq!(gaps, [2, 4, 8, 15, 15, 15]);
    }

    #[test]
    fn a_run_that_began_earlier_only_lowers_what_is_carried_and_its_success_does_not_count() {
        let (mut brake, started) = (in_an_outage(8), at(0) - SOON);
        brake.note(
            Sign::Trouble { started, ended: at(0), is_refusal: false },
            Tag::of("new"),
            5,
            at(0),
        );
        brake.note(Sign::Success { started }, Tag::of("other"), 4, at(0));
        assert_eq!((brake.limit(at(1)), brake.is_outage()), (Some(6), true));
        brake.note(Sign::Success { started: at(1) }, Tag::of("other"), 4, at(2));
        assert!(!brake.is_outage() && brake.as_of(at(61)).is_empty());
    }

    #[test]
    fn an_hour_with_no_trouble_clears_it() {
        let is_kept = |second| in_an_outage(0).as_of(at(second)).is_outage();
        assert_eq!([is_kept(3600), is_kept(3601)], [true, false]);
    }
}
