//! Decides who is told what, and then posts the notice or queues it for the handler. Nothing here
//! can fail its caller, and it keeps to the caller's deadline, so no notice changes an outcome.

mod rationing;
mod waits;

use super::{Gate, Timetable};
use crate::handler::{Event, Failure, RetryPolicy};
use crate::model::{
    Applicant, Audience, Envelope, NoticeMode, Occasion, PackedBody, Payload, Refusal, Summary,
    Timestamp,
};
use crate::platform::{self, About, Messenger};
use crate::store::Shelf;
use crate::telemetry;

/// How a notice reaches its person.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Way {
    Posted,
    /// As an event for the app, whose listener or helper posts it.
    Forwarded,
    /// The gate has no token, and the app can have no helper.
    Lacking,
}

/// For one event's notices.
#[derive(Clone, Copy)]
pub struct Notifier<'a> {
    gate: &'a Gate,
    messenger: &'static dyn Messenger,
    audience: Audience,
    replays: usize,
    /// Each wait between two runs has a notice of its own, if those are taken back.
    runs: u32,
}

impl<'a> Notifier<'a> {
    /// None if no one is ever told about this event.
    pub fn of(gate: &'a Gate, event: &Summary, replays: usize) -> Option<Self> {
        let messenger = platform::messenger(event.tenant.adapter())?;
        let audience = messenger.audience(event)?;
        let is_told = match (gate.settings.notices, audience) {
            (NoticeMode::Off, _) | (NoticeMode::Owed, Audience::Author) => false,
            // An author has been told once, and has not asked again.
            (_, Audience::Addresser | Audience::Author) => replays == 0,
            (_, Audience::Owed) => true,
        };
        is_told.then_some(Self { gate, messenger, audience, replays, runs: 0 })
    }

    pub fn after_runs(self, runs: u32) -> Self {
        Self { runs: if self.shows_waiting() { runs } else { 0 }, ..self }
    }

    fn forwards(self) -> bool {
        self.gate.settings.notices == NoticeMode::Forward
    }

    /// Whether the occasion is one to tell of, as far as can be said without a call.
    pub fn minds(self, occasion: Occasion<'_>) -> bool {
        match occasion {
            Occasion::Waiting(_) => {
                // Everyone sees a reaction, so a message to a colleague must not get one.
                let reacts = self.gate.settings.notices == NoticeMode::All
                    && self.audience == Audience::Addresser;
                self.replays == 0 && (self.forwards() || reacts)
            }
            Occasion::Refused(Refusal::Unconfirmed) => false,
            // Nothing of a blocked tenant's reaches the app, and nothing can be queued during a fault.
            Occasion::Refused(
                Refusal::Blocked
                | Refusal::StoreUnavailable
                | Refusal::QueueUnavailable
                | Refusal::ShuttingDown,
            ) if self.forwards() => false,
            // The platform will send a message again, and its author need never know.
            Occasion::Refused(_) => self.audience == Audience::Owed,
            // An app that has no listener for a message does not mean to answer it.
            Occasion::Failed { reason: Occasion::UNHANDLED, .. } => self.audience == Audience::Owed,
            Occasion::Failed { .. } | Occasion::OverRate { .. } | Occasion::OverBudget(_) => true,
        }
    }

    /// Whether there is such a notice to give.
    pub async fn would_tell(self, event: &Event, occasion: Occasion<'_>) -> bool {
        self.way(event, occasion).await.is_some_and(|way| way != Way::Lacking)
    }

    async fn way(self, event: &Event, occasion: Occasion<'_>) -> Option<Way> {
        if !self.minds(occasion) {
            None
        } else if self.forwards() {
            Some(Way::Forwarded)
        } else if !self.messenger.can_tell(self.about(&event.summary, event.payload(), occasion)) {
            None
        } else if !self.messenger.needs_a_token(&event.summary) || self.has_a_token(event).await {
            Some(Way::Posted)
        } else if self.may_have_a_helper(&event.summary) {
            occasion.is_final().then_some(Way::Forwarded)
        } else {
            occasion.is_final().then_some(Way::Lacking)
        }
    }

    async fn has_a_token(self, event: &Event) -> bool {
        self.within(event, event.token()).await.is_ok_and(|token| token.is_some())
    }

    fn may_have_a_helper(self, event: &Summary) -> bool {
        self.gate.settings.has_callbacks_for(event.tenant.adapter())
    }

    fn about<'e>(
        self,
        event: &'e Summary,
        payload: &'e Payload,
        occasion: Occasion<'e>,
    ) -> About<'e> {
        let about = About { event, payload, occasion, is_for_a_helper: false };
        // Under `forward`, the app has not asked for authors to be told.
        let is_wanted = !self.forwards() || self.audience != Audience::Author;
        About {
            is_for_a_helper: occasion.is_final() && is_wanted && self.messenger.can_tell(about),
            ..about
        }
    }

    /// It has until the event's deadline.
    pub async fn tell(self, event: &Event, occasion: Occasion<'_>) {
        let event = &event.keeping_its_token();
        let Some(way) = self.way(event, occasion).await else { return };
        let about = self.about(&event.summary, event.payload(), occasion);
        match way {
            Way::Posted => self.post(event, about).await,
            Way::Forwarded => self.forward(about, event.deadline).await,
            Way::Lacking => {
                let token = platform::profile(event.tenant().adapter()).ways_to_a_token();
                telemetry::not_told(
                    about.event,
                    &format!("the gate has no {token} for this tenant"),
                );
            }
        }
    }

    async fn post(self, event: &Event, about: About<'_>) {
        let occasion = about.occasion;
        // With DynamoDB down, someone who is owed an answer still gets one.
        let is_due =
            self.may_give(about, event.deadline).await.unwrap_or(self.audience == Audience::Owed);
        if !is_due {
            return;
        }
        match self.within(event, self.messenger.tell(event, occasion)).await {
            Ok(()) => telemetry::notice_given(about.event, occasion, false),
            Err(_) if !occasion.is_final() => {}
            // Nothing was posted. The token may be another workspace's, and the app has this one's.
            Err(failure)
                if failure.retry_policy != RetryPolicy::Retry
                    && self.messenger.needs_a_token(about.event)
                    && self.may_have_a_helper(about.event) =>
            {
                self.queue(about, event.deadline).await;
            }
            Err(failure) => telemetry::not_told(about.event, &failure),
        }
        // The run may have started, and taken the notice back, before it was there.
        if matches!(occasion, Occasion::Waiting(_))
            && self.mark(about, event.deadline).is_withdrawn().await == Ok(true)
        {
            self.remove_wait(event, 0).await;
        }
    }

    /// For the sweeper, which has no tokens to post with.
    pub async fn forward_only(
        self,
        event: &Summary,
        body: &[u8],
        occasion: Occasion<'_>,
        deadline: Timestamp,
    ) {
        let Ok(payload) = platform::of(event.tenant.adapter()).parse(body, usize::MAX) else {
            return;
        };
        let about = self.about(event, &payload, occasion);
        if self.forwards() || (about.is_for_a_helper && self.may_have_a_helper(event)) {
            self.forward(about, deadline).await;
        } else if about.is_for_a_helper {
            telemetry::not_told(event, &"the sweeper has no token");
        }
    }

    pub async fn would_greet(self, opening: &Event) -> bool {
        !self.forwards() && self.has_a_token(opening).await
    }

    pub async fn greet(self, opening: &Event) {
        _ = self.within(opening, self.messenger.greet(opening)).await;
    }

    async fn forward(self, about: About<'_>, deadline: Timestamp) {
        if self.may_give(about, deadline).await == Ok(true) {
            self.queue(about, deadline).await;
        }
    }

    async fn queue(self, about: About<'_>, deadline: Timestamp) {
        let (backend, now) = (&self.gate.backend, self.gate.backend.now());
        let (notice, body) = self.messenger.as_event(about, &self.name_of(about), now);
        let body = body.to_string();
        let applicant =
            Applicant::new(Summary { is_notice: true, ..notice }, PackedBody::Text(body.clone()));
        let queued =
            match self.gate.admit(applicant.clone(), Timetable::between(now, deadline)).await {
                // An outage gives many requests up together, and their notices wait for it to end.
                Err(refusal @ Refusal::NoticeLimit) if about.is_for_a_helper => {
                    let parked = Envelope::new(backend.new_ticket(now), now, applicant);
                    Shelf::Parked
                        .open(backend, deadline)
                        .put(&parked, body.as_bytes())
                        .await
                        .map(drop)
                        .or(Err(refusal))
                }
                admitted => admitted.map(drop),
            };
        match queued {
            Ok(()) => telemetry::notice_given(about.event, about.occasion, true),
            Err(refusal) => {
                telemetry::notice_left_out(about.event, about.occasion, refusal.into());
                if about.is_for_a_helper {
                    telemetry::not_told(about.event, &"the notice could not be queued");
                }
                // It may be due again. A second copy would have the same id, so it could not run twice.
                if let Err(cause) = self.mark(about, deadline).give_up().await {
                    telemetry::step_failed("mark a notice", &cause);
                }
            }
        }
    }

    /// Fails if the call passes the event's deadline. Any failure is logged.
    async fn within<T>(
        self,
        event: &Event,
        call: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let result = self.gate.backend.clock.until(event.deadline, call).await;
        let result = result.unwrap_or_else(|| Err(Failure::passing("no time was left")));
        result.inspect_err(|failure| telemetry::notice_failed(&event.summary, failure))
    }
}
