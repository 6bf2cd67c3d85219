//! Each notice is given once, and a tenant gets only so many in a minute.

use std::time::Duration;

use super::Notifier;
use crate::model::{Audience, Occasion, Tag, Timestamp};
use crate::platform::{About, Allowance};
use crate::ports::CallError;
use crate::store::{NoticeMark, take_quota};
use crate::telemetry;

/// The notices of each kind that a tenant's authors may get in a minute.
const FOR_AUTHORS: u32 = 10;
/// The same, for those who are owed an answer. When their events fail, they are all told.
const FOR_THE_OWED: u32 = 30;
/// The same, for those who wrote to the bot and whose requests were given up. It only bounds an item.
const FOR_REQUESTS_GIVEN_UP: u32 = 1000;

impl<'a> Notifier<'a> {
    /// True if the notice has not been given, and is within its tenant's quota.
    pub(super) async fn may_give(
        self,
        about: About<'_>,
        deadline: Timestamp,
    ) -> Result<bool, CallError> {
        let About { event, occasion, .. } = about;
        // Most of the time is for the notice itself.
        let deadline = deadline - deadline.since(self.gate.backend.now()) * 2 / 3;
        let mark = self.mark(about, deadline);
        let take = async {
            // These come up again and again, and must not use up the quota.
            let recurs = matches!(occasion, Occasion::Waiting(_))
                || self.told_once_until(occasion).is_some();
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
            (Audience::Addresser, _) if occasion.is_final() => FOR_REQUESTS_GIVEN_UP,
            (Audience::Addresser | Audience::Author, _) => FOR_AUTHORS,
        };
        let place = event.conversation.as_ref().map_or(event.id.as_str(), |it| it.as_str());
        let wait = if occasion.is_final() { 0 } else { self.runs };
        let listener = Tag::of(&format!("{place} {} {wait}", self.listener(about)));
        let (backend, each_minute) = (&self.gate.backend, (most, Duration::from_secs(60)));
        Ok(take_quota(backend, (&event.tenant, occasion.name()), listener, each_minute, deadline)
            .await?
            && self.is_within_allowances(about, deadline).await?)
    }

    async fn is_within_allowances(
        self,
        about: About<'_>,
        deadline: Timestamp,
    ) -> Result<bool, CallError> {
        let (backend, notice) = (&self.gate.backend, Tag::of(&self.name_of(about)));
        for Allowance { most, window } in self.messenger.allowances(about.occasion) {
            let kind = format!(
                "{}_{}s",
                if about.occasion.is_final() { "ends" } else { "waits" },
                window.as_secs()
            );
            if !take_quota(
                backend,
                (&about.event.tenant, &kind),
                notice,
                (*most, *window),
                deadline,
            )
            .await?
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// A notice about someone's chatter must not take the place of one about their request.
    fn listener(self, About { payload, .. }: About<'_>) -> Tag {
        let is_addressed = self.audience != Audience::Author;
        Tag::of(&format!("{} {is_addressed}", self.messenger.listener(payload)))
    }

    /// A budget can be gone for weeks, and can cut a turn short. So each request is answered, and only
    /// someone whose message may not have been for the bot is told just once.
    fn told_once_until(self, occasion: Occasion<'_>) -> Option<Timestamp> {
        let is_once =
            !matches!(occasion, Occasion::OverBudget(_)) || self.audience == Audience::Author;
        occasion.renews_at().filter(|_| is_once)
    }

    /// Notices that have the same name are one.
    pub(super) fn name_of(self, about: About<'_>) -> String {
        let About { event, occasion, .. } = about;
        let subject = match (self.told_once_until(occasion), occasion) {
            (Some(renews_at), _) => {
                format!("{}#{}#{}", event.tenant, renews_at.0, self.listener(about))
            }
            // A replay gets no notice of a wait, so the number is free for this.
            (_, Occasion::Waiting(_)) => format!("{}#{}", event.message_id(), self.runs),
            _ => format!("{}#{}", event.message_id(), self.replays),
        };
        format!("{}#{subject}", occasion.name())
    }

    pub(super) fn mark(self, about: About<'_>, deadline: Timestamp) -> NoticeMark<'a> {
        let holds_until = self.told_once_until(about.occasion).unwrap_or(deadline);
        NoticeMark::new(&self.gate.backend, &self.name_of(about), holds_until, deadline)
    }
}
