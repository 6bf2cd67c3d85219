//! Notices on GitHub: `eyes` on a comment that waits, and one comment if it is given up. Everyone
//! sees both, so they are only for a comment that addressed the app.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};

use super::{GitHub, api, requests};
use crate::handler::{Event, Failure, Text};
use crate::model::{Audience, Occasion, Payload, Role, Shape, Summary, Timestamp, name};
use crate::platform::messenger::{Allowance, FieldNames, Wording, apology};
use crate::platform::{About, Messenger};

const EVENT_TYPE: &str = "tidegate_notice";
pub const FIELD_NAMES: FieldNames = FieldNames { event_id: "event_id", renews_at: "renews_at" };

// GitHub allows an installation 80 pieces of new content in a minute and 500 in an hour, and the app
// needs most of those. A reaction takes two: one to add it, and one to learn its id.
const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);
const REACTIONS: &[Allowance] =
    &[Allowance { most: 5, window: MINUTE }, Allowance { most: 25, window: HOUR }];
const COMMENTS: &[Allowance] =
    &[Allowance { most: 15, window: MINUTE }, Allowance { most: 75, window: HOUR }];

/// What says where a comment is, and holds nothing that anyone wrote.
const PLACE: [&str; 12] = [
    "repository.id",
    "repository.name",
    "repository.full_name",
    "repository.owner.login",
    "issue.number",
    "pull_request.number",
    "discussion.number",
    "discussion.node_id",
    "comment.id",
    "comment.node_id",
    "comment.in_reply_to_id",
    "comment.commit_id",
];

#[async_trait]
impl Messenger for GitHub {
    fn audience(&self, event: &Summary) -> Option<Audience> {
        (matches!(event.role, Role::Message(_)) && event.stands_for_mention)
            .then_some(Audience::Addresser)
    }

    fn listener<'a>(&self, payload: &'a Payload) -> &'a str {
        payload.text("sender.login").unwrap_or_default()
    }

    fn can_tell(&self, About { payload, occasion, .. }: About<'_>) -> bool {
        occasion.is_final() || api::reactions_path(payload).is_some()
    }

    fn allowances(&self, occasion: Occasion<'_>) -> &'static [Allowance] {
        if occasion.is_final() { COMMENTS } else { REACTIONS }
    }

    async fn tell(&self, event: &Event, occasion: Occasion<'_>) -> Result<(), Failure> {
        if let Occasion::Waiting(_) = occasion {
            return add_eyes(event).await.map(drop);
        }
        event.reply(Text::markup(words(event.payload(), occasion, event.api.clock.now()))).await
    }

    /// To add a reaction again is to be told the id of the one that is there.
    async fn take_back(&self, event: &Event) -> Result<(), Failure> {
        let removed =
            async { event.call_github("DELETE", &add_eyes(event).await?, Value::Null).await };
        match removed.await {
            // The comment has been deleted.
            Err(failure) if failure.code() == Some("404") => Ok(()),
            result => result.map(drop),
        }
    }

    fn place_of_a_wait(&self, payload: &Payload) -> Value {
        copy_of(payload, &PLACE)
    }

    async fn apologize(&self, notice: &Event) -> Result<(), Failure> {
        let text = notice.payload().text("apology").ok_or(Failure::lasting("it has no apology"))?;
        notice.reply(Text::markup(text)).await
    }

    fn as_event(&self, about: About<'_>, name: &str, now: Timestamp) -> (Summary, Value) {
        let About { event, payload, occasion, .. } = about;
        let others = ["comment.parent_id", "installation.id", "sender.id", "sender.login"];
        let mut body = copy_of(payload, &[&PLACE[..], &others].concat());
        let fields = about.fields(FIELD_NAMES, words(payload, occasion, now));
        fields
            .as_object()
            .into_iter()
            .flatten()
            .for_each(|(name, value)| body[name] = value.clone());
        (body["type"], body["action"]) = (EVENT_TYPE.into(), occasion.name().into());
        (body["reply_path"], body["discussion_input"]) =
            (json!(api::reply_path(payload)), json!(api::discussion_input(payload)));

        let mut notice =
            Summary::new(event.tenant.clone(), Shape::Event, EVENT_TYPE, Some(occasion.name()));
        notice.headers.clone_from(&event.headers);
        notice.headers.insert(requests::EVENT.into(), EVENT_TYPE.into());
        notice.headers.insert(requests::DELIVERY.into(), name::uuid(name));
        (notice.named("", &[EVENT_TYPE, &name::digest(name)], &[]), body)
    }
}

/// Gives the reaction's path.
async fn add_eyes(event: &Event) -> Result<String, Failure> {
    let path =
        api::reactions_path(event.payload()).ok_or(Failure::lasting("it can have no reaction"))?;
    let add = || event.call_github("POST", &path, json!({ "content": "eyes" }));
    Ok(format!("{path}/{}", event.with_retries(add).await?["id"]))
}

/// An issue has many readers, so it says whom it is for.
fn words(payload: &Payload, occasion: Occasion<'_>, now: Timestamp) -> String {
    let apology = apology(Wording { event: "request", tenant: "account" }, occasion, now);
    match payload.text("sender.login") {
        Some(login) => format!("@{} {apology}", name::part(login)),
        None => apology,
    }
}

fn copy_of(payload: &Payload, paths: &[&str]) -> Value {
    let mut copy = json!({});
    for path in paths.iter().filter(|path| !payload.at(path).is_null()) {
        *path.split('.').fold(&mut copy, |object, name| &mut object[name]) =
            payload.at(path).clone();
    }
    copy
}
