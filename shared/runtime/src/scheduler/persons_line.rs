//! Reads as much of one person's part of a line as it takes to find those who may start.

use std::time::Duration;

use tidegate_core::{Permit, Rank};

use crate::model::{PersonTag, Tenant, Timestamp};
use crate::ports::{CallError, Start};
use crate::store::{Schedule, Waiter};

/// A permit that is younger than this may be on its way into its event's state.
pub const TIME_TO_GRANT: Duration = Duration::from_secs(10);
/// A line is read a little past what is wanted, since some in it may be unable to start.
pub(super) const SPARE_WAITERS: usize = 4;

#[derive(Default)]
pub(super) struct PersonsLine {
    /// The first of those who may start.
    pub ready: Vec<Waiter>,
    pub is_whole: bool,
    /// When the first of those who are held back may start.
    pub opens_at: Option<Timestamp>,
    /// How many were read, whether they may start or not.
    pub seen: usize,
}

/// What can keep one of a tenant's waiters from starting though there is room.
#[derive(Clone, Copy)]
pub(super) struct Holds<'a> {
    pub permits: &'a [Permit],
    pub target: u8,
    pub is_outage: bool,
    pub now: Timestamp,
}

impl Holds<'_> {
    pub fn until(self, waiter: &Waiter) -> Option<Timestamp> {
        let suspects =
            self.permits.iter().filter(|it| waiter.place.is_suspect && it.target == self.target);
        let last_attempt = waiter.place.held_until.filter(|_| self.is_outage);
        suspects
            .filter_map(|it| it.isolates_until())
            .chain(last_attempt)
            .max()
            .filter(|time| *time > self.now)
    }

    fn is_being_started(self, waiter: &Waiter) -> bool {
        self.permits
            .iter()
            .any(|it| it.ticket == waiter.ticket && self.now < it.granted_at() + TIME_TO_GRANT)
    }
}

impl PersonsLine {
    pub fn of(waiters: &[Waiter], is_whole: bool, holds: Holds<'_>) -> Self {
        let mut line = Self { is_whole, ..Self::default() };
        line.add(waiters, holds);
        line
    }

    /// At least `wanted` of those who may start, or all of them.
    pub async fn read(
        schedule: Schedule<'_>,
        (tenant, person): (&Tenant, PersonTag),
        holds: Holds<'_>,
        wanted: usize,
    ) -> Result<Self, CallError> {
        let mut line = Self::default();
        let mut ranks: &[_] = &[None];
        if holds.is_outage {
            // Events that came together may all be bad, so the newest says most about the app.
            let end = Waiter::end_of(person);
            let mut newest =
                schedule.line(tenant, Start::Before(&end), wanted + SPARE_WAITERS).await?;
            newest.retain(|it| it.person() == person && it.place.rank == Rank::Untried);
            line.add(&newest, holds);
            ranks = &[Some(Rank::Tried), Some(Rank::LastAttempt)];
            if line.seen == wanted + SPARE_WAITERS && line.ready.len() < wanted {
                (line, ranks) = (
                    Self::default(),
                    &[Some(Rank::Untried), Some(Rank::Tried), Some(Rank::LastAttempt)],
                );
            }
        }
        for rank in ranks {
            let mut after = Some(Waiter::start_of(person, rank.unwrap_or(Rank::LastAttempt)));
            while let Some(start) = after {
                if line.ready.len() >= wanted {
                    return Ok(line);
                }
                let most = wanted + SPARE_WAITERS + line.seen;
                let mut page = schedule.line(tenant, Start::After(&start), most).await?;
                page.retain(|it| {
                    it.person() == person && rank.is_none_or(|rank| it.place.rank == rank)
                });
                after = page.get(most - 1).map(Waiter::sort_key);
                line.add(&page, holds);
            }
        }
        Ok(Self { is_whole: true, ..line })
    }

    fn add(&mut self, waiters: &[Waiter], holds: Holds<'_>) {
        self.seen += waiters.len();
        for waiter in waiters.iter().filter(|it| !holds.is_being_started(it)) {
            match holds.until(waiter) {
                Some(time) => self.opens_at = self.opens_at.into_iter().chain([time]).min(),
                None => self.ready.push(*waiter),
            }
        }
    }
}
