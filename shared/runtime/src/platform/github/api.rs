//! GitHub's REST API, and for discussions, its GraphQL API.

use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use url::Url;

use super::subject::Subject;
use crate::handler::{Event, Failure, RetryPolicy, Text};
use crate::model::{Adapter, Payload, Timestamp};
use crate::platform::api::ApiResult;
use crate::platform::split;

/// GitHub refuses a comment of over 65,536 characters.
const LONGEST_COMMENT: usize = 60_000;
/// What GitHub asks for after a secondary limit that names no time.
const UNNAMED_WAIT: Duration = Duration::from_secs(60);

const ADD_TO_DISCUSSION: &str = "mutation($input: AddDiscussionCommentInput!) { addDiscussionComment(input: $input) { clientMutationId } }";

impl Event {
    /// Calls GitHub's REST API with the installation's token, and gives its JSON answer, or null if
    /// it has none. `path` begins with a slash, and may have a query. Pass a null `body` to send none.
    ///
    /// A refusal's [`code`](Failure::code) is its status, such as `404`.
    pub async fn call_github(
        &self,
        method: &str,
        path: &str,
        body: Value,
    ) -> Result<Value, Failure> {
        let method = method.trim().to_ascii_uppercase().parse().map_err(Failure::lasting)?;
        self.ask_as_the_installation(method, &url(self.api_url()?, path)?, &body).await
    }

    /// The installation's token, for `git` or a client of your own. One that Tidegate has made from
    /// the app's key is good for 45 minutes at least. Other runs are given it too, so do not revoke it.
    pub async fn github_token(&self) -> Result<String, Failure> {
        Ok(self.token_on(Adapter::GitHub).await?.expose_secret().into())
    }

    pub(super) async fn reply_on_github(&self, text: &Text) -> Result<(), Failure> {
        let (payload, text) = (self.payload(), markdown(text));
        for part in split::parts(&text, LONGEST_COMMENT) {
            match (reply_path(payload), discussion_input(payload)) {
                (Some(path), _) => {
                    _ = self.call_github("POST", &path, json!({ "body": part })).await?
                }
                (_, Some(input)) => self.add_to_discussion(input, part).await?,
                _ => {
                    return Err(Failure::lasting(
                        "this event has no issue, pull request, discussion or commit to reply to",
                    ));
                }
            }
        }
        Ok(())
    }

    async fn add_to_discussion(&self, mut input: Value, text: &str) -> Result<(), Failure> {
        input["body"] = text.into();
        let body = json!({ "query": ADD_TO_DISCUSSION, "variables": { "input": input } });
        // Enterprise Server has REST under /api/v3, and this under /api.
        let base = self.api_url()?.as_str().trim_end_matches('/').trim_end_matches("/v3");
        let answer =
            self.ask_as_the_installation(Method::POST, &format!("{base}/graphql"), &body).await?;
        // An error's message can quote the input, so only its type is kept.
        match answer["errors"].get(0).map(|it| it["type"].as_str().unwrap_or("UNSPECIFIED")) {
            None => Ok(()),
            Some("RATE_LIMITED") => {
                Err(Failure::retry_after(UNNAMED_WAIT, "github is rate limiting").in_own_words())
            }
            Some(code) => {
                Err(Failure::lasting(format!("github refused: {code}"))
                    .with_code(Some(code.into())))
            }
        }
    }

    /// A token can be revoked before its time, as by a handler that has finished with it.
    async fn ask_as_the_installation(
        &self,
        method: Method,
        url: &str,
        body: &Value,
    ) -> Result<Value, Failure> {
        let ask = || async {
            let authorization = self.authorization(Adapter::GitHub, scheme).await?;
            self.ask_github(request(method.clone(), url, authorization, body)?).await
        };
        let can_make_another =
            || self.api.token_maker.as_ref().is_some_and(|it| it.forget(self.tenant()));
        match ask().await {
            Err(failure) if failure.code() == Some("401") && can_make_another() => ask().await,
            answer => answer,
        }
    }

    pub(super) async fn ask_github(&self, request: Request<Bytes>) -> Result<Value, Failure> {
        self.call(request, |response, body| match rate_limit_wait(response, self.api.clock.now()) {
            Some(wait) => ApiResult::RateLimited(Some(wait)),
            None if response.status().is_success() => ApiResult::Done(body),
            None => ApiResult::Failed(
                self.http_failure(response).with_code(Some(response.status().as_str().into())),
            ),
        })
        .await
    }
}

/// How long GitHub wants to be left alone. None unless the answer is a rate limit, which can be a 403.
pub fn rate_limit_wait(response: &Response<Bytes>, now: Timestamp) -> Option<Duration> {
    let number = |name| response.headers().get(name)?.to_str().ok()?.trim().parse::<u64>().ok();
    let renews_at =
        number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
    let until_renewed = renews_at.map(|seconds| Timestamp(seconds.saturating_mul(1000)).since(now));
    let named = RetryPolicy::asked_by(response.headers(), now).or(until_renewed);
    let says_so = || String::from_utf8_lossy(response.body()).contains("rate limit");
    match response.status() {
        StatusCode::TOO_MANY_REQUESTS => named.or(Some(UNNAMED_WAIT)),
        StatusCode::FORBIDDEN => named.or(says_so().then_some(UNNAMED_WAIT)),
        _ => None,
    }
}

/// Where a comment is posted to answer the event. A review's comment is answered in its own thread.
pub fn reply_path(payload: &Payload) -> Option<String> {
    let repository = payload.text("repository.full_name")?;
    let thread = payload.id("comment.in_reply_to_id").or(payload.id("comment.id"));
    Some(match (Subject::of(payload)?, thread.filter(|_| payload.at("pull_request").is_object())) {
        (Subject::Issue(number), Some(thread)) => {
            format!("/repos/{repository}/pulls/{number}/comments/{thread}/replies")
        }
        (Subject::Issue(number), None) => format!("/repos/{repository}/issues/{number}/comments"),
        (Subject::Commit(sha), _) => format!("/repos/{repository}/commits/{sha}/comments"),
        _ => return None,
    })
}

/// Only a comment at the top can be replied to, and a reply does not give its parent's node id.
pub fn discussion_input(payload: &Payload) -> Option<Value> {
    let thread =
        payload.text("comment.node_id").filter(|_| payload.at("comment.parent_id").is_null());
    Some(json!({ "discussionId": payload.text("discussion.node_id")?, "replyToId": thread }))
}

/// None unless the event is about a comment that REST can reach.
pub fn reactions_path(payload: &Payload) -> Option<String> {
    let (repository, comment) = (payload.text("repository.full_name")?, payload.id("comment.id")?);
    let comments = match Subject::of(payload)? {
        Subject::Issue(_) if payload.at("pull_request").is_object() => "pulls/comments",
        Subject::Issue(_) => "issues/comments",
        Subject::Commit(_) => "comments",
        _ => return None,
    };
    Some(format!("/repos/{repository}/{comments}/{comment}/reactions"))
}

/// GitHub finds mentions and references after it has read the Markdown, so a backslash does not stop
/// them. An invisible word joiner does. A bare URL is left whole, or it would lead nowhere.
fn markdown(text: &Text) -> String {
    let escape = |word: &str| {
        let is_a_url = word.starts_with("https://") && !word.contains(['@', '<', '[', '`']);
        let escaped =
            || Text::from(word).as_markdown().replace('@', "@\u{2060}").replace('#', "#\u{2060}");
        if text.is_markup || is_a_url { word.into() } else { escaped() }
    };
    text.text.split_inclusive(char::is_whitespace).map(escape).collect()
}

/// With the slash, no path can send the token to another host.
pub fn url(base: &Url, path: &str) -> Result<String, Failure> {
    let url = || format!("{}{path}", base.as_str().trim_end_matches('/'));
    path.starts_with('/')
        .then(url)
        .ok_or(Failure::lasting("a path in GitHub's API begins with a slash"))
}

pub fn request(
    method: Method,
    url: &str,
    authorization: HeaderValue,
    body: &Value,
) -> Result<Request<Bytes>, Failure> {
    let request = (Request::builder().method(method).uri(url))
        .header(AUTHORIZATION, authorization)
        .header(ACCEPT, "application/vnd.github+json")
        .header(CONTENT_TYPE, "application/json")
        // GitHub refuses a request that has none.
        .header(USER_AGENT, "tidegate");
    let body = if body.is_null() { Bytes::new() } else { body.to_string().into() };
    request.header(http::header::CONTENT_LENGTH, body.len()).body(body).map_err(Failure::lasting)
}

pub fn scheme(_token: &str) -> &'static str {
    "Bearer "
}
