//! The handler that forwards events to an app elsewhere.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode};

use super::invoke::{self, Invoker};
use super::{Answer, Event, Failure, Handler};
use crate::clock::{Clock, Timestamp};
use crate::config::Target;
use crate::platform::{self, Secrets, Shape};
use crate::tenant::Adapter;
use crate::transport::{Transport, TransportError};
use crate::{name, telemetry};

/// Several times the largest message or view that Slack takes.
const LARGEST_ANSWER: usize = 1 << 20;

pub struct Forwarder {
    pub target: Target,
    pub secrets: Secrets,
    pub transport: Arc<dyn Transport>,
    pub invoker: Invoker,
    pub clock: Arc<dyn Clock>,
}

/// What a target said.
pub struct Reply {
    pub response: Response<Bytes>,
    /// Why the response has no body, if it should have had one.
    pub loss: Option<TransportError>,
}

impl Handler for Forwarder {
    async fn handle(&self, event: Event) -> Result<Answer, Failure> {
        // The status alone says whether the work was done.
        let Reply { response, loss } = self.call(&event).await?;
        if let Some(loss) = loss.filter(|_| event.summary.shape == Shape::Command) {
            telemetry::answer_lost(&event.summary, &loss);
        }
        let status = response.status();
        // Bolt's way of saying that no listener wants the event. Another try would not help.
        let no_listener =
            status == StatusCode::NOT_FOUND && event.tenant().adapter() == Adapter::Slack;
        if status.is_success() || no_listener {
            return Ok(Answer(response));
        }
        let note = if status.is_redirection() { "; redirects are not followed" } else { "" };
        Err(Failure::of_response(
            &response,
            self.clock.now(),
            format!("the target answered {status}{note}"),
        ))
    }
}

impl Forwarder {
    pub async fn call(&self, event: &Event) -> Result<Reply, Failure> {
        let now = self.clock.now();
        let (headers, body) = self.sign(event, now)?;
        let url = match &self.target {
            Target::Url(url) => url,
            Target::Lambda { arn, region } => {
                let request = invoke::request(event, &headers, &body, now);
                return Ok(Reply {
                    response: self.invoker.invoke(arn, region, &request).await?,
                    loss: None,
                });
            }
        };
        let mut request = Request::post(url.as_str()).body(body).map_err(Failure::permanent)?;
        *request.headers_mut() = headers;
        match self.transport.send(request, LARGEST_ANSWER).await {
            Ok(response) => Ok(Reply { response, loss: None }),
            Err(TransportError::NoAnswer(cause)) => {
                Err(Failure::retry(format!("the target gave no answer: {cause}")))
            }
            Err(loss @ (TransportError::TooLarge(status) | TransportError::CutShort(status))) => {
                Ok(Reply {
                    response: Response::builder().status(status).body(Bytes::new())?,
                    loss: Some(loss),
                })
            }
        }
    }

    /// Afresh, since the app checks a request's age and this one has waited.
    fn sign(&self, event: &Event, now: Timestamp) -> Result<(HeaderMap, Bytes), Failure> {
        let adapter = event.tenant().adapter();
        let (mut headers, body) = platform::sign(adapter, event.body.clone(), &self.secrets, now);
        let value = |text: &str| HeaderValue::try_from(text).map_err(Failure::permanent);
        headers.insert("x-tidegate-tenant", value(&event.tenant().to_string())?);
        headers.insert("x-tidegate-event", value(event.id())?);
        headers.insert("x-tidegate-attempt", event.attempt.into());
        headers.insert("x-tidegate-deadline", event.deadline.0.into());
        if adapter == Adapter::Linear {
            // Unsigned, so not kept; but apps route and deduplicate on them.
            headers.insert("linear-event", value(&event.summary.kind)?);
            headers.insert("linear-delivery", value(&name::uuid(event.id()))?);
            headers.insert("linear-timestamp", now.0.into());
        }
        Ok((headers, body))
    }
}
