//! API Gateway's part: hands HTTP requests to the ingress, and connectors' to the switchboard.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use axum::{Json, Router};
use bytes::Bytes;
use http::StatusCode;
use tidegate_runtime::ingress::Ingress;
use tidegate_runtime::model::connect;
use tidegate_runtime::worker::Switchboard;
use tokio::task::JoinHandle;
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
    let answer = move |request| {
        let (ingress, arrived) = (ingress.clone(), ingress.now());
        invocations.spawn(async move { ingress.answer(request, arrived).await })
    };
    let invoke = async move |request| invoke(request, answer).await;
    Router::new().route(DESCRIPTION_PATH, get(Json(description))).fallback(invoke)
}

/// These are not tracked, since a stack is idle though a connector is waiting.
pub fn for_connectors(switchboard: Arc<Switchboard>) -> Router {
    let answer = move |request| tokio::spawn(async move { switchboard.answer(request).await });
    let invoke = async move |request| invoke(request, answer).await;
    Router::new().route(&format!("/{}/{{*rest}}", connect::ROUTE), any(invoke))
}

/// Like a Lambda, the invocation goes on if the caller hangs up.
async fn invoke(
    request: Request,
    spawn: impl FnOnce(http::Request<Bytes>) -> JoinHandle<http::Response<Bytes>>,
) -> Response {
    let (head, body) = request.into_parts();
    let Ok(body) = to_bytes(body, MAX_REQUEST_BYTES).await else {
        return StatusCode::PAYLOAD_TOO_LARGE.into_response();
    };
    match spawn(http::Request::from_parts(head, body)).await {
        Ok(response) => response.map(Body::from),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
