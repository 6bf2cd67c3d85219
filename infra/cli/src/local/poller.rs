//! Lambda's part: polls a work queue, invokes the worker, and deletes what it finished.

use std::sync::Arc;

use tidegate_runtime::config::Settings;
use tidegate_runtime::ports::{Backend, Queue, Received};
use tidegate_runtime::telemetry::step_failed;
use tidegate_runtime::worker::{Disposition, Worker};
use tokio::task::JoinSet;
use tokio_util::task::TaskTracker;

#[derive(Clone)]
pub struct Poller {
    pub queue: Queue,
    pub backend: Backend,
    pub settings: Arc<Settings>,
    pub worker: Arc<Worker>,
    pub invocations: TaskTracker,
}

impl Poller {
    pub async fn run(self) {
        let concurrency = self.queue.most_invocations();
        let mut running = JoinSet::new();
        loop {
            while running.try_join_next().is_some() {}
            if running.len() >= concurrency {
                running.join_next().await;
            }
            // The engine gives one message of a group at a time, so they can all run at once.
            let most = Queue::BATCH_SIZE.min(concurrency - running.len());
            match self.backend.queues.receive(self.queue, most, self.settings.worker_timeout).await
            {
                Ok(messages) => messages.into_iter().for_each(|message| {
                    running.spawn(self.invocations.track_future(self.clone().invoke(message)));
                }),
                Err(error) => {
                    step_failed("receive", &error);
                    tokio::time::sleep(Queue::RECEIVE_WAIT).await;
                }
            }
        }
    }

    async fn invoke(self, message: Received) {
        let deadline = self.backend.now() + self.settings.worker_timeout;
        let invocation = self.worker.invoke(self.queue, &message, deadline);
        if self.backend.clock.until(deadline, invocation).await == Some(Disposition::Delete)
            && let Err(error) = self.backend.queues.delete(self.queue, &message.receipt).await
        {
            step_failed("delete", &error);
        }
    }
}
