//! Traffic for the trials of the scheduler, and what to measure of how it was served.

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use tidegate_tests::samples::Sample;

use crate::random::pick;
use crate::scenario::{Behaviour, Place, Planned, Scenario, ms};
use crate::world::{AppCall, Ending};

pub fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Each event is a conversation of its own.
pub struct Traffic {
    random: Rng,
    events: Vec<Planned>,
}

impl Traffic {
    pub fn new(seed: u64) -> Self {
        Self { random: Rng::with_seed(seed), events: Vec::new() }
    }

    /// Adds `count` events at random times, in turn from `tenants` tenants whose ids begin with
    /// `prefix`. Each takes `length` ± 50%.
    pub fn add(
        mut self,
        prefix: &str,
        tenants: u32,
        count: u32,
        during: Range<Duration>,
        length: Duration,
    ) -> Self {
        for number in 0..count {
            let at = during.start + (during.end - during.start).mul_f64(self.random.f64());
            let (at, tenant) = (ms(at.as_millis() as u64), format!("{prefix}{}", number % tenants));
            let length = length.mul_f64(0.5 + self.random.f64());
            self.push(Planned::new(Sample::SlackMention, &tenant, at, 0), length);
        }
        self
    }

    /// Adds one event in each `interval`, from tenants whose ids begin with T.
    pub fn each(
        mut self,
        interval: Duration,
        tenants: u32,
        during: Range<Duration>,
        length: Duration,
    ) -> Self {
        let times = std::iter::successors(Some(during.start), |at| Some(*at + interval));
        for at in times.take_while(|at| *at < during.end) {
            let tenant = format!("T{}", self.random.u32(..tenants));
            let event = Planned::new(Sample::SlackMention, &tenant, at, 0);
            self.push(event, length);
        }
        self
    }

    /// The same, with one a second, of which 70% take 1 s, 20% take 10 s and 10% take 150 s.
    pub fn mixed(self, tenants: u32, during: Range<Duration>) -> Self {
        let mut traffic = self.each(seconds(1), tenants, during, Duration::ZERO);
        for event in &mut traffic.events {
            event.runs = vec![Behaviour::Succeed(seconds(pick(
                &mut traffic.random,
                [1, 1, 1, 1, 1, 1, 1, 10, 10, 150],
            )))];
        }
        traffic
    }

    fn push(&mut self, mut event: Planned, length: Duration) {
        event.draft.micros += self.events.len() as u64 % 1000;
        event.runs.push(Behaviour::Succeed(length));
        self.events.push(event);
    }

    /// Has the last `count` events do this on their first run.
    pub fn first(mut self, count: usize, behaviour: Behaviour) -> Self {
        self.events.iter_mut().rev().take(count).for_each(|it| it.runs.insert(0, behaviour));
        self
    }

    /// Has the last `count` events do this instead, however often they are run.
    pub fn always(mut self, count: usize, behaviour: Behaviour) -> Self {
        self.events.iter_mut().rev().take(count).for_each(|it| it.runs = vec![behaviour; 2000]);
        self
    }

    /// Has the last `count` events be this person's.
    pub fn by(mut self, count: usize, person: &str) -> Self {
        self.events.iter_mut().rev().take(count).for_each(|it| it.person = Some(person.into()));
        self
    }

    pub fn of(mut self, count: usize, sample: Sample) -> Self {
        self.events.iter_mut().rev().take(count).for_each(|it| it.sample = sample);
        self
    }

    /// A stack with the template's defaults.
    pub fn through(self, workers: u32) -> Scenario {
        let mut scenario = Scenario {
            replays_at_last: false,
            platforms_retry: false,

            ingress_instances: 8,
            ..Scenario::new(1024, 0, self.events)
        };

        scenario.place_app(Place::Url);
        scenario.set("WORKER_CONCURRENCY", workers);
        scenario.allow_five_minute_runs();
        scenario.set("RETRY_BACKOFF", "5s");
        scenario
    }
}

/// These take a prefix of the ids of the tenants, or of the people, to count.
impl Ending {
    fn served(&self, prefix: &str) -> impl Iterator<Item = &AppCall> {
        self.successes()
            .filter(move |call| call.tenant.starts_with(prefix) || call.person.starts_with(prefix))
    }

    /// From admission to the start of the run that succeeded, in seconds. A `share` of 1 gives the longest.
    pub fn wait(&self, prefix: &str, share: f64) -> f64 {
        let mut waits =
            Vec::from_iter(self.served(prefix).map(|it| it.started.saturating_sub(it.admitted)));
        waits.sort();
        let rank = ((waits.len() as f64 * share).ceil() as usize).max(1);
        waits.get(rank - 1).map_or(f64::INFINITY, Duration::as_secs_f64)
    }

    /// How many were doing useful work, on average.
    pub fn workers(&self, prefix: &str, during: Range<Duration>) -> f64 {
        let within =
            |it: &AppCall| it.ended.min(during.end).saturating_sub(it.started.max(during.start));
        self.served(prefix)
            .map(within)
            .sum::<Duration>()
            .div_duration_f64(during.end - during.start)
    }

    pub fn rejected(&self, prefix: &str) -> usize {
        self.answers
            .iter()
            .filter(|(_, tenant, is_accepted)| tenant.starts_with(prefix) && !is_accepted)
            .count()
    }

    pub fn failed_calls(&self) -> usize {
        self.calls_to_app.len() - self.successes().count()
    }

    pub fn dead_letters(&self) -> u64 {
        self.count_of("dead letters at rest")
    }
}
