//! What a conversation runs next. Each strategy is a function of the conversation's unfinished
//! events, in the order in which they were taken in.

use std::ops::Range;
use std::time::Duration;

use crate::{CLOCK_SKEW, Life, Outcome, PlatformTime, State, Strategy, Ticket, Timestamp};

pub const MAX_BURST_MESSAGES: usize = 20;
/// The most that a burst's bodies may add up to.
pub const MAX_BURST_BYTES: usize = 256 << 10;
/// Someone who never stops typing is answered after so many quiet intervals.
const MAX_QUIET_INTERVALS: u32 = 10;
/// SQS delays a message by whole seconds, so a timer can come this much late.
const TIMER_SLACK: Duration = Duration::from_secs(1);

/// One of a conversation's events.
#[derive(Clone, Debug)]
pub struct Entry<'a> {
    pub ticket: Ticket,
    pub life: &'a Life,
    pub admitted_at: Timestamp,
    pub joined_at: Timestamp,
    pub latest_start: Timestamp,
    /// The same for a message and its twin.
    pub message_id: &'a str,
    /// When a person wrote it, or opened the session. Twins have the same time.
    pub written_at: Option<PlatformTime>,
    /// Whoever caused it, if the platform says.
    pub person: Option<&'a str>,
    /// It is a person's new message, and no replay. Strategies apply only to those, and to revisions.
    pub is_skippable: bool,
    pub is_mention: bool,
    /// It says only that its subject has changed, as a push to a pull request does.
    pub is_a_revision: bool,
    /// There is a newer revision. Whoever made that, a run for this one would work on what is gone.
    pub is_outdated: bool,
    /// It has been stopped or deleted.
    pub is_withdrawn: bool,
    /// A run that succeeded has seen its twin.
    pub is_answered: bool,
    pub body_bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The end of another of the conversation's events will move it on.
    Wait,
    WaitForQuiet(Timestamp),
    Go,
    Skip(Outcome),
}

pub struct Conversation<'a> {
    pub strategy: Strategy,
    pub quiet: Duration,
    /// At least as many of the first as [`entries_needed`] says, and the one that is asked about.
    pub entries: Vec<Entry<'a>>,
}

/// How many of a conversation's first events a strategy looks at.
pub fn entries_needed(strategy: Strategy) -> usize {
    match strategy {
        Strategy::Serial | Strategy::Concurrent | Strategy::Drop => 4,
        // A full burst, its twins, and a few events that are no messages.
        Strategy::Queue | Strategy::Debounce | Strategy::Burst => 2 * MAX_BURST_MESSAGES + 8,
    }
}

impl Entry<'_> {
    fn is_wanted(&self) -> bool {
        !self.is_withdrawn && !self.life.is_over()
    }

    /// A message that has run once has begun its answer, so no strategy skips it then.
    fn is_open_to_strategies(&self) -> bool {
        self.is_skippable && self.life.tries.runs == 0
    }

    fn is_a_revision_yet_to_run(&self) -> bool {
        self.is_a_revision && self.life.tries.runs == 0
    }

    /// A mention gives way only to another, since many bots answer nothing else.
    fn supersedes(&self, older: &Self) -> bool {
        self.is_wanted()
            && self.is_skippable
            && self.has_the_author_of(older)
            && self.written_at > older.written_at
            && (self.is_mention || !older.is_mention)
    }

    fn has_the_author_of(&self, other: &Self) -> bool {
        self.person.is_some() && self.person == other.person
    }

    /// Whether it is someone else's message, which parts what was said before it from what came after.
    fn interrupts(&self, speaker: &Self) -> bool {
        self.is_wanted() && self.written_at.is_some() && !self.has_the_author_of(speaker)
    }

    /// The clocks may differ, so the one that was admitted first can bear the later time.
    fn was_in_the_way_of(&self, later: &Self) -> bool {
        self.is_wanted()
            && self.written_at.is_some_and(|time| Some(time) != later.written_at)
            && self.admitted_at <= later.admitted_at + CLOCK_SKEW
    }
}

impl Conversation<'_> {
    /// For the entry at `place`.
    pub fn verdict(&self, place: usize, now: Timestamp) -> Verdict {
        let (own, ahead) = (&self.entries[place], &self.entries[..place]);
        // After a fault an event can join late, and find one that came after it under way.
        let is_next = ahead.is_empty() && !self.entries.iter().any(|it| it.life.has_its_turn());
        let has_its_turn =
            is_next || own.life.has_its_turn() || self.strategy == Strategy::Concurrent;
        // Those behind it count only at its turn, since they may be deleted before then.
        let adjacent = self.adjacent_to(place);
        let rivals = &self.entries[adjacent.start..if has_its_turn { adjacent.end } else { place }];
        let (is_open, is_a_revision) =
            (own.is_open_to_strategies(), own.is_a_revision_yet_to_run());
        let waits_for_quiet = is_open || (is_a_revision && self.strategy == Strategy::Debounce);
        match self.strategy {
            _ if own.is_withdrawn => Verdict::Skip(Outcome::Cancelled),
            Strategy::Burst if own.is_answered => Verdict::Skip(Outcome::Batched),
            Strategy::Drop if is_open && ahead.iter().any(|it| it.was_in_the_way_of(own)) => {
                Verdict::Skip(Outcome::Dropped)
            }
            Strategy::Queue | Strategy::Debounce
                if is_open && rivals.iter().any(|it| it.supersedes(own)) =>
            {
                Verdict::Skip(Outcome::Superseded)
            }
            Strategy::Queue | Strategy::Debounce if is_a_revision && own.is_outdated => {
                Verdict::Skip(Outcome::Superseded)
            }
            _ if !has_its_turn => Verdict::Wait,
            _ => self
                .quiet_at(place)
                .filter(|time| waits_for_quiet && now < *time)
                .map_or(Verdict::Go, Verdict::WaitForQuiet),
        }
    }

    /// The places around `place` that hold no other person's message. An app judges a run by one
    /// author's rights, so no run may answer, or take the place of, another's words.
    fn adjacent_to(&self, place: usize) -> Range<usize> {
        let interrupts = |at: &usize| self.entries[*at].interrupts(&self.entries[place]);
        let start = (0..place).rfind(interrupts).map_or(0, |at| at + 1);
        start..(place + 1..self.entries.len()).find(interrupts).unwrap_or(self.entries.len())
    }

    fn quiet_at(&self, place: usize) -> Option<Timestamp> {
        let own = &self.entries[place];
        match self.strategy {
            Strategy::Debounce => Some(own.joined_at + self.quiet),
            Strategy::Burst => {
                let patience = (self.quiet * MAX_QUIET_INTERVALS)
                    .saturating_sub(TIMER_SLACK)
                    .min(own.latest_start.since(own.admitted_at) / 2);
                let gives_up_at = (own.admitted_at + patience).max(own.joined_at + self.quiet);
                let adjacent = &self.entries[self.adjacent_to(place)];
                let messages = adjacent.iter().filter(|it| it.is_skippable);
                Some((messages.map(|it| it.joined_at).max()? + self.quiet).min(gives_up_at))
            }
            _ => None,
        }
    }

    /// The places of the entries that a run of the one at `place` answers, its own first. It is empty
    /// if that runs alone. A later run has the first one's idempotency key, so it gains no messages.
    pub fn burst(&self, place: usize) -> Vec<usize> {
        let own = &self.entries[place];
        if self.strategy != Strategy::Burst || !own.is_skippable {
            return Vec::new();
        }
        let may_join = |other: &Entry<'_>| {
            other.life.state == State::Queued
                && other.is_open_to_strategies()
                && other.has_the_author_of(own)
                && !(other.is_withdrawn || other.is_answered)
                && other.body_bytes <= MAX_BURST_BYTES
                && (own.life.tries.runs == 0 || own.life.members.contains(&other.ticket))
        };
        let others =
            (0..self.entries.len()).filter(|at| *at != place && may_join(&self.entries[*at]));
        let candidates = Vec::from_iter([place].into_iter().chain(others));

        // A twin goes with its message, even if someone else's came between the two.
        let (mut messages, mut bytes, adjacent) = (Vec::new(), 0, self.adjacent_to(place));
        for entry in
            candidates.iter().filter(|at| adjacent.contains(at)).map(|at| &self.entries[*at])
        {
            if !messages.contains(&entry.message_id) {
                bytes += entry.body_bytes;
                if bytes > MAX_BURST_BYTES || messages.len() == MAX_BURST_MESSAGES {
                    break;
                }
                messages.push(entry.message_id);
            }
        }
        candidates
            .into_iter()
            .filter(|at| messages.contains(&self.entries[*at].message_id))
            .collect()
    }

    /// All that the run at `place` has been given, and after those, its author's messages that have
    /// come to wait next. Each has its twin's ticket beside its own. Together they fit a burst.
    pub fn messages_for(&self, place: usize, given: &[Vec<Ticket>]) -> Vec<Vec<Ticket>> {
        let (own, mut given) = (&self.entries[place], given.to_vec());
        let entry = |ticket: &Ticket| self.entries.iter().find(|it| it.ticket == *ticket);
        let is_among = |tickets: &[Ticket], other: &Entry<'_>| {
            tickets.iter().filter_map(entry).any(|it| it.message_id == other.message_id)
        };
        let waits = |other: &Entry<'_>| {
            other.life.state == State::Queued
                && other.is_open_to_strategies()
                && other.has_the_author_of(own)
                && !other.is_withdrawn
                && other.message_id != own.message_id
                && !is_among(&own.life.members, other)
        };
        let mut bytes: usize =
            given.iter().filter_map(|it| entry(&it[0])).map(|it| it.body_bytes).sum();
        let adjacent = self.adjacent_to(place);
        for (at, other) in self.entries.iter().enumerate().skip(place + 1).filter(|it| waits(it.1))
        {
            match given.iter_mut().find(|tickets| is_among(tickets, other)) {
                Some(twins) if twins.contains(&other.ticket) => {}
                Some(twins) => twins.push(other.ticket),
                None => {
                    bytes += other.body_bytes;
                    let fits = bytes <= MAX_BURST_BYTES && given.len() < MAX_BURST_MESSAGES;
                    given.extend((fits && adjacent.contains(&at)).then(|| vec![other.ticket]));
                }
            }
        }
        given
    }
}

#[cfg(test)]
mod tests {
    use std::sync::LazyLock;

    use Verdict::{Go, Skip, Wait, WaitForQuiet};

    use super::*;

    static QUEUED: LazyLock<Life> = LazyLock::new(|| Life::new(State::Queued, Timestamp(0)));
    static STARTING: LazyLock<Life> = LazyLock::new(|| Life::new(State::Starting, Timestamp(0)));
    const LATER: Timestamp = Timestamp(60_000);

    fn message(second: u64) -> Entry<'static> {
        let at = Timestamp(second * 1000);
        Entry {
            ticket: Ticket::new(at, 0),
            life: &QUEUED,
            admitted_at: at,
            joined_at: at,
            latest_start: Timestamp(u64::MAX),
            message_id: second.to_string().leak(),
            written_at: Some(at.into()),
            person: Some("guest"),
            is_skippable: true,
            is_mention: false,
            is_a_revision: false,
            is_outdated: false,
            is_withdrawn: false,
            is_answered: false,
            body_bytes: 100,
        }
    }

    fn of(
        strategy: Strategy,
        entries: impl IntoIterator<Item = Entry<'static>>,
    ) -> Conversation<'static> {
        Conversation {
            strategy,
            quiet: Duration::from_secs(2),
            entries: entries.into_iter().collect(),
        }
    }

    fn verdicts(conversation: &Conversation<'_>) -> Vec<Verdict> {
        (0..conversation.entries.len()).map(|place| conversation.verdict(place, LATER)).collect()
    }

    #[test]
    fn each_strategy_treats_three_waiting_messages_in_its_own_way() {
        let (dropped, superseded) = (Skip(Outcome::Dropped), Skip(Outcome::Superseded));
        for (strategy, expected) in [
            (Strategy::Serial, [Go, Wait, Wait]),
            (Strategy::Concurrent, [Go, Go, Go]),
            (Strategy::Queue, [superseded, Wait, Wait]),
            (Strategy::Drop, [Go, dropped, dropped]),
        ] {
            assert_eq!(verdicts(&of(strategy, [1, 2, 3].map(message))), expected, "{strategy}");
        }
    }

    #[test]
    fn one_that_joins_late_waits_for_the_run_that_it_finds_under_way() {
        let entries = [message(1), Entry { life: &STARTING, ..message(2) }];
        assert_eq!(verdicts(&of(Strategy::Serial, entries)), [Wait, Go]);
    }

    #[test]
    fn neither_a_deleted_message_nor_a_plain_one_supersedes_a_mention() {
        let mention = |second| Entry { is_mention: true, ..message(second) };
        let entries = [mention(1), message(2), Entry { is_withdrawn: true, ..mention(3) }];
        assert_eq!(verdicts(&of(Strategy::Queue, entries)), [Go, Wait, Skip(Outcome::Cancelled)]);
    }

    #[test]
    fn a_late_retry_gives_way_to_the_newer_message_ahead_of_it() {
        let entries = [Entry { life: &STARTING, ..message(2) }, message(1)];
        assert_eq!(verdicts(&of(Strategy::Queue, entries)), [Go, Skip(Outcome::Superseded)]);
    }

    #[test]
    fn only_adjacent_messages_of_one_person_make_a_burst_or_supersede_each_other() {
        let admins = |second| Entry { person: Some("admin"), ..message(second) };
        let entries = || [message(1), message(2), admins(3), message(4), message(2)];
        assert_eq!(of(Strategy::Burst, entries()).burst(0), [0, 1, 4]);
        assert_eq!(verdicts(&of(Strategy::Queue, entries()))[0], Skip(Outcome::Superseded));
        assert_eq!(verdicts(&of(Strategy::Queue, entries().into_iter().skip(1)))[0], Go);
        let unknown = [1, 2].map(|second| Entry { person: None, ..message(second) });
        assert_eq!(of(Strategy::Burst, unknown).burst(0), [0]);
    }

    #[test]
    fn a_burst_waits_for_quiet_and_for_ten_intervals_at_most() {
        let wait = |last| of(Strategy::Burst, (0..=last).map(message)).verdict(0, Timestamp(0));
        assert_eq!([wait(3), wait(30)], [5000, 19_000].map(|it| WaitForQuiet(Timestamp(it))));
    }

    #[test]
    fn a_burst_takes_twenty_messages_with_their_twins_and_passes_over_one_that_is_too_large() {
        let large = Entry { body_bytes: MAX_BURST_BYTES + 1, ..message(99) };
        let entries =
            [message(0), large].into_iter().chain((1..25).map(message)).chain([message(3)]);
        let expected = Vec::from_iter([0].into_iter().chain(2..=20).chain([26]));
        assert_eq!(of(Strategy::Burst, entries).burst(0), expected);
    }
}
