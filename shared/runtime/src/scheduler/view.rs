//! One look at a pool, which finds out who is next. It reads only as much as that takes, so a start
//! costs the same however many events and tenants are waiting.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use tidegate_core::Permit;
use tidegate_core::fairness::{Contender, People, Pool, headroom, next_served};

use super::Scheduler;
use super::application::Application;
use super::line::{Line, LineReader};
use super::persons_line::Holds;
use crate::model::{Adapter, Tag, Tenant, Terms, Timestamp};
use crate::ports::{CallError, Start};
use crate::store::{PoolState, SeenConnector, Standing, Waiter};

/// So many tenants' items are one read unit. If more are waiting, a look weighs a sample of them.
const TENANTS_IN_A_PAGE: usize = 40;
/// Workers that look at once choose at random among the next so many starts, and so seldom collide.
const SPREAD: usize = 16;

pub(super) struct View<'a> {
    scheduler: Scheduler<'a>,
    pub state: PoolState,
    pub now: Timestamp,
    /// It is 0 while everything is paused.
    workers: u32,
    /// By each target's number.
    room_at_connectors: Vec<u32>,
    /// The targets whose connectors should come for some of the free permits, as of the last pick.
    pub left_to_connectors: BTreeSet<Adapter>,
    tenants: Vec<Waiting>,
    /// Some who wait are not among `tenants`.
    is_sample: bool,
    /// No line is sampled either.
    is_thorough: bool,
    /// The shard of the permit that is being passed on, if one is.
    vacated_shard: Option<u8>,
    /// So many at the front of a line are left to others, if there are more behind them.
    skipped: usize,
    /// A tie then goes to whoever comes first in `tenants`.
    ignores_last_turns: bool,
}

/// A tenant whose line may have someone in it. Its terms and its line are read once it is chosen.
struct Waiting {
    standing: Standing,
    running: u32,
    terms: Option<Terms>,
    line: Option<Line>,
}

pub(super) struct Pick {
    pub standing: Standing,
    pub waiter: Waiter,
    pub application: Application,
    pub is_alone_in_line: bool,
}

impl<'a> View<'a> {
    pub async fn read(
        scheduler: Scheduler<'a>,
        state: Option<PoolState>,
    ) -> Result<Self, CallError> {
        let workers = workers_now(scheduler).await?;
        let state = async {
            match state {
                Some(state) => Ok(state),
                None => scheduler.schedule().pool().await,
            }
        };
        let (state, room_at_connectors) =
            futures::try_join!(state, scheduler.room_at_connectors())?;
        let mut view = Self {
            scheduler,
            state,
            now: scheduler.stepper.now(),
            workers,
            room_at_connectors,
            left_to_connectors: BTreeSet::new(),
            tenants: Vec::new(),
            is_sample: false,
            is_thorough: false,
            vacated_shard: None,
            skipped: 0,
            ignores_last_turns: false,
        };
        let pool = view.pool();
        let has_room = |it: &&Adapter| {
            pool.running < workers && pool.room_at_targets[usize::from(it.number())] > 0
        };
        let pages =
            try_join_all(scheduler.targets().iter().filter(has_room).map(|it| view.sample(*it)))
                .await?;
        view.is_sample = pages.iter().any(|page| page.len() >= TENANTS_IN_A_PAGE);
        view.weigh(pages.concat());
        Ok(view)
    }

    /// Who is next once `held` is given up. None unless the pool is full, and has that permit.
    ///
    /// Workers whose runs end together choose the same event, and all but one lose. After one loss, a
    /// tie between tenants is broken at random. After two, the choice is also from further back in
    /// the line, since in an overload those at the front expire as fast as they can be chosen.
    pub async fn successor(
        scheduler: Scheduler<'a>,
        held: Permit,
        losses: usize,
    ) -> Result<Option<Pick>, CallError> {
        let (workers, mut state) =
            (workers_now(scheduler).await?, scheduler.schedule().pool().await?);
        if state.running() < workers - headroom(workers) || !state.permits.contains(&held) {
            return Ok(None);
        }
        state.permits.retain(|it| *it != held);
        let mut view = Self::read(scheduler, Some(state)).await?;
        view.vacated_shard = Some(held.shard);
        if losses > 0 {
            let mut random = scheduler.stepper.backend().random.generator();
            random.shuffle(&mut view.tenants);
            view.ignores_last_turns = true;
            view.skipped = if losses > 1 { random.usize(..SPREAD) } else { 0 };
        }
        Ok(view.pick(1).await?.pop())
    }

    /// Up to `batch` of those who are next. With none, nobody in any line can start.
    pub async fn picks(&mut self, batch: usize) -> Result<Vec<Pick>, CallError> {
        let picks = self.pick(batch).await?;
        let is_settled = !self.left_to_connectors.is_empty() && !self.has_any_for_workers();
        if !picks.is_empty() || !self.is_sample || is_settled {
            return Ok(picks);
        }
        self.widen().await?;
        self.pick(batch).await
    }

    pub async fn weigh_everyone(&mut self) -> Result<(), CallError> {
        self.is_thorough = true;
        self.widen().await
    }

    /// From a sample of the tenants to all of them.
    async fn widen(&mut self) -> Result<(), CallError> {
        if std::mem::take(&mut self.is_sample) {
            self.weigh(self.scheduler.schedule().all_standings(&self.scheduler.targets()).await?);
        }
        Ok(())
    }

    /// None if it must wait in line.
    pub async fn for_newcomer(
        &mut self,
        tenant: &Tenant,
        waiter: Waiter,
    ) -> Result<Option<Application>, CallError> {
        let is_plain = waiter.place.held_until.is_none() && !waiter.place.is_suspect;
        if !is_plain || self.is_sample || self.pool().running >= self.workers {
            return Ok(None);
        }
        let (standing, terms) =
            (self.scheduler.schedule().standing(tenant).await?, self.terms_of(tenant).await?);
        let running = self.state.running_for(standing.tag);
        let own = Waiting { standing, running, terms: Some(terms), line: None };
        let (people, person) = (self.people_of(&own), waiter.person());
        let idle_people = (people.running_for(person) == 0).into();
        // A colleague need not join a line in which nobody can start.
        let may_start = own.standing.only_person().is_none_or(|it| it != person)
            && people.may_start(person)
            && self.pool().has_room_for(&Contender { idle_people, ..self.contender(&own) });
        if !may_start || !self.pick(1).await?.is_empty() || !self.left_to_connectors.is_empty() {
            return Ok(None);
        }
        Ok(self.application(&own, waiter))
    }

    /// When someone could next start, if no run ends and no event comes before then.
    pub fn next_change(&self) -> Option<Timestamp> {
        let targets = (0..)
            .zip(&self.state.brakes)
            .map(|(at, brake)| brake.room_at(self.state.running_at(at), self.now));
        let brakes = self.tenants.iter().map(|it| it.standing.brake.room_at(it.running, self.now));
        let holds = self.tenants.iter().map(|it| it.line.as_ref()?.opens_at);
        // The connector for which a permit is left free may have gone.
        let keeps_others_waiting =
            !self.left_to_connectors.is_empty() && self.has_any_for_workers();
        let gone = keeps_others_waiting.then(|| self.now + SeenConnector::GONE_AFTER);
        targets.chain(brakes).chain(holds).chain([gone]).flatten().min()
    }

    fn has_any_for_workers(&self) -> bool {
        let may_wait = |it: &&Waiting| it.line.as_ref().is_none_or(|it| !it.ready.is_empty());
        self.tenants.iter().filter(may_wait).any(|it| !self.is_left(it))
    }

    fn is_left(&self, tenant: &Waiting) -> bool {
        self.scheduler.leaves(tenant.standing.tenant.adapter())
    }

    /// How many of the next starts to work out, so that some are for this scheduler to make.
    fn starts_to_weigh(&self, batch: usize) -> usize {
        if let Some(asker) = self.scheduler.asker {
            return asker.choice as usize;
        }
        let rooms = Adapter::ALL.iter().zip(&self.room_at_connectors);
        let left = rooms.filter(|(it, _)| self.scheduler.leaves(**it)).map(|(_, room)| *room);
        batch.max(SPREAD) + left.fold(0, u32::saturating_add).min(self.workers) as usize
    }

    /// All of a target's tenants, or a page of them from a random place.
    async fn sample(&self, target: Adapter) -> Result<Vec<Standing>, CallError> {
        let schedule = self.scheduler.schedule();
        let first = schedule.standings(target, Start::First, TENANTS_IN_A_PAGE).await?;
        if first.len() < TENANTS_IN_A_PAGE {
            return Ok(first);
        }
        let start = Tag::from_bits(schedule.backend.random.bits()).to_string();
        let mut page = schedule.standings(target, Start::After(&start), TENANTS_IN_A_PAGE).await?;
        page.extend(
            first
                .into_iter()
                .filter(|it| it.sort_key() <= start)
                .take(TENANTS_IN_A_PAGE - page.len()),
        );
        Ok(page)
    }

    fn weigh(&mut self, standings: Vec<Standing>) {
        let mut running = BTreeMap::<Tag, u32>::new();
        self.state.runners().for_each(|tenant| *running.entry(tenant).or_default() += 1);
        let waiting = standings.into_iter().filter(Standing::has_a_line).map(|standing| {
            let running = running.get(&standing.tag).copied().unwrap_or(0);
            Waiting { standing, running, terms: None, line: None }
        });
        self.tenants = waiting.collect();
    }

    /// Chooses as if every line were long and every tenant free, reads those that it chose, and
    /// chooses again until it knows all that it has relied on.
    async fn pick(&mut self, batch: usize) -> Result<Vec<Pick>, CallError> {
        let (most, seed) =
            (self.starts_to_weigh(batch), self.scheduler.stepper.backend().random.bits() as u64);
        loop {
            let contenders = Vec::from_iter(self.tenants.iter().map(|it| self.contender(it)));
            let next = next_served(self.pool(), &contenders, most);
            let (left, own): (Vec<_>, Vec<_>) =
                (0..next.len()).partition(|nth| self.is_left(&self.tenants[next[*nth]]));
            let own = own.into_iter().take(batch.max(SPREAD));
            let mut chosen = fastrand::Rng::with_seed(seed).choose_multiple(own, batch);
            chosen.sort_unstable();
            // Each is a tenant, and a place in its line.
            let place_of = |nth: &usize| {
                let ahead = next[..*nth].iter().filter(|it| **it == next[*nth]).count();
                (next[*nth], ahead + self.skipped)
            };
            let [chosen, left] = [chosen, left].map(|it| Vec::from_iter(it.iter().map(place_of)));
            let relied_on = || chosen.iter().chain(&left);

            // Weights matter only between tenants that have something running.
            let weights_matter =
                relied_on().any(|(at, place)| *place > 0 || self.tenants[*at].running > 0);
            let is_relied_on =
                |at: usize| next.contains(&at) || (weights_matter && self.tenants[at].running > 0);
            let unknown = (0..self.tenants.len())
                .filter(|at| self.tenants[*at].terms.is_none() && is_relied_on(*at));
            let unknown = Vec::from_iter(unknown);
            let terms = try_join_all(
                unknown.iter().map(|at| self.terms_of(&self.tenants[*at].standing.tenant)),
            )
            .await?;
            unknown.iter().zip(terms).for_each(|(at, terms)| self.tenants[*at].terms = Some(terms));
            if !unknown.is_empty() {
                continue;
            }

            let is_unread = |(at, place): &&(usize, usize)| {
                self.tenants[*at]
                    .line
                    .as_ref()
                    .is_none_or(|it| it.ready.len() <= *place && !it.is_whole)
            };
            let unread = BTreeMap::from_iter(relied_on().filter(is_unread).copied());
            if unread.is_empty() {
                let target = |(at, _): &(usize, usize)| self.tenants[*at].standing.tenant.adapter();
                self.left_to_connectors = left.iter().map(target).collect();
                return Ok(chosen
                    .into_iter()
                    .filter_map(|(at, place)| self.pick_of(at, place))
                    .collect());
            }
            let lines = try_join_all(
                unread.iter().map(|(at, place)| self.line_of(&self.tenants[*at], place + 1)),
            );
            for (at, line) in unread.keys().zip(lines.await?) {
                self.tenants[*at].line = Some(line);
            }
        }
    }

    fn pick_of(&mut self, at: usize, place: usize) -> Option<Pick> {
        let tenant = &self.tenants[at];
        let line = tenant.line.as_ref()?;
        let (waiter, is_alone_in_line) = (line.ready[place % line.ready.len()], line.has_only_one);
        // An earlier pick may have been a suspect too.
        self.holds_for(&tenant.standing).until(&waiter).is_none().then_some(())?;
        let (application, standing) = (self.application(tenant, waiter)?, tenant.standing.clone());
        self.state.permits.push(application.permit);
        Some(Pick { standing, waiter, application, is_alone_in_line })
    }

    fn application(&self, tenant: &Waiting, waiter: Waiter) -> Option<Application> {
        let (pool, standing) = (self.pool(), &tenant.standing);
        let (most, person_cap) =
            (self.limit_of(tenant), self.people_of(tenant).cap_of(waiter.person()));
        let (pool_limit, tenant_limit, person_limit) = match pool.limit_for_the_busy() {
            limit if pool.running < limit => (limit, most, person_cap),
            // Events that come together must not take the whole headroom for one tenant, or one person.
            _ if self.state.running_for(standing.tag) == 0 => (pool.workers, Some(1), None),
            _ => (pool.limit_for_idle_people(), most, Some(1)),
        };
        let pool_limit = pool_limit.saturating_sub(self.state.inherited.runners().count() as u32);
        let mut random = self.scheduler.stepper.backend().random.generator();
        let mut shards = self.state.open_shards(pool_limit);
        shards.retain(|shard| self.vacated_shard.is_none_or(|vacated| vacated == *shard));
        let permit = Permit {
            ticket: waiter.ticket,
            tenant: standing.tag,
            target: standing.tenant.adapter().number(),
            is_suspect: waiter.place.is_suspect,
            shard: random.choice(shards)?,
            granted_second: self.now.seconds() as u32,
            nonce: std::array::from_fn(|_| random.u8(..)),
        };
        let target_limit = self.state.brake_of(&standing.tenant).limit(self.now);
        let is_lopsided = self.state.has_an_overfull_shard(pool_limit);
        Some(Application {
            permit,
            pool_limit,
            is_lopsided,
            tenant_limit,
            person_limit,
            target_limit,
        })
    }

    fn pool(&self) -> Pool {
        let room = (0..).zip(&self.state.brakes).map(|(target, brake)| {
            let running = self.state.running_at(target);
            let room = brake.limit(self.now).map_or(u32::MAX, |it| it.saturating_sub(running));
            room.min(self.room_at_connectors[usize::from(target)])
        });
        Pool {
            workers: self.workers,
            running: self.state.running(),
            room_at_targets: room.collect(),
        }
    }

    fn contender(&self, tenant: &Waiting) -> Contender {
        let Waiting { standing, running, terms, line } = tenant;
        Contender {
            target: standing.tenant.adapter().number().into(),
            running: *running,
            waiting: line
                .as_ref()
                .filter(|it| it.is_whole)
                .map_or(u32::MAX, |it| it.ready.len() as u32),
            idle_people: match (line, standing.only_person()) {
                (Some(line), _) => line.idle_people,
                (None, Some(person)) => (self.people_of(tenant).running_for(person) == 0).into(),
                (None, None) => u32::MAX,
            },
            weight: terms.as_ref().map_or(1, |it| it.weight),
            most: self.limit_of(tenant).unwrap_or(u32::MAX),
            goes_last: self.state.brake_of(&standing.tenant).is_outage()
                && standing.brake.has_trouble(),
            served_at: if self.ignores_last_turns { Timestamp(0) } else { standing.served_at },
        }
    }

    /// The most that it may run, by a pause, its cap and its brake.
    fn limit_of(&self, tenant: &Waiting) -> Option<u32> {
        let by_terms =
            tenant.terms.as_ref().and_then(|it| if it.is_paused { Some(0) } else { it.cap });
        by_terms.into_iter().chain(tenant.standing.brake.limit(self.now)).min()
    }

    fn people_of(&self, tenant: &Waiting) -> People {
        let cap = tenant.terms.as_ref().and_then(|it| it.person_cap);
        People { running: self.state.running_by_person(tenant.standing.tag, self.now), cap }
    }

    async fn terms_of(&self, tenant: &Tenant) -> Result<Terms, CallError> {
        let stepper = self.scheduler.stepper;
        Ok(stepper.gate.limits.for_tenant(tenant, stepper.call_deadline()).await?.1)
    }

    fn holds_for(&self, standing: &Standing) -> Holds<'_> {
        let is_outage =
            standing.brake.is_outage() || self.state.brake_of(&standing.tenant).is_outage();
        Holds {
            permits: &self.state.permits,
            target: standing.tenant.adapter().number(),
            is_outage,
            now: self.now,
        }
    }

    async fn line_of(&self, tenant: &Waiting, wanted: usize) -> Result<Line, CallError> {
        let reader = LineReader {
            schedule: self.scheduler.schedule(),
            standing: &tenant.standing,
            holds: self.holds_for(&tenant.standing),
            people: self.people_of(tenant),
            wanted,
            is_thorough: self.is_thorough,
        };
        reader.read().await
    }
}

async fn workers_now(Scheduler { stepper, .. }: Scheduler<'_>) -> Result<u32, CallError> {
    let limits = stepper.gate.limits.in_force(stepper.call_deadline()).await?;
    Ok(if limits.is_paused { 0 } else { limits.workers })
}
