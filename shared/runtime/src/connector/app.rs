//! What a connector needs of whatever handles its jobs.

use std::fmt;

use async_trait::async_trait;
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Response};

use super::OpenRun;
use crate::model::Adapter;
use crate::model::connect::{self, AppState, SignedRequest};
use crate::platform;

#[async_trait]
pub trait App: Send + Sync {
    /// It is asked before each job is taken.
    async fn state(&self, platform: Adapter) -> AppState;

    /// There is no `run` for a question or a handshake. To drop the future is to hang up.
    async fn call(
        &self,
        platform: Adapter,
        request: &SignedRequest,
        run: Option<&OpenRun>,
    ) -> Reply;

    /// Whether its work ends when its call is dropped. If not, a stopped run must be waited for.
    fn can_be_cancelled(&self) -> bool;
}

pub enum Reply {
    Answered(Response<Bytes>),
    /// No connection was made.
    Unreachable,
    /// The request may have arrived.
    Broken,
}

impl Reply {
    /// The headers and the body with which it is passed on to the gate.
    pub(super) fn for_the_gate(self, platform: Adapter) -> (HeaderMap, Bytes) {
        let (mut headers, mut body) = (HeaderMap::new(), Bytes::new());
        let status = match self {
            Self::Unreachable => HeaderValue::from_static(connect::UNREACHABLE),
            Self::Broken => HeaderValue::from_static(connect::BROKEN),
            Self::Answered(response) => {
                let usual = ["content-type", "retry-after", connect::COST, connect::MESSAGES];
                for name in usual.iter().chain(platform::profile(platform).answer_headers) {
                    if let Some(value) = response.headers().get(*name) {
                        headers.insert(*name, value.clone());
                    }
                }
                body = response.body().clone();
                response.status().as_u16().into()
            }
        };
        headers.insert(connect::STATUS, status);
        (headers, body)
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Answered(it) => write!(f, "the app answered {}", it.status().as_u16()),
            Self::Unreachable => f.write_str("the app refused the connection"),
            Self::Broken => f.write_str("the app's connection broke"),
        }
    }
}
