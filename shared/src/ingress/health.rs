//! The ingress's part in `tidegate doctor`.

use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode};

use super::Ingress;
use crate::model::Timestamp;
use crate::platform::plain_text;
use crate::ports::{CallError, Queue};
use crate::store::{Counters, PROBES_HEADER, Probe, Scope};

pub fn alive() -> Response<Bytes> {
    let mut response = plain_text(StatusCode::OK, "ok");
    response.headers_mut().insert(PROBES_HEADER, HeaderValue::from(1));
    response
}

impl Ingress {
    /// Makes the calls that an admission would, under the function's own role, and changes nothing.
    pub(super) async fn answer_probe(&self, deadline: Timestamp) -> Response<Bytes> {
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
