//! What a target's answer says about a run.

use std::time::Duration;

use bytes::Bytes;
use http::{Response, StatusCode};
use serde_json::Value;
use tidegate_core::EndKind;

use super::{Forwarder, NoResponse, TargetResponse, answered, quote};
use crate::config::{NotFound, Target};
use crate::dispatch::{CallResult, cost_in};
use crate::handler::{Answer, Event, Failure};
use crate::model::{Shape, Timestamp};
use crate::ports::TransportError;
use crate::telemetry;

/// Bolt for JavaScript answers 404 to whatever is not acknowledged in 3 s, and goes on working.
const LATE_NOT_FOUND: Duration = Duration::from_millis(2900);

/// A click that no listener wants gets that 404 too, as every link button's does. To hold its slot
/// for a whole invocation would let a few of those lock a tenant out.
const HOLD_AFTER_A_CLICK: Duration = Duration::from_secs(20);

const NOT_ACKNOWLEDGED: &str = "the target answered 404 after 3 s or more, and may still be \
    working, so its slot stays held: in Bolt, add a listener, have it call ack() sooner, or raise \
    unhandledRequestTimeoutMillis";

impl Forwarder {
    pub async fn run(&self, event: &Event) -> CallResult {
        // Signed afresh, since the app checks a request's age and this one has waited.
        let started = self.clock.now();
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
        let is_success = response.status().is_success();
        if let Some(loss) =
            loss.as_ref().filter(|_| is_success && event.summary.shape == Shape::Command)
        {
            telemetry::answer_lost(&event.summary, loss);
        }
        // The status alone says whether the work was done.
        match response.status() {
            _ if matches!(loss, Some(TransportError::Stalled(_))) => CallResult::Unfinished {
                why: "the target sent its status, and had not ended its answer by the deadline",
                ends_as: if is_success { EndKind::Done } else { EndKind::Failed },
                over_within: None,
            },
            _ if is_success => CallResult::Answered(Answer(response)),
            StatusCode::NOT_FOUND if self.has_handshake() => {
                self.read_not_found(event, started, deadline).await
            }
            // Bolt's answer when `authorize` throws, as it does while a token store is down.
            StatusCode::UNAUTHORIZED => {
                CallResult::Failed(Failure::passing(self.error_of(&response)))
            }
            _ => CallResult::Failed(Failure::of_response(
                &response,
                self.clock.now(),
                self.error_of(&response),
            )),
        }
    }

    fn error_of(&self, response: &Response<Bytes>) -> String {
        match self.keeps_error_body.then(|| quote::start_of(response.body())) {
            Some(start) if !start.is_empty() => format!("{}: {start}", answered(response)),
            _ => answered(response),
        }
    }

    /// A 404 is Bolt's way of saying that no listener wants the event. It is also what a wrong
    /// path gives, and a proxy with no app behind it, so the target has to show that it is the app.
    /// That is never remembered: the path can break between one event and the next.
    async fn read_not_found(
        &self,
        event: &Event,
        started: Timestamp,
        deadline: Timestamp,
    ) -> CallResult {
        if self.not_found == NotFound::Unhandled {
            return CallResult::NoListener;
        }
        // A function is frozen once it has answered.
        let may_be_working = matches!(self.target, Target::Url(_))
            && self.clock.now().since(started) >= LATE_NOT_FOUND;
        match (self.shake_hands(deadline).await, may_be_working) {
            (Ok(()), false) => CallResult::NoListener,
            (Err(why), false) => CallResult::Failed(Failure::passing(format!(
                "the target answered 404, and failed a handshake ({why}): check the path in {}",
                self.profile.variables.target
            ))),
            (handshake, true) => {
                let shape = event.summary.shape;
                CallResult::Unfinished {
                    why: NOT_ACKNOWLEDGED,
                    // Platforms never repeat a command or a click.
                    ends_as: if handshake.is_ok() && shape != Shape::Event {
                        EndKind::Unhandled
                    } else {
                        EndKind::Failed
                    },
                    over_within: (shape == Shape::Interaction).then_some(HOLD_AFTER_A_CLICK),
                }
            }
        }
    }
}
