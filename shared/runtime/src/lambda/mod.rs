//! The functions, joined to Lambda's runtime.

mod gateway;
mod start;

use std::process::ExitCode;
use std::time::Duration;

use aws_lambda_events::sqs::{SqsBatchResponse, SqsEvent, SqsMessage};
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
use crate::worker::{Disposition, Switchboard, Worker};

#[warn(missing_docs)]
impl Bot {
    /// Runs the ingress function. Call it from a plain `main`: it starts its own runtime.
    pub fn ingress(self) -> ExitCode {
        main("ingress", serve_ingress(self))
    }

    /// Runs the worker function. Call it from a plain `main`: it starts its own runtime.
    ///
    /// The template deploys the same binary a second time, to serve connectors.
    pub fn worker(self) -> ExitCode {
        if std::env::var_os("SERVES_CONNECTORS").is_some() {
            return main("switchboard", serve_connectors(self));
        }
        main("worker", serve_worker(self))
    }
}

/// Runs the sweeper function. Call it from a plain `main`: it starts its own runtime.
pub fn sweeper() -> ExitCode {
    main("sweeper", serve_sweeper())
}

fn main(name: &str, function: impl Future<Output = Result<(), Error>>) -> ExitCode {
    telemetry::install();
    telemetry::started(name);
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
    let answer = service_fn(|request| async {
        let answer = |request, arrived| ingress.answer(request, arrived);
        Ok::<_, Error>(answer_gateway(request, ingress.now(), answer).await)
    });
    lambda_runtime::run(Adapter::from(answer).map_request(gateway::with_path_only)).await
}

async fn serve_connectors(bot: Bot) -> Result<(), Error> {
    let start = Start::new(Purpose::Switchboard).await?;
    let dispatcher = start.dispatcher(bot).await?;
    let switchboard = Switchboard::new(start.backend.clone(), start.settings.clone(), dispatcher);
    if let Some((overrides, read_at)) = &start.overrides {
        switchboard.limits().adopt(overrides, *read_at).await;
    }
    let answer = service_fn(|request| async {
        let answer = |request, _| switchboard.answer(request);
        Ok::<_, Error>(answer_gateway(request, switchboard.now(), answer).await)
    });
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
        let record = only_record(records)?;
        let source = record.event_source_arn.as_ref().and_then(|arn| arn.rsplit(':').next());
        let queue = Queue::WORK.into_iter().find(|it| name(it) == source).unwrap_or(Queue::Main);
        let (message, mut response) = (received(record), SqsBatchResponse::default());
        match worker.invoke(queue, &message, Timestamp(context.deadline)).await {
            Disposition::Delete => {}
            Disposition::Keep => response.set_failures([message.id]),
            Disposition::Exit => {
                telemetry::fatal(&"a handler timed out or was stopped; exiting, so that the tasks it spawned end");
                std::process::exit(1);
            }
        }
        Ok::<_, Error>(response)
    }))
    .await
}

/// An error fails the invocation, which leaves all of its messages on the queue.
fn only_record(records: Vec<SqsMessage>) -> Result<SqsMessage, Error> {
    let [record] = <[SqsMessage; 1]>::try_from(records).map_err(|records| {
        let count = records.len();
        let why =
            format!("the worker was given {count} messages: set its trigger's BatchSize to 1");
        telemetry::fatal(&why);
        why
    })?;
    Ok(record)
}

fn received(mut record: SqsMessage) -> Received {
    Received {
        id: record.message_id.unwrap_or_default(),
        receipt: record.receipt_handle.unwrap_or_default(),
        group: record.attributes.remove("MessageGroupId").unwrap_or_default(),
        body: record.body.unwrap_or_default(),
    }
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
