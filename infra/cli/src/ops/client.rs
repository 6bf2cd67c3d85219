//! Plays the platforms' part: signs webhooks and posts them.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request, Response};
use tidegate_runtime::model::{Adapter, Timestamp};
use tidegate_runtime::platform::{self, Secrets};
use tidegate_runtime::ports::{CallError, Clock, SystemClock, Transport, Transports, Variables};

use super::{OperationError, failed};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: usize = 8 << 20;

#[derive(Clone)]
pub struct Webhook {
    pub adapter: Adapter,
    pub body: Bytes,
    /// 0 is the first attempt. Only a platform that numbers its retries sends it.
    pub retry: u32,
}

impl Webhook {
    pub fn new(adapter: Adapter, body: impl Into<Bytes>) -> Self {
        Self { adapter, body: body.into(), retry: 0 }
    }

    pub fn retried(&self, retry: u32) -> Self {
        Self { retry, ..self.clone() }
    }

    /// As the platform would send it at `now` to a gate at `base_url`.
    pub fn signed(
        &self,
        base_url: &str,
        secrets: &Secrets,
        now: Timestamp,
    ) -> Result<Request<Bytes>, OperationError> {
        let (mut headers, body) = platform::sign(self.adapter, self.body.clone(), secrets, now);
        let retry_header = platform::profile(self.adapter).retry_header.filter(|_| self.retry > 0);
        if let Some(name) = retry_header {
            headers.insert(name, self.retry.into());
        }
        let mut request = request(Method::POST, format!("{base_url}/{}", self.adapter), body)?;
        *request.headers_mut() = headers;
        Ok(request)
    }
}

#[derive(Clone)]
pub struct Client {
    transport: Arc<dyn Transport>,
    pub(super) base_url: String,
    variables: Variables,
}

impl Client {
    /// The signing secrets are taken from `variables`.
    pub fn new(base_url: &str, variables: &Variables) -> Result<Self, OperationError> {
        let transport = Transports::new(variables).map_err(OperationError::Invalid)?.outbound;
        Ok(Self { transport, base_url: base_url.to_owned(), variables: variables.clone() })
    }

    pub fn secrets(&self, adapter: Adapter) -> Result<Secrets, OperationError> {
        let name = platform::profile(adapter).variables.secret;
        self.variables.get(name).and_then(Secrets::parse).ok_or_else(|| {
            OperationError::Invalid(format!(
                "nothing to sign with: set {name} to the secret that the gate has"
            ))
        })
    }

    pub async fn deliver(&self, webhook: &Webhook) -> Result<Response<Bytes>, OperationError> {
        let secrets = self.secrets(webhook.adapter)?;
        self.send(webhook.signed(&self.base_url, &secrets, SystemClock.now())?).await
    }

    pub async fn get(&self, path: &str) -> Result<Response<Bytes>, OperationError> {
        self.send(request(Method::GET, format!("{}{path}", self.base_url), Bytes::new())?).await
    }

    pub async fn send(&self, request: Request<Bytes>) -> Result<Response<Bytes>, OperationError> {
        let answer = tokio::time::timeout(TIMEOUT, self.transport.send(request, MAX_ANSWER_BYTES));
        let cause = match answer.await {
            Ok(Ok(response)) => return Ok(response),
            Ok(Err(error)) => error.to_string(),
            Err(elapsed) => elapsed.to_string(),
        };
        Err(failed(format!("cannot reach {}", self.base_url))(CallError::Unknown(cause)))
    }
}

fn request(method: Method, url: String, body: Bytes) -> Result<Request<Bytes>, OperationError> {
    let request = Request::builder().method(method).uri(url).body(body);
    request.map_err(|error| OperationError::Invalid(error.to_string()))
}
