//! Decides who is told what, and then posts the notice or queues it for the handler. Nothing here
//! can fail its caller, and it keeps to the caller's deadline, so no notice changes an outcome.

use std::fmt::Display;

use super::{Gate, Timetable};
use crate::handler::Event;
use crate::model::{
    Applicant, Audience, Delay, Envelope, NoticeMode, Occasion, PackedBody, Refusal, Summary, Tag,
    Timestamp,
};
use crate::platform::{self, About, Messenger};
use crate::ports::CallError;
use crate::store::{NoticeMark, take_quota};
use crate::telemetry;

/// The notices of each kind that a tenant's authors may get in a minute.
const FOR_AUTHORS: u32 = 10;
/// The same, for those who are owed an answer. When their events fail, they are all told.
const FOR_THE_OWED: u32 = 30;

/// For one event's notices.
#[derive(Clone, Copy)]
pub struct Notifier<'a> {
    gate: &'a Gate,
    messenger: &'static dyn Messenger,
    audience: Audience,
    replays: usize,
}

impl<'a> Notifier<'a> {
    /// None if no one is ever told about this event.
    pub fn of(gate: &'a Gate, event: &Summary, replays: usize) -> Option<Self> {
        let messenger = platform::of(event.tenant.adapter()).messenger()?;
        let audience = messenger.audience(event)?;
        let is_told = match (gate.settings.notices, audience) {
            (NoticeMode::Off, _) | (NoticeMode::Owed, Audience::Author) => false,
            // An author has been told once, and has not asked again.
            (_, Audience::Author) => replays == 0,
            (_, Audience::Owed) => true,
        };
        is_told.then_some(Self { gate, messenger, audience, replays })
    }

    fn forwards(self) -> bool {
        self.gate.settings.notices == NoticeMode::Forward
    }

    /// Whether the occasion is one to tell of, as far as can be said without a call.
    pub fn minds(self, occasion: Occasion<'_>) -> bool {
        match occasion {
            Occasion::Waiting(_) => {
                self.replays == 0 && (self.forwards() || self.audience == Audience::Author)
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
            Occasion::Failed { .. } | Occasion::OverRate { .. } => true,
        }
    }

    /// Whether there is such a notice to give.
    pub async fn would_tell(self, event: &Event, occasion: Occasion<'_>) -> bool {
        let can_tell = || self.within(event, self.messenger.can_tell(event, occasion));
        self.minds(occasion) && (self.forwards() || can_tell().await == Some(true))
    }

    /// It has until the event's deadline.
    pub async fn tell(self, event: &Event, occasion: Occasion<'_>) {
        let event = &event.keeping_its_token();
        if !self.would_tell(event, occasion).await {
            return;
        }
        let about = About { event: &event.summary, payload: event.payload(), occasion };
        if self.forwards() {
            return self.forward(about, event.deadline).await;
        }
        // With DynamoDB down, someone who is owed an answer still gets one.
        let is_due =
            self.may_give(about, event.deadline).await.unwrap_or(self.audience == Audience::Owed);
        if !is_due {
            return;
        }
        if self.within(event, self.messenger.tell(event, occasion)).await.is_some() {
            telemetry::notice_given(about.event, occasion, false);
        }
        // The run may have started, and taken the notice back, before it was there.
        if matches!(occasion, Occasion::Waiting(_))
            && self.mark(about, event.deadline).is_withdrawn().await == Ok(true)
        {
            self.within(event, self.messenger.take_back(event)).await;
        }
    }

    /// For the sweeper, which has no tokens to post with.
    pub async fn forward_only(
        self,
        envelope: &Envelope,
        occasion: Occasion<'_>,
        deadline: Timestamp,
    ) {
        let platform = platform::of(envelope.event.tenant.adapter());
        if self.forwards()
            && let Ok(body) = envelope.body.unpack()
            && let Ok(payload) = platform.parse(&body, usize::MAX)
        {
            self.forward(About { event: &envelope.event, payload: &payload, occasion }, deadline)
                .await;
        }
    }

    pub async fn greet(self, opening: &Event) {
        if !self.forwards() {
            self.within(opening, self.messenger.greet(&opening.keeping_its_token())).await;
        }
    }

    /// Whether a waiting notice of Tidegate's own may be showing.
    pub fn shows_waiting(self) -> bool {
        !self.forwards() && self.minds(Occasion::Waiting(Delay::Busy))
    }

    pub async fn take_back(self, event: &Event) {
        let about = About {
            event: &event.summary,
            payload: event.payload(),
            occasion: Occasion::Waiting(Delay::Busy),
        };
        if self.within(event, self.mark(about, event.deadline).withdraw()).await == Some(true) {
            self.within(event, self.messenger.take_back(event)).await;
        }
    }

    async fn forward(self, about: About<'_>, deadline: Timestamp) {
        if self.may_give(about, deadline).await != Ok(true) {
            return;
        }
        let now = self.gate.backend.now();
        let (notice, body) = self.messenger.as_event(about, &self.name_of(about), now);
        let applicant = Applicant::new(
            Summary { is_notice: true, ..notice },
            PackedBody::Text(body.to_string()),
        );
        match self.gate.admit(applicant, Timetable::between(now, deadline)).await {
            Ok(_) => telemetry::notice_given(about.event, about.occasion, true),
            Err(refusal) => {
                telemetry::notice_left_out(about.event, about.occasion, refusal.into());
                // It may be due again. A second copy would have the same id, so it could not run twice.
                if let Err(cause) = self.mark(about, deadline).give_up().await {
                    telemetry::step_failed("mark a notice", &cause);
                }
            }
        }
    }

    /// True if the notice has not been given, and is within its tenant's quota.
    async fn may_give(self, about: About<'_>, deadline: Timestamp) -> Result<bool, CallError> {
        let About { event, occasion, .. } = about;
        // Most of the time is for the notice itself.
        let deadline = deadline - deadline.since(self.gate.backend.now()) * 2 / 3;
        let mark = self.mark(about, deadline);
        let take = async {
            // These come up again and again, and must not use up the quota.
            let recurs = matches!(occasion, Occasion::Waiting(_) | Occasion::OverRate { .. });
            if recurs && mark.is_settled().await? {
                return Ok(false);
            }
            if !self.is_within_quota(about, deadline).await? {
                telemetry::notice_left_out(event, occasion, "quota");
                return Ok(false);
            }
            mark.claim().await
        };
        take.await.inspect_err(|cause| telemetry::step_failed("mark a notice", cause))
    }

    /// A burst that fails is many events, and one person to tell.
    async fn is_within_quota(
        self,
        about: About<'_>,
        deadline: Timestamp,
    ) -> Result<bool, CallError> {
        let About { event, occasion, .. } = about;
        let most = match (self.audience, occasion) {
            (Audience::Owed, Occasion::Failed { .. }) => return Ok(true),
            (Audience::Owed, _) => FOR_THE_OWED,
            (Audience::Author, _) => FOR_AUTHORS,
        };
        let place = event.conversation.as_ref().map_or(event.id.as_str(), |it| it.as_str());
        let listener = Tag::of(&format!("{place} {}", self.listener(about)));
        take_quota(&self.gate.backend, (&event.tenant, occasion.name()), listener, most, deadline)
            .await
    }

    /// A notice about someone's chatter must not take the place of one about their request.
    fn listener(self, About { event, payload, .. }: About<'_>) -> Tag {
        let is_addressed = self.messenger.is_addressed_to_the_bot(event, payload);
        Tag::of(&format!("{} {is_addressed}", self.messenger.listener(payload)))
    }

    /// Notices that have the same name are one.
    fn name_of(self, about: About<'_>) -> String {
        let About { event, occasion, .. } = about;
        let subject = match occasion {
            Occasion::OverRate { renews_at } => {
                format!("{}#{}#{}", event.tenant, renews_at.0, self.listener(about))
            }
            _ => format!("{}#{}", event.message_id(), self.replays),
        };
        format!("{}#{subject}", occasion.name())
    }

    fn mark(self, about: About<'_>, deadline: Timestamp) -> NoticeMark<'a> {
        let holds_until = match about.occasion {
            Occasion::OverRate { renews_at } => renews_at,
            _ => deadline,
        };
        NoticeMark::new(&self.gate.backend, &self.name_of(about), holds_until, deadline)
    }

    /// None, which is logged, if the call fails or passes the event's deadline.
    async fn within<T>(
        self,
        event: &Event,
        call: impl Future<Output = Result<T, impl Display>>,
    ) -> Option<T> {
        match self.gate.backend.clock.until(event.deadline, call).await {
            Some(Ok(result)) => return Some(result),
            Some(Err(failure)) => telemetry::notice_failed(&event.summary, &failure),
            None => telemetry::notice_failed(&event.summary, &"no time was left"),
        }
        None
    }
}
