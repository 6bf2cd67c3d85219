//! What a run saves for its event's next run.

use std::sync::Arc;

use serde_json::Value;

use super::payload::parse_json;

const MAX_BYTES: usize = 16 << 10;

/// JSON, kept as it was written, so that a number or an order of keys comes back unchanged.
#[derive(Clone)]
pub struct Checkpoint(Arc<str>);

/// It never quotes the checkpoint, which can hold users' text.
#[derive(Debug, thiserror::Error)]
pub enum BadCheckpoint {
    #[error("a checkpoint may be 16 KiB at most, and this one is {0} bytes")]
    TooLarge(usize),
    #[error("a checkpoint must be JSON: {0}")]
    NotJson(serde_json::Error),
}

impl Checkpoint {
    pub fn parse(json: &[u8]) -> Result<Self, BadCheckpoint> {
        if json.len() > MAX_BYTES {
            return Err(BadCheckpoint::TooLarge(json.len()));
        }
        parse_json(json).map_err(BadCheckpoint::NotJson)?;
        Ok(Self(String::from_utf8_lossy(json.trim_ascii()).into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn to_value(&self) -> Value {
        parse_json(self.0.as_bytes()).expect("it was parsed when it was made")
    }
}
