//! Slack's Web API and `response_url`s.

use bytes::Bytes;
use http::{Response, StatusCode};
use serde_json::{Map, Value, json};
use url::Url;

use super::{answers, notices, split};
use crate::handler::{Answer, Event, Failure, Text};
use crate::model::{Adapter, Shape, name};
use crate::platform::api::{ApiResult, RequestBody};

/// The second is GovSlack's, which Slack's own documents do not confirm.
const RESPONSE_ORIGINS: [&str; 2] = ["https://hooks.slack.com", "https://hooks.slack-gov.com"];

const TRANSIENT_ERRORS: [&str; 8] = [
    "internal_error",
    "fatal_error",
    "service_unavailable",
    "request_timeout",
    "token_expired",
    // These three last for as long as a workspace takes to join an enterprise.
    "team_added_to_org",
    "org_login_required",
    "migration_in_progress",
];

impl Event {
    /// Calls a Slack Web API method, such as `views.open`, with the tenant's token. `arguments` is
    /// an object, and is sent as a form, which every method takes. `ok: false` is a failure, whose
    /// [`code`](Failure::code) is Slack's `error`.
    pub async fn call_slack(&self, method: &str, arguments: Value) -> Result<Value, Failure> {
        let fields = match arguments {
            Value::Object(fields) => fields,
            Value::Null => Map::new(),
            _ => return Err(Failure::lasting("a Slack method's arguments must be an object")),
        };
        self.call_method(method, RequestBody::Form(&fields)).await
    }

    async fn call_method(
        &self,
        method: &str,
        arguments: RequestBody<'_>,
    ) -> Result<Value, Failure> {
        let base = self.api_url()?.as_str().trim_end_matches('/');
        let url = format!("{base}/{}", name::part(method));
        let authorization = self.authorization(Adapter::Slack, |_| "Bearer ").await?;
        let read_result = |response: &Response<Bytes>, body: Value| match self
            .read_slack_result(response, body)
        {
            ApiResult::Done(body) if body["ok"] != true => {
                ApiResult::Failed(Failure::passing("slack's answer is not its API's"))
            }
            result => result,
        };
        self.post(&url, Some(authorization), arguments, read_result).await
    }

    pub(super) async fn reply_on_slack(&self, text: &Text) -> Result<(), Failure> {
        let mut message = answers::message(text);
        if self.response_url().is_some() {
            message["replace_original"] = false.into();
            for part in split::messages(message) {
                self.respond(&part).await?;
            }
            return Ok(());
        }
        let Some(channel) = self.channel() else {
            return Err(Failure::lasting("this event has no channel to reply in"));
        };
        message["channel"] = channel.into();
        if let Some(thread) = self.thread() {
            message["thread_ts"] = thread.into();
        }
        for part in split::messages(message) {
            self.call_method("chat.postMessage", RequestBody::Json(&part)).await?;
        }
        Ok(())
    }

    pub(super) async fn relay_on_slack(&self, answer: &Answer) -> Result<(), Failure> {
        let body = answer.0.body().trim_ascii();
        let message = match serde_json::from_slice(body) {
            Ok(message @ (Value::Object(_) | Value::Null)) => message,
            _ => json!({ "text": String::from_utf8_lossy(body) }),
        };
        for part in split::messages(message).iter().filter(|it| has_content(it)) {
            self.with_retries(|| self.respond(part)).await?;
        }
        Ok(())
    }

    async fn respond(&self, message: &Value) -> Result<(), Failure> {
        let url = self.response_url().and_then(|url| Url::parse(url).ok());
        let url = url.ok_or_else(|| Failure::lasting("this event has no response_url"))?;
        let origin = url.origin();
        if !RESPONSE_ORIGINS.contains(&&*origin.ascii_serialization())
            && origin != self.api_url()?.origin()
        {
            return Err(Failure::lasting(
                "the response_url is not on Slack's host or SLACK_API_URL's",
            ));
        }
        self.post(url.as_str(), None, RequestBody::Json(message), |response, body| {
            self.read_slack_result(response, body)
        })
        .await
        .map(drop)
    }

    pub(super) fn response_url(&self) -> Option<&str> {
        match self.summary.shape {
            Shape::Event if self.summary.kind == notices::EVENT_TYPE => {
                self.payload().text("event.response_url")
            }
            Shape::Event => None,
            _ => self.payload().first(&["response_url", "response_urls.0.response_url"]),
        }
    }

    /// Most failures come as a 200 with `ok: false`.
    fn read_slack_result(&self, response: &Response<Bytes>, body: Value) -> ApiResult {
        let error = body["error"].as_str().unwrap_or("no error code");
        if response.status() == StatusCode::TOO_MANY_REQUESTS
            || matches!(error, "ratelimited" | "rate_limited")
        {
            return ApiResult::RateLimited(None);
        }
        if !response.status().is_success() {
            return ApiResult::Failed(self.http_failure(response));
        }
        if body["ok"] != false {
            return ApiResult::Done(body);
        }
        let reason = format!("slack refused: {}", name::part(error));
        let failure = if TRANSIENT_ERRORS.contains(&error) {
            Failure::passing(reason)
        } else {
            Failure::lasting(reason)
        };
        ApiResult::Failed(failure.with_code(body["error"].as_str().map(name::part)))
    }
}

/// An acknowledgement can be `{"response_type": "in_channel"}` alone, which is no message.
fn has_content(message: &Value) -> bool {
    ["text", "markdown_text", "blocks", "attachments"].iter().any(|field| match &message[field] {
        Value::String(text) => !text.trim().is_empty(),
        Value::Array(items) => !items.is_empty(),
        other => !other.is_null(),
    })
}
