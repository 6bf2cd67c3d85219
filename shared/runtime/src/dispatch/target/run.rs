//! What a target's answer says about a run.

use std::time::Duration;

use bytes::Bytes;
use http::{Response, StatusCode};
use serde_json::Value;
use tidegate_core::EndKind;

use super::{Forwarder, NoResponse, TargetResponse, answered, quote};
use crate::config::{NotFound, Settings};
use crate::dispatch::{CallResult, cost_in};
use crate::handler::{Answer, Event, Failure};
use crate::model::connect::LATE_NOT_FOUND;
use crate::model::{Adapter, Shape, Timestamp};
use crate::platform::{self, Profile, TargetCheck};
use crate::ports::TransportError;
use crate::telemetry;

/// A click that no listener wants gets that 404 too, as every link button's does. To hold its slot
/// for a whole invocation would let a few of those lock a tenant out.
const HOLD_AFTER_A_CLICK: Duration = Duration::from_secs(20);

const NOT_ACKNOWLEDGED: &str = "the target answered 404 after 3 s or more, and may still be \
    working, so its slot stays held: in Bolt, add a listener, have it call ack() sooner, or raise \
    unhandledRequestTimeoutMillis";

impl Forwarder {
    pub async fn run(&self, event: &Event) -> CallResult {
        // Signed afresh, since the app checks a request's age and this one has waited.
        let started = self.backend.now();
        let reply = self.forward(event, Value::Null, started, event.deadline).await;
        self.read(reply, event, started, event.deadline).await
    }

    pub(super) async fn read(
        &self,
        reply: Result<TargetResponse, NoResponse>,
        event: &Event,
        started: Timestamp,
        deadline: Timestamp,
    ) -> CallResult {
        let TargetResponse { response, loss } = match reply {
            Ok(reply) => reply,
            Err(NoResponse::TimedOut) => return CallResult::timed_out(),
            Err(NoResponse::Failed(failure)) => return CallResult::Failed(failure),
            Err(NoResponse::Broken(why)) => return CallResult::NoAnswer(why),
            Err(refusal @ (NoResponse::NotReady(_) | NoResponse::Unreachable(_))) => {
                return CallResult::NotStarted(refusal.to_string());
            }
        };
        match cost_in(response.headers()) {
            Ok(cost) => event.link.progress().cost = cost,
            Err(why) => telemetry::cost_ignored(&event.summary.id, &why),
        }
        let (is_success, shape) = (response.status().is_success(), event.summary.shape);
        if let Some(loss) = loss.as_ref().filter(|_| is_success && shape == Shape::Command) {
            telemetry::answer_lost(&event.summary, loss);
        }
        if matches!(loss, Some(TransportError::Stalled(_))) {
            return CallResult::Unfinished {
                why: "the target sent its status, and had not ended its answer by the deadline",
                ends_as: if is_success { EndKind::Done } else { EndKind::Failed },
                over_within: None,
            };
        }
        let handshake = async { self.shake_hands(deadline).await.map_err(|it| it.to_string()) };
        let now = self.backend.now();
        self.reading.of_answer(response, shape, (now, now.since(started)), handshake).await
    }
}

/// The rules for one target's answers, whether a worker or a connector has had them.
#[derive(Clone, Copy)]
pub struct Reading {
    profile: &'static Profile,
    pub(super) not_found: NotFound,
    keeps_error_body: bool,
    is_a_function: bool,
    is_behind_a_connector: bool,
}

impl Reading {
    pub fn of(adapter: Adapter, settings: &Settings) -> Self {
        Self {
            profile: platform::profile(adapter),
            not_found: settings.not_found,
            keeps_error_body: settings.keeps_error_body,
            is_a_function: settings.platform(adapter).targets_a_function(),
            is_behind_a_connector: settings.platform(adapter).targets_connectors(),
        }
    }

    /// Where the user has said that the app is.
    pub(super) fn address(self) -> &'static str {
        if self.is_behind_a_connector {
            "the connector's --to"
        } else {
            self.profile.variables.target
        }
    }

    /// The status alone says whether the work was done. `handshake` is awaited only after a 404.
    pub async fn of_answer(
        self,
        response: Response<Bytes>,
        shape: Shape,
        (now, elapsed): (Timestamp, Duration),
        handshake: impl Future<Output = Result<(), String>>,
    ) -> CallResult {
        let has_handshake = matches!(self.profile.target_check, TargetCheck::Handshake { .. });
        match response.status() {
            status if status.is_success() => CallResult::Answered(Answer(response)),
            StatusCode::NOT_FOUND if has_handshake => {
                self.of_not_found(shape, elapsed, handshake).await
            }
            // Bolt's answer when `authorize` throws, as it does while a token store is down.
            StatusCode::UNAUTHORIZED => {
                CallResult::Failed(Failure::passing(self.error_of(&response)))
            }
            _ => CallResult::Failed(Failure::of_response(&response, now, self.error_of(&response))),
        }
    }

    fn error_of(self, response: &Response<Bytes>) -> String {
        match self.keeps_error_body.then(|| quote::start_of(response.body())) {
            Some(start) if !start.is_empty() => format!("{}: {start}", answered(response)),
            _ => answered(response),
        }
    }

    /// A 404 is Bolt's way of saying that no listener wants the event. It is also what a wrong
    /// path gives, and a proxy with no app behind it, so the target has to show that it is the app.
    /// That is never remembered: the path can break between one event and the next.
    async fn of_not_found(
        self,
        shape: Shape,
        elapsed: Duration,
        handshake: impl Future<Output = Result<(), String>>,
    ) -> CallResult {
        if self.not_found == NotFound::Unhandled {
            return CallResult::NoListener;
        }
        // A function is frozen once it has answered.
        let may_be_working = !self.is_a_function && elapsed >= LATE_NOT_FOUND;
        match (handshake.await, may_be_working) {
            (Ok(()), false) => CallResult::NoListener,
            (Err(why), false) => CallResult::Failed(Failure::passing(format!(
                "the target answered 404, and failed a handshake ({why}): check the path in {}",
                self.address()
            ))),
            (handshake, true) => CallResult::Unfinished {
                why: NOT_ACKNOWLEDGED,
                // Platforms never repeat a command or a click.
                ends_as: if handshake.is_ok() && shape != Shape::Event {
                    EndKind::Unhandled
                } else {
                    EndKind::Failed
                },
                over_within: (shape == Shape::Interaction).then_some(HOLD_AFTER_A_CLICK),
            },
        }
    }
}
