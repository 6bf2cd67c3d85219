//! HMAC-SHA256 under a platform's signing secrets.

use hmac::{Hmac, KeyInit, Mac};
use http::{HeaderMap, HeaderValue};
use sha2::Sha256;

use super::Invalid;
use crate::config::items;

/// One or more secrets: the first signs, and any verifies, so that they can be rotated.
#[derive(Clone)]
pub struct Secrets(Vec<Hmac<Sha256>>);

impl Secrets {
    /// None if the comma-separated list holds no secret.
    pub fn parse(list: &str) -> Option<Self> {
        let keys: Vec<_> = items(list)
            .map(|secret| Hmac::new_from_slice(secret.as_bytes()).expect("any length is a key"))
            .collect();
        (!keys.is_empty()).then_some(Self(keys))
    }

    pub(super) fn sign(&self, prefix: &str, parts: &[&[u8]]) -> HeaderValue {
        let digest = hex::encode(fed(&self.0[0], parts).finalize().into_bytes());
        format!("{prefix}{digest}").try_into().expect("hexadecimal is valid in a header")
    }

    /// Compares in constant time.
    pub(super) fn check(&self, signature: &str, parts: &[&[u8]]) -> Result<(), Invalid> {
        let digest = hex::decode(signature).unwrap_or_default();
        if self.0.iter().any(|key| fed(key, parts).verify_slice(&digest).is_ok()) {
            Ok(())
        } else {
            Err(Invalid::Signature("the signature does not match"))
        }
    }
}

fn fed(key: &Hmac<Sha256>, parts: &[&[u8]]) -> Hmac<Sha256> {
    parts.iter().fold(key.clone(), Mac::chain_update)
}

pub(super) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    Some(headers.get(name)?.to_str().ok()?.trim())
}
