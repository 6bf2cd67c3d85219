//! Everyone who calls the production code, and the course of one schedule.

mod app;
mod briefing;
mod canceller;
mod connected_run;
mod connector;
mod lambda;
mod listeners;
mod operator;
mod platform;
mod poller;
mod reporter;

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use app::App;
use aws_sdk_dynamodb::primitives::Blob;
use aws_sdk_dynamodb::types::AttributeValue;
use futures::channel::{mpsc, oneshot};
use futures::executor::LocalPool;
use futures::future::{FutureExt, join, join_all, join3, select};
use futures::task::LocalSpawnExt;
use reporter::RemoteRun;
use tidegate_runtime::config::{Purpose, Settings};
use tidegate_runtime::ingress::Ingress;
use tidegate_runtime::model::{EventId, Ticket};
use tidegate_runtime::ports::{Backend, Queue, Variables, Write, Written};
use tidegate_runtime::store::{SHARD_SLOTS, Scope, Shelf};
use tidegate_runtime::sweeper::Sweeper;
use tidegate_runtime::worker::{Switchboard, Worker};

use crate::engine::{self, BODIES, COUNTERS, EVENTS, SCHEDULE, USAGE};
use crate::ports;
use crate::promises::Promises;
use crate::scenario::{Mishap, Scenario};
use crate::world::{Ending, START, Shared};

const DAY: Duration = Duration::from_secs(24 * 3600);

pub struct Stage {
    world: Shared,
    scenario: Scenario,
    app: App,
    settings: RefCell<Arc<Settings>>,
    /// What the last deploy was made from.
    deployed: RefCell<BTreeMap<&'static str, String>>,
    ingresses: RefCell<Vec<Warm<Ingress>>>,
    /// Those that are frozen between invocations. A deploy ends them.
    workers: RefCell<Vec<Warm<Worker>>>,
    sweepers: RefCell<Vec<Warm<Sweeper>>>,
    switchboards: RefCell<Vec<Warm<Switchboard>>>,
    mishaps: RefCell<VecDeque<Mishap>>,
}

/// An instance of a function. It remembers what it has read, and has a clock of its own.
struct Warm<Function> {
    number: usize,
    function: Arc<Function>,
    backend: Backend,
    settings: Arc<Settings>,
}

pub fn run(scenario: &Scenario, is_traced: bool) -> Ending {
    for table in [COUNTERS, EVENTS, BODIES, SCHEDULE, USAGE] {
        engine::delete_where(table, |_| true);
    }
    let settings = parse(&scenario.variables);
    let promises = briefing::checker_for(&settings, scenario);
    let world = Shared::new(scenario.seed, scenario.faults, promises, is_traced);
    world.lock().outage = START + scenario.outage.start..START + scenario.outage.end;
    world.lock().duplicates_one_in = scenario.duplicates_one_in;
    world.lock().longest_trip = scenario.longest_trip;
    let (to_reporter, remote_runs) = mpsc::unbounded();
    let stage = Stage {
        app: App::new(&world, scenario, settings.clone(), to_reporter),
        world: world.clone(),
        scenario: scenario.clone(),
        settings: settings.into(),
        deployed: scenario.variables.clone().into(),
        ingresses: RefCell::default(),
        workers: RefCell::default(),
        sweepers: RefCell::default(),
        switchboards: RefCell::default(),
        mishaps: RefCell::new(scenario.mishaps.clone().into()),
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
    for allowance in world.promises.allowances_used() {
        world.count(format!("allowance {allowance}"));
    }
    std::mem::take(&mut world.ending)
}

fn parse(variables: &BTreeMap<&'static str, String>) -> Arc<Settings> {
    let mut settings =
        Settings::parse(&Variables::from_iter(variables.clone()), Purpose::Ingress).unwrap();
    // A schedule that reached the real one would take a minute.
    variables.get("MOST_PARKED").inspect(|most| settings.most_parked = most.parse().unwrap());
    settings.into()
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
        self.lift_budgets().await;
        // Dead letters must be good for as long as they are kept, and TTL may act the moment it can.
        self.world.sleep(13 * DAY).await;
        let now = self.world.now().seconds();
        let letters = self.dead_lettered();
        for table in [EVENTS, BODIES, SCHEDULE] {
            engine::delete_where(table, |item| {
                item.number("expires_at").is_some_and(|time| time < now)
            });
        }
        if self.dead_lettered() != letters {
            self.world.lock().fail("No silent loss: a dead letter expired within 13 days".into());
        }
        for round in 0.. {
            if self.dead_lettered().is_empty() {
                break;
            }
            if round == 50 {
                let what = "No silent loss: the dead letters cannot be replayed";
                return self.world.lock().fail(what.into());
            }
            // A round takes an hour, and a gate of one slot must not outlast the letters' last day.
            let minutes = 0..if round < 10 { 1 } else { 10 };
            let replays = minutes.map(|it| self.replay_after(Duration::from_secs(60 * it)));
            self.while_sweeping(join_all(replays)).await;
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
        let (at_rest, is_at_rest) = oneshot::channel::<()>();
        let sweeps = async {
            let give_up = self.world.now() + DAY;
            while !(is_over.get() && self.is_quiet()) {
                let into_minute = self.world.now().since(START).as_millis() as u64 % 60_000;
                self.world.sleep(Duration::from_millis(60_000 - into_minute)).await;
                self.sweep().await;
                let mut world = self.world.lock();
                world.hold(Promises::look_for_idle_workers);
                world.look_for_stranded_events();
                if world.now > give_up {
                    world.fail("No silent loss: the work never ends".into());
                }
            }
            drop(at_rest);
        };
        join3(work, sweeps, self.run_connectors(is_at_rest.shared())).await;
    }

    /// A timer that is not yet due does not count, since one can outlast its event.
    fn is_quiet(&self) -> bool {
        let (now, mut world) = (self.world.now(), self.world.lock());
        let mut queues = Queue::WORK.into_iter().chain([Queue::DeadLetters]);
        let is_queued =
            queues.any(|it| world.queue(it).messages.values().any(|message| message.due <= now));
        let is_over = || {
            engine::stored_work()
                .unfinished
                .iter()
                .all(|it| world.promises.is_beyond_the_sweeper(it))
        };
        !is_queued
            && engine::shelved(Shelf::Parked).is_empty()
            && world.on_the_way + world.remote_runs == 0
            && world.live.iter().all(|it| world.processes[*it].task.kind == "wait")
            && is_over()
    }
    async fn come_to_rest(&self) {
        let dead_letters = self.dead_lettered();
        self.world.lock().hold(|promises, now| promises.texts_at_rest(&engine::leftovers(), now));
        let latest = self.world.lock().promises.latest_expiry();
        let until_expiry = latest.map_or(Duration::ZERO, |time| time.since(self.world.now()));
        // What the scheduler knows of a tenant is kept for up to an hour.
        self.world.sleep((until_expiry + self.grace()).max(Duration::from_secs(3900))).await;
        self.sweep().await;
        self.world.lock().hold(|promises, now| {
            promises.tables_at_rest(&engine::items(COUNTERS), &engine::leftovers(), now);
            promises.tickets_at_rest(now);
            promises.events_at_rest(&dead_letters, now);
            promises.notices_at_rest(&dead_letters, now);
            promises.spend_at_rest(&engine::items(USAGE), now);
            promises.erased_at_rest(engine::everything);
        });
        // Lets a broken promise end the run here.
        self.world.sleep(Duration::ZERO).await;
    }

    fn dead_lettered(&self) -> Vec<EventId> {
        let letters = engine::shelved(Shelf::DeadLetters);
        letters.iter().map(|letter| letter.envelope().unwrap().event.id.clone()).collect()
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

    fn any_ingress(&self) -> (usize, Arc<Ingress>) {
        let chosen = self.world.lock().random.usize(..self.scenario.ingress_instances);
        let Warm { number, function, .. } = &self.ingresses.borrow()[chosen];
        (*number, function.clone())
    }

    fn new_ingress(&self) -> Warm<Ingress> {
        self.cold_start(|backend, settings| {
            Ingress::new(backend.clone(), settings, self.dispatcher(&backend))
        })
    }

    fn cold_start<Function>(
        &self,
        start: impl FnOnce(Backend, Arc<Settings>) -> Function,
    ) -> Warm<Function> {
        let (backend, settings) = (self.machine(), self.settings());
        let function = start(backend.clone(), settings.clone()).into();
        Warm { number: self.world.lock().new_instance(), function, backend, settings }
    }

    /// Lambda may choose any, however long it has been frozen, and sometimes starts another anyway.
    fn thaw<Function>(&self, frozen: &RefCell<Vec<Warm<Function>>>) -> Option<Warm<Function>> {
        let (mut frozen, random) = (frozen.borrow_mut(), &mut self.world.lock().random);
        frozen.retain(|instance| Arc::ptr_eq(&instance.settings, &self.settings()));
        let chosen = random.choice(0..frozen.len())?;
        Some(frozen.swap_remove(chosen)).filter(|_| random.u8(..16) > 0)
    }

    fn settings(&self) -> Arc<Settings> {
        self.settings.borrow().clone()
    }

    /// How long after its expiry a ticket's slots may stay, by the slowest clock.
    fn grace(&self) -> Duration {
        let settings = self.settings();
        let lease = settings.callbacks.as_ref().map_or(Duration::ZERO, |it| it.lease);
        settings.expiry_grace + lease + Duration::from_secs(2)
    }
}
