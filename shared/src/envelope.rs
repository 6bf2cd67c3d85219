//! The stored form of an event, on every queue.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use serde::{Deserialize, Serialize};

use crate::clock::Timestamp;
use crate::platform::Summary;
use crate::queue::Outgoing;
use crate::ticket::Ticket;

const FORMAT_VERSION: u32 = 1;

pub const LARGEST_BODY: usize = 4 << 20;

/// SQS bills each 64 KB as a request, so below that compressing saves nothing.
const COMPRESS_FROM: usize = 48 << 10;

/// Room in a message for all but the body, with what dead-lettering and replay add to it.
const HEADROOM: usize = 6 << 10;

#[derive(Clone, Serialize, Deserialize)]
pub struct Envelope {
    v: u32,
    pub ticket: Ticket,
    /// The keys of the shards that hold the ticket, in the order taken.
    pub slots: Vec<String>,
    /// An acquire went unanswered, so the ticket may come to hold more than `slots`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_tombstone: bool,
    /// In a replay, the tickets that the event had before, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replaces: Vec<Ticket>,
    pub admitted_at: Timestamp,
    pub event: Summary,
    pub body: PackedBody,
    /// Absent from a dead letter that the queue's own redrive policy moved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub death: Option<Death>,
}

/// An event that has no ticket yet.
#[derive(Clone)]
pub struct Applicant {
    pub event: Summary,
    pub body: PackedBody,
    pub replaces: Vec<Ticket>,
}

impl Applicant {
    pub fn new(event: Summary, body: PackedBody) -> Self {
        Self { event, body, replaces: Vec::new() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Death {
    pub reason: DeathReason,
    pub error: Option<String>,
    pub attempts: u32,
    pub at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum DeathReason {
    PermanentFailure,
    AttemptsSpent,
    /// The ticket has too little time left for a run, or would have by the next attempt.
    Expired,
    ParkedTooLong,
}

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    // The parser's own message can quote the text, so only the place is kept.
    #[error("not a Tidegate message (column {0})")]
    Syntax(usize),
    #[error("format version {0} is not known to this release")]
    Version(u32),
    #[error("the compressed body is damaged")]
    Body,
}

impl Envelope {
    pub fn new(ticket: Ticket, admitted_at: Timestamp, applicant: Applicant) -> Self {
        let Applicant { event, body, replaces } = applicant;
        let (v, slots, needs_tombstone, death) = (FORMAT_VERSION, Vec::new(), false, None);
        Self { v, ticket, slots, needs_tombstone, replaces, admitted_at, event, body, death }
            .dated_by_arrival()
    }

    fn dated_by_arrival(mut self) -> Self {
        self.event.role = self.event.role.arrived_at(self.admitted_at);
        self
    }

    pub fn is_replay(&self) -> bool {
        !self.replaces.is_empty()
    }

    pub fn encode(&self) -> String {
        serde_json::to_string(self)
            .expect("an envelope is plain data")
            // Valid in JSON, but refused by SQS.
            .replace('\u{fffe}', "\\ufffe")
            .replace('\u{ffff}', "\\uffff")
    }

    pub fn decode(text: &str) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        struct Versioned {
            v: u32,
        }
        let syntax = |error: serde_json::Error| Unreadable::Syntax(error.column());
        match serde_json::from_str::<Versioned>(text).map_err(syntax)?.v {
            // Not every release that wrote this version has checked the date.
            FORMAT_VERSION => {
                serde_json::from_str(text).map(Self::dated_by_arrival).map_err(syntax)
            }
            other => Err(Unreadable::Version(other)),
        }
    }

    /// With no group, the message is a group of its own. The ticket makes a resend harmless.
    pub fn to_message(&self, group: Option<String>) -> Outgoing {
        let ticket = self.ticket.to_string();
        let group = group.unwrap_or_else(|| ticket.clone());
        Outgoing { group, deduplication_id: ticket, body: self.encode() }
    }
}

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
        let mut compressed = Vec::new();
        GzEncoder::new(body, Compression::default()).read_to_end(&mut compressed).ok()?;
        let encoded = BASE64_STANDARD.encode(compressed);
        (encoded.len() + HEADROOM <= message_bytes).then_some(Self::GzipBase64(encoded))
    }

    pub fn unpack(&self) -> Result<Bytes, Unreadable> {
        match self {
            Self::Text(text) => Ok(text.clone().into()),
            Self::GzipBase64(encoded) => {
                let compressed = BASE64_STANDARD.decode(encoded).map_err(|_| Unreadable::Body)?;
                let mut body = Vec::new();
                let mut reader = GzDecoder::new(&compressed[..]).take(LARGEST_BODY as u64 + 1);
                match reader.read_to_end(&mut body) {
                    Ok(..=LARGEST_BODY) => Ok(body.into()),
                    _ => Err(Unreadable::Body),
                }
            }
        }
    }
}
