//! When an event's person is told something. No notice can fail its caller.

use tidegate_core::End;

use super::driver::Driver;
use crate::admission::Notifier;
use crate::handler::Event;
use crate::model::{Delay, Occasion, Summary};
use crate::store::StoredEvent;
use crate::telemetry;

impl<'a> Driver<'a> {
    pub async fn tell_of_wait(self, event: &StoredEvent) {
        let (_, terms) = self
            .gate
            .limits
            .as_far_as_known(&event.envelope.event.tenant, self.call_deadline())
            .await;
        let delay = match (terms.is_paused, event.life.tries.runs) {
            (true, _) => Delay::Paused,
            (false, 0) => Delay::Busy,
            (false, _) => Delay::AppInTrouble,
        };
        self.tell(event, Occasion::Waiting(delay)).await;
    }

    pub async fn tell_of_end(self, event: &StoredEvent, end: &End) {
        self.take_back_notice(event).await;
        let error = event.life.last_error.as_deref();
        let occasion = match *end {
            End::NoListener => Occasion::Failed { reason: Occasion::UNHANDLED, error: None },
            End::OverRate { renews_at, is_personal } => {
                Occasion::OverRate { renews_at, is_personal }
            }
            End::OverBudget(overrun) => Occasion::OverBudget(overrun),
            // A burst's failure has been told.
            End::Dead(reason) if !event.life.has_failed_in_its_bursts() => {
                Occasion::Failed { reason: reason.into(), error }
            }
            End::Dead(_) | End::As(_) | End::Batched(_) => return,
        };
        self.tell(event, occasion).await;
    }

    pub async fn take_back_again(self, event: Summary, place: String, tries: u32) {
        if let Some(notifier) = Notifier::of(self.gate, &event, 0) {
            let event = self.dispatcher.event(event, place.into(), 1, self.call_deadline());
            notifier.remove_wait(&event, tries).await;
        }
    }

    pub async fn take_back_notice(self, event: &StoredEvent) {
        if let Some(notifier) =
            self.notifier_of(event).filter(|it| event.life.was_told_of_wait && it.shows_waiting())
            && let Some(event) = self.for_a_notice(event).await
        {
            notifier.take_back(&event).await;
        }
    }

    async fn tell(self, event: &StoredEvent, occasion: Occasion<'_>) {
        if let Some(notifier) = self.notifier_of(event).filter(|it| it.minds(occasion))
            && let Some(event) = self.for_a_notice(event).await
        {
            // It holds a whole admission, which would swell the future of every step.
            Box::pin(notifier.tell(&event, occasion)).await;
        }
    }

    fn notifier_of(self, event: &StoredEvent) -> Option<Notifier<'a>> {
        Some(self.notifier(&event.envelope)?.after_runs(event.life.tries.runs))
    }

    /// The body is deleted only after its notices, so with none, there is nothing left to tell.
    async fn for_a_notice(self, event: &StoredEvent) -> Option<Event> {
        let body = self.bodies().get(&event.envelope).await;
        let body = body
            .inspect_err(|cause| telemetry::notice_failed(&event.envelope.event, cause))
            .ok()??;
        Some(self.event_with(event, body, self.call_deadline()))
    }
}
