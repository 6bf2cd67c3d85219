//! Reads as much of one tenant's line as it takes to find those who may start.

use std::time::Duration;

use tidegate_core::{Permit, Rank};

use crate::model::Timestamp;
use crate::ports::{CallError, Start};
use crate::store::{Schedule, Standing, Waiter};

/// A permit that is younger than this may be on its way into its event's state.
pub const TIME_TO_GRANT: Duration = Duration::from_secs(10);
/// A line is read a little past what is wanted, since some in it may be unable to start.
const SPARE_WAITERS: usize = 4;

#[derive(Default)]
pub(super) struct Line {
    /// The first of those who may start, in order.
    pub ready: Vec<Waiter>,
    pub is_whole: bool,
    /// When the first of those who are held back may start.
    pub opens_at: Option<Timestamp>,
    /// How many were read, whether they may start or not.
    seen: usize,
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

impl Line {
    /// At least `wanted` of those who may start, or all of them. A line that is empty is noted as such.
    pub async fn read(
        schedule: Schedule<'_>,
        standing: &Standing,
        holds: Holds<'_>,
        wanted: usize,
    ) -> Result<Self, CallError> {
        let (tenant, mut line) = (&standing.tenant, Self::default());
        let mut ranks: &[_] = &[None];
        if holds.is_outage {
            // Events that came together may all be bad, so the newest says most about the app.
            let mut newest = schedule.line(tenant, Start::Last, wanted + SPARE_WAITERS).await?;
            newest.retain(|it| it.place.rank == Rank::Untried);
            line.add(newest, holds);
            ranks = &[Some(Rank::Tried), Some(Rank::LastAttempt)];
            if line.seen == wanted + SPARE_WAITERS && line.ready.len() < wanted {
                (line, ranks) = (
                    Self::default(),
                    &[Some(Rank::Untried), Some(Rank::Tried), Some(Rank::LastAttempt)],
                );
            }
        }
        for rank in ranks {
            let mut after = Some(Waiter::start_of(rank.unwrap_or(Rank::LastAttempt)));
            while let Some(start) = after {
                if line.ready.len() >= wanted {
                    return Ok(line);
                }
                let most = wanted + SPARE_WAITERS + line.seen;
                let mut page = schedule.line(tenant, Start::After(&start), most).await?;
                page.retain(|it| rank.is_none_or(|rank| it.place.rank == rank));
                after = page.get(most - 1).map(Waiter::sort_key);
                line.add(page, holds);
            }
        }
        if line.seen == 0 {
            schedule.note_line_empty(standing).await?;
        }
        Ok(Self { is_whole: true, ..line })
    }

    pub fn has_only_one(&self) -> bool {
        self.is_whole && self.seen == 1
    }

    fn add(&mut self, waiters: Vec<Waiter>, holds: Holds<'_>) {
        self.seen += waiters.len();
        for waiter in waiters.into_iter().filter(|it| !holds.is_being_started(it)) {
            match holds.until(&waiter) {
                Some(time) => self.opens_at = self.opens_at.into_iter().chain([time]).min(),
                None => self.ready.push(waiter),
            }
        }
    }
}
