//! From a gateway's event to a function, and back.

use std::time::Duration;

use bytes::Bytes;
use http::header::HOST;
use lambda_http::request::{LambdaRequest, RequestContext};
use lambda_http::{Body, Request, RequestExt, Response};
use lambda_runtime::LambdaEvent;

use crate::model::Timestamp;

/// No gateway holds a request for longer, so an older request time is a wrong one.
const GATEWAY_TIMEOUT: Duration = Duration::from_secs(30);

/// Answers an HTTP API, REST API or function URL request. `answer` is also given when it arrived.
pub async fn answer_gateway<Answer: Future<Output = Response<Bytes>>>(
    mut request: Request,
    now: Timestamp,
    answer: impl FnOnce(http::Request<Bytes>, Timestamp) -> Answer,
) -> Response<Body> {
    let (time, stage) = match request.request_context_ref() {
        Some(RequestContext::ApiGatewayV1(it)) => (it.request_time_epoch, it.stage.as_deref()),
        Some(RequestContext::ApiGatewayV2(it)) => (it.time_epoch, it.stage.as_deref()),
        _ => (0, None),
    };
    let arrived =
        Some(Timestamp(time as u64)).filter(|it| (now - GATEWAY_TIMEOUT..now).contains(it));
    // lambda_http puts a named stage before the path.
    let path = request.uri().path();
    let unstaged = stage.and_then(|stage| path.strip_prefix('/')?.strip_prefix(stage));
    if let Some(uri) = unstaged.filter(|it| it.starts_with('/')).and_then(|it| it.parse().ok()) {
        *request.uri_mut() = uri;
    }

    let request = request.map(|body| Bytes::copy_from_slice(&body));
    let response = answer(request, arrived.unwrap_or(now)).await;
    response.map(|body| match String::from_utf8(body.into()) {
        Ok(text) => Body::Text(text),
        Err(not_text) => Body::Binary(not_text.into_bytes()),
    })
}

/// lambda_http panics if it cannot make a URL of the host, scheme and query, which any caller can
/// bring about. The ingress reads only the path.
pub fn with_path_only(mut event: LambdaEvent<LambdaRequest>) -> LambdaEvent<LambdaRequest> {
    match &mut event.payload {
        LambdaRequest::ApiGatewayV1(request) => {
            request.headers.remove(HOST);
            request.request_context.domain_name = None;
            request.query_string_parameters = Default::default();
            request.multi_value_query_string_parameters = Default::default();
        }
        LambdaRequest::ApiGatewayV2(request) => {
            request.headers.remove(HOST);
            request.request_context.domain_name = None;
            request.raw_query_string = None;
        }
        _ => {}
    }
    event
}
