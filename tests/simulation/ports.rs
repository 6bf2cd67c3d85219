//! The production code's ports, joined to the world through an unreliable network.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::channel::oneshot;
use futures::future::{BoxFuture, pending, select};
use tidegate_core::Permit;
use tidegate_runtime::model::{Envelope, Ticket, Timestamp};
use tidegate_runtime::ports::{
    Backend, Batch, CallError, Clock, Consistency, Item, Outgoing, Page, Queue, Queues, Random,
    Received, SortedTable, Start, Table, Write, Written,
};
use tidegate_runtime::store::{Entry, Shelf, StepMessage, StoredEvent};
use tidegate_tests::wire::step_of;

use crate::engine::{self, BODIES, COUNTERS, EVENTS, SCHEDULE, USAGE};
use crate::faults::{CallKind, Fault};
use crate::promises::{Cause, Stored, Subject, short};
use crate::random::pick;
use crate::scenario::ms;
use crate::sqs::Message;
use crate::world::{Process, Shared, World};

/// One machine's view of the world.
#[derive(Clone)]
struct Port {
    world: Shared,
    table: &'static str,
    skew_ms: i64,
}

pub fn backend(world: &Shared, skew_ms: i64) -> Backend {
    let port = |table| Arc::new(Port { world: world.clone(), table, skew_ms });
    let any = port("");
    Backend {
        counters: port(COUNTERS),
        events: port(EVENTS),
        bodies: port(BODIES),
        schedule: port(SCHEDULE),
        usage: port(USAGE),
        queues: any.clone(),
        clock: any.clone(),
        random: any,
        attempt_timeout: Backend::ATTEMPT_TIMEOUT,
    }
}

struct Call {
    kind: CallKind,
    /// A lasting fault meets every later call of the same step.
    step: &'static str,
    /// For the trace.
    subject: String,
    /// The ticket that it is about, if it names one.
    ticket: Option<Ticket>,
    reads_overrides: bool,
}

impl Call {
    fn new(kind: CallKind, step: &'static str, subject: String) -> Self {
        Self { kind, step, subject, ticket: None, reads_overrides: false }
    }

    fn get(subject: String) -> Self {
        Self {
            reads_overrides: engine::is_an_override(&subject),
            ticket: engine::ticket_in(&subject, None),
            ..Self::new(CallKind::Read, "get", subject)
        }
    }

    fn write(write: &Write) -> Self {
        let step = write.update.as_deref().map_or("delete", step_of);
        let value = |name| Some(write.values.get(name)?.as_b().ok()?.as_ref());
        let ticket = value(":ticket")
            .and_then(Ticket::from_bytes)
            .or_else(|| Some(Permit::from_bytes(value(":permit")?)?.ticket))
            .or_else(|| engine::ticket_in(&write.key, write.sort.as_deref()));
        let place = [&*write.key, write.sort.as_deref().unwrap_or_default()].join(" ");
        let subject =
            ticket.map_or(place.clone(), |ticket| format!("{place}for {}", short(ticket)));
        Self { ticket, ..Self::new(CallKind::Write, step, subject) }
    }
}

impl Port {
    fn chain(&self) -> u32 {
        let world = self.world.lock();
        world.processes[world.current].task.chain
    }

    /// False if none does by `time`. Every poll then races for it, so any may get it.
    async fn until_a_bell_shows(&self, time: Timestamp) -> bool {
        while let now = self.world.now()
            && now < time
        {
            let (wake, woken) = oneshot::channel();
            let next = {
                let mut world = self.world.lock();
                if world.queue(Queue::Bells).has_one_showing(now) {
                    return true;
                }
                world.bell_polls.retain(|it| !it.is_canceled());
                world.bell_polls.push(wake);
                world.queue(Queue::Bells).next_to_show(now).map_or(time, |it| it.min(time))
            };
            select(woken, self.world.sleep(next.since(now))).await;
        }
        false
    }

    /// Sends a request. Once on its way it lands, whatever becomes of the caller. `land` gives
    /// the reply, and a word on it for the trace.
    async fn call<T: Send + 'static>(
        &self,
        call: Call,
        land: impl FnOnce(&mut World, Option<Fault>) -> (T, &'static str) + Send + 'static,
    ) -> Result<T, CallError> {
        let (reply, replied) = oneshot::channel();
        {
            let mut world = self.world.lock();
            let process = world.current;
            let caller = world.processes[process].caller;
            // A connector's request is about whichever event it has come to.
            if world.processes[process].task.kind == "take"
                && let Some(event) = call.ticket.and_then(|it| world.promises.event_of(it)).cloned()
            {
                world.processes[process].task.event = Some(event);
            }
            let is_down = !self.table.is_empty() && world.outage.contains(&world.now);
            let fault = fault_for(&mut world, &call)
                .or(is_down.then_some(Fault::RequestLost { lasting: false }));
            let late = if let Some(Fault::Late { by, .. }) = fault { by } else { Duration::ZERO };
            if let Some(fault) = fault {
                let cause = if matches!(fault, Fault::Crash { .. }) {
                    Cause::Crash
                } else {
                    Cause::FailedCall
                };
                let instance = call.reads_overrides.then_some(Subject::Instance(caller.instance));
                // A worker that hands out permits, or ends a burst, serves other events than its own.
                let event = call
                    .ticket
                    .and_then(|it| world.promises.event_of(it))
                    .cloned()
                    .map(Subject::Event);
                let others = Vec::from_iter(
                    [call.ticket.map(Subject::Ticket), event, instance].into_iter().flatten(),
                );
                world.touch(cause, &others, late);
                if call.reads_overrides || call.kind == CallKind::BatchRead {
                    world.hold_up_the_instance(cause);
                }
            }
            let Call { step, subject, .. } = call;
            let longest = world.longest_trip.as_millis() as u64;
            let mut latency = || Duration::from_millis(world.random.u64(1..=longest));
            let (there, back) = (latency(), latency());
            let lost = || CallError::Unknown("the connection broke".into());
            match fault {
                Some(Fault::Crash { sent: false }) => {}
                Some(Fault::RequestLost { .. }) => {
                    world.after(there, move |_| _ = reply.send(Err(lost())))
                }
                Some(Fault::Throttled { .. }) => {
                    world.after(there, |_| {
                        _ = reply.send(Err(CallError::Throttled("by the plan".into())))
                    });
                }
                _ => {
                    world.on_the_way += 1;
                    world.processes[process].on_the_way += 1;
                    world.after(there + late, move |world| {
                        world.on_the_way -= 1;
                        world.processes[process].on_the_way -= 1;

                        let (result, word) = land(world, fault);
                        world.note(process, || format!("{step} {subject} {word}"));
                        let is_lost = matches!(fault, Some(Fault::ReplyLost { .. }));
                        world.after(back, move |_| {
                            _ = reply.send(if is_lost { Err(lost()) } else { Ok(result) })
                        });
                    });
                }
            }
        }
        match replied.await {
            Ok(result) => result,
            Err(_) => pending().await,
        }
    }
}

fn fault_for(world: &mut World, Call { kind, step, subject, .. }: &Call) -> Option<Fault> {
    let id = world.current;
    if world.processes[id].kill.is_aborted() {
        return Some(Fault::Crash { sent: false });
    }
    if let Some(lasting) = world.processes[id].lasting_faults.get(step) {
        return Some(*lasting);
    }
    let fault = world.fault(*kind)?;
    world.note(id, || format!("{step} {subject} meets {fault:?}"));
    world.processes[id].faults += 1;
    if fault.is_lasting() {
        world.processes[id].lasting_faults.insert(step, fault);
    } else if matches!(fault, Fault::Crash { .. }) {
        world.processes[id].kill.abort();
    }
    Some(fault)
}

#[async_trait]
impl Table for Port {
    async fn write(&self, write: &Write) -> Result<Written, CallError> {
        let (table, write, call) = (self.table, write.clone(), Call::write(write));
        let ticket = call.ticket;
        let (step, caller, sent, stored) = {
            let World { promises, processes, current, now, .. } = &mut *self.world.lock();
            let Process { caller, task, .. } = &processes[*current];
            if let ("acquire", Some(ticket)) = (call.step, call.ticket) {
                promises.issued(ticket, &write.key, *caller, task.event.as_ref(), *now);
            }
            let is_its_state = call.step == "save" && call.ticket == task.ticket;
            let stored = if is_its_state { Stored::TheEventsState } else { Stored::SomethingElse };
            (call.step, *caller, *now, stored)
        };
        let land = move |world: &mut World, fault| {
            let written = engine::write(table, &write);
            world.count("write");
            if write.key.starts_with("permits#") {
                world.count("write to a pool");
            }
            let Written::Applied(item) = written else { return (written, "is refused") };
            if !matches!(fault, Some(Fault::Late { .. })) {
                world.promises.write_landed(stored, caller, sent);
            }
            match (step, ticket) {
                ("save", Some(ticket)) => {
                    let event = StoredEvent::read(&item).unwrap();
                    if let Some(outcome) = event.as_ref().and_then(|it| it.life.outcome()) {
                        world.promises.end_stored(ticket, outcome);
                    }
                    let is_running = event.is_some_and(|it| it.life.run().is_some());
                    world.promises.state_written(ticket, is_running.then_some(caller), world.now);
                }
                ("shelve", _) if write.key == Shelf::Parked.key() => {
                    world.promises.parked(Entry::read(&item).unwrap().envelope().unwrap());
                }
                ("take permit", Some(ticket)) => world.promises.permit_taken(ticket, caller, sent),
                _ => {}
            }
            match table {
                COUNTERS => {
                    world.hold(|promises, now| promises.counter_written(&write.key, &item, now))
                }
                SCHEDULE => {
                    world.count(format!("schedule {step}"));
                    if item.sort_key().starts_with("permits#") {
                        world.hold(|promises, _| promises.permits_written(&item));
                    }
                }
                _ => {}
            }
            (
                Written::Applied(if write.wants_new_item { item } else { Item::default() }),
                "is applied",
            )
        };
        self.call(call, land).await
    }

    async fn get(&self, key: &str) -> Result<Item, CallError> {
        let (table, key) = (self.table, key.to_owned());
        self.call(Call::get(key.clone()), move |_, _| (engine::get(table, &key, None), "")).await
    }

    async fn get_many(&self, keys: &[String], attribute: &str) -> Result<Batch, CallError> {
        let (table, subject, mut keys) = (self.table, keys.join(" "), keys.to_vec());
        let wanted = [Item::KEY.to_owned(), attribute.to_owned()];
        let land = move |world: &mut World, fault| {
            keys.iter().for_each(|_| world.count("shard read"));
            let read = if fault == Some(Fault::Unprocessed) { keys.len() / 2 } else { keys.len() };
            let unprocessed = keys.split_off(read);
            let mut items = Vec::from_iter(keys.iter().map(|key| engine::get(table, key, None)));
            items.retain(|item| !item.0.is_empty());
            items.iter_mut().for_each(|item| item.0.retain(|name, _| wanted.contains(name)));
            (Batch { items, unprocessed }, "")
        };
        self.call(Call::new(CallKind::BatchRead, "survey", subject), land).await
    }

    async fn scan(&self, after: Option<&str>) -> Result<Page, CallError> {
        let (table, after) = (self.table, after.map(str::to_owned));
        let land = move |_: &mut World, _| (engine::scan(table, after.as_deref()), "");
        self.call(Call::new(CallKind::Read, "scan", table.into()), land).await
    }
}

#[async_trait]
impl SortedTable for Port {
    async fn write(&self, write: &Write) -> Result<Written, CallError> {
        Table::write(self, write).await
    }

    async fn get(&self, key: &str, sort: &str, _: Consistency) -> Result<Item, CallError> {
        let (subject, key, sort) = (format!("{key} {sort}"), key.to_owned(), sort.to_owned());
        let table = self.table;
        let land = move |_: &mut World, _| (engine::get(table, &key, Some(&sort)), "");
        self.call(Call::get(subject), land).await
    }

    async fn query(&self, key: &str, from: Start<'_>, most: usize) -> Result<Page, CallError> {
        let (table, subject, key) = (self.table, key.to_owned(), key.to_owned());
        let (bound, is_backwards) = match from {
            Start::First => (String::new(), false),
            Start::After(sort) => (sort.to_owned(), false),
            Start::Last => ("~".to_owned(), true),
            Start::Before(sort) => (sort.to_owned(), true),
        };
        let land = move |world: &mut World, _| {
            let from = if is_backwards { Start::Before(&bound) } else { Start::After(&bound) };
            let page = engine::query(table, &key, from, most);
            page.items.iter().for_each(|_| world.count("item queried"));
            (page, "")
        };
        self.call(Call::new(CallKind::Read, "query", subject), land).await
    }
}

#[async_trait]
impl Queues for Port {
    async fn send(&self, queue: Queue, message: &Outgoing) -> Result<(), CallError> {
        let (message, envelope) = (message.clone(), Envelope::decode(&message.body).unwrap());
        let ticket = envelope.ticket;
        let call = Call::new(CallKind::Write, "send", format!("{} to {queue}", short(ticket)));
        let chain = self.chain();
        if Queue::INTAKE.contains(&queue) {
            self.world.lock().promises.sending(ticket);
        }
        let land = move |world: &mut World, _| {
            let now = world.now;
            match queue {
                Queue::Parked => world.promises.parked(&envelope),
                Queue::DeadLetters => panic!("every message here can be read"),
                _ => world.hold(|promises, _| promises.queued(queue, envelope)),
            }
            world.queue(queue).send(Message::new(message, Some(ticket), chain, now), now);
            (world.wake_poller(queue), "")
        };
        self.call(Call { ticket: Some(ticket), ..call }, land).await
    }

    async fn send_after(&self, queue: Queue, body: &str, delay: Duration) -> Result<(), CallError> {
        let (step, delay, chain) =
            (StepMessage::decode(body).map(|it| it.step), whole_seconds(delay), self.chain());
        assert!(delay <= Duration::from_secs(900), "SQS delays no message by {delay:?}");
        let call = match &step {
            Some(step) => Call::new(CallKind::Write, "send step", format!("{step:?} in {delay:?}")),
            None => {
                assert_eq!(queue, Queue::Bells);
                self.world.lock().count("bell");
                Call::new(CallKind::Write, "ring", body.into())
            }
        };
        let (ticket, content) = (
            step.and_then(|it| it.ticket()),
            Outgoing { group: String::new(), deduplication_id: String::new(), body: body.into() },
        );
        let land = move |world: &mut World, _| {
            let (now, random) = (world.now, &mut world.random);
            let is_doubled = world.duplicates_one_in.is_some_and(|count| random.u8(..count) == 0);
            let second = is_doubled.then(|| ms(pick(random, [0, 0, 100, 5000, 200_000])));
            for lateness in [Duration::ZERO].into_iter().chain(second) {
                world.queue(queue).send(
                    Message::new(content.clone(), ticket, chain, now + delay + lateness),
                    now,
                );
            }
            second.inspect(|_| world.count("step duplicated"));
            (world.wake_poller(queue), "")
        };
        self.call(Call { ticket, ..call }, land).await
    }

    async fn receive(
        &self,
        queue: Queue,
        most: usize,
        hide_for: Duration,
    ) -> Result<Vec<Received>, CallError> {
        let gives_up_at = self.world.now() + queue.receive_wait();
        loop {
            if queue == Queue::Bells && !self.until_a_bell_shows(gives_up_at).await {
                return Ok(Vec::new());
            }
            let land = move |world: &mut World, _| (world.receive(queue, most, hide_for), "");
            let call = Call::new(CallKind::Write, "receive", format!("from {queue}"));
            let received = self.call(call, land).await?;
            if queue != Queue::Bells || !received.is_empty() {
                return Ok(received);
            }
        }
    }

    async fn delete(&self, queue: Queue, receipt: &str) -> Result<(), CallError> {
        let receipt = receipt.to_owned();
        let subject = format!("{queue} message {receipt}");
        let land = move |world: &mut World, _| {
            let now = world.now;
            let is_done = world.queue(queue).delete(&receipt, now);
            (is_done, if is_done { "" } else { "is refused" })
        };
        self.call(Call::new(CallKind::Write, "remove", subject), land).await.and_then(unless_lapsed)
    }

    async fn set_visible_after(
        &self,
        queue: Queue,
        receipt: &str,
        delay: Duration,
    ) -> Result<(), CallError> {
        let (receipt, delay) = (receipt.to_owned(), whole_seconds(delay));
        let subject = format!("{queue} message {receipt} in {delay:?}");
        let land = move |world: &mut World, _| {
            let now = world.now;
            world.wake_poller(queue);
            let is_done = world.queue(queue).set_visible_at(&receipt, now + delay, now);
            (is_done, if is_done { "" } else { "is refused" })
        };
        self.call(Call::new(CallKind::Write, "show", subject), land).await.and_then(unless_lapsed)
    }
}

fn unless_lapsed(is_done: bool) -> Result<(), CallError> {
    if is_done { Ok(()) } else { Err(CallError::Failed("the receipt has expired".into())) }
}

fn whole_seconds(delay: Duration) -> Duration {
    Duration::from_secs(delay.as_secs_f64().ceil() as u64)
}

impl Clock for Port {
    fn now(&self) -> Timestamp {
        Timestamp(self.world.now().0.saturating_add_signed(self.skew_ms))
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        self.world.sleep(duration)
    }
}

impl Random for Port {
    fn bits(&self) -> u128 {
        self.world.lock().random.u128(..)
    }
}
