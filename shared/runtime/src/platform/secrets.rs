//! A platform's signing secrets.

use hmac::{Hmac, Mac};
use secrecy::{ExposeSecret, SecretString};
use sha2::Sha256;

use super::hex_hmac::hmac;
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

    /// Vouches for a message of the gate's own.
    pub(crate) fn seal(&self, message: &[u8]) -> Vec<u8> {
        sealer(self.signing_key(), message).finalize().into_bytes().to_vec()
    }

    /// Compares in constant time.
    pub(crate) fn has_sealed(&self, message: &[u8], seal: &[u8]) -> bool {
        self.check(|secret| sealer(secret, message).verify_slice(seal).is_ok()).is_ok()
    }

    /// For a token that is shown as it is. It compares digests, so neither length nor content shows in the time.
    pub(crate) fn include(&self, token: &str) -> bool {
        self.has_sealed(&[], &sealer(token.as_bytes(), &[]).finalize().into_bytes())
    }

    pub(super) fn signing_key(&self) -> &[u8] {
        self.0[0].expose_secret().as_bytes()
    }

    /// The first that `as_key` can make a key of.
    pub(super) fn first_key<Key>(&self, as_key: impl Fn(&[u8]) -> Option<Key>) -> Option<Key> {
        self.0.iter().find_map(|secret| as_key(secret.expose_secret().as_bytes()))
    }

    /// Succeeds if `matches` is true of any of the secrets.
    pub(super) fn check(&self, matches: impl Fn(&[u8]) -> bool) -> Result<(), Invalid> {
        let is_good = self.0.iter().any(|secret| matches(secret.expose_secret().as_bytes()));
        is_good.then_some(()).ok_or(Invalid::Signature("the signature does not match"))
    }
}

/// Its key is derived, so that no seal can pass for a webhook's signature, nor the reverse.
fn sealer(secret: &[u8], message: &[u8]) -> Hmac<Sha256> {
    hmac(&hmac(secret, &[b"tidegate seal"]).finalize().into_bytes(), &[message])
}
