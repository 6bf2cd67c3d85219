//! When a job tells its person something, and how it runs a notice that was forwarded.

use std::pin::pin;
use std::time::Duration;

use futures::future::{Either, join, select};

use super::job::{Job, Step};
use crate::admission::Notifier;
use crate::dispatch::RunEnd;
use crate::model::{CLOCK_SKEW, Delay, Occasion, Outcome, Timestamp};
use crate::store::Lease;
use crate::telemetry;

/// An app in trouble refuses a run sooner than this, and its person is then still waiting.
const TIME_TO_REFUSE: Duration = Duration::from_millis(500);
const NOTICE_RUN_TIMEOUT: Duration = Duration::from_secs(30);

impl Job<'_> {
    pub async fn tell(&self, occasion: Occasion<'_>) {
        if let Some(notifier) = self.notifier() {
            // It holds a whole admission, which would swell the future of every step that can end a job.
            Box::pin(notifier.tell(&self.event(1, self.follow_up_deadline()), occasion)).await;
        }
    }

    /// When a message that has to wait should come back, so that its person can be told. A first
    /// receipt has not read the record, and may be a duplicate of an event that is over.
    pub fn next_look(&self) -> Option<Timestamp> {
        self.notifier().filter(|it| it.minds(Occasion::Waiting(Delay::Busy)))?;
        let (now, due) = (self.now(), self.wait_notice_due());
        (now < due || self.message.receives == 1).then_some(due.max(now + Duration::from_secs(1)))
    }

    /// `until` is the time that the event is known to wait for.
    pub async fn tell_of_wait(&self, delay: Delay, until: Timestamp) {
        if until >= self.wait_notice_due() {
            self.tell(Occasion::Waiting(delay)).await;
        }
    }

    pub async fn take_back_notice(&self) {
        let has_waited =
            self.message.receives > 1 && self.now() + CLOCK_SKEW >= self.wait_notice_due();
        if let Some(notifier) = self.notifier().filter(|it| has_waited && it.shows_waiting()) {
            notifier.take_back(&self.event(1, self.follow_up_deadline())).await;
        }
    }

    /// The run does not wait for it. If that ends first, the event's end takes the notice back.
    pub async fn taking_back_notice(&self, run: impl Future<Output = RunEnd>) -> RunEnd {
        if self.message.receives == 1 || !self.notifier().is_some_and(Notifier::shows_waiting) {
            return run.await;
        }
        match select(pin!(run), self.worker.backend.clock.sleep(TIME_TO_REFUSE)).await {
            Either::Left((end, _)) => end,
            Either::Right(((), run)) => join(run, self.take_back_notice()).await.0,
        }
    }

    /// It gets one try, and is never dead-lettered. SQS may still redrive it, and a replay of that
    /// would be out of date, or a repeat.
    pub async fn run_notice(&self, lease: Lease) -> Step {
        if lease.attempt > 1 || self.envelope.is_replay() || self.is_too_late() {
            let runs = lease.attempt - 1;
            return self.finish(lease, Outcome::Dropped, runs).await;
        }
        let deadline = self.run_deadline().min(self.now() + NOTICE_RUN_TIMEOUT);
        let end = self.worker.dispatcher.run(self.event(1, deadline)).await;
        end.error().iter().for_each(|error| telemetry::notice_failed(&self.envelope.event, error));
        let outcome = match end {
            RunEnd::Answered(_) => Outcome::Handled,
            RunEnd::NoListener => Outcome::Unhandled,
            _ => Outcome::Dropped,
        };
        self.finish(lease, outcome, 1).await
    }

    fn wait_notice_due(&self) -> Timestamp {
        self.envelope.admitted_at + self.worker.settings.wait_notice_after
    }

    fn notifier(&self) -> Option<Notifier<'_>> {
        Notifier::of(&self.worker.gate, &self.envelope.event, self.envelope.replaces.len())
    }
}
