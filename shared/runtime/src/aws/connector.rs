//! Lets the SDK send through a [`Transport`].

use std::fmt;
use std::sync::Arc;

use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpClient, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_types::body::SdkBody;
use bytes::Bytes;

use super::Aws;
use crate::ports::Transport;

/// Twice the largest reply that AWS gives, a `BatchGetItem`'s.
const MAX_RESPONSE_BYTES: usize = 32 << 20;

impl Aws {
    pub fn http_client(transport: Arc<dyn Transport>) -> SharedHttpClient {
        let connector = SharedHttpConnector::new(Connector(transport));
        http_client_fn(move |_, _| connector.clone())
    }
}

struct Connector(Arc<dyn Transport>);

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let transport = self.0.clone();
        HttpConnectorFuture::new(async move {
            let request =
                request.try_into_http1x().map_err(|it| ConnectorError::user(it.into()))?;
            // None of these services takes a streaming body.
            let request =
                request.map(|body| Bytes::copy_from_slice(body.bytes().unwrap_or_default()));
            let response = transport.send(request, MAX_RESPONSE_BYTES).await;
            let response = response.map_err(|it| ConnectorError::io(it.into()))?.map(SdkBody::from);
            HttpResponse::try_from(response).map_err(|it| ConnectorError::io(it.into()))
        })
    }
}

impl fmt::Debug for Connector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Connector")
    }
}
