//! Plays the platforms' part: signs webhooks and posts them.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use tidegate_runtime::model::Adapter;
use tidegate_runtime::platform::{self, Secrets, Webhook};
use tidegate_runtime::ports::{CallError, Clock, SystemClock, Transport, Transports, Variables};

use super::{OperationError, failed};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: usize = 8 << 20;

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
        self.send(self.sign(webhook)?).await
    }

    pub fn sign(&self, webhook: &Webhook) -> Result<Request<Bytes>, OperationError> {
        let secrets = self.secrets(webhook.adapter)?;
        webhook.signed(&self.base_url, &secrets, SystemClock.now()).map_err(invalid)
    }

    pub async fn get(&self, path: &str) -> Result<Response<Bytes>, OperationError> {
        let request = Request::get(format!("{}{path}", self.base_url)).body(Bytes::new());
        self.send(request.map_err(invalid)?).await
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

fn invalid(error: http::Error) -> OperationError {
    OperationError::Invalid(error.to_string())
}
