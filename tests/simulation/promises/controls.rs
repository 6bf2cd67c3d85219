//! What the operator has set, and when. A function must go by a change within five seconds.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use tidegate::Tenant;
use tidegate_runtime::model::Timestamp;

use super::allowances::{SLOW_INVOCATION, STALE_OVERRIDES};
use super::{Caller, Promises, Subject};

const ARRIVES_WITHIN: Duration = Duration::from_secs(5);
/// No fault excuses going by overrides that are older than this.
const STALEST: Duration = Duration::from_secs(60);

/// A switch is 0 or 1, and is 0 until it is set. A limit of none is `usize::MAX`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Control {
    Limit,
    Workers,
    /// For these two, a tenant's own stands in place of the one for all.
    Ceiling(Option<Tenant>),
    RunningCap(Option<Tenant>),
    Closed,
    Trial,
    Blocked(Tenant),
    Paused(Option<Tenant>),
}

struct Setting {
    value: usize,
    from: Timestamp,
    /// When the next value is sure to have reached every function.
    until: Option<Timestamp>,
}

#[derive(Default)]
pub(super) struct Controls(BTreeMap<Control, Vec<Setting>>);

/// Whether a control had a value that accounts for what a function did.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Heeded {
    Yes,
    /// Only if the function went by overrides that no fault excuses.
    LongAgo,
    No,
}

impl Heeded {
    pub fn is_so(self) -> bool {
        self == Self::Yes
    }
}

/// It ends the text of a violation.
impl fmt::Display for Heeded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::LongAgo {
            ", by overrides that are over a minute old"
        } else {
            ""
        })
    }
}

impl Controls {
    /// The values that it may have had at some time in `span`.
    pub fn possible(&self, control: &Control, span: RangeInclusive<Timestamp>) -> Vec<usize> {
        let Some(settings) = self.0.get(control) else { return vec![0] };
        let is_possible = |setting: &&Setting| {
            setting.from <= *span.end() && setting.until.is_none_or(|time| time >= *span.start())
        };
        settings.iter().filter(is_possible).map(|setting| setting.value).collect()
    }

    /// Whether a switch may have been on in the table itself, as against in some instance's memory.
    pub fn may_be_stored(&self, switch: &Control, span: RangeInclusive<Timestamp>) -> bool {
        let was_on = |it: &Setting| {
            it.value == 1
                && it.from <= *span.end()
                && it.until.is_none_or(|time| time >= *span.start() + ARRIVES_WITHIN)
        };
        self.0.get(switch).is_some_and(|settings| settings.iter().any(was_on))
    }

    /// The tenant's own control if it has one, and otherwise the one for all.
    pub fn governing(&self, control: fn(Option<Tenant>) -> Control, tenant: &Tenant) -> Control {
        let own = control(Some(tenant.clone()));
        if self.0.contains_key(&own) { own } else { control(None) }
    }
}

impl Promises {
    /// For the value that a stack starts with.
    pub fn preset(&mut self, control: Control, value: usize) {
        self.controls.0.insert(control, vec![Setting { value, from: Timestamp(0), until: None }]);
    }

    /// From now on, functions may go by either the new value or the old.
    pub fn change_began(&mut self, control: Control, value: usize, now: Timestamp) {
        let off = || vec![Setting { value: 0, from: Timestamp(0), until: None }];
        self.controls.0.entry(control).or_insert_with(off).push(Setting {
            value,
            from: now,
            until: None,
        });
    }

    /// The last change is stored, and no earlier write can undo it.
    pub fn change_was_made(&mut self, control: &Control, now: Timestamp) {
        let (_, earlier) = self.controls.0.get_mut(control).unwrap().split_last_mut().unwrap();
        for setting in earlier {
            setting.until.get_or_insert(now + ARRIVES_WITHIN);
        }
    }

    /// For what `caller` decided at the start of `span`, and brought about by its end.
    pub(super) fn heeds(
        &self,
        control: &Control,
        caller: Caller,
        span: RangeInclusive<Timestamp>,
        accounts_for_it: impl Fn(usize) -> bool,
    ) -> Heeded {
        let (decided, now) = span.into_inner();
        let since =
            |time| self.controls.possible(control, time..=now).into_iter().any(&accounts_for_it);
        if since(decided)
            || (since(caller.began) && self.excuses_caller(SLOW_INVOCATION, caller, decided))
        {
            return Heeded::Yes;
        }
        let is_stale = || {
            self.excuses(
                STALE_OVERRIDES,
                Subject::Instance(caller.instance),
                caller.began..=decided,
            )
        };
        match since(Timestamp(0)) && is_stale() {
            true if since(caller.began - STALEST) => Heeded::Yes,
            true => Heeded::LongAgo,
            false => Heeded::No,
        }
    }

    pub(super) fn heeds_switch(
        &self,
        control: &Control,
        is_on: bool,
        caller: Caller,
        at: Timestamp,
    ) -> Heeded {
        self.heeds(control, caller, at..=at, |value| value == usize::from(is_on))
    }
}
