//! A Lambda function's real binary, behind a Runtime API of our own.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::{Request, StatusCode};
use serde_json::{Map, Value, json};
use tidegate_runtime::ports::{Clock, Queue, Received, SystemClock, Variables};
use tokio::net::TcpListener;
use tokio::process::Command;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use crate::PATIENCE;
use crate::process::{Process, command};

/// The function's response, or the error that it reported.
type Outcome = Result<Value, Value>;

pub struct Function {
    pub process: Process,
    invocations: mpsc::UnboundedSender<Invocation>,
    _server: JoinSet<std::io::Result<()>>,
}

struct Invocation {
    payload: String,
    timeout: Duration,
    outcome: oneshot::Sender<Outcome>,
}

struct Runtime {
    waiting: tokio::sync::Mutex<mpsc::UnboundedReceiver<Invocation>>,
    running: Mutex<HashMap<u64, oneshot::Sender<Outcome>>>,
    count: AtomicU64,
}

impl Function {
    pub async fn start(binary: impl AsRef<OsStr>, variables: &Variables) -> Self {
        Self::start_command(command(binary), variables).await
    }

    pub async fn start_command(mut command: Command, variables: &Variables) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        command.envs(variables.iter()).envs([
            ("AWS_LAMBDA_RUNTIME_API", &*listener.local_addr().unwrap().to_string()),
            ("AWS_LAMBDA_FUNCTION_NAME", "function"),
            ("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "256"),
            ("AWS_LAMBDA_FUNCTION_VERSION", "1"),
        ]);
        let (invocations, waiting) = mpsc::unbounded_channel();
        let runtime =
            Runtime { waiting: waiting.into(), running: Mutex::default(), count: 0.into() };
        let routes = Router::new()
            .route("/2018-06-01/runtime/invocation/next", get(next))
            .route("/2018-06-01/runtime/invocation/{id}/{kind}", post(finish))
            .layer(DefaultBodyLimit::disable())
            .with_state(Arc::new(runtime));
        let mut server = JoinSet::new();
        server.spawn(
            axum::serve(listener.tap_io(|it| _ = it.set_nodelay(true)), routes).into_future(),
        );
        Self { process: Process::spawn(&mut command), invocations, _server: server }
    }

    /// Hands the function an invocation, and does not wait for it.
    pub fn begin(&self, payload: Value, timeout: Duration) -> oneshot::Receiver<Outcome> {
        let (outcome, receiver) = oneshot::channel();
        self.invocations
            .send(Invocation { payload: payload.to_string(), timeout, outcome })
            .unwrap();
        receiver
    }

    pub async fn invoke(&self, payload: Value) -> Value {
        match tokio::time::timeout(PATIENCE, self.begin(payload, Duration::from_secs(30))).await {
            Ok(Ok(Ok(response))) => response,
            other => panic!("the invocation failed: {other:?}\n{}", self.process.output()),
        }
    }
}

async fn next(State(runtime): State<Arc<Runtime>>) -> Result<impl IntoResponse, StatusCode> {
    let invocation = runtime.waiting.lock().await.recv().await.ok_or(StatusCode::GONE)?;
    let id = runtime.count.fetch_add(1, Ordering::SeqCst);
    runtime.running.lock().unwrap().insert(id, invocation.outcome);
    let headers = [
        ("lambda-runtime-aws-request-id", id.to_string()),
        ("lambda-runtime-deadline-ms", (SystemClock.now() + invocation.timeout).0.to_string()),
        (
            "lambda-runtime-invoked-function-arn",
            "arn:aws:lambda:us-east-1:000000000000:function:f".into(),
        ),
    ];
    Ok((headers, invocation.payload))
}

async fn finish(
    State(runtime): State<Arc<Runtime>>,
    Path((id, kind)): Path<(u64, String)>,
    body: Bytes,
) -> StatusCode {
    let body = serde_json::from_slice(&body).unwrap();
    let waiter = runtime.running.lock().unwrap().remove(&id).unwrap();
    _ = waiter.send(if kind == "response" { Ok(body) } else { Err(body) });
    StatusCode::ACCEPTED
}

/// The event that an HTTP API makes of a request. It encodes forms, and only forms.
pub fn http_event(request: &Request<Bytes>) -> Value {
    let headers = request
        .headers()
        .iter()
        .map(|(name, value)| (name.to_string(), value.to_str().unwrap().into()));
    let is_form = !request.body().starts_with(b"{");
    let body = request.body();
    json!({
        "version": "2.0",
        "routeKey": "$default",
        "rawPath": request.uri().path(),
        "rawQueryString": "",
        "headers": Map::from_iter(headers),
        "requestContext": {
            "stage": "$default",
            "timeEpoch": SystemClock.now(),
            "http": { "method": request.method().as_str(), "path": request.uri().path() },
        },
        "isBase64Encoded": is_form,
        "body": if is_form { BASE64_STANDARD.encode(body) } else { String::from_utf8_lossy(body).into() },
    })
}

pub fn sqs_event(queue: Queue, batch: &[Received]) -> Value {
    let suffix = if queue.is_fifo() { ".fifo" } else { "" };
    let record = |message: &Received| {
        json!({
            "messageId": message.id,
            "receiptHandle": message.receipt,
            "body": message.body,
            "attributes": { "MessageGroupId": message.group },
            "eventSource": "aws:sqs",
            "eventSourceARN": format!("arn:aws:sqs:us-east-1:000000000000:{queue}{suffix}"),
        })
    };
    json!({ "Records": Vec::from_iter(batch.iter().map(record)) })
}
