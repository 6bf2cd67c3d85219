//! The stored form of an event, on every queue.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{DeathReason, PackedBody, PlatformTime, Role, Summary, Ticket, Timestamp};

const FORMAT_VERSION: u32 = 1;

/// On a queue it holds its body. In the table it holds what is needed to fetch that.
#[derive(Clone, Serialize, Deserialize)]
pub struct Envelope<Body = PackedBody> {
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
    /// Its number among its tenant's parked events, if those are counted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parked_as: Option<u64>,
    pub admitted_at: Timestamp,
    pub event: Summary,
    pub body: Body,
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

    /// For an event that has been on a queue, and so is known to fit one.
    pub fn returning(event: Summary, body: &[u8], replaces: Vec<Ticket>) -> Self {
        let body = PackedBody::pack(body, usize::MAX).expect("any body is within that");
        Self { event, body, replaces }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Death {
    pub reason: DeathReason,
    pub error: Option<String>,
    pub attempts: u32,
    pub at: Timestamp,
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
        let (v, slots, needs_tombstone, parked_as, death) =
            (FORMAT_VERSION, Vec::new(), false, None, None);
        Self {
            v,
            ticket,
            slots,
            needs_tombstone,
            replaces,
            parked_as,
            admitted_at,
            event,
            body,
            death,
        }
        .dated_by_arrival()
    }

    /// The event keeps these dates when it leaves parking, in an envelope of a later time.
    fn dated_by_arrival(mut self) -> Self {
        self.event.role = self.event.role.arrived_at(self.admitted_at);
        self.event.happened_at = self.event.happened_at.map(|it| it.min(self.admitted_at.into()));
        self
    }

    pub fn encode(&self) -> String {
        let json = serde_json::to_string(self).expect("an envelope is plain data");
        if json.is_ascii() {
            return json;
        }
        // Valid in JSON, but refused by SQS.
        json.replace('\u{fffe}', "\\ufffe").replace('\u{ffff}', "\\uffff")
    }

    /// With its body unpacked.
    pub fn open(text: &str) -> Result<(Self, Bytes), Unreadable> {
        let envelope = Self::decode(text)?;
        let body = envelope.body.unpack()?;
        Ok((envelope, body))
    }

    pub fn decode(text: &str) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        struct Versioned {
            v: u32,
        }
        let syntax = |error: serde_json::Error| Unreadable::Syntax(error.column());
        let parsed = serde_json::from_str::<Self>(text);
        // A message in a later format may not parse as this one, and is still told by its version.
        let version = match &parsed {
            Ok(envelope) => envelope.v,
            Err(_) => serde_json::from_str::<Versioned>(text).map_err(syntax)?.v,
        };
        match version {
            // Not every release that wrote this version has checked the date.
            FORMAT_VERSION => parsed.map(Self::dated_by_arrival).map_err(syntax),
            other => Err(Unreadable::Version(other)),
        }
    }
}

impl<Body> Envelope<Body> {
    pub fn with_body<Other>(&self, body: Other) -> Envelope<Other> {
        let Self { v, ticket, needs_tombstone, parked_as, admitted_at, .. } = *self;
        let (slots, replaces, event) =
            (self.slots.clone(), self.replaces.clone(), self.event.clone());
        Envelope {
            v,
            ticket,
            slots,
            needs_tombstone,
            replaces,
            parked_as,
            admitted_at,
            event,
            body,
            death: None,
        }
    }

    pub fn is_replay(&self) -> bool {
        !self.replaces.is_empty()
    }

    /// The ticket that the event had before any replay.
    pub fn first_ticket(&self) -> Ticket {
        self.replaces.first().copied().unwrap_or(self.ticket)
    }

    /// A stop of this time or later ends the event. A replay answers only to one that came after it.
    pub fn began_at(&self) -> PlatformTime {
        let admitted = PlatformTime::from(self.admitted_at);
        let happened = self.event.happened_at.map_or(admitted, |time| time.min(admitted));
        let time = self.event.role.message_time().unwrap_or(happened);
        if self.is_replay() { time.max(admitted) } else { time }
    }

    /// The time of a message that can supersede another or be skipped: a person's, and not a replay.
    pub fn skippable_time(&self) -> Option<PlatformTime> {
        match self.event.role {
            Role::Message(time) if self.event.conversation.is_some() && !self.is_replay() => {
                Some(time)
            }
            _ => None,
        }
    }
}
