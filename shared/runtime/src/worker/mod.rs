//! One invocation of the worker: one message, and what becomes of it.

mod attendant;
mod budgets;
mod burst;
mod conversation;
mod driver;
mod ending;
mod intake;
mod notices;
mod probe;
mod run;
mod stops;
mod switchboard;

use std::sync::Arc;
use std::time::Duration;

use driver::Driver;
pub use switchboard::Switchboard;
use tidegate_core::Input;

use crate::admission::{Gate, LiveLimits};
use crate::config::Settings;
use crate::dispatch::Dispatcher;
use crate::model::{CLOCK_SKEW, Envelope, Timestamp};
use crate::operator::erase_again;
use crate::ports::{Backend, CallError, Queue, Received};
use crate::scheduler::Scheduler;
use crate::stepper::Stepper;
use crate::store::{Probe, Step, StepMessage, dead_letters};
use crate::telemetry;

const SOONEST_AFTER_AN_ERROR: Duration = Duration::from_secs(1);
const LATEST_AFTER_AN_ERROR: Duration = Duration::from_secs(60);

pub struct Worker {
    gate: Gate,
    dispatcher: Arc<Dispatcher>,
}

/// What an invocation tells Lambda.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disposition {
    Delete,
    /// The message must stay on the queue.
    Keep,
    /// A handler in this process timed out or was stopped. Tasks that it spawned may live on, so the
    /// process must die.
    Exit,
}

/// What becomes of a message.
enum Next {
    Delete,
    ReturnAt(Timestamp),
    Exit,
}

impl Worker {
    pub fn new(backend: Backend, settings: Arc<Settings>, dispatcher: Arc<Dispatcher>) -> Self {
        Self { gate: Gate::new(backend, settings), dispatcher }
    }

    pub fn now(&self) -> Timestamp {
        self.gate.backend.now()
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
        let driver = Driver::new(&self.gate, &self.dispatcher, deadline);
        let next = if queue.is_fifo() {
            self.take_event(driver, queue, message).await
        } else {
            self.take_step(driver, message).await
        };
        // If either call fails, the message returns when the queue's visibility timeout ends.
        let (backend, deadline) =
            (&self.gate.backend, Stepper::new(&self.gate, deadline).call_deadline());
        match next {
            Next::Delete => Disposition::Delete,
            Next::ReturnAt(time) => {
                let shown = backend.set_visible_at(queue, &message.receipt, time, deadline).await;
                _ = shown.inspect_err(|it| telemetry::step_failed("set visibility", it));
                Disposition::Keep
            }
            Next::Exit => {
                let deleted = backend.delete(queue, &message.receipt, deadline).await;
                _ = deleted.inspect_err(|it| telemetry::step_failed("delete a message", it));
                Disposition::Exit
            }
        }
    }

    async fn take_event(&self, driver: Driver<'_>, queue: Queue, message: &Received) -> Next {
        match Envelope::open(&message.body) {
            Ok((envelope, body)) => {
                let taken = match queue {
                    Queue::Parked => driver.take_in_parked(&envelope, &body).await,
                    _ => driver.take_in(&envelope, &body).await,
                };
                taken.unwrap_or_else(|cause| {
                    telemetry::call_failed("take in", &envelope, &cause);
                    self.after_an_error(envelope.admitted_at)
                })
            }
            Err(_) if driver.answer_if_probe(message).await => Next::Delete,
            Err(why) => {
                let moved = dead_letters::set_aside(
                    &self.gate.backend,
                    message,
                    &why,
                    driver.call_deadline(),
                );
                moved.await.map(|()| Next::Delete).unwrap_or_else(|cause| {
                    telemetry::step_failed("set aside", &cause);
                    self.after_an_error(Timestamp(0))
                })
            }
        }
    }

    async fn take_step(&self, driver: Driver<'_>, message: &Received) -> Next {
        match StepMessage::decode(&message.body) {
            Some(StepMessage { due, .. }) if due > self.gate.backend.now() + CLOCK_SKEW => {
                Next::ReturnAt(due)
            }
            Some(StepMessage { mut due, rest, step, .. }) => {
                if let Some(rest) = rest {
                    self.gate.backend.clock.sleep(rest).await;
                    due = due + rest;
                }
                let (ticket, is_news) = (step.ticket(), matches!(step, Step::Run(..)));
                follow(driver.woken_for(due), step).await.unwrap_or_else(|cause| {
                    telemetry::work_failed(ticket, &cause);
                    // A run's end must get through before its lease is judged to have lapsed.
                    self.after_an_error(if is_news { self.now() } else { due })
                })
            }
            None if driver.answer_if_probe(message).await => Next::Delete,
            // A later release's, during a deploy. One of its workers will take it.
            None => self.after_an_error(Timestamp(0)),
        }
    }

    /// The wait grows with the message's age. The receives that an intake queue allows must outlast a
    /// ticket, or SQS would dead-letter live work.
    fn after_an_error(&self, first_due: Timestamp) -> Next {
        let (backend, settings) = (&self.gate.backend, &self.gate.settings);
        let latest = LATEST_AFTER_AN_ERROR.max(settings.detach_timeout / (Queue::MAX_RECEIVES / 2));
        let wait = (backend.now().since(first_due) / 4).clamp(SOONEST_AFTER_AN_ERROR, latest);
        // Spread out, so that messages which failed together do not return together.
        Next::ReturnAt(backend.now() + wait.mul_f64(1.0 + backend.random.generator().f64() / 5.0))
    }
}

async fn follow(driver: Driver<'_>, step: Step) -> Result<Next, CallError> {
    let (ticket, input) = match step {
        Step::Pool(pool) => {
            return Scheduler::of(*driver, pool).look().await.map(|()| Next::Delete);
        }
        Step::TakeBack { event, place, tries } => {
            driver.take_back_again(*event, place, tries).await;
            return Ok(Next::Delete);
        }
        Step::Erase(tenant, part) => {
            // It is seldom taken, and would swell the future of every step.
            return Box::pin(erase_again(*driver, tenant, part)).await.map(|()| Next::Delete);
        }
        Step::Start(ticket) => (ticket, None),
        Step::Look(ticket) => (ticket, Some(Input::Look)),
        Step::Run(ticket, run, news) => (ticket, Some(Input::Run(run, news))),
    };
    match (driver.load(ticket).await?, input) {
        (None, _) => Ok(Next::Delete),
        (Some(event), None) => driver.start(event).await,
        (Some(mut event), Some(input)) => {
            let effects = driver.apply(&mut event, input).await?;
            driver.carry_on(event, effects).await.map(|()| Next::Delete)
        }
    }
}

impl Driver<'_> {
    async fn answer_if_probe(self, message: &Received) -> bool {
        let Some(probe) = Probe::decode(&message.body) else { return false };
        self.answer(&probe).await;
        true
    }
}
