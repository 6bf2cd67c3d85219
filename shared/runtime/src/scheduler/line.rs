//! Who is next in one tenant's line. It reads the first few of each person's, and steps over the rest.

use std::cmp::Reverse;

use tidegate_core::Rank;
use tidegate_core::fairness::People;

use super::persons_line::{Holds, PersonsLine, SPARE_WAITERS};
use crate::model::{PersonTag, Timestamp};
use crate::ports::{CallError, Start};
use crate::store::{Schedule, Standing, Waiter};

/// So many are one read unit.
const WAITERS_IN_A_PAGE: usize = 16;
/// After so many pages, anyone with nothing running will do, though someone older may be unread.
const PAGES_FOR_A_SAMPLE: usize = 8;
/// After so many, anyone at all will.
const MOST_PAGES: usize = 32;

pub(super) struct Line {
    /// The first of those who may start, in order.
    pub ready: Vec<Waiter>,
    pub is_whole: bool,
    /// How many of those, from the first, are each of a person who has nothing running.
    pub idle_people: u32,
    /// When the first of those who are held back may start.
    pub opens_at: Option<Timestamp>,
    pub has_only_one: bool,
}

pub(super) struct LineReader<'a> {
    pub schedule: Schedule<'a>,
    pub standing: &'a Standing,
    pub holds: Holds<'a>,
    pub people: People,
    pub wanted: usize,
    /// No sample will do.
    pub is_thorough: bool,
}

impl LineReader<'_> {
    /// At least `wanted` of those who may start, or all of them. A line that is empty is noted as such.
    pub async fn read(&self) -> Result<Line, CallError> {
        let (parts, has_everyone) = match self.standing.only_person() {
            Some(person) => (vec![self.part_of(person).await?], true),
            None => self.survey().await?,
        };
        let has_all = has_everyone && parts.iter().all(|it| it.is_whole);
        let seen: usize = parts.iter().map(|it| it.seen).sum();
        if seen == 0 {
            self.schedule.note_line_empty(self.standing).await?;
        }

        let mut turns = self.in_turn(&parts);
        // Whoever was read only in part gave enough, unless their cap lets no more start.
        let is_whole = has_all || turns.len() < self.wanted;
        turns.truncate(if is_whole { usize::MAX } else { self.wanted });
        let idle = turns.iter().take_while(|(running, _)| *running == 0).count();
        Ok(Line {
            idle_people: if idle == turns.len() && !is_whole { u32::MAX } else { idle as u32 },
            ready: turns.into_iter().map(|(_, waiter)| waiter).collect(),
            is_whole,
            opens_at: parts.iter().filter_map(|it| it.opens_at).min(),
            has_only_one: has_all && seen == 1,
        })
    }

    fn in_turn(&self, parts: &[PersonsLine]) -> Vec<(u32, Waiter)> {
        let mut ready = Vec::from_iter(parts.iter().flat_map(|it| &it.ready).copied());
        ready.sort_by_key(|it| (it.place.rank, it.place.since, it.ticket));
        if !self.holds.is_outage {
            return self.people.in_turn(ready, Waiter::person);
        }
        // What has not been tried says most about the app, whoever's it is, and the newest says most.
        let untried = ready.partition_point(|it| it.place.rank != Rank::Untried);
        ready[untried..].reverse();
        ready.sort_by_key(|it| Reverse(it.place.rank));
        let mut turns = self.people.in_turn(ready, Waiter::person);
        turns.sort_by_key(|(_, it)| Reverse(it.place.rank));
        turns
    }

    /// Each person's part, from a random one round to the same. False if it stopped at a sample.
    async fn survey(&self) -> Result<(Vec<PersonsLine>, bool), CallError> {
        let first = PersonTag::from_bits(self.schedule.backend.random.bits());
        let (most, mut parts, mut pages) =
            (WAITERS_IN_A_PAGE.max(self.wanted + SPARE_WAITERS), Vec::new(), 0);
        for (from, until) in [(first, None), (PersonTag::NOBODY, Some(first))] {
            let mut after = Some(Waiter::start_of(from, Rank::LastAttempt));
            while let Some(start) = after {
                if self.is_enough(&parts, pages) {
                    return Ok((parts, false));
                }
                let mut page =
                    self.schedule.line(&self.standing.tenant, Start::After(&start), most).await?;
                page.retain(|it| until.is_none_or(|until| it.person() < until));
                let cut_short = page.get(most - 1).map(Waiter::person);
                for theirs in page.chunk_by(|one, next| one.person() == next.person()) {
                    let person = theirs[0].person();
                    let part = PersonsLine::of(theirs, Some(person) != cut_short, self.holds);
                    let will_do =
                        part.is_whole || (!self.holds.is_outage && part.ready.len() >= self.wanted);
                    parts.push(if will_do { part } else { self.part_of(person).await? });
                }
                (after, pages) = (cut_short.map(Waiter::end_of), pages + 1);
            }
        }
        Ok((parts, true))
    }

    fn is_enough(&self, parts: &[PersonsLine], pages: usize) -> bool {
        let will_do = |(running, _): &&(u32, Waiter)| *running == 0 || pages >= MOST_PAGES;
        !self.is_thorough
            && pages >= PAGES_FOR_A_SAMPLE
            && self.in_turn(parts).iter().filter(will_do).count() >= self.wanted
    }

    async fn part_of(&self, person: PersonTag) -> Result<PersonsLine, CallError> {
        PersonsLine::read(self.schedule, (&self.standing.tenant, person), self.holds, self.wanted)
            .await
    }
}
