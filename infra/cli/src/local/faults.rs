//! Faults between the functions' SDK clients and the engines, which never fail by themselves.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use http::{Request, Response, StatusCode};
use serde_json::json;
use tidegate_runtime::ports::{Transport, TransportError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Not applied, and answered 500.
    Fail,
    Throttle,
    /// Applied after this long, whether or not the caller still waits.
    Delay(Duration),
    /// Applied, and then the connection breaks.
    LoseReply,
}

pub struct Faulty<Choose> {
    pub engines: Arc<dyn Transport>,
    pub choose: Choose,
}

/// Disturbs about `rate` of the calls. The seed fixes the sequence of faults; which call meets
/// which still depends on timing.
pub fn chaos(engines: Arc<dyn Transport>, rate: f64, seed: u64) -> Arc<dyn Transport> {
    let random = Mutex::new(fastrand::Rng::with_seed(seed));
    let choose = move |_: &Request<Bytes>| {
        let mut random = random.lock().expect("drawing does not panic");
        // Long enough to outlast a call's timeout, and sometimes the ingress's whole deadline.
        let delay = Fault::Delay(Duration::from_millis(random.u64(50..3000)));
        let fault = random.choice([Fault::Fail, Fault::Throttle, Fault::LoseReply, delay]);
        fault.filter(|_| random.f64() < rate).inspect(|fault| tracing::info!(?fault, "chaos"))
    };
    Arc::new(Faulty { engines, choose })
}

#[async_trait]
impl<Choose: Fn(&Request<Bytes>) -> Option<Fault> + Send + Sync> Transport for Faulty<Choose> {
    async fn send(
        &self,
        request: Request<Bytes>,
        max_response_bytes: usize,
    ) -> Result<Response<Bytes>, TransportError> {
        let broken = || TransportError::NoAnswer("injected fault".into());
        match (self.choose)(&request) {
            None => self.engines.send(request, max_response_bytes).await,
            Some(Fault::Fail) => Ok(error(StatusCode::INTERNAL_SERVER_ERROR, "InternalFailure")),
            Some(Fault::Throttle) => Ok(error(StatusCode::BAD_REQUEST, "ThrottlingException")),
            Some(Fault::LoseReply) => {
                self.engines.send(request, max_response_bytes).await.and(Err(broken()))
            }
            Some(Fault::Delay(delay)) => {
                let engines = self.engines.clone();
                let late = tokio::spawn(async move {
                    tokio::time::sleep(delay).await;
                    engines.send(request, max_response_bytes).await
                });
                late.await.unwrap_or_else(|_| Err(broken()))
            }
        }
    }
}

fn error(status: StatusCode, code: &str) -> Response<Bytes> {
    let body = json!({ "__type": code, "message": "injected fault" });
    let mut response = Response::new(body.to_string().into());
    *response.status_mut() = status;
    response
}
