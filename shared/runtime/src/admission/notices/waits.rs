//! Taking back a notice of a wait, which would otherwise show for good.

use std::time::Duration;

use super::Notifier;
use crate::handler::{Event, RetryPolicy};
use crate::model::{Delay, Occasion};
use crate::store::Step;
use crate::telemetry;

const REMOVALS_RETRIED: u32 = 6;
/// Unless the platform names a time. It doubles with each try.
const BEFORE_ANOTHER_REMOVAL: Duration = Duration::from_secs(10);

impl Notifier<'_> {
    /// Whether a waiting notice of Tidegate's own may be showing.
    pub fn shows_waiting(self) -> bool {
        !self.forwards() && self.minds(Occasion::Waiting(Delay::Busy))
    }

    pub async fn take_back(self, event: &Event) {
        let about = self.about(&event.summary, event.payload(), Occasion::Waiting(Delay::Busy));
        match self.mark(about, event.deadline).withdraw().await {
            Ok(true) => self.remove_wait(event, 0).await,
            Ok(false) => {}
            Err(cause) => telemetry::notice_failed(&event.summary, &cause),
        }
    }

    /// If the platform will not let it go now, a step has another worker try later.
    pub async fn remove_wait(self, event: &Event, tries: u32) {
        let backend = &self.gate.backend;
        // The rest of the time is for sending that step.
        let deadline = event.deadline - event.deadline.since(backend.now()) / 5;
        let hurried = &Event { deadline, ..event.clone() };
        let wait = match self.within(hurried, self.messenger.take_back(hurried)).await {
            Err(failure)
                if failure.retry_policy != RetryPolicy::Never && tries < REMOVALS_RETRIED =>
            {
                failure.asked_wait().unwrap_or(BEFORE_ANOTHER_REMOVAL * (1 << tries))
            }
            _ => return,
        };
        let place = self.messenger.place_of_a_wait(event.payload()).to_string();
        let step = Step::TakeBack { event: event.summary.clone().into(), place, tries: tries + 1 };
        if let Err(cause) = step.send_after(backend, backend.now(), wait, event.deadline).await {
            telemetry::notice_failed(&event.summary, &cause);
        }
    }
}
