//! Tells a new agent session where it stands. None of this changes the answer.

use std::pin::pin;
use std::time::Duration;

use futures::future::{join, maybe_done};

use super::Ingress;
use crate::admission::Budget;
use crate::handler::Event;
use crate::model::{Decision, Refusal, Role};
use crate::platform::Notice;
use crate::store::Ledger;
use crate::telemetry;

const HEAD_START: Duration = Duration::from_millis(700);

impl Ingress {
    /// A session's state is taken from its latest activity, so the greeting should land
    /// before a handler can respond. It gets only time that the send would not have had anyway.
    pub(super) async fn greet_before<T>(
        &self,
        event: &Event,
        budget: Budget,
        send: impl Future<Output = T>,
    ) -> T {
        if !is_new_session(event) {
            return send.await;
        }
        let mut greeting = pin!(maybe_done(self.give_notice(event, Notice::Queued)));
        self.backend
            .clock
            .until(budget.acquire_by().min(self.now() + HEAD_START), greeting.as_mut())
            .await;
        join(send, greeting).await.0
    }

    pub(super) async fn explain_refusal(&self, event: &Event, decision: &Decision, budget: Budget) {
        let notice = match decision {
            _ if !is_new_session(event) => return,
            Decision::Refused(Refusal::Unconfirmed) => return,
            Decision::Refused(Refusal::Blocked) => Notice::Blocked,
            Decision::Refused(_) => Notice::Rejected,
            _ => return,
        };
        // The platform can send a session twice, and the first may be running.
        let read_by = Budget::between(self.now(), budget.end()).optional_read_by();
        let record = Ledger::new(self.backend.clone()).read(&event.summary.id, read_by).await;
        if !record.is_ok_and(|record| record.owner.is_some()) {
            self.give_notice(event, notice).await;
        }
    }

    async fn give_notice(&self, event: &Event, notice: Notice) {
        match self
            .backend
            .clock
            .until(event.deadline, event.platform().give_notice(event, notice))
            .await
        {
            Some(Ok(())) => {}
            Some(Err(failure)) => telemetry::notice_failed(&event.summary, &failure),
            None => telemetry::notice_failed(&event.summary, &"no time was left"),
        }
    }
}

fn is_new_session(event: &Event) -> bool {
    matches!(event.summary.role, Role::Opening(_))
}
