//! Starts a run that can report back, and checks that its reports would arrive.

use std::time::Duration;

use bytes::Bytes;
use http::{Request, StatusCode};
use serde_json::{Value, json};
use tidegate_core::RunId;

use super::Forwarder;
use crate::dispatch::{CallResult, Callback, CallbackRun, StoredRun};
use crate::handler::Event;
use crate::model::{EventId, Ticket, Timestamp, name};

/// What an app needs in order to report on one run.
pub struct Handover {
    pub callback: Callback,
    /// The app may ignore it, and answer last.
    pub is_an_offer: bool,
    /// The event may have reached the app before.
    pub is_retry: bool,
    /// An earlier run has said that it showed the person an acknowledgement.
    pub was_acknowledged: bool,
    /// How long the worker waits for the answer.
    pub answer_by: Timestamp,
}

impl Forwarder {
    pub fn reports_back(&self) -> bool {
        self.gate_url.is_some()
    }

    pub async fn hand_over(&self, event: Event, handover: Handover) -> CallResult {
        let (now, answer_by) = (self.backend.now(), handover.answer_by);
        let member = self.member(&event, &handover, self.callback_url(&handover.callback));
        let reply = self.forward(&event, member, now, answer_by).await;
        self.read(reply, &event, now, answer_by).await
    }

    pub(super) fn member(&self, event: &Event, handover: &Handover, url: String) -> Value {
        let Handover { callback, is_an_offer, is_retry, was_acknowledged, .. } = handover;
        let (now, summary) = (self.backend.now(), &event.summary);
        // An offer has a name of its own, so that an app which would report only after it has
        // answered does not take it.
        let name = if *is_an_offer { "offer" } else { "callback" };
        json!({
            name: url,
            "lease_seconds": callback.lease_seconds,
            "timeout_seconds": callback.seconds_left(now),
            "id": event.id(),
            "attempt": event.attempt,
            "tenant": summary.tenant,
            "person": summary.person,
            "plan": event.plan,
            "checkpoint": null,
            "budget_left": event.budget_left(),
            "is_retry": is_retry,
            "was_acknowledged": was_acknowledged,
            "conversation": summary.conversation.as_ref().map(|it| name::digest(it.as_str())),
            "is_stop": summary.is_stop(),
        })
    }

    /// Sends a heartbeat for a run that never was, which the gate should say is not wanted.
    pub(super) async fn probe_callbacks(&self, deadline: Timestamp) -> Result<(), String> {
        let ticket = Ticket::new(deadline, 0);
        let run = CallbackRun::Stored(StoredRun {
            ticket,
            id: RunId(0),
            started_at: None,
            customer: None,
        });
        let callback = Callback::new(EventId::existing("probe"), run, deadline, Duration::ZERO);
        let request = Request::post(format!("{}/alive", self.callback_url(&callback)));
        let request = request.body(Bytes::new()).map_err(|it| it.to_string())?;
        match self.backend.clock.until(deadline, self.transport.send(request, 1 << 16)).await {
            Some(Ok(response)) if response.status() == StatusCode::GONE => Ok(()),
            Some(Ok(response)) => Err(format!("it answered {}", response.status())),
            Some(Err(error)) => Err(error.to_string()),
            None => Err("no answer in time".into()),
        }
    }

    fn callback_url(&self, callback: &Callback) -> String {
        callback
            .url(self.gate_url.as_ref().expect("the target reports back").as_str(), &self.secrets)
    }
}
