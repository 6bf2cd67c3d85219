//! The three functions, joined to Lambda's runtime.

mod gateway;
mod start;

use std::process::ExitCode;
use std::time::Duration;

use aws_lambda_events::sqs::{SqsBatchResponse, SqsEvent};
use gateway::answer_gateway;
use lambda_http::Adapter;
use lambda_runtime::tower::ServiceExt;
use lambda_runtime::{Error, LambdaEvent, service_fn};
use serde::de::IgnoredAny;
use start::Start;

use crate::config::Purpose;
use crate::handler::Bot;
use crate::ingress::Ingress;
use crate::model::Timestamp;
use crate::ports::{Queue, Received};
use crate::sweeper::Sweeper;
use crate::telemetry;
use crate::worker::Worker;

#[warn(missing_docs)]
impl Bot {
    /// Runs the ingress function. Call it from a plain `main`: it starts its own runtime.
    pub fn ingress(self) -> ExitCode {
        main(serve_ingress(self))
    }

    /// Runs the worker function. Call it from a plain `main`: it starts its own runtime.
    pub fn worker(self) -> ExitCode {
        main(serve_worker(self))
    }
}

/// Runs the sweeper function. Call it from a plain `main`: it starts its own runtime.
pub fn sweeper() -> ExitCode {
    main(serve_sweeper())
}

fn main(function: impl Future<Output = Result<(), Error>>) -> ExitCode {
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

async fn serve_ingress(bot: Bot) -> Result<(), Error> {
    let start = Start::new(Purpose::Ingress).await?;
    let dispatcher = start.dispatcher(bot).await?;
    let ingress = Ingress::new(start.backend.clone(), start.settings.clone(), dispatcher);
    if let Some((overrides, read_at)) = &start.overrides {
        ingress.limits().adopt(overrides, *read_at).await;
    }
    let answer =
        service_fn(|request| async { Ok::<_, Error>(answer_gateway(&ingress, request).await) });
    lambda_runtime::run(Adapter::from(answer).map_request(gateway::with_path_only)).await
}

async fn serve_worker(bot: Bot) -> Result<(), Error> {
    let start = Start::new(Purpose::Worker).await?;
    let dispatcher = start.dispatcher(bot).await?;
    let worker = Worker::new(start.backend.clone(), start.settings.clone(), dispatcher);
    if let Some((overrides, read_at)) = &start.overrides {
        worker.limits().adopt(overrides, *read_at).await;
    }
    let name = |queue: &Queue| start.resources.queue_urls[queue].rsplit('/').next();
    lambda_runtime::run(service_fn(|invocation: LambdaEvent<SqsEvent>| async {
        let LambdaEvent { payload: SqsEvent { records, .. }, context } = invocation;
        let source =
            records.first().and_then(|it| it.event_source_arn.as_ref()?.rsplit(':').next());
        let queue = Queue::WORK.into_iter().find(|it| name(it) == source).unwrap_or(Queue::Main);
        let batch = records.into_iter().map(|mut record| Received {
            id: record.message_id.unwrap_or_default(),
            receipt: record.receipt_handle.unwrap_or_default(),
            group: record.attributes.remove("MessageGroupId").unwrap_or_default(),
            receives: record
                .attributes
                .get("ApproximateReceiveCount")
                .and_then(|it| it.parse().ok())
                .unwrap_or(1),
            body: record.body.unwrap_or_default(),
        });
        let batch: Vec<_> = batch.collect();
        let report = worker.invoke(queue, &batch, Timestamp(context.deadline)).await;
        if report.must_exit {
            telemetry::fatal(&"a handler timed out; exiting, so that the tasks it spawned end");
            std::process::exit(1);
        }
        let mut response = SqsBatchResponse::default();
        response.set_failures(report.kept);
        Ok::<_, Error>(response)
    }))
    .await
}

async fn serve_sweeper() -> Result<(), Error> {
    let start = Start::new(Purpose::Maintenance).await?;
    let sweeper = Sweeper::new(start.backend, start.settings);
    lambda_runtime::run(service_fn(|invocation: LambdaEvent<IgnoredAny>| {
        let deadline = Timestamp(invocation.context.deadline) - Duration::from_millis(500);
        let sweep = sweeper.sweep_and_report(deadline);
        async { Ok::<_, Error>(sweep.await?) }
    }))
    .await
}
