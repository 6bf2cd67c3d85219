//! A request's body, packed to fit a queue's message.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use serde::{Deserialize, Serialize};

use super::Unreadable;

pub const MAX_BODY_BYTES: usize = 4 << 20;

/// SQS bills each 64 KB as a request, so below that compressing saves nothing.
const COMPRESS_FROM: usize = 48 << 10;

/// Room in a message for all but the body, with what dead-lettering and replay add to it.
const HEADROOM: usize = 6 << 10;

/// A request's exact bytes.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PackedBody {
    Text(String),
    GzipBase64(String),
}

impl PackedBody {
    /// None if it cannot be made to fit a message of `message_bytes`.
    pub fn pack(body: &[u8], message_bytes: usize) -> Option<Self> {
        // JSON writes a control character in six bytes, and any other in at most twice its own.
        let is_plain = |byte: &u8| *byte >= b' ' || b"\t\r\n".contains(byte);
        if body.len() < COMPRESS_FROM
            && body.iter().all(is_plain)
            && let Ok(text) = str::from_utf8(body)
        {
            return Some(Self::Text(text.to_owned()));
        }
        let encoded = BASE64_STANDARD.encode(compress(body));
        (encoded.len() + HEADROOM <= message_bytes).then_some(Self::GzipBase64(encoded))
    }

    pub fn unpack(&self) -> Result<Bytes, Unreadable> {
        match self {
            Self::Text(text) => Ok(text.clone().into()),
            Self::GzipBase64(encoded) => {
                decompress(&BASE64_STANDARD.decode(encoded).map_err(|_| Unreadable::Body)?)
            }
        }
    }
}

pub fn compress(body: &[u8]) -> Vec<u8> {
    let mut compressed = Vec::new();
    let mut encoder = GzEncoder::new(body, Compression::default());
    encoder.read_to_end(&mut compressed).expect("memory can be read");
    compressed
}

pub fn decompress(compressed: &[u8]) -> Result<Bytes, Unreadable> {
    let mut body = Vec::new();
    match GzDecoder::new(compressed).take(MAX_BODY_BYTES as u64 + 1).read_to_end(&mut body) {
        Ok(..=MAX_BODY_BYTES) => Ok(body.into()),
        _ => Err(Unreadable::Body),
    }
}
