//! The port to HTTP servers: AWS, targets and the platforms' APIs.

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::{BoxFuture, FutureExt, ready};
use http::{Request, Response};

/// Sends one request. It follows no redirect.
#[async_trait]
pub trait Transport: Send + Sync {
    async fn send(
        &self,
        request: Request<Bytes>,
        max_response_bytes: usize,
    ) -> Result<Response<Bytes>, TransportError>;

    /// As `send`, for a caller that needs the status and headers even if the body never comes.
    async fn open(
        &self,
        request: Request<Bytes>,
        max_response_bytes: usize,
    ) -> Result<Response<PendingBody>, TransportError> {
        Ok(self.send(request, max_response_bytes).await?.map(|body| ready(Ok(body)).boxed()))
    }
}

pub type PendingBody = BoxFuture<'static, Result<Bytes, TransportError>>;

/// It never holds the URL, which can be a secret.
#[derive(Debug, thiserror::Error)]
pub enum TransportError {
    #[error("no answer: {0}")]
    NoAnswer(String),
    /// No connection was made, so the request was not sent.
    #[error("no answer: {0}")]
    Unreachable(String),
    #[error("the answer ({0}) was too large")]
    TooLarge(http::StatusCode),
    #[error("the answer ({0}) was cut short")]
    CutShort(http::StatusCode),
    #[error("the answer ({0}) did not end in time")]
    Stalled(http::StatusCode),
}
