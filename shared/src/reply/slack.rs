//! Slack's Web API and `response_url`s.

use bytes::Bytes;
use http::{Response, StatusCode};
use serde_json::{Value, json};
use url::Url;

use super::{Heard, Text};
use crate::handler::{Answer, Event, Failure};
use crate::name;
use crate::platform::{Shape, slack};
use crate::tenant::Adapter;

/// The second is GovSlack's, which Slack's own documents do not confirm.
const RESPONSE_ORIGINS: [&str; 2] = ["https://hooks.slack.com", "https://hooks.slack-gov.com"];

const PASSING_ERRORS: [&str; 5] =
    ["internal_error", "fatal_error", "service_unavailable", "request_timeout", "token_expired"];

impl Event {
    /// Calls a Slack Web API method that takes JSON, such as `views.open`, with the tenant's
    /// token. `ok: false` is a failure.
    pub async fn call_slack(&self, method: &str, arguments: Value) -> Result<Value, Failure> {
        let base = self.apis.settings.slack.api_url.as_str().trim_end_matches('/');
        let url = format!("{base}/{}", name::part(method));
        let authorization = self.authorization(Adapter::Slack).await?;
        let hear = |response: &Response<Bytes>, body: Value| match self.hear_slack(response, body) {
            Heard::Done(body) if body["ok"] != true => {
                Heard::Failed(Failure::retry("slack's answer is not its API's"))
            }
            heard => heard,
        };
        self.post(&url, Some(authorization), &arguments, hear).await
    }

    pub(super) async fn reply_on_slack(&self, text: &Text) -> Result<(), Failure> {
        let (payload, mut message) = (self.payload(), text.slack_message());
        if self.summary.shape != Shape::Event && self.response_url().is_some() {
            message["replace_original"] = false.into();
            return self.respond(&message).await;
        }
        let thread = slack::reply_thread(payload, &self.summary.kind);
        let Some(channel) = thread.first() else {
            return Err(Failure::permanent("this event has no channel to reply in"));
        };
        message["channel"] = (*channel).into();
        if let Some(root) = thread.get(1) {
            message["thread_ts"] = (*root).into();
        }
        self.call_slack("chat.postMessage", message).await.map(drop)
    }

    /// Shows the user what would have been the command's HTTP answer, had it not been queued.
    pub(crate) async fn relay(&self, answer: &Answer) -> Result<(), Failure> {
        let body = answer.0.body().trim_ascii();
        let message = match serde_json::from_slice(body) {
            Ok(Value::Object(fields)) if fields.is_empty() => return Ok(()),
            Ok(message @ Value::Object(_)) => message,
            _ if body.is_empty() => return Ok(()),
            _ => json!({ "text": String::from_utf8_lossy(body) }),
        };
        self.respond(&message).await
    }

    async fn respond(&self, message: &Value) -> Result<(), Failure> {
        let url = self.response_url().and_then(|url| Url::parse(url).ok());
        let url = url.ok_or_else(|| Failure::permanent("this event has no response_url"))?;
        let origin = url.origin();
        if !RESPONSE_ORIGINS.contains(&&*origin.ascii_serialization())
            && origin != self.apis.settings.slack.api_url.origin()
        {
            return Err(Failure::permanent(
                "the response_url is not on Slack's host or SLACK_API_URL's",
            ));
        }
        self.post(url.as_str(), None, message, |response, body| self.hear_slack(response, body))
            .await
            .map(drop)
    }

    fn response_url(&self) -> Option<&str> {
        self.payload().first(&["response_url", "response_urls.0.response_url"])
    }

    /// Most failures come as a 200 with `ok: false`.
    fn hear_slack(&self, response: &Response<Bytes>, body: Value) -> Heard {
        let error = body["error"].as_str().unwrap_or("no error code");
        if response.status() == StatusCode::TOO_MANY_REQUESTS
            || matches!(error, "ratelimited" | "rate_limited")
        {
            return Heard::RateLimited;
        }
        if !response.status().is_success() {
            return Heard::Failed(self.http_failure(response));
        }
        if body["ok"] != false {
            return Heard::Done(body);
        }
        let reason = format!("slack refused: {}", name::part(error));
        Heard::Failed(if PASSING_ERRORS.contains(&error) {
            Failure::retry(reason)
        } else {
            Failure::permanent(reason)
        })
    }
}
