//! Lambda, which polls the work queues and runs the sweeper.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures::channel::mpsc;
use futures::future::{FutureExt, pending};
use futures::stream::{FuturesUnordered, StreamExt};
use tidegate::Bot;
use tidegate::internal::local::{
    Aws, Dispatcher, Disposition, Sweeper, Transports, Variables, Worker,
};
use tidegate::internal::ops::Limits;
use tidegate::internal::ports::{Backend, Envelope, Queue, Received};

use super::Stage;
use crate::faults::{CallKind, Fault};
use crate::world::World;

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
            let most = if invocations.len() < workers as usize { 1 } else { 0 };
            let batch = self.world.lock().queue(queue).receive(most, timeout, now);
            if !batch.is_empty() {
                invocations.push(self.invoke(queue, batch));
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

    async fn invoke(&self, queue: Queue, batch: Vec<Received>) {
        if !self.survives_polling(queue, &batch[0]) {
            return;
        }
        if !self.scenario.poll_delay.is_zero() {
            self.world.sleep(self.scenario.poll_delay).await;
        }
        let (backend, settings) = (self.machine(), self.settings());
        let worker = Worker::new(backend.clone(), settings.clone(), self.dispatcher(&backend));
        let invocation = async {
            {
                let World { processes, current, .. } = &mut *self.world.lock();
                processes[*current].pool =
                    Some(queue).filter(|it| settings.uses_permits() && Queue::POOLS.contains(it));
                processes[*current].is_fair = settings.is_fair();
                processes[*current].batch =
                    batch.iter().map(|it| Envelope::decode(&it.body).unwrap().ticket).collect();
            }
            worker.invoke(queue, &batch[0], backend.now() + settings.worker_timeout).await
        };
        let began = self.world.now();
        let (_, report) = self.world.process("worker", settings.worker_timeout, invocation).await;
        let billed = self.world.now().since(began).as_millis() as u64;
        *self.world.lock().ending.tally.entry("worker milliseconds".into()).or_default() += billed;
        // A tainted process exits without a word, so its whole batch comes back.
        if report != Some(Disposition::Delete) {
            return;
        }
        let mut world = self.world.lock();
        for message in &batch {
            let ticket = Envelope::decode(&message.body).unwrap().ticket;
            world.hold(|promises, now| promises.work_ended(ticket, now));
            if world.fault(CallKind::Acknowledge, &[]).is_some() {
                world
                    .note(0, || format!("{queue} message {} fails to be deleted", message.receipt));
            } else {
                world.queue(queue).delete(&message.receipt);
            }
        }
    }

    fn survives_polling(&self, queue: Queue, message: &Received) -> bool {
        let mut world = self.world.lock();
        let (mut fault, now, receipt) =
            (world.fault(CallKind::Poll, &[]), world.now, message.receipt.clone());
        let envelope = || Envelope::decode(&message.body).unwrap();
        world.count("received");
        if message.receives > Queue::MAX_RECEIVES {
            world.hold(|promises, now| promises.receives_ran_out(&envelope(), now));
            fault = Some(Fault::Redrive);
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
                world.promises.redriven(&envelope());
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
        let backend = self.machine();
        let sweeper = Sweeper::new(backend.clone(), self.settings());
        let sweep = sweeper.sweep(backend.now() + SWEEPER_TIMEOUT);
        let (id, result) = self.world.process("sweeper", SWEEPER_TIMEOUT, sweep).await;
        let mut world = self.world.lock();
        let had_lasting_trouble = world.processes[id].faults > 1
            || !world.processes[id].lasting_faults.is_empty()
            || world.outage.contains(&now);
        match result {
            Some(Ok(sweep)) => {
                (0..sweep.swept).for_each(|_| world.count("swept"));
                (0..sweep.unparked).for_each(|_| world.count("unparked"));
                world.hold(|promises, _| promises.swept(&needless));
            }
            Some(Err(cause)) if !had_lasting_trouble => {
                world.hold(|_, _| {
                    Err(format!("Progress: one passing fault ended a sweep ({cause})"))
                });
            }
            _ => {}
        }
    }
}
