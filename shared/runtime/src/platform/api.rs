//! Calls to a platform's API: tokens, rate limits and retries.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Request, Response};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Map, Value};

use crate::handler::{ApiAccess, Event, Failure, RetryPolicy, catch_panic};
use crate::model::Adapter;

const MAX_RESPONSE_BYTES: usize = 8 << 20;
const RETRY_PAUSE: Duration = Duration::from_millis(150);
const MAX_RATE_LIMIT_WAITS: u32 = 5;
/// For a rate limit that does not say how long it lasts, and the least for one that does.
const RATE_LIMIT_WAIT: Duration = Duration::from_secs(1);

/// A request's body.
pub(super) enum RequestBody<'a> {
    Json(&'a Value),
    Form(&'a Map<String, Value>),
}

impl RequestBody<'_> {
    /// Gives the content type too. In a form, what is not a string is written as JSON.
    fn encode(&self) -> (&'static str, String) {
        match self {
            Self::Json(body) => ("application/json; charset=utf-8", body.to_string()),
            Self::Form(fields) => {
                let pairs =
                    fields.iter().filter(|(_, value)| !value.is_null()).map(|(name, value)| {
                        (name, value.as_str().map_or_else(|| value.to_string(), str::to_owned))
                    });
                let form =
                    form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
                ("application/x-www-form-urlencoded", form)
            }
        }
    }
}

/// What a platform's answer to a call means.
pub(super) enum ApiResult {
    Done(Value),
    /// Nothing was done, so it is safe to call again: after this long, if it has said so in a way of its own.
    RateLimited(Option<Duration>),
    Failed(Failure),
}

impl Event {
    /// For Tidegate's own calls, which have no later attempt to fall back on.
    pub(super) async fn with_retries<T, Post: Future<Output = Result<T, Failure>>>(
        &self,
        post: impl Fn() -> Post,
    ) -> Result<T, Failure> {
        let clock = &self.api.clock;
        for pause in ExponentialBuilder::new().with_min_delay(RETRY_PAUSE).with_max_times(2).build()
        {
            match post().await {
                Err(failure)
                    if failure.retry_policy == RetryPolicy::Retry
                        && clock.now() + pause * 2 < self.deadline =>
                {
                    clock.sleep(pause).await;
                }
                result => return result,
            }
        }
        post().await
    }

    pub(crate) async fn token(&self) -> Result<Option<SecretString>, Failure> {
        // First, since a lookup that was written for another platform may give that one's token.
        if let Some(maker) = &self.api.token_maker
            && let token @ Some(_) = maker.token_for(self).await?
        {
            return Ok(token);
        }
        let Some(lookup) = &self.api.lookup else { return self.stacks_token().await };
        if let Some(kept) = self.kept_token.as_ref().and_then(|it| it.get()) {
            return Ok(kept.clone());
        }
        let token = catch_panic("the token lookup", async { lookup(self.tenant().clone()).await });
        let token = token.await?.map(|token| token.trim().into());
        self.kept_token.iter().for_each(|it| _ = it.set(token.clone()));
        Ok(token)
    }

    /// The stack's one token, unless it is another tenant's. Each instance asks whose it is, once.
    async fn stacks_token(&self) -> Result<Option<SecretString>, Failure> {
        let ApiAccess { token: Some(token), token_owner, .. } = &*self.api else { return Ok(None) };
        let chat = self.chat()?;
        let owner = match token_owner.get() {
            Some(owner) => owner,
            None => {
                let owner = self.with_retries(|| chat.owner_of_token(self)).await?;
                token_owner.get_or_init(|| owner)
            }
        };
        let is_its_own =
            owner.as_ref().is_none_or(|id| id.eq_ignore_ascii_case(self.tenant().id()));
        Ok(is_its_own.then(|| token.clone()))
    }

    /// `scheme` gives what goes before a token in the `Authorization` header.
    pub(super) async fn authorization(
        &self,
        adapter: Adapter,
        scheme: fn(&str) -> &'static str,
    ) -> Result<HeaderValue, Failure> {
        authorization_with(&self.token_on(adapter).await?, scheme)
    }

    pub(super) async fn token_on(&self, adapter: Adapter) -> Result<SecretString, Failure> {
        // Otherwise one platform's token would be sent to another.
        if adapter != self.tenant().adapter() {
            return Err(Failure::lasting(format!("this event is not from {adapter}")));
        }
        self.token().await?.ok_or_else(|| {
            let (tenant, variables) = (self.tenant(), super::profile(adapter).ways_to_a_token());
            Failure::lasting(format!(
                "{tenant} has no token: set {variables} to its own, or use Bot::tokens"
            ))
        })
    }

    pub(super) async fn post(
        &self,
        url: &str,
        authorization: Option<HeaderValue>,
        body: RequestBody<'_>,
        read_result: impl Fn(&Response<Bytes>, Value) -> ApiResult,
    ) -> Result<Value, Failure> {
        let (content_type, body) = body.encode();
        let mut request = Request::post(url)
            .header(CONTENT_TYPE, content_type)
            .body(Bytes::from(body))
            .map_err(Failure::lasting)?;
        request.headers_mut().extend(authorization.map(|value| (AUTHORIZATION, value)));
        self.call(request, read_result).await
    }

    /// Calls, and calls again after each rate limit that ends before the deadline.
    pub(super) async fn call(
        &self,
        request: Request<Bytes>,
        read_result: impl Fn(&Response<Bytes>, Value) -> ApiResult,
    ) -> Result<Value, Failure> {
        let (ApiAccess { transport, clock, .. }, adapter) = (&*self.api, self.tenant().adapter());
        let mut waits = 0;
        loop {
            let sent = clock
                .until(self.deadline, transport.send(request.clone(), MAX_RESPONSE_BYTES))
                .await;
            let sent =
                sent.ok_or_else(|| Failure::passing(format!("{adapter} did not answer in time")))?;
            let response =
                sent.map_err(|error| Failure::passing(format!("calling {adapter}: {error}")))?;
            let named_wait = match read_result(
                &response,
                serde_json::from_slice(response.body()).unwrap_or_default(),
            ) {
                ApiResult::Done(value) => return Ok(value),
                ApiResult::Failed(failure) => return Err(failure),
                ApiResult::RateLimited(wait) => wait,
            };
            let wait = RetryPolicy::asked_by(response.headers(), clock.now())
                .or(named_wait)
                .unwrap_or_default()
                .max(RATE_LIMIT_WAIT);
            waits += 1;
            if waits > MAX_RATE_LIMIT_WAITS || clock.now() + wait + RATE_LIMIT_WAIT > self.deadline
            {
                return Err(Failure::retry_after(wait, format!("{adapter} is rate limiting"))
                    .in_own_words());
            }
            clock.sleep(wait).await;
        }
    }

    pub(super) fn http_failure(&self, response: &Response<Bytes>) -> Failure {
        let reason = format!("{} answered {}", self.tenant().adapter(), response.status());
        Failure::of_response(response, self.api.clock.now(), reason)
    }
}

pub(super) fn authorization_with(
    token: &SecretString,
    scheme: fn(&str) -> &'static str,
) -> Result<HeaderValue, Failure> {
    let token = token.expose_secret();
    let mut value = HeaderValue::try_from(format!("{}{token}", scheme(token)))
        .map_err(|_| Failure::lasting("the token holds a character that a header cannot"))?;
    value.set_sensitive(true);
    Ok(value)
}
