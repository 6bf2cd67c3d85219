//! The methods of an [`Event`] whose work depends on its platform.

use serde_json::Value;
use url::Url;

use super::{Chat, Source};
use crate::handler::{Answer, Event, Failure, Kind, Text};
use crate::model::Payload;

impl Event {
    /// What the event is, with the fields that most bots need.
    pub fn kind(&self) -> Kind {
        if self.summary.is_stop() && !self.summary.is_uninstall() {
            return Kind::Stop;
        }
        self.source().kind(&self.summary, self.payload())
    }

    /// The body, parsed: an interaction's `payload`, a command's fields, or the JSON as sent.
    pub fn json(&self) -> &Value {
        &self.payload().json
    }

    /// The id of the Slack channel where the event happened. On Linear, it is the id of the issue,
    /// or of whatever else was commented on. On GitHub, it is the repository, as `owner/name`. None if
    /// there is no such place, as for a modal.
    pub fn channel(&self) -> Option<&str> {
        self.source().place(&self.summary, self.payload()).channel
    }

    /// The Slack thread that the event is in, as the `ts` of its first message. A message that is
    /// in no thread begins one, so this is then its own `ts`. On Linear, it is the id of the agent
    /// session, or of the first comment in the thread. None if there is none, as for a command,
    /// and on GitHub, where [`github`](Self::github) has the number.
    ///
    /// A reaction does not say which thread its message is in. On Slack this is then the `ts` of the
    /// message itself, even if that is a reply, and on Linear it is None.
    pub fn thread(&self) -> Option<&str> {
        self.source().place(&self.summary, self.payload()).thread
    }

    /// Replies where the event happened: in its Slack thread, to the person who gave a command,
    /// as the response of a Linear agent session, in a Linear comment's thread, or on GitHub as a
    /// comment on the issue, pull request, discussion or commit, or in a review comment's thread.
    ///
    /// A string is plain text, and what is too long for one message or GitHub comment is posted as several.
    /// Rate limits are waited out while the deadline allows. No platform is known to
    /// deduplicate posts, so a retried event can reply twice.
    pub async fn reply(&self, text: impl Into<Text>) -> Result<(), Failure> {
        self.chat()?.reply(self, text.into()).await
    }

    /// Shows a command's user what would have been its HTTP answer.
    pub(crate) async fn relay(&self, answer: &Answer) -> Result<(), Failure> {
        self.chat()?.relay(self, answer).await
    }

    pub(crate) fn source(&self) -> &'static dyn Source {
        super::of(self.tenant().adapter())
    }

    pub(crate) fn chat(&self) -> Result<&'static dyn Chat, Failure> {
        self.source().chat().ok_or_else(|| self.has_no_api())
    }

    pub(super) fn api_url(&self) -> Result<&Url, Failure> {
        self.api.url.as_ref().ok_or_else(|| self.has_no_api())
    }

    fn has_no_api(&self) -> Failure {
        Failure::lasting(format!(
            "an event from {} has nowhere to reply to",
            self.tenant().adapter()
        ))
    }

    pub(crate) fn payload(&self) -> &Payload {
        self.payload.get_or_init(|| {
            // With no limit on values, since the release that admitted it may have had none.
            let parsed = self.source().parse(&self.body, usize::MAX);
            parsed.expect("the ingress admits only bodies that parse")
        })
    }
}
