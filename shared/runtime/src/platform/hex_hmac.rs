//! HMAC-SHA256 in hexadecimal, for the platforms that sign with it.

use hmac::{Hmac, KeyInit, Mac};
use http::HeaderValue;
use sha2::Sha256;

use super::Secrets;
use crate::model::Invalid;

pub fn sign(secrets: &Secrets, prefix: &str, parts: &[&[u8]]) -> HeaderValue {
    let digest = hex::encode(hmac(secrets.signing_key(), parts).finalize().into_bytes());
    format!("{prefix}{digest}").try_into().expect("hexadecimal is valid in a header")
}

/// Compares in constant time.
pub fn check(secrets: &Secrets, signature: &str, parts: &[&[u8]]) -> Result<(), Invalid> {
    let digest = hex::decode(signature).unwrap_or_default();
    secrets.check(|key| hmac(key, parts).verify_slice(&digest).is_ok())
}

pub(super) fn hmac(key: &[u8], parts: &[&[u8]]) -> Hmac<Sha256> {
    parts.iter().fold(Hmac::new_from_slice(key).expect("any length is a key"), Mac::chain_update)
}
