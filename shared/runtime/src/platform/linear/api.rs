//! Linear's GraphQL API.

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use serde_json::{Value, json};

use super::place;
use crate::handler::{Event, Failure, Text};
use crate::model::{Adapter, Timestamp, name};
use crate::platform::Activity;
use crate::platform::api::{ApiResult, RequestBody, authorization_with};

const TRANSIENT_ERRORS: [&str; 3] = ["LOCK_TIMEOUT", "NETWORK_ERROR", "BOOTSTRAP_ERROR"];

impl Event {
    /// Posts an activity in the event's Linear agent session.
    pub async fn post_activity(&self, activity: Activity) -> Result<(), Failure> {
        self.create_activity(self.in_session(activity)?).await
    }

    /// Runs a GraphQL operation on Linear with the tenant's token, and gives its `data`. Pass
    /// users' text in `variables`, never in `query`. Any entry in `errors` is a failure.
    pub async fn call_linear(&self, query: &str, variables: Value) -> Result<Value, Failure> {
        self.query(self.authorization(Adapter::Linear, scheme).await?, query, variables).await
    }

    pub(super) async fn ask_linear_whose_token_it_is(&self) -> Result<Option<String>, Failure> {
        let Some(token) = &self.api.token else { return Ok(None) };
        let query = "query { viewer { organization { id } } }";
        let data = self.query(authorization_with(token, scheme)?, query, json!({})).await?;
        Ok(data["viewer"]["organization"]["id"].as_str().map(str::to_owned))
    }

    async fn query(
        &self,
        authorization: HeaderValue,
        query: &str,
        variables: Value,
    ) -> Result<Value, Failure> {
        let (url, body) =
            (self.api_url()?.as_str(), json!({ "query": query, "variables": variables }));
        self.post(url, Some(authorization), RequestBody::Json(&body), |response, body| {
            self.read_linear_result(response, body)
        })
        .await
    }

    pub(super) async fn reply_on_linear(&self, text: Text) -> Result<(), Failure> {
        let payload = self.payload();
        if payload.text("agentSession.id").is_some() {
            return self.post_activity(Activity::response(text)).await;
        }
        let (field, subject) = place::subject(&self.summary.kind, payload)
            .ok_or_else(|| Failure::lasting("this event has no issue or comment to reply to"))?;
        let mut input = json!({ "body": text.as_markdown(), field: subject });
        if let Some(parent) = place::comment_thread(&self.summary.kind, payload) {
            input["parentId"] = parent.into();
        }
        self.create("commentCreate", "CommentCreateInput", input).await
    }

    pub(super) async fn create_activity(&self, input: Value) -> Result<(), Failure> {
        self.create("agentActivityCreate", "AgentActivityCreateInput", input).await
    }

    pub(super) fn in_session(&self, activity: Activity) -> Result<Value, Failure> {
        let session = self.payload().text("agentSession.id");
        let session = session
            .ok_or_else(|| Failure::lasting("this event is not in a Linear agent session"))?;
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
            Err(Failure::lasting(format!("linear's {mutation} did not succeed")))
        }
    }

    /// Errors come under any status, and a rate limit as a 400. Their messages can quote the
    /// input, so only the code is kept.
    fn read_linear_result(&self, response: &Response<Bytes>, mut body: Value) -> ApiResult {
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
            let ends = rate_limit_ends(response.headers());
            return ApiResult::RateLimited(ends.map(|time| time.since(self.api.clock.now())));
        }
        let codes = Vec::from_iter(
            errors().map(|it| names(it).into_iter().next().unwrap_or("UNSPECIFIED".into())),
        );
        let reason = format!("linear refused: {}", codes.join(", "));
        let will_pass = response.status().is_server_error()
            || all_names
                .iter()
                .any(|it| it.starts_with("INTERNAL") || TRANSIENT_ERRORS.contains(&&**it));
        match codes.into_iter().next() {
            code @ Some(_) if will_pass => {
                ApiResult::Failed(Failure::passing(reason).with_code(code))
            }
            code @ Some(_) => ApiResult::Failed(Failure::lasting(reason).with_code(code)),
            None if !response.status().is_success() => {
                ApiResult::Failed(self.http_failure(response))
            }
            None if body["data"].is_null() => {
                ApiResult::Failed(Failure::passing("linear's answer has no data"))
            }
            None => ApiResult::Done(body["data"].take()),
        }
    }
}

/// Linear takes a personal API key bare.
fn scheme(token: &str) -> &'static str {
    if token.starts_with("lin_api_") { "" } else { "Bearer " }
}

/// Linear has several quotas, and says when each renews, in milliseconds since the epoch. Unless one
/// of them is seen to be used up, the call is tried again when the first renews.
fn rate_limit_ends(headers: &HeaderMap) -> Option<Timestamp> {
    let number = |quota: &str, what: &str| {
        headers.get(format!("x-ratelimit-{quota}-{what}"))?.to_str().ok()?.trim().parse().ok()
    };
    let quotas = ["requests", "endpoint-requests", "complexity"].into_iter();
    let used_up = quotas.clone().filter(|quota| number(quota, "remaining") == Some(0));
    let reset = |quota| number(quota, "reset").map(Timestamp);
    used_up.filter_map(reset).max().or(quotas.filter_map(reset).min())
}
