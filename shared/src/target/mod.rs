//! An app outside this process that handles a platform's events, and how a request reaches it.

mod invoke;
mod probe;
mod run;

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode};
pub use invoke::Invoker;
use url::Url;

use crate::clock::{Clock, Timestamp};
use crate::config::{NotFound, Target};
use crate::handler::{Event, Failure};
use crate::name;
use crate::platform::{self, Secrets};
use crate::tenant::Adapter;
use crate::transport::{Transport, TransportError};

/// Lets a gate know its own requests. If it were its own target, it would acknowledge each event
/// to itself and find it a duplicate, and nothing would run.
pub const GATE_HEADER: &str = "x-tidegate-gate";

/// Several times the largest message or view that Slack takes.
const LARGEST_ANSWER: usize = 1 << 20;

pub struct Forwarder {
    pub adapter: Adapter,
    pub target: Target,
    pub not_found: NotFound,
    pub gate_id: HeaderValue,
    pub secrets: Secrets,
    pub transport: Arc<dyn Transport>,
    pub invoker: Invoker,
    pub clock: Arc<dyn Clock>,
}

/// What a target said.
struct Reply {
    response: Response<Bytes>,
    /// Why the response has no body, if it should have had one.
    loss: Option<TransportError>,
}

/// Why a target gave no status.
#[derive(Debug, thiserror::Error)]
enum NoReply {
    /// Lambda refused the invocation, so none of the app's code ran.
    #[error("the target function cannot start: {0}")]
    NotReady(String),
    #[error("{0}")]
    Failed(Failure),
    #[error("the target did not answer in time")]
    TimedOut,
}

impl Forwarder {
    /// Forwards an event whose sender is waiting. It keeps the time at which the platform signed
    /// it: no record stops a repeat here, so the app's own check of its age has to.
    pub async fn pass_through(
        &self,
        event: &Event,
        signed_at: Timestamp,
    ) -> Result<Response<Bytes>, Failure> {
        match self.forward(event, signed_at).await.map_err(Failure::retry)? {
            Reply { loss: Some(loss), .. } => Err(Failure::permanent(loss)),
            // Slack would follow it, around the gate.
            Reply { response, .. } if response.status().is_redirection() => {
                Err(Failure::permanent(answered(&response)))
            }
            Reply { response, .. } => Ok(response),
        }
    }

    async fn forward(&self, event: &Event, signed_at: Timestamp) -> Result<Reply, NoReply> {
        let (headers, body) = self.sign(event, signed_at).map_err(NoReply::Failed)?;
        self.send(headers, body, event.deadline).await
    }

    async fn send(
        &self,
        mut headers: HeaderMap,
        body: Bytes,
        deadline: Timestamp,
    ) -> Result<Reply, NoReply> {
        headers.insert(GATE_HEADER, self.gate_id.clone());
        match &self.target {
            Target::Url(url) => self.post(url, headers, body, deadline).await,
            Target::Lambda { arn, region } => {
                let request = invoke::request(self.adapter, &headers, &body, self.clock.now());
                let invoked =
                    self.clock.until(deadline, self.invoker.invoke(arn, region, &request));
                Ok(Reply { response: invoked.await.ok_or(NoReply::TimedOut)??, loss: None })
            }
        }
    }

    async fn post(
        &self,
        url: &Url,
        headers: HeaderMap,
        body: Bytes,
        deadline: Timestamp,
    ) -> Result<Reply, NoReply> {
        let request = Request::post(url.as_str()).body(body);
        let mut request = request.map_err(|it| NoReply::Failed(Failure::permanent(it)))?;
        *request.headers_mut() = headers;
        let opened = self.clock.until(deadline, self.transport.open(request, LARGEST_ANSWER)).await;
        let (head, body) = opened
            .ok_or(NoReply::TimedOut)?
            .map_err(|it| NoReply::Failed(Failure::retry(format!("the target gave {it}"))))?
            .into_parts();
        // An app may send its status first and work while the body is open, so that is waited for.
        let body = self.clock.until(deadline, body).await;
        let (body, loss) = match body.unwrap_or(Err(TransportError::Stalled(head.status))) {
            Ok(body) => (body, None),
            Err(loss) => (Bytes::new(), Some(loss)),
        };
        Ok(Reply { response: Response::from_parts(head, body), loss })
    }

    fn sign(&self, event: &Event, time: Timestamp) -> Result<(HeaderMap, Bytes), Failure> {
        let (mut headers, body) =
            platform::sign(self.adapter, event.body.clone(), &self.secrets, time);
        let value = |text: &str| HeaderValue::try_from(text).map_err(Failure::permanent);
        headers.insert("x-tidegate-tenant", value(&event.tenant().to_string())?);
        headers.insert("x-tidegate-event", value(event.id())?);
        headers.insert("x-tidegate-attempt", event.attempt.into());
        headers.insert("x-tidegate-deadline", event.deadline.0.into());
        if self.adapter == Adapter::Linear {
            // Unsigned, so not kept; but apps route and deduplicate on them.
            headers.insert("linear-event", value(&event.summary.kind)?);
            headers.insert("linear-delivery", value(&name::uuid(event.id()))?);
            headers.insert("linear-timestamp", time.0.into());
        }
        Ok((headers, body))
    }
}

fn answered(response: &Response<Bytes>) -> String {
    let status = response.status();
    let note = match status {
        StatusCode::LOOP_DETECTED => "; it is this gate, and should be the app",
        _ if status.is_redirection() => "; redirects are not followed",
        _ => "",
    };
    format!("the target answered {status}{note}")
}
