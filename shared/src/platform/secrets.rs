//! A platform's signing secrets.

use secrecy::{ExposeSecret, SecretString};

use crate::model::Invalid;
use crate::ports::parse;

/// One or more secrets: the first signs, and any verifies, so that they can be rotated.
#[derive(Clone)]
pub struct Secrets(Vec<SecretString>);

impl Secrets {
    /// None if the comma-separated list holds no secret.
    pub fn parse(list: &str) -> Option<Self> {
        let secrets = Vec::from_iter(parse::items(list).map(SecretString::from));
        (!secrets.is_empty()).then_some(Self(secrets))
    }

    pub(super) fn signing_key(&self) -> &[u8] {
        self.0[0].expose_secret().as_bytes()
    }

    /// Succeeds if `matches` is true of any of the secrets.
    pub(super) fn check(&self, matches: impl Fn(&[u8]) -> bool) -> Result<(), Invalid> {
        let is_good = self.0.iter().any(|secret| matches(secret.expose_secret().as_bytes()));
        is_good.then_some(()).ok_or(Invalid::Signature("the signature does not match"))
    }
}
