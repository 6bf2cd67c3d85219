//! True time, the processes that live in it, and the state outside them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures::channel::{mpsc, oneshot};
use futures::future::{AbortHandle, Abortable, BoxFuture, poll_fn};
use futures::{FutureExt, TryFutureExt};
use tidegate_runtime::model::{Envelope, EventId, Ticket, Timestamp};
use tidegate_runtime::ports::{Queue, Received};
use tidegate_tests::logs::Logs;

use crate::engine;
use crate::faults::{CallKind, Fault, Plan};
use crate::promises::{Caller, Cause, Promises, Run, Subject};
use crate::scenario::name_of;
use crate::sqs::SqsQueue;

pub const START: Timestamp = Timestamp(1_790_000_000_000);

const EVENTS_WATCHED_CLOSELY: usize = 30;

type Happening = Box<dyn FnOnce(&mut World) + Send>;

pub struct World {
    pub now: Timestamp,
    pub random: fastrand::Rng,
    pub queues: BTreeMap<Queue, SqsQueue>,
    pub promises: Promises,
    /// None once the faults are over.
    pub plan: Option<Plan>,
    /// While DynamoDB answers nothing.
    pub outage: Range<Timestamp>,
    /// A standard queue gives one message in so many twice, with no fault.
    pub duplicates_one_in: Option<u8>,
    pub longest_trip: Duration,
    /// Those whose app has more to say.
    pub remote_runs: u32,
    /// When a run has killed the app's process, or will.
    pub app_is_killed_at: Vec<Timestamp>,
    pub processes: Vec<Process>,
    /// Those that have not ended.
    pub live: BTreeSet<usize>,
    /// The process whose code is running.
    pub current: usize,
    /// Requests that have been sent and have not landed.
    pub on_the_way: u32,
    pub pollers: BTreeMap<Queue, mpsc::UnboundedSender<()>>,
    /// Long polls, which any change to the queue of bells wakes.
    pub bell_polls: Vec<oneshot::Sender<()>>,
    pub ending: Ending,
    instances: usize,
    logs: Logs,
    is_traced: bool,
    /// By time, then by the order in which they were planned.
    future: BTreeMap<(Timestamp, u64), Happening>,
    planned: u64,
}

/// One invocation of a function, or one command.
pub struct Process {
    pub name: String,
    pub caller: Caller,
    pub task: Task,

    /// When Lambda kills it.
    pub deadline: Timestamp,
    /// Its requests that have been sent and have not landed.
    pub on_the_way: u32,
    pub faults: u32,
    pub lasting_faults: BTreeMap<&'static str, Fault>,
    pub kill: AbortHandle,
}

/// What a process is started for.
#[derive(Clone)]
pub struct Task {
    pub kind: &'static str,
    pub timeout: Duration,
    /// With none, it has an instance of its own.
    pub instance: Option<usize>,
    /// The event that its faults touch.
    pub event: Option<EventId>,
    /// That of a worker's message.
    pub ticket: Option<Ticket>,
    /// How many of the worker's invocations have led to it, its own included.
    pub chain: u32,
}

impl Task {
    pub fn new(kind: &'static str, timeout: Duration) -> Self {
        Self { kind, timeout, instance: None, event: None, ticket: None, chain: 0 }
    }
}

#[derive(Default)]
pub struct Ending {
    pub violation: Option<String>,
    pub trace: Vec<String>,
    pub calls: Vec<CallKind>,
    /// When each delivery came, whose it was, and whether it was answered 200.
    pub answers: Vec<(Duration, String, bool)>,
    /// The person of each that was not.
    pub people_refused: Vec<String>,
    /// Every call that the app answered.
    pub calls_to_app: Vec<AppCall>,
    pub tally: BTreeMap<String, u64>,
}

/// Its times are from the start of the schedule.
pub struct AppCall {
    pub event: String,
    pub tenant: String,
    pub person: String,
    pub admitted: Duration,
    pub started: Duration,
    pub ended: Duration,
    pub status: u16,
}

impl Ending {
    pub fn successes(&self) -> impl Iterator<Item = &AppCall> + Clone {
        self.calls_to_app.iter().filter(|call| call.status == 200)
    }

    pub fn count_of(&self, what: &str) -> u64 {
        self.tally.get(what).copied().unwrap_or(0)
    }
}

impl World {
    pub fn after(&mut self, delay: Duration, happening: impl FnOnce(&mut World) + Send + 'static) {
        self.planned += 1;
        self.future.insert((self.now + delay, self.planned), Box::new(happening));
    }

    /// Moves time on to the next thing that happens. False if nothing does.
    pub fn step(&mut self) -> bool {
        let Some(((time, _), happening)) = self.future.pop_first() else { return false };
        self.now = time;
        happening(self);
        true
    }

    pub fn forget_the_future(&mut self) {
        self.future.clear();
    }

    /// Numbers a call, and gives the plan's fault for it.
    pub fn fault(&mut self, kind: CallKind) -> Option<Fault> {
        let plan = self.plan.as_mut()?;
        self.ending.calls.push(kind);
        let fault = plan.fault_at(self.ending.calls.len() - 1, kind, &mut self.random)?;
        self.count(format!("fault {}", name_of(fault)));
        Some(fault)
    }

    /// For a fault that the current process meets. It touches that process's event, and `others`.
    pub fn touch(&mut self, cause: Cause, others: &[Subject], lands_in: Duration) {
        let Process { caller, task, .. } = &self.processes[self.current];
        let own = task.event.clone().map(Subject::Event);
        let touched = own.into_iter().chain(others.iter().cloned());
        self.promises.met_fault(cause, *caller, touched, self.now..=self.now + lands_in);
    }

    /// An ingress here serves several requests at once, as under `tidegate dev`. They share its
    /// reads of the overrides and the counters, so a fault in one of those touches them all.
    pub fn hold_up_the_instance(&mut self, cause: Cause) {
        let Caller { invocation, instance, .. } = self.caller();
        let others = self.live.iter().map(|it| &self.processes[*it]).filter(|other| {
            other.caller.instance == instance && other.caller.invocation != invocation
        });
        for Process { caller, task, .. } in others {
            self.promises.met_fault(
                cause,
                *caller,
                task.event.clone().map(Subject::Event),
                self.now..=self.now,
            );
        }
    }

    /// For a fault that no function meets.
    pub fn touch_event_of(&mut self, ticket: Option<Ticket>, cause: Cause, lasts: Duration) {
        let event = ticket.and_then(|it| self.promises.event_of(it)).cloned().map(Subject::Event);
        self.promises.met_fault(
            cause,
            self.processes[0].caller,
            event,
            self.now..=self.now + lasts,
        );
    }
    pub fn caller(&self) -> Caller {
        self.processes[self.current].caller
    }

    pub fn new_instance(&mut self) -> usize {
        self.instances += 1;
        self.instances
    }

    /// `status` is what an app that answers last would say of it.
    pub fn run_ended(&mut self, number: usize, status: u16) {
        let Run { ticket, started, .. } = *self.promises.run(number);
        let Envelope { event, admitted_at, .. } = self.promises.envelope(ticket);
        let [admitted, started, ended] =
            [*admitted_at, started, self.now].map(|it| it.since(START));
        let person = event.person.clone().unwrap_or_default();
        let (tenant, event) = (event.tenant.id().to_owned(), event.id.to_string());
        self.ending.calls_to_app.push(AppCall {
            event,
            tenant,
            person,
            admitted,
            started,
            ended,
            status,
        });
        self.hold(|promises, now| promises.run_ended(number, status, now));
    }

    pub fn queue(&mut self, queue: Queue) -> &mut SqsQueue {
        self.queues.entry(queue).or_insert_with(|| SqsQueue::new(queue.is_fifo()))
    }

    pub fn receive(&mut self, queue: Queue, most: usize, hide_for: Duration) -> Vec<Received> {
        let (now, mut random) = (self.now, self.random.fork());
        self.queue(queue).receive(most, hide_for, now, &mut random)
    }

    pub fn wake_poller(&mut self, queue: Queue) {
        if queue == Queue::Bells {
            self.bell_polls.drain(..).for_each(|poll| _ = poll.send(()));
        }
        self.pollers.get(&queue).inspect(|poller| _ = poller.unbounded_send(()));
    }

    /// Shows the checker what is stored and queued, unless some function is in the midst of changing that.
    pub fn look_for_stranded_events(&mut self) {
        let is_running =
            |ticket| engine::stored_event(ticket).is_some_and(|it| it.life.run().is_some());
        let live = self
            .live
            .iter()
            .map(|it| &self.processes[*it].task)
            .filter(|it| !["ingress", "wait"].contains(&it.kind));
        let Some(awaited) =
            live.map(|it| it.ticket.filter(|it| is_running(*it))).collect::<Option<Vec<_>>>()
        else {
            return;
        };
        let queued = Queue::WORK
            .iter()
            .filter_map(|it| self.queues.get(it))
            .flat_map(|it| it.messages.values());
        let named = queued.map(|it| it.ticket).chain(awaited.into_iter().map(Some)).collect();
        if self.on_the_way == 0 {
            self.hold(|promises, now| {
                promises.none_is_stranded(&engine::stored_work(), &named, now)
            });
        }
    }
    pub fn note<Text: Display>(&mut self, process: usize, text: impl FnOnce() -> Text) {
        if self.is_traced {
            let (time, name) = (self.now.since(START).as_secs_f64(), &self.processes[process].name);
            self.ending.trace.push(format!("{time:>11.3}  {name:<12} {}", text()));
        }
    }

    pub fn count(&mut self, what: impl Into<String>) {
        *self.ending.tally.entry(what.into()).or_default() += 1;
    }

    /// Shows the checker what the current process has logged.
    fn read_logs(&mut self) {
        let caller = self.caller();
        for line in self.logs.0.take() {
            let text = |field: &str| line[field].as_str().unwrap_or_default();
            let [message, outcome, reason, notice] =
                ["message", "outcome", "reason", "notice"].map(text);
            self.note(self.current, || {
                format!("logs {message} {outcome}{reason} {}", text("event"))
            });
            self.count(match message {
                "ended" => format!("outcome {outcome}"),
                "notice" => format!("notice {notice}"),
                _ => format!("logged {message} {reason}").trim().to_owned(),
            });
            self.hold(|promises, now| promises.logged(&line, caller, now));
        }
    }

    /// Tells the checker something. The first promise that it finds broken ends the schedule.
    pub fn hold<T>(&mut self, check: impl FnOnce(&mut Promises, Timestamp) -> T) -> T {
        let result = check(&mut self.promises, self.now);
        for violation in self.promises.take_violations() {
            self.fail(violation);
        }
        result
    }

    pub fn fail(&mut self, violation: String) {
        self.ending.violation.get_or_insert(violation);
    }
}

#[derive(Clone)]
pub struct Shared(Arc<Mutex<World>>);

impl Shared {
    pub fn new(seed: u64, plan: Plan, promises: Promises, is_traced: bool) -> Self {
        let world = Self(Arc::new(Mutex::new(World {
            now: START,
            random: fastrand::Rng::with_seed(seed),
            queues: BTreeMap::new(),
            promises,
            plan: Some(plan),
            outage: START..START,
            duplicates_one_in: None,
            longest_trip: Duration::ZERO,
            remote_runs: 0,
            app_is_killed_at: Vec::new(),
            logs: Logs::capture(),
            processes: Vec::new(),
            live: BTreeSet::new(),
            current: 0,
            on_the_way: 0,
            pollers: BTreeMap::new(),
            bell_polls: Vec::new(),
            ending: Ending::default(),

            instances: 0,
            is_traced,
            future: BTreeMap::new(),
            planned: 0,
        })));
        // Process 0 speaks for the platforms and AWS in the trace.
        world.add_process(Task::new("world", Duration::ZERO), AbortHandle::new_pair().0);
        world.lock().live.clear();
        world
    }

    pub fn lock(&self) -> MutexGuard<'_, World> {
        self.0.lock().unwrap()
    }

    pub fn now(&self) -> Timestamp {
        self.lock().now
    }

    pub fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        let (wake, woken) = oneshot::channel();
        self.lock().after(duration, |_| _ = wake.send(()));
        woken.unwrap_or_else(drop).boxed()
    }

    /// Runs `work` as a process. Gives its result too, unless it crashed or ran out of time.
    pub async fn process<T>(
        &self,
        task: Task,
        work: impl Future<Output = T>,
    ) -> (Caller, Option<T>) {
        let (kill, registration) = AbortHandle::new_pair();
        let (timeout, caller) = (task.timeout, self.add_process(task, kill.clone()));
        self.lock().after(timeout, move |_| kill.abort());
        let mut work = Box::pin(Abortable::new(work, registration));
        let polled = poll_fn(move |context| {
            self.lock().current = caller.invocation;
            let poll = work.as_mut().poll(context);
            self.lock().read_logs();
            poll
        });
        let result = polled.await.ok();
        let mut world = self.lock();
        world.live.remove(&caller.invocation);
        match result {
            Some(_) => world.hold(|promises, now| promises.invocation_ended(caller, now)),
            None => {
                world.count("killed");
                world.note(caller.invocation, || "is killed");
            }
        }
        // With a large backlog, that is left to each sweep.
        if engine::unfinished_count() <= EVENTS_WATCHED_CLOSELY {
            world.look_for_stranded_events();
        }
        (caller, result)
    }

    fn add_process(&self, task: Task, kill: AbortHandle) -> Caller {
        let world = &mut *self.lock();
        let instance = task.instance.unwrap_or_else(|| world.new_instance());
        let caller = Caller { invocation: world.processes.len(), instance, began: world.now };
        world.live.insert(caller.invocation);
        world.processes.push(Process {
            name: format!("{} {}", task.kind, caller.invocation),
            caller,

            deadline: world.now + task.timeout,
            task,
            on_the_way: 0,
            faults: 0,
            lasting_faults: BTreeMap::new(),
            kill,
        });
        caller
    }
}
