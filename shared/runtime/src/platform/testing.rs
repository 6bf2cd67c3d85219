//! What the library's unit tests share.
//!
//! `tidegate-tests` links the library as built for users, whose types are not this build's, so only
//! bytes and names are taken from it.

use bytes::Bytes;
use http::HeaderMap;
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

use super::{Delivery, Secrets, sign, verify};
use crate::model::{Adapter, Invalid, Summary, Timestamp};
use crate::ports::{Reader, Variables};

pub const NOW: Timestamp = Timestamp(1_790_000_100_000);

#[derive(Clone)]
pub struct Body {
    pub adapter: Adapter,
    pub headers: HeaderMap,
    pub bytes: Bytes,
}

impl Body {
    pub fn new(adapter: Adapter, bytes: impl Into<Bytes>) -> Self {
        Self { adapter, headers: HeaderMap::new(), bytes: bytes.into() }
    }

    pub fn edited(&self, edit: impl FnOnce(&mut Value)) -> Self {
        let mut json = serde_json::from_slice(&self.bytes).unwrap();
        edit(&mut json);
        Self { bytes: json.to_string().into(), ..self.clone() }
    }

    pub fn classify_at(
        &self,
        now: Timestamp,
        variables: &[(&str, &str)],
    ) -> Result<Delivery, Invalid> {
        let (secrets, variables) =
            (Secrets::parse("secret").unwrap(), Variables::from_iter(variables.to_vec()));
        let settings = super::of(self.adapter).read_settings(&mut Reader::new(&variables));
        let (headers, body) =
            sign(self.adapter, self.headers.clone(), self.bytes.clone(), &secrets, now);
        settings.classify(&verify(self.adapter, &headers, body, &secrets, now)?)
    }

    pub fn classify(&self, variables: &[(&str, &str)]) -> Delivery {
        self.classify_at(NOW, variables).unwrap()
    }

    /// None if the body is refused, or is a handshake.
    pub fn try_summary(&self) -> Option<Summary> {
        match self.classify_at(NOW, &[]).ok()? {
            Delivery::Work(event) | Delivery::Ignored(event, _) => Some(event),
            Delivery::Handshake(_) => None,
        }
    }

    pub fn summary(&self) -> Summary {
        self.try_summary().unwrap()
    }
}

pub fn fixture(file: &str) -> Body {
    let webhook = tidegate_tests::fixtures::fixture(file);
    Body::new(Adapter::named(&webhook.adapter.to_string()).unwrap(), webhook.body)
}

pub fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 400,
        ..Config::default()
    }
}
