//! Tells a new agent session that it is in, and whoever is owed an answer that they are not. None of
//! this changes the answer.

use std::pin::pin;
use std::time::Duration;

use futures::future::{join, maybe_done};

use super::Ingress;
use crate::admission::{Notifier, Timetable, covering};
use crate::handler::Event;
use crate::model::{Decision, Occasion, Role};
use crate::store::Ledger;

const HEAD_START: Duration = Duration::from_millis(700);

impl Ingress {
    /// A session's state is taken from its latest activity, so the greeting should land
    /// before a handler can respond. It gets only time that the send would not have had anyway.
    pub(super) async fn greet_before<T>(
        &self,
        event: &Event,
        timetable: Timetable,
        send: impl Future<Output = T>,
    ) -> T {
        let (Role::Opening(_), Some(notifier)) = (event.summary.role, self.notifier(event)) else {
            return send.await;
        };
        let event = &event.keeping_its_token();
        let greet = async {
            if notifier.would_greet(event).await && !self.has_been_stopped(event, timetable).await {
                notifier.greet(event).await;
            }
        };
        let mut greeting = pin!(maybe_done(greet));
        self.backend
            .clock
            .until(timetable.acquire_by().min(self.now() + HEAD_START), greeting.as_mut())
            .await;
        join(send, greeting).await.0
    }

    pub(super) async fn explain_refusal(
        &self,
        event: &Event,
        decision: &Decision,
        timetable: Timetable,
    ) {
        let (Decision::Refused(refusal), Some(notifier)) = (decision, self.notifier(event)) else {
            return;
        };
        let (event, occasion) = (&event.keeping_its_token(), Occasion::Refused(*refusal));
        if !notifier.would_tell(event, occasion).await {
            return;
        }
        // The platform can send an event twice, and the first may be running.
        let read_by = Timetable::between(self.now(), timetable.end()).optional_read_by();
        let record = Ledger::new(self.backend.clone()).read(&event.summary.id, read_by).await;
        if !record.is_ok_and(|record| record.owner.is_some())
            && !self.has_been_stopped(event, timetable).await
        {
            notifier.tell(event, occasion).await;
        }
    }

    /// A stop can overtake what it stops, and a word after it would show the session as under way.
    async fn has_been_stopped(&self, event: &Event, timetable: Timetable) -> bool {
        let (event, Some(time)) = (&event.summary, event.summary.role.message_time()) else {
            return false;
        };
        let read_by = Timetable::between(self.now(), timetable.end()).optional_read_by();
        let withdrawals = self.gate.withdrawals_in(covering(event), read_by).await;
        withdrawals.is_ok_and(|it| it.cover(event, time))
    }

    fn notifier(&self, event: &Event) -> Option<Notifier<'_>> {
        Notifier::of(&self.gate, &event.summary, 0)
    }
}
