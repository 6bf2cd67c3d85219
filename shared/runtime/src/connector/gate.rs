//! A connector's requests to its gate.

use std::fmt::Display;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::{Either, select};
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use url::Host;

use crate::dispatch::CALLBACK_ROUTE;
use crate::model::connect::{MOST_TOKENS_SHOWN, ROUTE, TOKEN_VARIABLE, Take, Taken, Wait, Woken};
use crate::model::{Adapter, Timestamp, truncate_error};
use crate::ports::{Clock, Transport, Variables, parse};

/// A function answers with no more.
const MAX_RESPONSE_BYTES: usize = 6 << 20;
/// API Gateway gives up at 30 s.
const LONGEST_WAIT: Duration = Duration::from_secs(31);
/// The gate gives up sooner.
const LONGEST_TAKE: Duration = Duration::from_secs(12);
/// The ingress answers within 2.5 s, and a request that hangs must leave time for another.
const LONGEST_CALLBACK: Duration = Duration::from_secs(6);
const PAUSES: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(2));

/// Why a connector cannot go on.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConnectError(String);

impl ConnectError {
    pub(crate) fn new(why: impl Display) -> Self {
        Self(why.to_string())
    }
}

/// Why a `take` or a `wait` gave nothing.
pub(super) enum Trouble {
    Passing(String),
    /// A gate that is being redeployed can say this too.
    NotFound,
    Lasting(ConnectError),
}

pub(super) struct GateClient {
    pub url: String,
    authorization: HeaderValue,
    transport: Arc<dyn Transport>,
    pub clock: Arc<dyn Clock>,
}

/// Takes the address with a platform's route too, as the stack's outputs give it.
pub(super) fn parse_url(text: &str) -> Result<String, ConnectError> {
    let bad = |why: &dyn Display| ConnectError(format!("the gate's URL: {why}"));
    let url = parse::web_url(text.trim()).map_err(|why| bad(&why))?;
    let is_this_machine = match url.host() {
        Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    };
    if url.scheme() != "https" && !is_this_machine {
        return Err(bad(
            &"it must be https://, or the token and people's messages would be sent in the clear",
        ));
    } else if url.query().or(url.fragment()).is_some() {
        return Err(bad(&"a path is added to it, so it may have no query or fragment"));
    }
    let path = url.path().trim_end_matches('/');
    let route = path.rsplit_once('/').filter(|(_, last)| Adapter::named(last).is_some());
    Ok(url.origin().ascii_serialization() + route.map_or(path, |(base, _)| base))
}

impl GateClient {
    pub fn new(
        url: String,
        variables: &Variables,
        transport: Arc<dyn Transport>,
        clock: Arc<dyn Clock>,
    ) -> Result<Self, ConnectError> {
        let tokens =
            Vec::from_iter(parse::items(variables.get(TOKEN_VARIABLE).unwrap_or_default()));
        if tokens.is_empty() {
            return Err(ConnectError(format!(
                "set {TOKEN_VARIABLE} to the token that the gate has"
            )));
        }
        if tokens.len() > MOST_TOKENS_SHOWN {
            return Err(ConnectError(format!(
                "a connector's {TOKEN_VARIABLE} may list {MOST_TOKENS_SHOWN} tokens at most"
            )));
        }
        let authorization = HeaderValue::try_from(format!("Bearer {}", tokens.join(",")));
        let mut authorization =
            authorization.ok().filter(|it| it.to_str().is_ok()).ok_or_else(|| {
                ConnectError(format!("{TOKEN_VARIABLE} may hold only printable ASCII characters"))
            })?;
        authorization.set_sensitive(true);
        Ok(Self { url, authorization, transport, clock })
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    pub async fn take(&self, take: &Take) -> Result<Taken, Trouble> {
        self.call("take", take, LONGEST_TAKE).await
    }

    pub async fn wait(&self, id: &str) -> Result<Woken, Trouble> {
        self.call("wait", &Wait { id: id.into() }, LONGEST_WAIT).await
    }

    pub async fn answer_question(
        &self,
        id: &str,
        (mut headers, body): (HeaderMap, Bytes),
        deadline: Timestamp,
    ) -> Option<Response<Bytes>> {
        headers.insert(AUTHORIZATION, self.authorization.clone());
        self.insist(&format!("{ROUTE}/answer/{id}"), (headers, body), deadline).await
    }

    /// One try.
    pub async fn call_back(
        &self,
        token: &str,
        verb: &str,
        content: (HeaderMap, Bytes),
    ) -> Result<Response<Bytes>, String> {
        let path = format!("{CALLBACK_ROUTE}/{token}/{verb}");
        self.post(&path, content, self.now() + LONGEST_CALLBACK).await
    }

    /// Posts until the answer is one that a repeat would get too. None if there is none by `deadline`.
    pub async fn call_back_until(
        &self,
        token: &str,
        verb: &str,
        content: (HeaderMap, Bytes),
        deadline: Timestamp,
    ) -> Option<Response<Bytes>> {
        self.insist(&format!("{CALLBACK_ROUTE}/{token}/{verb}"), content, deadline).await
    }

    /// Timers stand still while a laptop sleeps, and the gate's leases do not. So this goes by the time of day.
    pub async fn sleep_until(&self, time: Timestamp) {
        while self.now() < time {
            self.clock.sleep(time.since(self.now()).min(Duration::from_secs(1))).await;
        }
    }

    async fn insist(
        &self,
        path: &str,
        content: (HeaderMap, Bytes),
        deadline: Timestamp,
    ) -> Option<Response<Bytes>> {
        // A 404 can be API Gateway's, in the midst of a deploy.
        let is_final =
            |it: &Response<Bytes>| matches!(it.status().as_u16(), 200 | 400 | 401 | 410 | 413);
        let mut pause = PAUSES.0;
        loop {
            let answer =
                self.post(path, content.clone(), deadline.min(self.now() + LONGEST_CALLBACK));
            let answer = answer.await.ok().filter(is_final);
            if answer.is_some() || self.now() + pause >= deadline {
                return answer;
            }
            self.clock.sleep(pause).await;
            pause = PAUSES.1.min(pause * 2);
        }
    }

    async fn call<T: DeserializeOwned>(
        &self,
        verb: &str,
        body: &impl Serialize,
        within: Duration,
    ) -> Result<T, Trouble> {
        let headers = HeaderMap::from_iter([
            (AUTHORIZATION, self.authorization.clone()),
            (CONTENT_TYPE, HeaderValue::from_static("application/json")),
        ]);
        let (path, body) =
            (format!("{ROUTE}/{verb}"), serde_json::to_vec(body).expect("it is plain data"));
        let response = self.post(&path, (headers, body.into()), self.now() + within).await;
        let response = response.map_err(Trouble::Passing)?;
        match response.status() {
            StatusCode::OK => serde_json::from_slice(response.body())
                .map_err(|_| Trouble::Passing("what answers at that URL is not a gate".into())),
            StatusCode::NOT_FOUND => Err(Trouble::NotFound),
            StatusCode::UNAUTHORIZED => Err(Trouble::Lasting(ConnectError(format!(
                "the gate refused {TOKEN_VARIABLE}: it must be one of those in the gate's own {TOKEN_VARIABLE}"
            )))),
            StatusCode::BAD_REQUEST => Err(Trouble::Lasting(ConnectError(format!(
                "the gate refused this connector: {}",
                truncate_error(&String::from_utf8_lossy(response.body()))
            )))),
            status => Err(Trouble::Passing(format!("the gate answered {status}"))),
        }
    }

    async fn post(
        &self,
        path: &str,
        (headers, body): (HeaderMap, Bytes),
        deadline: Timestamp,
    ) -> Result<Response<Bytes>, String> {
        let request = Request::post(format!("{}/{path}", self.url)).body(body);
        let mut request = request.map_err(|why| why.to_string())?;
        *request.headers_mut() = headers;
        let sent = self.transport.send(request, MAX_RESPONSE_BYTES);
        match select(sent, pin!(self.sleep_until(deadline))).await {
            Either::Left((response, _)) => response.map_err(|why| format!("the gate gave {why}")),
            Either::Right(_) => Err("the gate gave no answer in time".into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gates_url_may_have_a_route_a_slash_or_spaces() {
        for form in
            ["https://g.example/v1", " https://G.example/v1/ ", "https://g.example/v1/Slack/"]
        {
            assert_eq!(parse_url(form).unwrap(), "https://g.example/v1");
        }
        assert_eq!(parse_url("https://slack/").unwrap(), "https://slack");
    }

    #[test]
    fn plain_http_is_only_for_this_machine() {
        for near in ["http://127.0.0.1:4180", "http://localhost:4180", "http://[::1]:4180"] {
            assert_eq!(parse_url(near).unwrap(), near);
        }
        assert!(parse_url("http://g.example").unwrap_err().to_string().contains("in the clear"));
    }
}
