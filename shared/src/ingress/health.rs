//! The ingress's part in `tidegate doctor`.

use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode};

use super::Ingress;
use super::verdict::text;
use crate::backend::CallError;
use crate::clock::Timestamp;
use crate::counters::{Counters, Scope};
use crate::probe::{PROBES_HEADER, Probe};
use crate::queue::Queue;
use crate::ticket::Ticket;

pub fn alive() -> Response<Bytes> {
    let mut response = text(StatusCode::OK, "ok");
    response.headers_mut().insert(PROBES_HEADER, HeaderValue::from(1));
    response
}

impl Ingress {
    /// Makes the calls that an admission would, under the function's own role, and changes nothing.
    pub(super) async fn answer_probe(&self, deadline: Timestamp) -> Response<Bytes> {
        let (backend, now) = (&self.backend, self.now());
        let calls = async {
            self.controls().in_force(deadline).await?;
            let stranger = Ticket::issue(now, &*backend.random);
            Counters::new(backend.clone())
                .release(&[Scope::Global.key(0)], stranger, deadline)
                .await?;
            Probe::new(backend, Timestamp(0), false).send(backend, Queue::Main, deadline).await
        };
        let made: Result<(), CallError> = calls.await;
        match made {
            Ok(()) => text(StatusCode::OK, "ready"),
            Err(cause) => text(StatusCode::SERVICE_UNAVAILABLE, cause.to_string()),
        }
    }
}
