//! The parked events that a sweep has in hand, a line for each tenant, and whose turn it is.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use super::pace::Pace;
use crate::model::{Envelope, Tenant, Timestamp};
use crate::store::Entry;

pub struct Parked {
    pub entry: Entry,
    pub envelope: Envelope<()>,
    line: usize,
    /// Counts all that were read.
    number: u64,
    /// Its line's, before this event's turn began.
    place: u64,
}

/// How a parked event's turn went.
#[derive(Clone, Copy)]
pub enum Fate {
    /// It is off the shelf.
    Gone,
    TenantIsFull,
    FleetIsFull,
    /// Its line waits for the next sweep.
    Stuck,
}

#[derive(Default)]
pub struct ParkedLines {
    lines: Vec<ParkedLine>,
    by_tenant: HashMap<Tenant, usize>,
    /// The lines in which something waits, by their places.
    order: BTreeSet<(u64, usize)>,
    turns: u64,
    fleet: Pace,
    read: u64,
}

#[derive(Default)]
struct ParkedLine {
    /// The lowest is served next.
    place: u64,
    waiting: BTreeMap<u64, Parked>,
    /// The conversation of each event that is having its turn.
    begun: HashMap<u64, Option<String>>,
    pace: Pace,
    is_set_aside: bool,
    /// The shelf may have more of its tenant's than are in hand.
    has_more: bool,
}

impl Parked {
    pub fn is_overdue(&self, timeout: Duration, now: Timestamp) -> bool {
        now.since(self.envelope.admitted_at) > timeout
    }

    /// A stop or a notice has slots of its own, and a dead letter needs none.
    fn needs_the_fleet(&self, timeout: Duration, now: Timestamp) -> bool {
        !self.envelope.event.is_outside_the_limits() && !self.is_overdue(timeout, now)
    }

    fn conversation(&self) -> Option<&str> {
        Some(self.envelope.event.conversation.as_ref()?.as_str())
    }
}

impl ParkedLines {
    /// For one tenant's oldest. A new line goes before all that have had a turn, at `random_place`
    /// among its like. The same tenants are read first each minute, and there may be room for only a few.
    pub fn add(&mut self, tenant: Tenant, entries: &[Entry], has_more: bool, random_place: u32) {
        let line = *self.by_tenant.entry(tenant).or_insert_with(|| {
            self.lines.push(ParkedLine { place: random_place.into(), ..ParkedLine::default() });
            self.lines.len() - 1
        });
        self.lines[line].has_more = has_more;
        for entry in entries {
            let Some(envelope) = entry.envelope().cloned() else { continue };
            self.read += 1;
            self.wait(Parked { entry: entry.clone(), envelope, line, number: self.read, place: 0 });
        }
    }

    /// The first event of the first line that may go now, which then goes to the back.
    pub fn begin_turn(&mut self, timeout: Duration, now: Timestamp) -> Option<Parked> {
        let may_go = |line: &ParkedLine| {
            line.first_that_may_go(now).is_some_and(|first| {
                !(self.fleet.is_resting(now) && first.needs_the_fleet(timeout, now))
            })
        };
        if self.fleet.is_busy() {
            return None;
        }
        let (place, index) = *self.order.iter().find(|(_, index)| may_go(&self.lines[*index]))?;
        let line = &mut self.lines[index];
        let (number, parked) = line.waiting.pop_first()?;
        line.begun.insert(number, parked.conversation().map(str::to_owned));
        line.pace.begin();
        self.fleet.begin();
        self.turns += 1;
        self.move_line(index, u64::from(u32::MAX) + self.turns);
        Some(Parked { place, ..parked })
    }

    /// True if its line is now used up, and its tenant's next events are to be read.
    pub fn end_turn(&mut self, parked: Parked, fate: Fate, now: Timestamp) -> bool {
        let index = parked.line;
        let line = &mut self.lines[index];
        line.begun.remove(&parked.number);
        line.pace.end(!matches!(fate, Fate::TenantIsFull), now);
        self.fleet.end(!matches!(fate, Fate::FleetIsFull), now);
        match fate {
            Fate::Gone => {
                return line.has_more
                    && !line.is_set_aside
                    && line.waiting.is_empty()
                    && line.begun.is_empty();
            }
            // It keeps its turn, or the room would go to whoever happened to ask as it came.
            Fate::FleetIsFull => {
                let place = parked.place.min(line.place);
                self.move_line(index, place);
                self.wait(parked);
            }
            Fate::TenantIsFull => self.wait(parked),
            Fate::Stuck => {
                line.is_set_aside = true;
                line.waiting.clear();
                self.order.remove(&(line.place, index));
            }
        }
        false
    }

    /// When the next rest ends. None if nothing is waiting for one.
    pub fn wake_at(&self, now: Timestamp) -> Option<Timestamp> {
        let lines = self.order.iter().map(|(_, index)| &self.lines[*index].pace);
        let paces = lines.chain(self.order.first().map(|_| &self.fleet));
        paces.filter(|it| it.is_resting(now)).map(|it| it.rests_until).min()
    }

    fn move_line(&mut self, index: usize, place: u64) {
        let line = &mut self.lines[index];
        self.order.remove(&(line.place, index));
        line.place = place;
        self.order.extend((!line.waiting.is_empty()).then_some((place, index)));
    }

    fn wait(&mut self, parked: Parked) {
        let line = &mut self.lines[parked.line];
        if !line.is_set_aside {
            self.order.insert((line.place, parked.line));
            line.waiting.insert(parked.number, parked);
        }
    }
}

impl ParkedLine {
    /// A conversation's events go one at a time, so that they are queued in order.
    fn first_that_may_go(&self, now: Timestamp) -> Option<&Parked> {
        let (_, first) = self.waiting.first_key_value()?;
        let mut begun = self.begun.values().flatten();
        let is_behind_another = begun.any(|it| Some(it.as_str()) == first.conversation());
        (!(self.pace.is_busy() || self.pace.is_resting(now) || is_behind_another)).then_some(first)
    }
}
