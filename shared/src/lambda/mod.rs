//! The three functions, joined to Lambda's runtime.

mod start;

use std::process::ExitCode;
use std::time::Duration;

use aws_lambda_events::sqs::{SqsBatchResponse, SqsEvent};
use bytes::Bytes;
use lambda_http::request::RequestContext;
use lambda_http::{Body, Request, RequestExt, Response};
use lambda_runtime::{Error, LambdaEvent, service_fn};
use serde::de::IgnoredAny;
use start::Start;

use crate::bot::Bot;
use crate::clock::Timestamp;
use crate::config::Purpose;
use crate::ingress::Ingress;
use crate::queue::{Queue, Received};
use crate::sweeper::Sweeper;
use crate::telemetry;
use crate::worker::Worker;

/// No gateway holds a request for longer, so an older request time is a wrong one.
const GATEWAY_TIMEOUT: Duration = Duration::from_secs(30);

pub fn main(function: impl Future<Output = Result<(), Error>>) -> ExitCode {
    telemetry::install();
    // An invocation is one request at a time, so more threads would only add hand-offs.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    match runtime.map_err(Error::from).and_then(|runtime| runtime.block_on(function)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            telemetry::fatal(&error);
            ExitCode::FAILURE
        }
    }
}

pub async fn ingress(bot: Bot) -> Result<(), Error> {
    let start = Start::new(Purpose::Ingress).await?;
    let ingress =
        Ingress::new(start.backend.clone(), start.settings.clone(), start.dispatcher(bot));
    if let Some((overrides, read_at)) = &start.overrides {
        ingress.controls().adopt(overrides, *read_at).await;
    }
    lambda_http::run(service_fn(|request| async {
        Ok::<_, Error>(answer_gateway(&ingress, request).await)
    }))
    .await
}

/// Answers an HTTP API, REST API or function URL request.
pub async fn answer_gateway(ingress: &Ingress, mut request: Request) -> Response<Body> {
    let now = ingress.now();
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
    let response = ingress.answer(request, arrived.unwrap_or(now)).await;
    response.map(|body| match String::from_utf8(body.into()) {
        Ok(text) => Body::Text(text),
        Err(not_text) => Body::Binary(not_text.into_bytes()),
    })
}

pub async fn worker(bot: Bot) -> Result<(), Error> {
    let start = Start::new(Purpose::Worker).await?;
    let worker = Worker::new(start.backend.clone(), start.settings.clone(), start.dispatcher(bot));
    let express_name = start.resources.queue_urls[&Queue::Express].rsplit('/').next();
    lambda_runtime::run(service_fn(|invocation: LambdaEvent<SqsEvent>| async {
        let LambdaEvent { payload: SqsEvent { records, .. }, context } = invocation;
        let source =
            records.first().and_then(|it| it.event_source_arn.as_ref()?.rsplit(':').next());
        let queue = if source == express_name { Queue::Express } else { Queue::Main };
        let batch = records.into_iter().map(|mut record| Received {
            id: record.message_id.unwrap_or_default(),
            receipt: record.receipt_handle.unwrap_or_default(),
            group: record.attributes.remove("MessageGroupId").unwrap_or_default(),
            body: record.body.unwrap_or_default(),
        });
        let batch: Vec<_> = batch.collect();
        let report = worker.invoke(queue, &batch, Timestamp(context.deadline)).await;
        if report.tainted {
            telemetry::fatal(&"a handler timed out; exiting, so that the tasks it spawned end");
            std::process::exit(1);
        }
        let mut response = SqsBatchResponse::default();
        response.set_failures(report.kept);
        Ok::<_, Error>(response)
    }))
    .await
}

pub async fn sweeper() -> Result<(), Error> {
    let start = Start::new(Purpose::Upkeep).await?;
    let sweeper = Sweeper::new(start.backend, start.settings);
    lambda_runtime::run(service_fn(|invocation: LambdaEvent<IgnoredAny>| {
        let deadline = Timestamp(invocation.context.deadline) - Duration::from_millis(500);
        let sweep = sweeper.sweep(deadline);
        async { Ok::<_, Error>(sweep.await.inspect(telemetry::sweep_ended)?) }
    }))
    .await
}
