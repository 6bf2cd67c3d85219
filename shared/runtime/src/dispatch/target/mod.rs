//! An app outside this process that handles a platform's events, and how a request reaches it.

mod handover;
mod invoke;
mod job;
mod probe;
mod question;
pub mod quote;
mod run;

use std::sync::Arc;

use bytes::Bytes;
pub use handover::Handover;
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode};
use invoke::Invoker;
pub use question::store_answer;
pub use run::Reading;
use serde_json::Value;
use url::Url;

use crate::aws::Aws;
use crate::config::{Settings, Target};
use crate::handler::{Event, Failure};
use crate::model::connect::MAX_ANSWER_BYTES;
use crate::model::{Adapter, Timestamp, members};
use crate::platform::{self, Profile, Secrets};
use crate::ports::{Backend, Transport, TransportError};

/// Lets a gate know its own requests. If it were its own target, it would acknowledge each event
/// to itself and find it a duplicate, and nothing would run.
pub const GATE_HEADER: &str = "x-tidegate-gate";

/// The member that a forwarded body gains, where a feature needs it.
const MEMBER: &str = "tidegate";

pub struct Forwarder {
    profile: &'static Profile,
    target: Target,
    reading: Reading,
    /// Where it reports back, if it does.
    gate_url: Option<Url>,
    /// It would be offered callbacks, if the worker knew the gate's address.
    lacks_gate_url: bool,
    only_offers: bool,
    gate_id: HeaderValue,
    secrets: Secrets,
    transport: Arc<dyn Transport>,
    invoker: Invoker,
    /// A connector is reached through the tables.
    backend: Backend,
}

/// What a target said.
struct TargetResponse {
    response: Response<Bytes>,
    /// Why the response has no body, if it should have had one.
    loss: Option<TransportError>,
}

/// Why a target gave no status.
#[derive(Debug, thiserror::Error)]
enum NoResponse {
    /// Lambda refused the invocation, so none of the app's code ran.
    #[error("the target function cannot start: {0}")]
    NotReady(String),
    #[error("{0}")]
    Failed(Failure),
    /// No connection was made.
    #[error("{0}")]
    Unreachable(String),
    /// The request may have arrived.
    #[error("{0}")]
    Broken(String),
    #[error("the target did not answer in time")]
    TimedOut,
}

impl Forwarder {
    /// None if the platform has no target.
    pub fn new(
        adapter: Adapter,
        settings: &Settings,
        transport: &Arc<dyn Transport>,
        aws: &Aws,
        backend: &Backend,
    ) -> Option<Self> {
        let target = settings.platform(adapter).target.clone()?;
        // A function is frozen once it has answered.
        let callbacks = settings
            .callbacks
            .as_ref()
            .filter(|it| it.are_for_apps && matches!(target, Target::Url(_)));
        Some(Self {
            profile: platform::profile(adapter),
            gate_url: callbacks.and_then(|it| it.gate_url.clone()),
            lacks_gate_url: callbacks.is_some_and(|it| it.gate_url.is_none()),
            only_offers: callbacks.is_some_and(|it| it.are_offered),
            target,
            reading: Reading::of(adapter, settings),
            gate_id: settings.gate_id.clone(),
            secrets: settings.platform(adapter).secrets.clone()?,
            transport: transport.clone(),
            invoker: Invoker::new(aws.through(transport.clone())),
            backend: backend.clone(),
        })
    }

    /// Forwards an event whose sender is waiting. It keeps the time at which the platform signed
    /// it: no record stops a repeat here, so the app's own check of its age has to.
    pub async fn pass_through(
        &self,
        event: &Event,
        signed_at: Timestamp,
    ) -> Result<Response<Bytes>, Failure> {
        match self
            .forward(event, Value::Null, signed_at, event.deadline)
            .await
            .map_err(Failure::passing)?
        {
            TargetResponse { loss: Some(loss), .. } => Err(Failure::lasting(loss)),
            // The platform would follow it, around the gate.
            TargetResponse { response, .. } if response.status().is_redirection() => {
                Err(Failure::lasting(answered(&response)))
            }
            TargetResponse { response, .. } => Ok(response),
        }
    }

    /// `member` is what the body is to gain besides its burst, or null.
    async fn forward(
        &self,
        event: &Event,
        member: Value,
        signed_at: Timestamp,
        answer_by: Timestamp,
    ) -> Result<TargetResponse, NoResponse> {
        let signed = body_with(event, member).and_then(|body| self.sign(event, body, signed_at));
        let (headers, body) = signed.map_err(NoResponse::Failed)?;
        self.send(headers, body, answer_by).await
    }

    async fn send(
        &self,
        mut headers: HeaderMap,
        body: Bytes,
        deadline: Timestamp,
    ) -> Result<TargetResponse, NoResponse> {
        headers.insert(GATE_HEADER, self.gate_id.clone());
        match &self.target {
            Target::Url(url) => self.post(url, headers, body, deadline).await,
            // It is seldom the target, and would swell the future of every run.
            Target::Connect => Box::pin(self.ask_a_connector(&headers, body, deadline)).await,
            Target::Lambda { arn, region } => {
                let request =
                    invoke::request(self.profile.app_path, &headers, &body, self.backend.now());
                let invoked =
                    self.backend.clock.until(deadline, self.invoker.invoke(arn, region, &request));
                Ok(TargetResponse {
                    response: invoked.await.ok_or(NoResponse::TimedOut)??,
                    loss: None,
                })
            }
        }
    }

    async fn post(
        &self,
        url: &Url,
        headers: HeaderMap,
        body: Bytes,
        deadline: Timestamp,
    ) -> Result<TargetResponse, NoResponse> {
        let request = Request::post(url.as_str()).body(body);
        let mut request = request.map_err(|it| NoResponse::Failed(Failure::lasting(it)))?;
        *request.headers_mut() = headers;
        let opened = self
            .backend
            .clock
            .until(deadline, self.transport.open(request, MAX_ANSWER_BYTES))
            .await;
        let (head, body) = opened
            .ok_or(NoResponse::TimedOut)?
            .map_err(|error| {
                let why = format!("the target gave {error}");
                match error {
                    TransportError::Unreachable(_) => NoResponse::Unreachable(why),
                    _ => NoResponse::Broken(why),
                }
            })?
            .into_parts();
        // An app may send its status first and work while the body is open, so that is waited for.
        let body = self.backend.clock.until(deadline, body).await;
        let (body, loss) = match body.unwrap_or(Err(TransportError::Stalled(head.status))) {
            Ok(body) => (body, None),
            Err(loss) => (Bytes::new(), Some(loss)),
        };
        Ok(TargetResponse { response: Response::from_parts(head, body), loss })
    }

    fn sign(
        &self,
        event: &Event,
        body: Bytes,
        time: Timestamp,
    ) -> Result<(HeaderMap, Bytes), Failure> {
        let (mut headers, body) = platform::sign(
            self.profile.adapter,
            event.summary.header_map(),
            body,
            &self.secrets,
            time,
        );
        let value = |text: &str| HeaderValue::try_from(text).map_err(Failure::lasting);
        headers.insert("x-tidegate-tenant", value(&event.tenant().to_string())?);
        headers.insert("x-tidegate-event", value(event.id())?);
        headers.insert("x-tidegate-attempt", event.attempt.into());
        headers.insert("x-tidegate-deadline", event.deadline.0.into());
        for (name, text) in event.source().event_headers(&event.summary, time) {
            headers.insert(name, value(&text)?);
        }
        Ok((headers, body))
    }
}

fn body_with(event: &Event, mut member: Value) -> Result<Bytes, Failure> {
    if !event.burst.is_empty() {
        member["burst"] = event.burst.iter().map(|it| it.json().clone()).collect();
    }
    if member.is_null() {
        return Ok(event.body.clone());
    }
    let (is_only_an_offer, mut member) = (member["offer"].is_string(), member.to_string());
    if let Some(checkpoint) = &event.checkpoint
        && let Some(whole) = members::set(member.as_bytes(), "checkpoint", checkpoint.as_str())
    {
        member = String::from_utf8_lossy(&whole).into_owned();
    }
    match event.source().with_member(&event.body, MEMBER, &member) {
        Some(body) => Ok(body.into()),
        // With no offer, the app's answer ends the run.
        None if is_only_an_offer => Ok(event.body.clone()),
        None => {
            Err(Failure::lasting("the body is no JSON object, so it cannot be given a callback"))
        }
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
