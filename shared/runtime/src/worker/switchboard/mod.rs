//! The function that connectors call. `wait` holds a long poll until there may be something to do,
//! and `take` gives one job.
//!
//! They are apart because a poll can outlive its connector. If it took a run, each restart of a
//! connector would leave one waiting for a heartbeat that could never come.

mod take;
mod wait;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::driver::Driver;
use crate::admission::{Gate, LiveLimits};
use crate::config::Settings;
use crate::dispatch::{Dispatcher, store_answer};
use crate::model::connect::{MAX_ANSWER_BYTES, MOST_TOKENS_SHOWN, ROUTE, TOKEN_VARIABLE, Wait};
use crate::model::{Ticket, Timestamp};
use crate::platform::plain_text;
use crate::ports::{Backend, CallError, parse};
use crate::store::Answered;
use crate::telemetry;

const MAX_REQUEST_BYTES: usize = 32 << 10;

pub struct Switchboard {
    gate: Gate,
    dispatcher: Arc<Dispatcher>,
}

/// Why a request does not get 200.
enum NotServed {
    Bad(StatusCode, String),
    Failed(CallError),
}

impl Switchboard {
    /// As in the template. API Gateway gives up at 30 s.
    pub const TIMEOUT: Duration = Duration::from_secs(29);

    pub fn new(backend: Backend, settings: Arc<Settings>, dispatcher: Arc<Dispatcher>) -> Self {
        Self { gate: Gate::new(backend, settings), dispatcher }
    }

    pub fn limits(&self) -> &LiveLimits {
        &self.gate.limits
    }

    pub fn now(&self) -> Timestamp {
        self.gate.backend.now()
    }

    pub async fn answer(&self, request: Request<Bytes>) -> Response<Bytes> {
        self.serve(&request).await.unwrap_or_else(|why| match why {
            NotServed::Bad(status, why) => {
                telemetry::bad_connector(&why);
                plain_text(status, why)
            }
            NotServed::Failed(cause) => {
                telemetry::step_failed("serve a connector", &cause);
                let mut response =
                    plain_text(StatusCode::SERVICE_UNAVAILABLE, "a call to AWS failed: ask again");
                response.headers_mut().insert(RETRY_AFTER, 1.into());
                response
            }
        })
    }

    async fn serve(&self, request: &Request<Bytes>) -> Result<Response<Bytes>, NotServed> {
        self.check_token(request.headers())?;
        let path = Vec::from_iter(request.uri().path().split('/').filter(|it| !it.is_empty()));
        match (request.method(), &path[..]) {
            (&Method::POST, [ROUTE, "take"]) => Ok(as_json(&self.take(json_in(request)?).await?)),
            (&Method::POST, [ROUTE, "wait"]) => {
                Ok(as_json(&self.wait(&json_in::<Wait>(request)?.id).await?))
            }
            (&Method::POST, [ROUTE, "answer", id]) => self.take_answer(id, request).await,
            _ => Err(bad(
                StatusCode::NOT_FOUND,
                "POST to /connect/take, /connect/wait or /connect/answer/ID",
            )),
        }
    }

    /// A connector shows all of its tokens, so either end can be the first to get a new one.
    fn check_token(&self, headers: &HeaderMap) -> Result<(), NotServed> {
        let Some(tokens) = &self.gate.settings.connect_tokens else {
            return Err(bad(StatusCode::NOT_FOUND, &format!("this gate has no {TOKEN_VARIABLE}")));
        };
        let shown = headers.get(AUTHORIZATION).and_then(|it| it.to_str().ok()?.split_once(' '));
        let shown = shown.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let mut shown = parse::items(shown.unwrap_or_default().1).take(MOST_TOKENS_SHOWN);
        let why =
            || bad(StatusCode::UNAUTHORIZED, &format!("that is not this gate's {TOKEN_VARIABLE}"));
        shown.any(|it| tokens.include(it)).then_some(()).ok_or_else(why)
    }

    async fn take_answer(
        &self,
        id: &str,
        request: &Request<Bytes>,
    ) -> Result<Response<Bytes>, NotServed> {
        let id = Ticket::try_from(id.to_owned())
            .map_err(|_| bad(StatusCode::NOT_FOUND, "that is not the id of any question"))?;
        let (headers, body) = (request.headers(), request.body().clone());
        let answered = match body.len() {
            ..=MAX_ANSWER_BYTES => store_answer(&self.gate.backend, id, headers, body).await?,
            _ => Answered::TooLarge,
        };
        match answered {
            Answered::InTime => Ok(Response::default()),
            Answered::TooLate => Ok(plain_text(StatusCode::GONE, "its sender has stopped waiting")),
            Answered::TooLarge => {
                Err(bad(StatusCode::PAYLOAD_TOO_LARGE, "the answer is too large to pass on"))
            }
        }
    }

    fn driver(&self, lasting: Duration) -> Driver<'_> {
        Driver::new(&self.gate, &self.dispatcher, self.now() + lasting)
    }
}

fn bad(status: StatusCode, why: &str) -> NotServed {
    NotServed::Bad(status, why.to_owned())
}

fn json_in<T: DeserializeOwned>(request: &Request<Bytes>) -> Result<T, NotServed> {
    if request.body().len() > MAX_REQUEST_BYTES {
        return Err(bad(StatusCode::PAYLOAD_TOO_LARGE, "the body may be 32 KiB at most"));
    }
    serde_json::from_slice(request.body()).map_err(|why| {
        bad(StatusCode::BAD_REQUEST, &format!("the body is not as it should be: {why}"))
    })
}

fn as_json(answer: &impl Serialize) -> Response<Bytes> {
    let mut response = Response::new(serde_json::to_vec(answer).expect("it is plain data").into());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

impl From<CallError> for NotServed {
    fn from(cause: CallError) -> Self {
        Self::Failed(cause)
    }
}
