//! The handler that forwards events to an app elsewhere.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::RETRY_AFTER;
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode};

use super::{Answer, Event, Failure, Handler};
use crate::clock::{Clock, Timestamp};
use crate::config::Target;
use crate::platform::{self, Secrets};
use crate::tenant::Adapter;
use crate::transport::{Transport, TransportError};

/// Several times the largest message or view that Slack takes.
const LARGEST_ANSWER: usize = 1 << 20;

pub struct Forwarder {
    pub target: Target,
    pub secrets: Secrets,
    pub transport: Arc<dyn Transport>,
    pub clock: Arc<dyn Clock>,
}

impl Handler for Forwarder {
    async fn handle(&self, event: Event) -> Result<Answer, Failure> {
        let response = match self.call(&event).await? {
            Ok(response) => response,
            Err(TransportError::NoAnswer(cause)) => {
                return Err(Failure::retry(format!("the target gave no answer: {cause}")));
            }
            // The status is all that says whether the work was done.
            Err(error @ (TransportError::TooLarge(status) | TransportError::CutShort(status))) => {
                crate::telemetry::answer_lost(&event, &error);
                let mut response = Response::default();
                *response.status_mut() = status;
                response
            }
        };
        let status = response.status();
        // Bolt's way of saying that no listener wants the event. Another try would not help.
        let no_listener =
            status == StatusCode::NOT_FOUND && event.tenant().adapter() == Adapter::Slack;
        if status.is_success() || no_listener {
            return Ok(Answer(response));
        }
        let mut reason = format!("the target answered {status}");
        if status.is_redirection() {
            reason += "; redirects are not followed";
        }
        Err(refusal(status, response.headers(), self.clock.now(), reason))
    }
}

impl Forwarder {
    /// Signs afresh, since the app checks the request's age and this one has waited.
    pub async fn call(
        &self,
        event: &Event,
    ) -> Result<Result<Response<Bytes>, TransportError>, Failure> {
        let adapter = event.tenant().adapter();
        let now = self.clock.now();
        let (mut headers, body) = platform::sign(adapter, event.body.clone(), &self.secrets, now);
        let name = |text: String| HeaderValue::try_from(text).map_err(Failure::permanent);
        headers.insert("x-tidegate-tenant", name(event.tenant().to_string())?);
        headers.insert("x-tidegate-event", name(event.id().to_owned())?);
        headers.insert("x-tidegate-attempt", event.attempt.into());
        headers.insert("x-tidegate-deadline", event.deadline.0.into());

        if adapter == Adapter::Linear {
            // Unsigned, so not kept; but apps route and deduplicate on them.
            headers.insert("linear-event", name(event.summary.kind.clone())?);
            headers.insert("linear-delivery", name(crate::name::uuid(event.id()))?);
            headers.insert("linear-timestamp", now.0.into());
        }

        let mut request = Request::new(body);
        *request.method_mut() = Method::POST;
        *request.headers_mut() = headers;
        match &self.target {
            Target::Url(url) => {
                *request.uri_mut() = url.as_str().parse().map_err(Failure::permanent)?;
                Ok(self.transport.send(request, LARGEST_ANSWER).await)
            }
        }
    }
}

/// The failure that an HTTP error stands for.
pub fn refusal(status: StatusCode, headers: &HeaderMap, now: Timestamp, reason: String) -> Failure {
    if !status.is_server_error() && !matches!(status.as_u16(), 408 | 429) {
        return Failure::permanent(reason);
    }
    match retry_after(headers, now) {
        Some(delay) => Failure::retry_after(delay, reason),
        None => Failure::retry(reason),
    }
}

fn retry_after(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    match value.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => Some(Timestamp::from(httpdate::parse_http_date(value).ok()?).since(now)),
    }
}
