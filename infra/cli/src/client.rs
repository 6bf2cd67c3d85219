//! Plays the platforms' part: signs webhooks and posts them.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use http::{Request, Response};
use tidegate::Adapter;
use tidegate::internal::{
    Clock, Secrets, SystemClock, Timestamp, Transport, Transports, Variables, secret_variable, sign,
};

const TIMEOUT: Duration = Duration::from_secs(10);
const LARGEST_ANSWER: usize = 8 << 20;

#[derive(Clone)]
pub struct Webhook {
    pub adapter: Adapter,
    pub body: Bytes,
    /// Slack's retry number. 0 is the first attempt.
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
    ) -> Result<Request<Bytes>> {
        let (headers, body) = sign(self.adapter, self.body.clone(), secrets, now);
        let mut request = Request::post(format!("{base_url}/{}", self.adapter)).body(body)?;
        *request.headers_mut() = headers;
        if self.adapter == Adapter::Slack && self.retry > 0 {
            request.headers_mut().insert("x-slack-retry-num", self.retry.into());
            request.headers_mut().insert("x-slack-retry-reason", "http_error".parse()?);
        }
        Ok(request)
    }
}

#[derive(Clone)]
pub struct Client {
    transport: Arc<dyn Transport>,
    base_url: String,
    variables: Variables,
}

impl Client {
    /// The signing secrets are taken from `variables`.
    pub fn new(base_url: &str, variables: &Variables) -> Result<Self> {
        let transport = Transports::new(variables).map_err(anyhow::Error::msg)?.outbound;
        Ok(Self { transport, base_url: base_url.to_owned(), variables: variables.clone() })
    }

    pub fn secrets(&self, adapter: Adapter) -> Result<Secrets> {
        let name = secret_variable(adapter);
        let secrets = self.variables.get(name).and_then(Secrets::parse);
        secrets.with_context(|| {
            format!("nothing to sign with: set {name} to the secret that the gate has")
        })
    }

    pub async fn deliver(&self, webhook: &Webhook) -> Result<Response<Bytes>> {
        let secrets = self.secrets(webhook.adapter)?;
        self.send(webhook.signed(&self.base_url, &secrets, SystemClock.now())?).await
    }

    pub async fn get(&self, path: &str) -> Result<Response<Bytes>> {
        self.send(Request::get(format!("{}{path}", self.base_url)).body(Bytes::new())?).await
    }

    pub async fn send(&self, request: Request<Bytes>) -> Result<Response<Bytes>> {
        let answer =
            tokio::time::timeout(TIMEOUT, self.transport.send(request, LARGEST_ANSWER)).await;
        let context = || format!("cannot reach {}", self.base_url);
        answer.with_context(context)?.with_context(context)
    }
}
