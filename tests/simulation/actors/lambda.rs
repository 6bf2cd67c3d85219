//! Lambda, which polls the work queues and runs the sweeper.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures::channel::mpsc;
use futures::future::{FutureExt, pending};
use futures::stream::{FuturesUnordered, StreamExt};
use tidegate::Bot;
use tidegate_runtime::aws::Aws;
use tidegate_runtime::dispatch::Dispatcher;
use tidegate_runtime::ports::{Backend, Queue, Received, Transports, Variables};
use tidegate_runtime::sweeper::Sweeper;
use tidegate_runtime::worker::{Disposition, Worker};

use super::Stage;
use super::poller::{Ramp, latency};
use crate::faults::{CallKind, Fault, HELD_BACK_FOR};
use crate::promises::Cause;
use crate::sqs::Message;
use crate::world::{Process, Task};

/// Lambda drops the invocation that would come after so many, unless the function allows it.
const LONGEST_CHAIN: u32 = 16;
const OUTAGE_ALARM_SECONDS: u64 = 180;
const SWEEPER_TIMEOUT: Duration = Duration::from_secs(58);

/// The app takes the place of its transport, so nothing is sent.
static AWS: LazyLock<Aws> = LazyLock::new(|| {
    let dummies =
        ["AWS_REGION", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"].map(|name| (name, "none"));
    let transports = Transports::new(&Variables::default()).unwrap();
    Aws::from_variables(&Variables::from_iter(dummies), transports.aws).unwrap()
});

impl Stage {
    pub(super) fn dispatcher(&self, backend: &Backend) -> Arc<Dispatcher> {
        let (bot, transport) = (Bot::new(self.app.clone()), Arc::new(self.app.clone()));
        Dispatcher::new(bot, &self.settings(), transport, &AWS, backend).into()
    }

    pub(super) async fn poll(&self, queue: Queue) {
        let (waker, mut woken) = mpsc::unbounded();
        self.world.lock().pollers.insert(queue, waker);
        let (mut invocations, mut ramp) = (FuturesUnordered::new(), Ramp::of(queue));
        loop {
            let now = self.world.now();
            let has_one_showing = self.world.lock().queue(queue).has_one_showing(now);
            let next = if !has_one_showing {
                ramp.nothing_waits();
                self.world.lock().queue(queue).next_to_show(now)
            } else if let Err(grows_at) = ramp.room(invocations.len(), now) {
                grows_at
            } else {
                let received =
                    self.world.lock().receive(queue, 1, self.settings().worker_timeout).remove(0);
                let message = self.world.lock().queue(queue).message(&received).clone();
                invocations.push(self.invoke(queue, received, message));
                continue;
            };
            let shown =
                next.map_or_else(|| pending().boxed(), |time| self.world.sleep(time.since(now)));
            futures::select_biased! {
                () = invocations.select_next_some() => {}
                _ = woken.next() => {}
                () = shown.fuse() => {}
            }
        }
    }
    async fn invoke(&self, queue: Queue, received: Received, message: Message) {
        if !self.survives_polling(queue, &received.receipt, &message) {
            return;
        }
        let latency = latency(queue, &mut self.world.lock().random);
        self.world.sleep(latency).await;
        let Message { ticket, chain, due, .. } = message;
        let event = ticket.map(|ticket| {
            let world = &mut *self.world.lock();
            if queue != Queue::Parked {
                world.promises.polled(ticket, world.now.since(due));
            }
            world.promises.event_of(ticket).unwrap().clone()
        });
        let worker = self.thaw(&self.workers).unwrap_or_else(|| {
            self.cold_start(|backend, settings| {
                Worker::new(backend.clone(), settings, self.dispatcher(&backend))
            })
        });
        let timeout = worker.settings.worker_timeout;
        let task = Task {
            instance: Some(worker.number),
            event,
            ticket,
            chain: chain + 1,
            ..Task::new("worker", timeout)
        };
        let invocation = worker.function.invoke(queue, &received, worker.backend.now() + timeout);
        let (caller, disposition) = self.world.process(task, invocation).await;
        if matches!(disposition, Some(Disposition::Delete | Disposition::Keep)) {
            self.workers.borrow_mut().push(worker);
        }
        let mut world = self.world.lock();
        let billed = world.now.since(caller.began).as_millis() as u64;
        *world.ending.tally.entry("worker milliseconds".into()).or_default() += billed;
        if disposition != Some(Disposition::Delete) {
            return;
        }
        if world.fault(CallKind::Acknowledge).is_some() {
            world.touch_event_of(ticket, Cause::Poller, Duration::ZERO);
            world.note(0, || format!("{queue} message {} fails to be deleted", received.receipt));
        } else {
            let now = world.now;
            if !world.queue(queue).delete(&received.receipt, now) {
                world.count("lapsed receipt refused");
            }
        }
    }

    fn survives_polling(&self, queue: Queue, receipt: &str, message: &Message) -> bool {
        let mut world = self.world.lock();
        let (mut fault, now, ticket) =
            (world.fault(CallKind::Poll(queue)), world.now, message.ticket);
        world.count("received");
        // It has no redrive policy.
        fault = fault.filter(|it| !(queue == Queue::Parked && *it == Fault::Redrive));
        let has_run_out = Queue::INTAKE.contains(&queue) && message.receives > Queue::MAX_RECEIVES;
        if has_run_out || (!queue.is_fifo() && self.scenario.loses_steps && message.chain > 1) {
            fault = Some(Fault::Redrive);
        }
        let is_new = Queue::INTAKE.contains(&queue) && message.receives == 1;
        if is_new && fault.is_none() && world.ending.count_of("held back") < self.scenario.held_back
        {
            world.count("held back");
            fault = Some(Fault::HeldBack);
        }
        if let Some(fault) = fault {
            let is_redrive = fault == Fault::Redrive && queue.is_fifo();
            let lasts = if fault == Fault::HeldBack { HELD_BACK_FOR } else { Duration::ZERO };
            world.touch_event_of(
                ticket,
                if is_redrive { Cause::Redrive } else { Cause::Poller },
                lasts,
            );
        }
        world.note(0, || {
            let fault = fault.map_or(String::new(), |it| format!(", and meets {it:?}"));
            format!("{queue} message {receipt} is polled{fault}")
        });
        match (fault, ticket) {
            (Some(Fault::Redeliver(delay)), _) => {
                world.queue(queue).set_visible_at(receipt, now + delay, now);
                world.wake_poller(queue);
                true
            }
            (Some(Fault::Copy(delay)), _) => {
                let copy =
                    Message::new(message.content.clone(), ticket, message.chain, now + delay);
                world.queue(queue).append(copy, now);
                world.wake_poller(queue);
                true
            }
            (Some(Fault::HeldBack), _) => {
                world.queue(queue).set_visible_at(receipt, now + HELD_BACK_FOR, now);
                world.wake_poller(queue);
                false
            }
            (Some(Fault::Redrive), Some(ticket)) if queue.is_fifo() => {
                world.hold(|promises, now| promises.redriven(ticket, !has_run_out, now));
                // Using up its receives takes longer than any ingress lives.
                if let Some(moved) = world.queue(queue).remove(receipt) {
                    world.on_the_way += 1;
                    world.after((moved.due + Duration::from_secs(3)).since(now), |world| {
                        let now = world.now;
                        world.on_the_way -= 1;
                        world.queue(Queue::DeadLetters).append(moved, now);
                    });
                }
                false
            }
            (Some(Fault::Redrive), _) => {
                world.count("step lost");
                ticket.inspect(|it| world.promises.step_lost(*it));
                world.queue(queue).remove(receipt);
                false
            }
            (None, _) if message.chain >= LONGEST_CHAIN && !self.scenario.allows_recursion => {
                world.count("stopped by the recursion guard");
                world.queue(queue).remove(receipt);
                false
            }
            (other, _) => other.is_none(),
        }
    }

    pub(super) async fn sweep(&self) {
        let now = self.world.now();
        let needless = self.world.lock().promises.needless(self.grace(), now);
        let was_idle = {
            let world = self.world.lock();
            !world.live.iter().any(|it| is_a_worker(&world.processes[*it]))
        };
        let sweeper = self.thaw(&self.sweepers).unwrap_or_else(|| self.cold_start(Sweeper::new));
        let task = Task { instance: Some(sweeper.number), ..Task::new("sweeper", SWEEPER_TIMEOUT) };
        let sweep = sweeper.function.sweep(sweeper.backend.now() + SWEEPER_TIMEOUT);
        let (caller, result) = self.world.process(task, sweep).await;
        self.sweepers.borrow_mut().extend(result.is_some().then_some(sweeper));
        let mut world = self.world.lock();
        if !matches!(result, Some(Ok(_))) {
            world.promises.sweep_was_lost(now);
        }
        match result {
            Some(Ok(sweep)) => {
                if sweep.schedule.held_seconds > OUTAGE_ALARM_SECONDS {
                    world.count("outage alarm");
                }
                (0..sweep.swept).for_each(|_| world.count("swept"));
                (0..sweep.unparked).for_each(|_| world.count("unparked"));
                world.hold(|promises, _| promises.swept(&needless));
                let is_undisturbed =
                    was_idle && !world.processes[caller.invocation..].iter().any(is_a_worker);
                if is_undisturbed {
                    world.hold(|promises, _| {
                        promises.counted_as_running(sweep.schedule.running as usize, now)
                    });
                }
            }
            Some(Err(cause)) => {
                world.hold(|promises, now| promises.sweep_failed(&cause, caller, now))
            }
            None => {}
        }
    }
}

fn is_a_worker(process: &Process) -> bool {
    ["worker", "take"].contains(&process.task.kind)
}
