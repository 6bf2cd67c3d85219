//! Lambda, which polls the work queues and runs the sweeper.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures::channel::mpsc;
use futures::future::{FutureExt, pending};
use futures::stream::{FuturesUnordered, StreamExt};
use tidegate::Bot;
use tidegate_runtime::aws::Aws;
use tidegate_runtime::dispatch::Dispatcher;
use tidegate_runtime::model::{Envelope, Limits, Ticket};
use tidegate_runtime::ports::{Backend, Queue, Received, Transports, Variables};
use tidegate_runtime::sweeper::Sweeper;
use tidegate_runtime::worker::{Disposition, Worker};

use super::Stage;
use crate::faults::{CallKind, Fault};
use crate::promises::Cause;
use crate::world::{Process, Task};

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
        Dispatcher::new(bot, &self.settings(), transport, &AWS, backend.clock.clone()).into()
    }

    pub(super) async fn poll(&self, queue: Queue) {
        let (waker, mut woken) = mpsc::unbounded();
        self.world.lock().pollers.push(waker);
        let mut invocations = FuturesUnordered::new();
        loop {
            let workers = if queue == Queue::Stops {
                Limits::STOP_QUEUE_WORKERS
            } else {
                self.settings().worker_invocations
            };
            let (now, timeout) = (self.world.now(), self.settings().worker_timeout);
            let most = usize::from(invocations.len() < workers as usize);
            let message = self.world.lock().queue(queue).receive(most, timeout, now).pop();
            if let Some(message) = message {
                invocations.push(self.invoke(queue, message));
                continue;
            }
            let next = self.world.lock().queue(queue).next_to_show(now);
            let shown =
                next.map_or_else(|| pending().boxed(), |time| self.world.sleep(time.since(now)));
            futures::select_biased! {
                () = invocations.select_next_some() => {}
                _ = woken.next() => {}
                () = shown.fuse() => {}
            }
        }
    }

    async fn invoke(&self, queue: Queue, message: Received) {
        let Envelope { ticket, event, .. } = Envelope::decode(&message.body).unwrap();
        if !self.survives_polling(queue, &message, ticket) {
            return;
        }
        if !self.scenario.poll_delay.is_zero() {
            self.world.sleep(self.scenario.poll_delay).await;
        }
        let worker = self.thaw(&self.workers).unwrap_or_else(|| {
            self.cold_start(|backend, settings| {
                Worker::new(backend.clone(), settings, self.dispatcher(&backend))
            })
        });
        let timeout = worker.settings.worker_timeout;
        let task = Task {
            instance: Some(worker.number),
            event: Some(event.id),
            ticket: Some(ticket),
            ..Task::new("worker", timeout)
        };
        let invocation = worker.function.invoke(queue, &message, worker.backend.now() + timeout);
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
            world.touch_event_of(ticket, Cause::Poller);
            world.note(0, || format!("{queue} message {} fails to be deleted", message.receipt));
        } else {
            world.queue(queue).delete(&message.receipt);
        }
    }

    fn survives_polling(&self, queue: Queue, message: &Received, ticket: Ticket) -> bool {
        let mut world = self.world.lock();
        let (mut fault, now, receipt) =
            (world.fault(CallKind::Poll), world.now, message.receipt.clone());
        world.count("received");
        let has_run_out = message.receives > Queue::MAX_RECEIVES;
        if has_run_out {
            fault = Some(Fault::Redrive);
        }
        if let Some(fault) = fault {
            world.touch_event_of(
                ticket,
                if fault == Fault::Redrive { Cause::Redrive } else { Cause::Poller },
            );
        }
        world.note(0, || {
            format!(
                "{queue} message {receipt} is polled{}",
                fault.map_or(String::new(), |it| format!(", and meets {it:?}"))
            )
        });
        match fault {
            Some(Fault::Redeliver(delay)) => {
                world.queue(queue).set_visible_at(&receipt, now + delay);
                world.wake_pollers();
                true
            }
            Some(Fault::Redrive) => {
                world.hold(|promises, now| promises.redriven(ticket, !has_run_out, now));
                // Using up its receives takes longer than any ingress lives.
                if let Some(moved) = world.queue(queue).delete(&receipt) {
                    world.on_the_way += 1;
                    world.after((moved.sent_at + Duration::from_secs(3)).since(now), |world| {
                        let now = world.now;
                        world.on_the_way -= 1;
                        world.queue(Queue::DeadLetters).append(moved.content, now);
                    });
                }
                false
            }
            other => other.is_none(),
        }
    }

    pub(super) async fn sweep(&self) {
        let now = self.world.now();
        let needless = self.world.lock().promises.needless(self.grace(), now);
        let was_idle = !self
            .world
            .lock()
            .processes
            .iter()
            .any(|process| process.is_alive && is_a_worker(process));
        let sweeper = self.thaw(&self.sweepers).unwrap_or_else(|| self.cold_start(Sweeper::new));
        let task = Task { instance: Some(sweeper.number), ..Task::new("sweeper", SWEEPER_TIMEOUT) };
        let sweep = sweeper.function.sweep(sweeper.backend.now() + SWEEPER_TIMEOUT);
        let (caller, result) = self.world.process(task, sweep).await;
        self.sweepers.borrow_mut().extend(result.is_some().then_some(sweeper));
        let mut world = self.world.lock();
        match result {
            Some(Ok(sweep)) => {
                (0..sweep.swept).for_each(|_| world.count("swept"));
                (0..sweep.unparked).for_each(|_| world.count("unparked"));
                world.hold(|promises, _| promises.swept(&needless));
                let is_undisturbed =
                    was_idle && !world.processes[caller.invocation..].iter().any(is_a_worker);
                if let Some(found) = sweep.schedule.filter(|_| is_undisturbed) {
                    world.hold(|promises, _| {
                        promises.counted_as_running(found.running as usize, now)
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
    process.task.kind == "worker"
}
