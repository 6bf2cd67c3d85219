//! One look at a pool: what it says of each tenant, and which waiters have a turn.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::try_join_all;

use super::Scheduler;
use super::turns::{Contender, Pool, headroom, turns};
use crate::model::{Hold, Tag, Timestamp};
use crate::ports::CallError;
use crate::store::{Fleet, Place, Schedule, Standing, Waiter};

/// Enough for a worker's cold start. After it, a waiter that was woken, or was due back by itself,
/// is passed over. It has lost nothing: it takes its old place when it does come.
const TIME_TO_ANSWER: Duration = Duration::from_secs(5);
/// Read beyond what is needed, in case some are to be passed over.
const SPARE_WAITERS: usize = 4;
/// A look gives up on finding more work after so many rounds of lines that turn out short.
const ROUNDS: usize = 16;

pub struct Snapshot<'a> {
    pub schedule: Schedule<'a>,
    pub fleet: Fleet,
    pub pool: Pool,
    standings: Vec<Standing>,
    running: BTreeMap<Tag, u32>,
    now: Timestamp,
}

/// Which of a tenant's waiters go first.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Order {
    Oldest,
    /// For probes. The newest goes first, since bad events tend to come together, and a few of
    /// them must not pass for an outage. Those that have failed then take turns.
    UntriedFirst,
    UntriedOnly,
}

impl<'a> Snapshot<'a> {
    pub fn new(scheduler: Scheduler<'a>, mut fleet: Fleet, own: Option<Standing>) -> Self {
        let Scheduler { schedule, workers, is_fair } = scheduler;
        if !is_fair {
            // One may be left from before the fair scheduler was switched off, and nothing would grow it.
            fleet.window = Default::default();
        }
        let (now, running) = (schedule.backend.now(), fleet.running());
        let is_held = fleet.window.hold_at(now).is_some_and(|hold| !hold.spares_untried);
        let window = if is_held { 0 } else { fleet.window.size.unwrap_or(u32::MAX) };
        let headroom = if is_fair { headroom(workers) } else { 0 };
        let pool = Pool { workers, headroom, running: running.values().sum(), window };
        Self { schedule, fleet, pool, standings: Vec::from_iter(own), running, now }
    }

    pub async fn add_other_tenants(&mut self) -> Result<(), CallError> {
        let mut others = self.schedule.some_standings().await?;
        others.retain(|other| {
            other.joined_at.is_some() && self.standings.iter().all(|own| own.tenant != other.tenant)
        });
        self.standings.extend(others);
        Ok(())
    }

    /// That of the tenant for whom the look is taken. Only the sweeper and operators have none.
    pub fn own(&self) -> &Standing {
        &self.standings[0]
    }

    /// A fault can leave one of its own permits without the fleet's. If that went uncounted, its
    /// waiters would be woken over and over for a permit that they cannot take.
    pub fn running(&self, tenant: &Standing) -> u32 {
        self.running.get(&tenant.tag).copied().unwrap_or(0).max(tenant.permits())
    }

    /// Whether a permit is free for this message, if no one else is to have it.
    pub fn has_room_for(&self, tenant: &Standing, place: &Place) -> bool {
        self.pool.has_room_for(&self.contender(tenant))
            && !(place.is_tried() && self.order(tenant) == Order::UntriedOnly)
    }

    /// When the next hold on this tenant ends.
    pub fn hold_ends(&self, tenant: &Standing) -> Option<Timestamp> {
        self.holds(tenant).map(|hold| hold.until).min()
    }

    /// Those who have a turn, each with its tenant. `asker` is of its own tenant, and counts as
    /// being in its line.
    pub async fn choose(
        &self,
        asker: Option<&Waiter>,
    ) -> Result<Vec<(&Standing, Waiter)>, CallError> {
        let mut contenders = Vec::from_iter(self.standings.iter().map(|it| self.contender(it)));
        if asker.is_some() {
            contenders[0].waiting = contenders[0].waiting.max(1);
        }
        // A line is taken to be endless until it has been read, and is read only if it has a turn.
        let mut lines = BTreeMap::new();
        let mut given = turns(self.pool, &contenders);
        for _ in 0..ROUNDS {
            let most = given.iter().sum::<u32>() as usize + SPARE_WAITERS;
            let unread = (0..given.len()).filter(|at| given[*at] > 0 && !lines.contains_key(at));
            let reads = Vec::from_iter(unread.map(|at| async move {
                let line = self.read_line(&self.standings[at], asker.filter(|_| at == 0), most);
                Ok::<_, CallError>((at, line.await?))
            }));
            if reads.is_empty() {
                break;
            }
            for (at, line) in try_join_all(reads).await? {
                contenders[at].waiting = line.len() as u32;
                lines.insert(at, line);
            }
            given = turns(self.pool, &contenders);
        }
        let chosen = lines.into_iter().flat_map(|(at, line)| {
            line.into_iter().take(given[at] as usize).map(move |it| (&self.standings[at], it))
        });
        Ok(chosen.collect())
    }

    async fn read_line(
        &self,
        tenant: &Standing,
        asker: Option<&Waiter>,
        most: usize,
    ) -> Result<Vec<Waiter>, CallError> {
        let (schedule, order) = (self.schedule, self.order(tenant));
        let mut line = Vec::new();
        if tenant.joined_at.is_some() && order != Order::Oldest {
            line = present(schedule, tenant, schedule.untried_line(&tenant.tenant, most).await?)
                .await?;
        }
        if tenant.joined_at.is_some() && order != Order::UntriedOnly && line.is_empty() {
            line = tidy_line(schedule, tenant, most).await?;
        }
        if let Some(asker) = asker {
            line.retain(|waiter| waiter.place != asker.place);
            line.push(asker.clone());
        }
        line.sort_by(|one, other| one.place.cmp(&other.place));
        if order != Order::Oldest {
            let tried = line.partition_point(|waiter| waiter.place.is_tried());
            line[tried..].reverse();
            line.rotate_left(tried);
        }
        Ok(line)
    }

    fn contender(&self, tenant: &Standing) -> Contender {
        let bars = |hold: Hold| {
            !hold.spares_untried || (hold.bars_held_tenants && tenant.window.hold.is_some())
        };
        let is_held = self.holds(tenant).any(bars);
        Contender {
            running: self.running(tenant),
            waiting: if tenant.joined_at.is_some() { u32::MAX } else { 0 },
            weight: tenant.weight,
            most: if is_held || tenant.is_paused { 0 } else { tenant.limit().unwrap_or(u32::MAX) },
            served_at: tenant.served_at,
        }
    }

    fn order(&self, tenant: &Standing) -> Order {
        if self.holds(tenant).next().is_some() {
            Order::UntriedOnly
        } else if self.fleet.window.hold.or(tenant.window.hold).is_some() {
            Order::UntriedFirst
        } else {
            Order::Oldest
        }
    }

    fn holds(&self, tenant: &Standing) -> impl Iterator<Item = Hold> {
        [self.fleet.window.hold_at(self.now), tenant.window.hold_at(self.now)].into_iter().flatten()
    }
}

/// Gives those of the first `most` that are still there, and notes it if the line is empty.
pub async fn tidy_line(
    schedule: Schedule<'_>,
    tenant: &Standing,
    most: usize,
) -> Result<Vec<Waiter>, CallError> {
    let read = schedule.line(&tenant.tenant, most).await?;
    let is_whole = read.len() < most;
    let line = present(schedule, tenant, read).await?;
    if is_whole && line.is_empty() {
        schedule.note_line_empty(tenant).await?;
    }
    Ok(line)
}

/// Passes over those that have not come when they should have.
async fn present(
    schedule: Schedule<'_>,
    tenant: &Standing,
    line: Vec<Waiter>,
) -> Result<Vec<Waiter>, CallError> {
    let now = schedule.backend.now();
    let (present, absent): (Vec<_>, Vec<_>) =
        line.into_iter().partition(|it| now <= it.woken_at.unwrap_or(it.due_at) + TIME_TO_ANSWER);
    let removals =
        Vec::from_iter(absent.iter().map(|it| schedule.remove_from_line(&tenant.tenant, it)));
    try_join_all(removals).await?;
    Ok(present)
}
