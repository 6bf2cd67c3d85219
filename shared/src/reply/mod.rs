//! Speaking back to Slack and Linear.

mod linear;
mod slack;
mod split;
mod text;

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use bytes::Bytes;
use futures::future::BoxFuture;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Request, Response};
pub use linear::Activity;
pub(crate) use linear::Notice;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Map, Value};
pub use text::Text;

use crate::clock::Clock;
use crate::config::{Settings, token_variable};
use crate::handler::{Event, Failure, Recourse, unpanicking};
use crate::tenant::{Adapter, Tenant};
use crate::transport::Transport;

const LARGEST_REPLY: usize = 8 << 20;
const RETRY_PAUSE: Duration = Duration::from_millis(150);
const MOST_RATE_LIMIT_WAITS: u32 = 5;
/// For a rate limit that does not say how long it lasts, and the least for one that does.
const RATE_LIMIT_WAIT: Duration = Duration::from_secs(1);

pub(crate) type TokenLookup =
    dyn Fn(Tenant) -> BoxFuture<'static, Result<Option<String>, Failure>> + Send + Sync;

/// What an event needs to reach the platforms.
pub(crate) struct Apis {
    pub settings: Arc<Settings>,
    pub transport: Arc<dyn Transport>,
    pub clock: Arc<dyn Clock>,
    /// With none, every tenant has the token in the variables.
    pub tokens: Option<Arc<TokenLookup>>,
}

/// A request's body.
enum Posted<'a> {
    Json(&'a Value),
    Form(&'a Map<String, Value>),
}

impl Posted<'_> {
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

/// What a platform made of a call.
enum Heard {
    Done(Value),
    /// Nothing was done, so it is safe to call again.
    RateLimited,
    Failed(Failure),
}

impl Event {
    /// Replies where the event happened: in its Slack thread, to the person who gave a command,
    /// as the response of a Linear agent session, or in a Linear comment's thread.
    ///
    /// A string is plain text, and what is too long for one Slack message is posted as several.
    /// Rate limits are waited out while the deadline allows. Neither platform is known to
    /// deduplicate posts, so a retried event can reply twice.
    pub async fn reply(&self, text: impl Into<Text>) -> Result<(), Failure> {
        let text = text.into();
        match self.tenant().adapter() {
            Adapter::Slack => self.reply_on_slack(&text).await,
            Adapter::Linear => self.reply_on_linear(text).await,
        }
    }

    /// For Tidegate's own posts, which have no later attempt to fall back on.
    pub(crate) async fn with_retries<Post: Future<Output = Result<(), Failure>>>(
        &self,
        post: impl Fn() -> Post,
    ) -> Result<(), Failure> {
        let clock = &self.apis.clock;
        for pause in ExponentialBuilder::new().with_min_delay(RETRY_PAUSE).with_max_times(2).build()
        {
            match post().await {
                Err(failure)
                    if failure.recourse == Recourse::Retry
                        && clock.now() + pause * 2 < self.deadline =>
                {
                    clock.sleep(pause).await;
                }
                result => return result,
            }
        }
        post().await
    }

    async fn token(&self) -> Result<Option<SecretString>, Failure> {
        let Some(lookup) = &self.apis.tokens else {
            return Ok(self.apis.settings.platform(self.tenant().adapter()).token.clone());
        };
        let token = unpanicking("the token lookup", async { lookup(self.tenant().clone()).await });
        Ok(token.await?.map(|token| token.trim().into()))
    }

    async fn authorization(&self, adapter: Adapter) -> Result<HeaderValue, Failure> {
        // Otherwise one platform's token would be sent to the other.
        if adapter != self.tenant().adapter() {
            return Err(Failure::permanent(format!("this event is not from {adapter}")));
        }
        let token = self.token().await?.ok_or_else(|| {
            let (tenant, variable) = (self.tenant(), token_variable(adapter));
            Failure::permanent(format!("{tenant} has no token: set {variable}, or use Bot::tokens"))
        })?;
        bearer(&token)
    }

    /// Posts, and posts again after each rate limit that ends before the deadline.
    async fn post(
        &self,
        url: &str,
        authorization: Option<HeaderValue>,
        body: Posted<'_>,
        hear: impl Fn(&Response<Bytes>, Value) -> Heard,
    ) -> Result<Value, Failure> {
        let (Apis { transport, clock, .. }, adapter) = (&*self.apis, self.tenant().adapter());
        let (content_type, body) = body.encode();
        let mut request = Request::post(url)
            .header(CONTENT_TYPE, content_type)
            .body(Bytes::from(body))
            .map_err(Failure::permanent)?;
        request.headers_mut().extend(authorization.map(|value| (AUTHORIZATION, value)));
        let mut waits = 0;
        loop {
            let sent =
                clock.until(self.deadline, transport.send(request.clone(), LARGEST_REPLY)).await;
            let sent =
                sent.ok_or_else(|| Failure::retry(format!("{adapter} did not answer in time")))?;
            let response =
                sent.map_err(|error| Failure::retry(format!("calling {adapter}: {error}")))?;
            match hear(&response, serde_json::from_slice(response.body()).unwrap_or_default()) {
                Heard::Done(value) => return Ok(value),
                Heard::Failed(failure) => return Err(failure),
                Heard::RateLimited => {}
            }
            let wait =
                Recourse::asked_by(&response, clock.now()).unwrap_or_default().max(RATE_LIMIT_WAIT);
            waits += 1;
            if waits > MOST_RATE_LIMIT_WAITS || clock.now() + wait + RATE_LIMIT_WAIT > self.deadline
            {
                return Err(Failure::retry_after(wait, format!("{adapter} is rate limiting")));
            }
            clock.sleep(wait).await;
        }
    }

    fn http_failure(&self, response: &Response<Bytes>) -> Failure {
        let reason = format!("{} answered {}", self.tenant().adapter(), response.status());
        Failure::of_response(response, self.apis.clock.now(), reason)
    }
}

fn bearer(token: &SecretString) -> Result<HeaderValue, Failure> {
    let token = token.expose_secret();
    // Linear takes a personal API key bare.
    let scheme = if token.starts_with("lin_api_") { "" } else { "Bearer " };
    let mut value = HeaderValue::try_from(format!("{scheme}{token}"))
        .map_err(|_| Failure::permanent("the token holds a character that a header cannot"))?;
    value.set_sensitive(true);
    Ok(value)
}
