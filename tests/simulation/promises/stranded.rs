//! Never stranded: every unfinished event has a message on its way, a timer, or something ahead of it
//! whose end will move it. This is the one promise that is judged by what the tables hold.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use tidegate_core::State;
use tidegate_runtime::model::{Strategy, Ticket, Timestamp};
use tidegate_runtime::store::StoredEvent;

use super::allowances::RESCUE;
use super::{Control, Promises, Subject, short};
use crate::engine;

#[derive(Default)]
pub struct StoredWork {
    pub unfinished: Vec<Rc<StoredEvent>>,
    /// Each list, in order.
    pub conversations: BTreeMap<String, Vec<Ticket>>,
    pub in_line: BTreeSet<Ticket>,
    pub has_permits_taken: bool,
}

impl Promises {
    /// `named` are the tickets of the messages that are queued, and of the runs that a worker waits
    /// for. A message about a pool has none.
    pub fn none_is_stranded(
        &self,
        work: &StoredWork,
        named: &BTreeSet<Option<Ticket>>,
        now: Timestamp,
    ) {
        let unfinished = BTreeSet::from_iter(work.unfinished.iter().map(|it| it.ticket()));
        // An entry that has outlived its event wakes nobody, and whoever ends next passes over it.
        let lists = work.conversations.values();
        let behind_another = BTreeSet::from_iter(
            lists.flat_map(|list| list.iter().filter(|it| unfinished.contains(it)).skip(1)),
        );
        // One whose intake was cut short joins late, at its old place, and waits for the event that has
        // had the turn meanwhile. That one's end wakes whoever is first.
        let has_had_its_turn = |ticket: &Ticket| {
            work.unfinished
                .iter()
                .any(|it| it.ticket() == *ticket && it.life.state != State::Queued)
        };
        let was_overtaken = |ticket: Ticket| {
            let mut lists = work.conversations.values();
            self.tickets[&ticket].was_redriven
                && lists.any(|list| list[0] == ticket && list[1..].iter().any(has_had_its_turn))
        };
        for event in work.unfinished.iter().filter(|it| !self.is_beyond_the_sweeper(it)) {
            let ticket = event.ticket();
            let is_named = named.contains(&Some(ticket));
            let may_be_paused = || {
                let pauses = [None, Some(event.envelope.event.tenant.clone())].map(Control::Paused);
                pauses.iter().any(|pause| self.controls.possible(pause, now..=now).contains(&1))
            };
            let will_move = match event.life.state {
                State::Queued => {
                    let keeps_order = self.configured.strategy != Strategy::Concurrent;
                    is_named
                        || (keeps_order
                            && (behind_another.contains(&ticket) || was_overtaken(ticket)))
                }
                // Its own timer only ends it once it has expired, and is not enough.
                State::Ready(_) => {
                    is_named
                        && work.in_line.contains(&ticket)
                        && (work.has_permits_taken
                            || named.contains(&None)
                            || may_be_paused()
                            || self.is_for_a_connector(ticket))
                }
                _ => is_named,
            };
            promise!(
                self,
                will_move || self.excuses(RESCUE, Subject::Stack, now..=now),
                "Never stranded: nothing will move {} on from {:?}",
                short(ticket),
                event.life.state
            );
        }
    }

    pub fn step_lost(&mut self, ticket: Ticket) {
        self.life(ticket).has_lost_a_step = true;
    }

    /// The sweeper finds events by their slots, and this one has none. Either its message is a dead
    /// letter that a replay will move on, or it gave everything back and then lost its messages.
    pub fn is_beyond_the_sweeper(&self, event: &StoredEvent) -> bool {
        let (ticket, life) = (event.ticket(), &self.tickets[&event.ticket()]);
        let is_all_but_over = || {
            (life.was_redriven || life.has_lost_a_step)
                && event.life.outcome().is_some()
                && !engine::has_a_body(ticket)
        };
        self.keys_holding(ticket).is_empty()
            && ((life.was_redriven && !life.has_a_stored_end) || is_all_but_over())
    }

    pub(super) fn rescued(&self, ticket: Ticket, now: Timestamp) {
        promise!(
            self,
            self.excuses(RESCUE, Subject::Stack, Timestamp(0)..=now),
            "Never stranded: the sweeper rescued {}, with no fault to blame",
            short(ticket)
        );
    }
}
