//! API Gateway's part: hands HTTP requests to the ingress.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use http::StatusCode;
use tidegate_runtime::ingress::Ingress;
use tokio_util::task::TaskTracker;

/// Where `--local` finds the stack's variables, as `--stack` finds them in CloudFormation.
pub const DESCRIPTION_PATH: &str = "/_tidegate/variables";

/// API Gateway's own limit.
const MAX_REQUEST_BYTES: usize = 10 << 20;

pub fn routes(
    ingress: Arc<Ingress>,
    description: BTreeMap<String, String>,
    invocations: TaskTracker,
) -> Router {
    let invoke = async move |request: Request| {
        let (head, body) = request.into_parts();
        let Ok(body) = to_bytes(body, MAX_REQUEST_BYTES).await else {
            return StatusCode::PAYLOAD_TOO_LARGE.into_response();
        };
        let (request, arrived) = (http::Request::from_parts(head, body), ingress.now());
        // Like a Lambda, the invocation goes on if the caller hangs up.
        match invocations.spawn(async move { ingress.answer(request, arrived).await }).await {
            Ok(response) => response.map(Body::from),
            Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        }
    };
    Router::new().route(DESCRIPTION_PATH, get(Json(description))).fallback(invoke)
}
