//! Lambda, which polls the work queues and runs the sweeper.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures::channel::mpsc;
use futures::future::{FutureExt, pending};
use futures::stream::{FuturesUnordered, StreamExt};
use tidegate::internal::{
    Aws, Backend, Dispatcher, Envelope, Queue, Received, Sweeper, Transports, Variables, Worker,
};

use super::Stage;
use crate::faults::{CallKind, Fault};

const SWEEPER_TIMEOUT: Duration = Duration::from_secs(50);

/// No scenario has a target or a token, so nothing is sent through these.
static OUTBOUND: LazyLock<(Transports, Aws)> = LazyLock::new(|| {
    let dummies =
        ["AWS_REGION", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"].map(|name| (name, "none"));
    let transports = Transports::new(&Variables::default()).unwrap();
    let aws = Aws::from_variables(&Variables::from_iter(dummies), transports.aws.clone()).unwrap();
    (transports, aws)
});

impl Stage {
    pub(super) fn dispatcher(&self, backend: &Backend) -> Arc<Dispatcher> {
        let (transport, aws) = (OUTBOUND.0.outbound.clone(), &OUTBOUND.1);
        Dispatcher::new(self.bot.clone(), self.settings(), transport, aws, backend.clock.clone())
            .into()
    }

    pub(super) async fn poll(&self, queue: Queue) {
        let (waker, mut woken) = mpsc::unbounded();
        self.world.lock().pollers.push(waker);
        let mut invocations = FuturesUnordered::new();
        loop {
            let (now, timeout) = (self.world.now(), self.settings().worker_timeout);
            let batch =
                self.world.lock().queue(queue).receive(self.scenario.batch_size, timeout, now);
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
        let (backend, settings) = (self.machine(), self.settings());
        let worker = Worker::new(backend.clone(), settings.clone(), self.dispatcher(&backend));
        let invocation = worker.invoke(queue, &batch, backend.now() + settings.worker_timeout);
        let (_, report) = self.world.process("worker", settings.worker_timeout, invocation).await;
        // A tainted process exits without a word, so its whole batch comes back.
        let Some(report) = report.filter(|report| !report.tainted) else { return };
        let mut world = self.world.lock();
        for message in batch.iter().filter(|message| !report.kept.contains(&message.id)) {
            let ticket = Envelope::decode(&message.body).unwrap().ticket;
            world.hold(|promises, _| promises.work_ended(ticket));
            if world.fault(CallKind::Acknowledge).is_some() {
                world
                    .note(0, || format!("{queue} message {} fails to be deleted", message.receipt));
            } else {
                world.queue(queue).delete(&message.receipt);
            }
        }
    }

    fn survives_polling(&self, queue: Queue, message: &Received) -> bool {
        let mut world = self.world.lock();
        let (fault, now, receipt) =
            (world.fault(CallKind::Poll), world.now, message.receipt.clone());
        world.note(0, || {
            format!(
                "{queue} message {receipt} is polled{}",
                fault.map_or(String::new(), |it| format!(", and meets {it:?}"))
            )
        });
        match fault {
            Some(Fault::Redeliver(delay)) => {
                world.queue(queue).show_at(&receipt, now + delay);
                world.wake_pollers();
                true
            }
            Some(Fault::Redrive) => {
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
        let (overdue, late_writes) = {
            let world = self.world.lock();
            (world.promises.overdue(self.grace(), world.now), world.on_the_way)
        };
        let backend = self.machine();
        let sweeper = Sweeper::new(backend.clone(), self.settings());
        let sweep = sweeper.sweep(backend.now() + SWEEPER_TIMEOUT);
        if let (_, Some(Ok(sweep))) = self.world.process("sweeper", SWEEPER_TIMEOUT, sweep).await {
            let mut world = self.world.lock();
            (0..sweep.swept).for_each(|_| world.count("swept"));
            (0..sweep.unparked).for_each(|_| world.count("unparked"));
            // A late acquire could put back what the sweep took out.
            if late_writes == 0 {
                world.hold(|promises, _| promises.swept(&overdue));
            }
        }
    }
}
