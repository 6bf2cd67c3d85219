//! Everyone who calls the production code, and the course of one schedule.

mod app;
mod lambda;
mod listeners;
mod operator;
mod platform;
mod reporter;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use app::App;
use aws_sdk_dynamodb::primitives::Blob;
use aws_sdk_dynamodb::types::AttributeValue;
use futures::channel::mpsc;
use futures::executor::LocalPool;
use futures::future::{join, join_all, join3, select};
use futures::task::LocalSpawnExt;
use reporter::RemoteRun;
use tidegate::internal::local::{Ingress, Purpose, Settings, Variables};
use tidegate::internal::ports::{
    Backend, Envelope, EventId, Queue, SHARD_SLOTS, Scope, Ticket, Write, Written,
};

use crate::engine::{self, COUNTERS, EVENTS, SCHEDULE};
use crate::ports;
use crate::promises::Promises;
use crate::scenario::Scenario;
use crate::world::{Ending, START, Shared};

const DAY: Duration = Duration::from_secs(24 * 3600);

pub struct Stage {
    world: Shared,
    scenario: Scenario,
    app: App,
    settings: RefCell<Arc<Settings>>,
    /// What the last deploy was made from.
    deployed: RefCell<BTreeMap<&'static str, String>>,
    /// Warm instances, which remember what they saw.
    ingresses: RefCell<Vec<Arc<Ingress>>>,
}

pub fn run(scenario: &Scenario, is_traced: bool) -> Ending {
    for table in [COUNTERS, EVENTS, SCHEDULE] {
        engine::delete_where(table, |_| true);
    }
    let settings = parse(&scenario.variables);
    let promises = Promises::new(settings.clone(), scenario);
    let world = Shared::new(scenario.seed, scenario.faults, promises, is_traced);
    world.lock().outage = START + scenario.outage.start..START + scenario.outage.end;
    world.lock().loses_wakes = scenario.loses_wakes;
    world.lock().ignores_heartbeats = scenario.ignores_heartbeats;
    world.lock().longest_trip = scenario.longest_trip;
    let (to_reporter, remote_runs) = mpsc::unbounded();
    let stage = Stage {
        app: App::new(&world, scenario, settings.clone(), to_reporter),
        world: world.clone(),
        scenario: scenario.clone(),
        settings: settings.into(),
        deployed: scenario.variables.clone().into(),
        ingresses: RefCell::default(),
    };

    let mut pool = LocalPool::new();
    pool.spawner().spawn_local(async move { stage.play(remote_runs).await }).unwrap();
    while !pool.try_run_one() {
        let mut world = world.lock();
        if world.ending.violation.is_some() {
            break;
        }
        assert!(world.step(), "the schedule is stuck");
    }
    let mut world = world.lock();
    world.forget_the_future();
    std::mem::take(&mut world.ending)
}

fn parse(variables: &BTreeMap<&'static str, String>) -> Arc<Settings> {
    Settings::parse(&Variables::from_iter(variables.clone()), Purpose::Ingress).unwrap().into()
}

impl Stage {
    async fn play(&self, remote_runs: mpsc::UnboundedReceiver<RemoteRun>) {
        self.ingresses
            .replace((0..self.scenario.ingress_instances).map(|_| self.new_ingress()).collect());
        self.make_plans().await;
        let pollers = join_all(Queue::WORK.map(|queue| self.poll(queue)));
        select(Box::pin(join(pollers, self.report_back(remote_runs))), Box::pin(self.acts())).await;
    }

    async fn acts(&self) {
        let crowd = self.crowd();
        let traffic =
            join_all(self.scenario.events.iter().map(|event| self.send_as_platform(event)));
        let replays = join_all(self.scenario.replays.iter().map(|at| self.replay_after(*at)));
        self.while_sweeping(join3(traffic, replays, self.operate())).await;
        self.world.lock().plan = None;
        crowd.iter().for_each(|leave| self.write_counter(leave));
        self.come_to_rest().await;

        let dead_letters = self.dead_lettered().len() as u64;
        self.world.lock().ending.tally.insert("dead letters at rest".into(), dead_letters);
        if self.scenario.replays_at_last {
            self.replay_everything().await;
        }
    }

    async fn replay_everything(&self) {
        // Dead letters must be good for as long as they are kept, and TTL may act the moment it can.
        self.world.sleep(13 * DAY).await;
        let now = self.world.now().seconds();
        engine::delete_where(EVENTS, |item| {
            item.number("expires_at").is_some_and(|time| time < now)
        });
        for round in 0.. {
            if self.dead_lettered().is_empty() {
                break;
            }
            assert!(round < 50, "the dead letters cannot be replayed");
            self.while_sweeping(self.replay_after(Duration::ZERO)).await;
            self.come_to_rest().await;
        }
    }

    /// Runs `work`, and goes on until nothing is queued, running or on its way.
    async fn while_sweeping(&self, work: impl Future) {
        let is_over = std::cell::Cell::new(false);
        let work = async {
            work.await;
            is_over.set(true);
        };
        let sweeps = async {
            let give_up = self.world.now() + DAY;
            while !(is_over.get() && self.is_quiet()) {
                let into_minute = self.world.now().since(START).as_millis() as u64 % 60_000;
                self.world.sleep(Duration::from_millis(60_000 - into_minute)).await;
                self.sweep().await;
                let is_late = self.world.now() > give_up;
                self.world.lock().hold(|_, _| {
                    if is_late { Err("No silent loss: the work never ends".into()) } else { Ok(()) }
                });
            }
        };
        join(work, sweeps).await;
    }

    fn is_quiet(&self) -> bool {
        let mut world = self.world.lock();
        let is_queued = Queue::WORK
            .iter()
            .chain([&Queue::Parked])
            .any(|it| !world.queue(*it).messages.is_empty());
        !is_queued
            && world.on_the_way + world.remote_runs == 0
            && world.processes.iter().all(|process| !process.is_alive)
    }

    async fn come_to_rest(&self) {
        self.world.lock().hold(|promises, _| promises.bodies_at_rest(&engine::items(SCHEDULE)));
        let latest = self.world.lock().promises.latest_deadline();
        if let Some(deadline) = latest {
            self.world
                .sleep(deadline.since(self.world.now()) + self.grace() + Duration::from_secs(1))
                .await;
        }
        self.sweep().await;
        if self.scenario.has_schedule_table {
            // A window is kept for twenty minutes, and a waiter that a late write left, for an hour.
            self.world.sleep(Duration::from_secs(3900)).await;
            self.sweep().await;
            let now = self.world.now().seconds();
            engine::delete_where(SCHEDULE, |it| {
                it.number("expires_at").is_some_and(|time| time < now)
            });
        }
        let dead_lettered = self.dead_lettered();
        self.world.lock().hold(|promises, now| {
            Promises::counters_at_rest(&engine::items(COUNTERS), now)?;
            Promises::schedule_at_rest(&engine::items(SCHEDULE))?;
            promises.events_at_rest(&dead_lettered)?;
            promises.notices_at_rest()
        });
        // Lets a broken promise end the run here.
        self.world.sleep(Duration::ZERO).await;
    }

    fn dead_lettered(&self) -> Vec<EventId> {
        let mut world = self.world.lock();
        let letters = world.queue(Queue::DeadLetters).messages.values();
        letters.map(|letter| Envelope::decode(&letter.content.body).unwrap().event.id).collect()
    }

    /// Nearly fills each global shard, and gives the writes that undo that.
    fn crowd(&self) -> Vec<Write> {
        let limit = if self.scenario.is_crowded { self.settings().limits.global } else { 0 };
        let random = self.machine().random;
        let fill = |shard: u32| {
            let left = (random.bits() % 2) as u32;
            (0..left).for_each(|_| self.world.lock().count("slot left by the crowd"));
            let count = (limit - shard * SHARD_SLOTS).min(SHARD_SLOTS) - left;
            let tickets =
                (0..count).map(|_| Blob::new(Ticket::new(START + DAY, random.bits()).to_bytes()));
            let mut write =
                Write::update(&Scope::Global.key(shard), "ADD in_flight :count, holders :crowd");
            write.values.insert(":crowd".into(), AttributeValue::Bs(tickets.collect()));
            self.write_counter(&write.clone().value(":count", count));
            write.update = Some("ADD in_flight :count DELETE holders :crowd".into());
            write.value(":count", -(count as i32))
        };
        (0..limit.div_ceil(SHARD_SLOTS)).map(fill).collect()
    }

    fn write_counter(&self, write: &Write) {
        let Written::Applied(item) = engine::write(COUNTERS, write) else {
            panic!("it has no condition")
        };
        self.world.lock().hold(|promises, now| promises.counter_written(&write.key, &item, now));
    }

    /// A backend with a clock of its own.
    fn machine(&self) -> Backend {
        let skew = self.scenario.skew_ms * self.world.lock().random.i64(-1..=1);
        ports::backend(&self.world, skew)
    }

    fn any_ingress(&self) -> Arc<Ingress> {
        let instance = self.world.lock().random.usize(..self.scenario.ingress_instances);
        self.ingresses.borrow()[instance].clone()
    }

    fn new_ingress(&self) -> Arc<Ingress> {
        let backend = self.machine();
        Ingress::new(backend.clone(), self.settings(), self.dispatcher(&backend)).into()
    }

    fn settings(&self) -> Arc<Settings> {
        self.settings.borrow().clone()
    }

    /// As the slowest clock has it.
    fn grace(&self) -> Duration {
        let settings = self.settings();
        let lease = settings.callbacks.as_ref().map_or(Duration::ZERO, |it| it.lease);
        settings.expiry_grace + lease + Duration::from_millis(self.scenario.skew_ms as u64)
    }
}
