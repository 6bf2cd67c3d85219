//! One invocation of the worker: one message, and what becomes of it.

mod backoff;
mod budgets;
mod burst;
mod deadlines;
mod ending;
mod job;
mod leave;
mod notices;
mod probe;
mod reporting;
mod retry;
mod strategy;
mod turn;

use std::sync::Arc;
use std::time::Duration;

use job::Job;

use crate::admission::{Gate, LiveLimits};
use crate::config::Settings;
use crate::dispatch::Dispatcher;
use crate::model::{Envelope, Timestamp};
use crate::ports::{Backend, Queue, Received};
use crate::store::{Conversations, Counters, Ledger, Probe, dead_letters};
use crate::telemetry;

/// How long to keep at a call whose failure costs only a redelivery.
const CALL_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Worker {
    backend: Backend,
    settings: Arc<Settings>,
    dispatcher: Arc<Dispatcher>,
    counters: Counters,
    ledger: Ledger,
    conversations: Conversations,
    /// For the limits in force, and to admit notices.
    gate: Gate,
}

/// What an invocation tells Lambda.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disposition {
    Delete,
    /// The message must stay on the queue.
    Keep,
    /// A handler in this process timed out. Tasks it spawned may live on, so the process must die.
    KeepAndExit,
}

/// What becomes of a message.
enum Next {
    Delete,
    ReturnAt(Timestamp),
    /// As `ReturnAt`, and the process must exit.
    Abandon(Timestamp),
    /// It has been hidden, to wait in line or for its run. To set its visibility again could undo a wake.
    Hidden,
}

impl Worker {
    pub fn new(backend: Backend, settings: Arc<Settings>, dispatcher: Arc<Dispatcher>) -> Self {
        let (counters, ledger) = (Counters::new(backend.clone()), Ledger::new(backend.clone()));
        let conversations = Conversations::new(backend.clone());
        let gate = Gate::new(backend.clone(), settings.clone());
        Self { backend, settings, dispatcher, counters, ledger, conversations, gate }
    }

    pub fn limits(&self) -> &LiveLimits {
        &self.gate.limits
    }

    /// `deadline` is when Lambda will kill the invocation.
    pub async fn invoke(
        &self,
        queue: Queue,
        message: &Received,
        deadline: Timestamp,
    ) -> Disposition {
        let (time, disposition) = match self.process(queue, message, deadline).await {
            Next::Delete => return Disposition::Delete,
            Next::Hidden => return Disposition::Keep,
            Next::ReturnAt(time) => (time, Disposition::Keep),
            Next::Abandon(time) => (time, Disposition::KeepAndExit),
        };
        // If this fails, the message returns when the queue's visibility timeout ends.
        let shown = self.backend.set_visible_at(
            queue,
            &message.receipt,
            time,
            self.call_deadline(deadline),
        );
        _ = shown.await.inspect_err(|it| telemetry::step_failed("set visibility", it));
        disposition
    }

    async fn process(&self, queue: Queue, message: &Received, deadline: Timestamp) -> Next {
        let opened = Envelope::decode(&message.body).and_then(|it| Ok((it.body.unpack()?, it)));
        let next = match opened {
            Ok((body, envelope)) => {
                let job = Job { worker: self, queue, message, envelope: &envelope, body, deadline };
                job.advance().await.inspect_err(|it| telemetry::call_failed("work", &envelope, it))
            }
            Err(why) => {
                if let Some(probe) = Probe::decode(&message.body) {
                    self.answer(&probe, deadline).await;
                    return Next::Delete;
                }
                let moved = dead_letters::send_unreadable(
                    &self.backend,
                    message,
                    &why,
                    self.call_deadline(deadline),
                );
                moved
                    .await
                    .map(|()| Next::Delete)
                    .inspect_err(|it| telemetry::step_failed("set aside", it))
            }
        };
        next.unwrap_or_else(|_| {
            Next::ReturnAt(self.backend.now() + self.delay_after_outage(message.receives))
        })
    }

    fn call_deadline(&self, deadline: Timestamp) -> Timestamp {
        deadline.min(self.backend.now() + CALL_TIMEOUT)
    }
}
