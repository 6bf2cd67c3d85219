//! Linear's GraphQL API.

use bytes::Bytes;
use http::{Response, StatusCode};
use serde_json::{Value, json};

use super::{Heard, Posted, Text};
use crate::handler::{Event, Failure};
use crate::name;
use crate::tenant::Adapter;

/// What a comment can be on, the narrowest first: its webhook type, and its field in a comment.
const SUBJECTS: [(&str, &str); 7] = [
    ("Issue", "issueId"),
    ("ProjectUpdate", "projectUpdateId"),
    ("InitiativeUpdate", "initiativeUpdateId"),
    ("Post", "postId"),
    ("DocumentContent", "documentContentId"),
    ("Project", "projectId"),
    ("Initiative", "initiativeId"),
];

const PASSING_ERRORS: [&str; 3] = ["LOCK_TIMEOUT", "NETWORK_ERROR", "BOOTSTRAP_ERROR"];

/// A step in a Linear agent session. Linear shows the session's state from the latest.
#[derive(Clone)]
pub struct Activity {
    content: Value,
}

impl Activity {
    /// What the agent is thinking.
    pub fn thought(text: impl Into<Text>) -> Self {
        Self::saying("thought", text.into())
    }

    /// Something that the agent is doing, such as `("Searching", "open issues")`.
    pub fn action(action: &str, parameter: &str) -> Self {
        Self { content: json!({ "type": "action", "action": action, "parameter": parameter }) }
    }

    /// A question, which leaves the session waiting for the person.
    pub fn elicitation(text: impl Into<Text>) -> Self {
        Self::saying("elicitation", text.into())
    }

    /// The result, which completes the session.
    pub fn response(text: impl Into<Text>) -> Self {
        Self::saying("response", text.into())
    }

    /// What went wrong.
    pub fn error(text: impl Into<Text>) -> Self {
        Self::saying("error", text.into())
    }

    fn saying(kind: &str, text: Text) -> Self {
        Self { content: json!({ "type": kind, "body": text.markdown() }) }
    }
}

/// What the ingress tells a new session, which Linear marks unresponsive after ten silent seconds.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Notice {
    Queued,
    Rejected,
    Blocked,
}

impl Event {
    /// Posts an activity in the event's Linear agent session.
    pub async fn post_activity(&self, activity: Activity) -> Result<(), Failure> {
        self.create_activity(self.in_session(activity)?).await
    }

    /// Runs a GraphQL operation on Linear with the tenant's token, and gives its `data`. Pass
    /// users' text in `variables`, never in `query`. Any entry in `errors` is a failure.
    pub async fn call_linear(&self, query: &str, variables: Value) -> Result<Value, Failure> {
        let authorization = self.authorization(Adapter::Linear).await?;
        let (url, body) = (
            self.apis.settings.linear.api_url.as_str(),
            json!({ "query": query, "variables": variables }),
        );
        self.post(url, Some(authorization), Posted::Json(&body), |response, body| {
            self.hear_linear(response, body)
        })
        .await
    }

    pub(super) async fn reply_on_linear(&self, text: Text) -> Result<(), Failure> {
        let payload = self.payload();
        if payload.text("agentSession.id").is_some() {
            return self.post_activity(Activity::response(text)).await;
        }
        let (field, subject) = self
            .subject()
            .ok_or_else(|| Failure::permanent("this event has no issue or comment to reply to"))?;
        let mut input = json!({ "body": text.markdown(), field: subject });
        // In other types `parentId` is no comment: an issue's parent is another issue.
        let thread = match &*self.summary.kind {
            "Comment" => ["data.parentId", "data.id"],
            _ => ["notification.parentCommentId", "notification.commentId"],
        };
        if let Some(parent) = payload.first(&thread) {
            input["parentId"] = parent.into();
        }
        self.create("commentCreate", "CommentCreateInput", input).await
    }

    /// Linear wants exactly one, even of a reply that names its parent.
    fn subject(&self) -> Option<(&'static str, &str)> {
        let payload = self.payload();
        let is = |kind| self.summary.kind == kind;
        let own =
            SUBJECTS.into_iter().find(|(kind, _)| is(*kind)).map(|(_, field)| (field, "data.id"));
        if let Some((field, path)) = own.or(is("IssueSLA").then_some(("issueId", "issueData.id"))) {
            return Some((field, payload.text(path)?));
        }
        // A comment's own subject comes first, since a reply must share it.
        ["data.comment", "notification.comment", "data", "notification"].into_iter().find_map(
            |place| {
                SUBJECTS.into_iter().find_map(|(_, field)| {
                    Some((field, payload.text(&format!("{place}.{field}"))?))
                })
            },
        )
    }

    /// Does nothing for a tenant that has no token.
    pub(crate) async fn give_notice(&self, notice: Notice) -> Result<(), Failure> {
        if self.token().await?.is_none() {
            return Ok(());
        }
        let mut input = self.in_session(match notice {
            Notice::Queued => Activity::thought("Received. I will start as soon as I can."),
            Notice::Blocked => {
                Activity::error("I have been paused for this workspace, and will not start.")
            }
            Notice::Rejected => Activity::error(
                "I am at capacity and have not started. Linear will send this again shortly.",
            ),
        })?;
        input["ephemeral"] = matches!(notice, Notice::Queued).into();
        // With its own id, a notice that is sent twice is posted once.
        input["id"] = name::uuid(&format!("{}/{notice:?}", self.id())).into();
        self.with_retries(|| self.create_activity(input.clone())).await
    }

    async fn create_activity(&self, input: Value) -> Result<(), Failure> {
        self.create("agentActivityCreate", "AgentActivityCreateInput", input).await
    }

    fn in_session(&self, activity: Activity) -> Result<Value, Failure> {
        let session = self.payload().text("agentSession.id");
        let session = session
            .ok_or_else(|| Failure::permanent("this event is not in a Linear agent session"))?;
        Ok(json!({ "agentSessionId": session, "content": activity.content }))
    }

    async fn create(&self, mutation: &str, input_type: &str, input: Value) -> Result<(), Failure> {
        let query = format!(
            "mutation($input: {input_type}!) {{ {mutation}(input: $input) {{ success }} }}"
        );
        let data = self.call_linear(&query, json!({ "input": input })).await?;
        if data[mutation]["success"] == true {
            Ok(())
        } else {
            Err(Failure::permanent(format!("linear's {mutation} did not succeed")))
        }
    }

    /// Errors come under any status, and a rate limit as a 400. Their messages can quote the
    /// input, so only the code is kept.
    fn hear_linear(&self, response: &Response<Bytes>, mut body: Value) -> Heard {
        let errors = || body["errors"].as_array().into_iter().flatten();
        // Some errors say what they are in `code`, some in `type`, and some in both.
        let names = |error: &Value| {
            let given =
                ["code", "type"].into_iter().filter_map(|it| error["extensions"][it].as_str());
            Vec::from_iter(given.map(|it| name::part(&it.to_ascii_uppercase().replace(' ', "_"))))
        };
        let all_names = Vec::from_iter(errors().flat_map(names));
        if response.status() == StatusCode::TOO_MANY_REQUESTS
            || all_names.iter().any(|it| it == "RATELIMITED")
        {
            return Heard::RateLimited;
        }
        let codes = Vec::from_iter(
            errors().map(|it| names(it).into_iter().next().unwrap_or("UNSPECIFIED".into())),
        );
        let reason = format!("linear refused: {}", codes.join(", "));
        let will_pass = response.status().is_server_error()
            || all_names
                .iter()
                .any(|it| it.starts_with("INTERNAL") || PASSING_ERRORS.contains(&&**it));
        match codes.into_iter().next() {
            code @ Some(_) if will_pass => Heard::Failed(Failure::retry(reason).with_code(code)),
            code @ Some(_) => Heard::Failed(Failure::permanent(reason).with_code(code)),
            None if !response.status().is_success() => Heard::Failed(self.http_failure(response)),
            None if body["data"].is_null() => {
                Heard::Failed(Failure::retry("linear's answer has no data"))
            }
            None => Heard::Done(body["data"].take()),
        }
    }
}
