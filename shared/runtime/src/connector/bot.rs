//! A Rust bot as a connector's app. What its handler would ask of a worker becomes a callback, and its
//! result becomes the answer that an app would have given.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::StreamExt;
use futures::channel::mpsc::UnboundedReceiver;
use futures::future::select;
use http::header::RETRY_AFTER;
use http::{HeaderMap, Response, StatusCode};
use serde_json::Value;

use super::{App, ConnectError, OpenRun, Reply};
use crate::config::{Purpose, Settings};
use crate::dispatch::Dispatcher;
use crate::handler::{Answer, Bot, Event, Failure, Link, Request, RetryPolicy};
use crate::model::connect::{self, AppState, ForRust, SignedRequest};
use crate::model::{Adapter, Checkpoint, Invalid, Money, Timestamp};
use crate::platform::{self, Delivery, plain_text};
use crate::ports::{Clock, SystemClock, Transports, Variables};
use crate::telemetry;

/// A stop's handler should post last, so the run that it cancels must hear of it first.
const BEFORE_A_STOP: Duration = Duration::from_secs(1);

pub(super) struct RustApp {
    dispatcher: Dispatcher,
    settings: Settings,
}

impl RustApp {
    pub async fn start(bot: Bot, variables: &Variables) -> Result<Self, ConnectError> {
        let settings =
            Settings::parse(variables, Purpose::Maintenance).map_err(ConnectError::new)?;
        let transport = Transports::new(variables).map_err(ConnectError::new)?.outbound;
        let bot = bot.run_set_up().await.map_err(ConnectError::new)?;
        let dispatcher = Dispatcher::of_the_bot(bot, &settings, transport, Arc::new(SystemClock));
        Ok(Self { dispatcher, settings })
    }

    /// The gate has verified it, and has applied its own filters.
    fn classify(
        &self,
        platform: Adapter,
        headers: &HeaderMap,
        body: Bytes,
    ) -> Result<Delivery, Invalid> {
        self.settings.platform(platform).own.classify_trusted(
            platform,
            headers,
            body,
            SystemClock.now(),
        )
    }

    async fn answer_question(&self, platform: Adapter, request: &SignedRequest) -> Response<Bytes> {
        let (body, headers) = (request.body.0.clone(), request.header_map());
        let deadline =
            Timestamp(connect::number_in(&headers, "x-tidegate-deadline").unwrap_or_default());
        match self.classify(platform, &headers, body.clone()) {
            Ok(Delivery::Handshake(challenge)) => plain_text(StatusCode::OK, challenge),
            Ok(Delivery::Work(summary) | Delivery::Ignored(summary, _)) => {
                let event = self.dispatcher.event(summary, body, 1, deadline);
                as_response(&event, self.dispatcher.run_here(event.clone()).await)
            }
            Err(why) => plain_text(StatusCode::BAD_REQUEST, why.to_string()),
        }
    }

    async fn run(&self, request: &SignedRequest, run: &OpenRun, given: ForRust) -> Response<Bytes> {
        let attempt =
            request.header("x-tidegate-attempt").and_then(|it| it.parse().ok()).unwrap_or(1);
        let event = |summary, body| self.dispatcher.event(summary, body, attempt, run.deadline);
        let (link, requests) = Link::open(given.budget_left);
        let event = Event {
            burst: given.burst.into_iter().map(|(summary, body)| event(summary, body.0)).collect(),
            plan: given.plan.and_then(|it| it.parse().ok()),
            checkpoint: given
                .checkpoint
                .and_then(|it| Checkpoint::parse(it.to_string().as_bytes()).ok()),
            link: link.into(),
            ..event(given.summary, request.body.0.clone())
        };
        if given.is_an_apology {
            return apologize(&event, run).await;
        } else if run.job.is_stop {
            run.gate.clock.sleep(BEFORE_A_STOP).await;
        }
        let (handler, attendant) =
            (self.dispatcher.run_here(event.clone()), self.attend(&event, run, requests));
        let result = select(pin!(handler), pin!(attendant)).await.factor_first().0;
        let mut response = as_response(&event, result);
        response
            .headers_mut()
            .insert(connect::MESSAGES, event.link.progress().messages_taken.into());
        response
    }

    /// It never ends.
    async fn attend(
        &self,
        event: &Event,
        run: &OpenRun,
        mut requests: UnboundedReceiver<Request>,
    ) -> Result<Answer, Failure> {
        let post =
            async |verb, body| run.heartbeat(verb, body, run.gate.now() + run.lease() / 3).await;
        while let Some(request) = requests.next().await {
            match request {
                Request::Save(checkpoint, reply) => {
                    let answer = post("checkpoint", checkpoint.as_str().to_owned().into()).await;
                    let saved = answer.filter(|it| it.status() == StatusCode::OK).map(drop);
                    _ = reply.send(
                        saved.ok_or(Failure::passing("the gate did not take the checkpoint")),
                    );
                }
                Request::Charge(cost, reply) => {
                    run.progress.send_modify(|it| it.cost = cost.max(it.cost));
                    _ = reply.send(budget_left(post("alive", Bytes::new()).await));
                }
                Request::Messages(reply) => {
                    let answer = post("messages", Bytes::new()).await;
                    _ = reply.send(Ok(answer
                        .map(|it| self.messages_in(it.body(), event))
                        .unwrap_or_default()));
                }
            }
        }
        std::future::pending().await
    }

    /// The gate counts them from the first, so the list ends before any that cannot be read.
    fn messages_in(&self, answer: &[u8], leader: &Event) -> Vec<Event> {
        let answer: Value = serde_json::from_slice(answer).unwrap_or_default();
        let (platform, headers) = (leader.tenant().adapter(), leader.summary.header_map());
        let message = |json: &Value| {
            let body = Bytes::from(json.to_string());
            match self.classify(platform, &headers, body.clone()) {
                Ok(Delivery::Work(summary)) => {
                    Some(self.dispatcher.event(summary, body, leader.attempt, leader.deadline))
                }
                _ => None,
            }
        };
        answer["messages"].as_array().into_iter().flatten().map_while(message).collect()
    }
}

#[async_trait]
impl App for RustApp {
    async fn state(&self, _: Adapter) -> AppState {
        AppState { is_up: true, relay: None }
    }

    async fn call(
        &self,
        platform: Adapter,
        request: &SignedRequest,
        run: Option<&OpenRun>,
    ) -> Reply {
        Reply::Answered(match run.and_then(|it| Some((it, it.job.for_rust.clone()?))) {
            Some((run, given)) => self.run(request, run, given).await,
            None => self.answer_question(platform, request).await,
        })
    }

    fn can_be_cancelled(&self) -> bool {
        true
    }
}

/// In the worker, a handler is given no notice unless it has asked for them, so here too.
async fn apologize(notice: &Event, run: &OpenRun) -> Response<Bytes> {
    let Some(messenger) = platform::messenger(notice.tenant().adapter()) else {
        return as_response(notice, Ok(Answer::empty()));
    };
    let posted = messenger.apologize(notice).await;
    if posted.is_ok() {
        // The gate takes a plain 200 to mean that nobody has posted it.
        _ = run.relay_end("done", Default::default()).await;
    }
    as_response(notice, posted.map(Answer::from))
}

/// A charge that gets no answer is made up for by the next, or by the run's end.
fn budget_left(answer: Option<Response<Bytes>>) -> Result<Option<Money>, Failure> {
    let Some(answer) = answer else { return Ok(None) };
    if answer.status() == StatusCode::GONE {
        return Err(Failure::passing("a budget is gone, or the run is over"));
    }
    let left = answer.headers().get(connect::BUDGET_LEFT).and_then(|it| it.to_str().ok());
    Ok(left.and_then(|it| Money::parse(it, Money::HIGHEST_BUDGET).ok()))
}

fn as_response(event: &Event, result: Result<Answer, Failure>) -> Response<Bytes> {
    let failure = match result {
        Ok(Answer(response)) => return response,
        Err(failure) => failure,
    };
    // The gate keeps only the status.
    telemetry::connector(&format_args!("{} failed: {failure}", event.id()), true);
    let status = match failure.retry_policy {
        RetryPolicy::Never => StatusCode::UNPROCESSABLE_ENTITY,
        _ if failure.is_retry_later => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    };
    let mut response = plain_text(status, failure.to_string());
    if let Some(wait) = failure.asked_wait() {
        response.headers_mut().insert(RETRY_AFTER, (wait.as_secs_f64().ceil() as u64).into());
    }
    response
}
