//! What the ingress tells the CLI: its release, and whether it can use its table and queue.

use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode};
use serde_json::Value;

use super::Ingress;
use crate::model::{Payload, RELEASE, RELEASE_HEADER, Timestamp};
use crate::platform::plain_text;
use crate::ports::{CallError, Queue};
use crate::store::{Counters, PROBE_MEMBER, Probe, Scope};

pub fn alive() -> Response<Bytes> {
    let mut response = plain_text(StatusCode::OK, "ok");
    response.headers_mut().insert(RELEASE_HEADER, HeaderValue::from_static(RELEASE));
    response
}

impl Ingress {
    /// For a request whose signature was good. A probe that is text asks only to have that echoed.
    pub(super) async fn answer_if_probe(
        &self,
        request: &Payload,
        deadline: Timestamp,
    ) -> Option<Response<Bytes>> {
        match request.at(PROBE_MEMBER) {
            Value::Bool(true) => Some(self.try_the_calls(deadline).await),
            Value::String(challenge) => Some(plain_text(StatusCode::OK, challenge.clone())),
            _ => None,
        }
    }

    /// Makes the calls that an admission would, under the function's own role, and changes nothing.
    async fn try_the_calls(&self, deadline: Timestamp) -> Response<Bytes> {
        let (backend, now) = (&self.backend, self.now());
        let calls = async {
            self.limits().in_force(deadline).await?;
            let stranger = backend.new_ticket(now);
            Counters::new(backend.clone())
                .release(&[Scope::Global.key(0)], stranger, deadline)
                .await?;
            Probe::new(backend, Timestamp(0), false).send(backend, Queue::Main, deadline).await
        };
        let made: Result<(), CallError> = calls.await;
        match made {
            Ok(()) => plain_text(StatusCode::OK, "ready"),
            Err(cause) => plain_text(StatusCode::SERVICE_UNAVAILABLE, cause.to_string()),
        }
    }
}
