//! Made-up deliveries, for `tidegate send`, the demo and the tests. Each platform has its own.

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Request};

use super::{Retries, Secrets};
use crate::model::{Adapter, Timestamp};
use crate::ports::Variables;

pub struct Sample {
    /// It begins with its platform's.
    pub name: &'static str,
    /// It is given the gate's settings, which can say where a body must have things.
    pub build: fn(&Draft, &Variables) -> Webhook,
}

/// Every platform's.
pub fn samples() -> impl Iterator<Item = (Adapter, &'static Sample)> {
    super::profiles().flat_map(|it| it.samples.iter().map(|sample| (it.adapter, sample)))
}

pub fn sample(name: &str) -> Option<(Adapter, &'static Sample)> {
    samples().find(|(_, it)| it.name.eq_ignore_ascii_case(name.trim()))
}

/// What varies between samples of one kind.
#[derive(Clone, Debug)]
pub struct Draft {
    pub tenant: String,
    /// The platform's time in microseconds, which is also what makes the event a new one.
    pub micros: u64,
    /// Drafts with the same number share a thread or a session. With none, each starts its own.
    pub conversation: Option<u64>,
    pub text: String,
    /// The platform's id for whoever sent it. With none, it is the same person each time.
    pub person: Option<String>,
    /// A command's. With none, a sample cannot cause a request to Slack.
    pub response_url: Option<String>,
}

impl Draft {
    pub fn new(tenant: &str, micros: u64) -> Self {
        Self {
            tenant: tenant.into(),
            micros,
            conversation: None,
            text: "hello".into(),
            person: None,
            response_url: None,
        }
    }

    pub fn in_conversation(self, number: u64) -> Self {
        Self { conversation: Some(number), ..self }
    }

    pub fn sent_by(self, id: &str) -> Self {
        Self { person: Some(id.into()), ..self }
    }

    /// For a gate with the default settings. It panics if no sample has that name.
    pub fn build(&self, name: impl AsRef<str>) -> Webhook {
        let (_, sample) = sample(name.as_ref()).expect("the name is a sample's");
        (sample.build)(self, &Variables::default())
    }

    pub(super) fn thread(&self) -> u64 {
        self.conversation.unwrap_or(self.micros)
    }
}

/// A delivery that has yet to be signed.
#[derive(Clone)]
pub struct Webhook {
    pub adapter: Adapter,
    /// Besides those that signing adds.
    pub headers: HeaderMap,
    pub body: Bytes,
    /// 0 is the first attempt. Only a platform that numbers its retries sends it.
    pub retry: u32,
}

impl Webhook {
    pub fn new(adapter: Adapter, body: impl Into<Bytes>) -> Self {
        Self { adapter, headers: HeaderMap::new(), body: body.into(), retry: 0 }
    }

    /// It panics if `value` cannot be a header's.
    pub fn with_header(mut self, name: &'static str, value: &str) -> Self {
        let value = HeaderValue::try_from(value).expect("it is printable");
        self.headers.insert(HeaderName::from_static(name), value);
        self
    }

    pub fn retried(&self, retry: u32) -> Self {
        Self { retry, ..self.clone() }
    }

    /// As the platform would send it at `now` to a gate at `base_url`.
    pub fn signed(
        &self,
        base_url: &str,
        secrets: &Secrets,
        now: Timestamp,
    ) -> http::Result<Request<Bytes>> {
        let Self { adapter, headers, body, retry } = self.clone();
        let (mut headers, body) = super::sign(adapter, headers, body, secrets, now);
        if let (Retries::Numbered(name), 1..) = (super::profile(adapter).retries, retry) {
            headers.insert(name, retry.into());
        }
        let mut request = Request::post(format!("{base_url}/{adapter}")).body(body)?;
        *request.headers_mut() = headers;
        Ok(request)
    }
}
