//! Starts a run that reports back, and checks that its reports would arrive.

use std::time::Duration;

use bytes::Bytes;
use http::{Request, StatusCode};
use serde_json::json;
use tidegate_core::RunId;

use super::Forwarder;
use crate::dispatch::{CallResult, Callback, CallbackRun};
use crate::handler::Event;
use crate::model::{EventId, Ticket, Timestamp, millis, name};

impl Forwarder {
    pub fn reports_back(&self) -> bool {
        self.gate_url.is_some()
    }

    /// It waits for the answer until `answer_by`. The event's own deadline is the run's.
    pub async fn hand_over(
        &self,
        event: Event,
        callback: &Callback,
        is_retry: bool,
        answer_by: Timestamp,
    ) -> CallResult {
        let (now, summary) = (self.clock.now(), &event.summary);
        let member = json!({
            "callback": self.callback_url(callback),
            "lease_seconds": callback.lease_seconds,
            "timeout_seconds": millis(callback.deadline.since(now)).div_ceil(1000),
            "is_retry": is_retry,
            "conversation": summary.conversation.as_ref().map(|it| name::digest(it.as_str())),
            "is_stop": summary.is_stop(),
        });
        let reply = self.forward(&event, member, now, answer_by).await;
        self.read(reply, &event, now, answer_by).await
    }

    /// Sends a heartbeat for a run that never was, which the gate should say is not wanted.
    pub(super) async fn probe_callbacks(&self, deadline: Timestamp) -> Result<(), String> {
        let run = CallbackRun::Stored { ticket: Ticket::new(deadline, 0), run: RunId(0) };
        let callback = Callback::new(EventId::existing("probe"), run, deadline, Duration::ZERO);
        let request = Request::post(format!("{}/alive", self.callback_url(&callback)));
        let request = request.body(Bytes::new()).map_err(|it| it.to_string())?;
        match self.clock.until(deadline, self.transport.send(request, 1 << 16)).await {
            Some(Ok(response)) if response.status() == StatusCode::GONE => Ok(()),
            Some(Ok(response)) => Err(format!("it answered {}", response.status())),
            Some(Err(error)) => Err(error.to_string()),
            None => Err("no answer in time".into()),
        }
    }

    fn callback_url(&self, callback: &Callback) -> String {
        callback.url(self.gate_url.as_ref().expect("the target reports back"), &self.secrets)
    }
}
