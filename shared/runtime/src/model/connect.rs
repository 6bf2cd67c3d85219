//! What a connector and its gate say to each other. `docs/connectors.md` describes it.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

use super::{Money, Summary};

/// The first segment of the paths that need the token.
pub const ROUTE: &str = "connect";
pub const TOKEN_VARIABLE: &str = "CONNECT_TOKEN";

/// Enough for a rotation, and too few to guess with.
pub const MOST_TOKENS_SHOWN: usize = 4;

/// With an app's answer: its status, or one of the three words below.
pub const STATUS: &str = "x-tidegate-status";
pub const UNREACHABLE: &str = "unreachable";
pub const BROKEN: &str = "broken";
/// The connector is stopping, and has closed the connection to an app that may work on.
pub const ABANDONED: &str = "abandoned";
pub const WHY_UNREACHABLE: &str = "the connector could not reach the app";
pub const WHY_BROKEN: &str = "the connector's request to the app got no answer";
/// With a run's end: for how many milliseconds the app had it.
pub const ELAPSED: &str = "x-tidegate-elapsed";
/// With a 404: that the app then answered the handshake.
pub const HANDSHAKE: &str = "x-tidegate-handshake";
/// With a command's answer: that it does not end the run.
pub const REPORTS_BACK: &str = "x-tidegate-reports-back";
/// With a callback or an answer: all that the run has cost so far.
pub const COST: &str = "x-tidegate-cost";
/// With a heartbeat's 200.
pub const BUDGET_LEFT: &str = "x-tidegate-budget-left";
/// With a success: how many of the messages that the run was given reached the app.
pub const MESSAGES: &str = "x-tidegate-messages";

/// Several times the largest message or view that a platform takes.
pub const MAX_ANSWER_BYTES: usize = 1 << 20;
/// Bolt for JavaScript answers 404 to whatever is not acknowledged in 3 s, and goes on working.
pub const LATE_NOT_FOUND: Duration = Duration::from_millis(2900);
/// A run that has had no heartbeat by then is offered again.
pub const TIME_TO_CONFIRM: Duration = Duration::from_secs(30);

/// What a connector says of itself each time that it asks for a job.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Presence {
    /// Random, and new each time that it starts.
    pub id: String,
    pub name: String,
    /// The room that it has when it is idle.
    pub concurrency: u32,
    pub room: Room,
    /// By the platform's name.
    pub apps: BTreeMap<String, AppState>,
    #[serde(default)]
    pub is_leaving: bool,
}

/// How many more runs it can take. A click must not wait for the turn that waits for the click, so
/// these are apart, as the gate's own pools are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Room {
    pub events: u32,
    pub commands: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Takes {
    Events,
    Commands,
}

impl Room {
    pub fn fill(&mut self, kind: Takes) {
        let left = if kind == Takes::Events { &mut self.events } else { &mut self.commands };
        *left = left.saturating_sub(1);
    }

    pub fn of(self, kind: Takes) -> u32 {
        match kind {
            Takes::Events => self.events,
            Takes::Commands => self.commands,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AppState {
    /// It accepts connections.
    pub is_up: bool,
    /// Where it is to send its callbacks. With none, it is a Rust bot in the connector's own process.
    #[serde(default)]
    pub relay: Option<String>,
}

/// The body of `take`.
#[derive(Serialize, Deserialize)]
pub struct Take {
    #[serde(flatten)]
    pub presence: Presence,
    /// What `wait` last gave.
    #[serde(default)]
    pub bells: Vec<String>,
}

/// The answer to `take`.
#[derive(Serialize, Deserialize)]
pub struct Taken {
    pub job: Option<Job>,
    /// The platforms that were asked for, and whose target is not `connect`.
    pub not_served: Vec<String>,
}

/// The body of `wait`.
#[derive(Serialize, Deserialize)]
pub struct Wait {
    pub id: String,
}

/// The answer to `wait`. A bell that is not passed to `take` within a second rings for another connector.
#[derive(Default, Serialize, Deserialize)]
pub struct Woken {
    pub bells: Vec<String>,
}

/// One request for the app, and how to tell the gate what came of it.
#[derive(Serialize, Deserialize)]
pub struct Job {
    pub platform: String,
    pub request: SignedRequest,
    #[serde(flatten)]
    pub kind: JobKind,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobKind {
    Run(Box<RunJob>),
    /// Its sender is waiting for the answer, which is posted to `answer/<id>`.
    Question {
        id: String,
        timeout_ms: u64,
    },
}

#[derive(Serialize, Deserialize)]
pub struct RunJob {
    /// The segment of its callbacks' path that names it.
    pub token: String,
    /// The event's type, as in the logs.
    pub kind: String,
    /// None for a stop or a notice.
    pub takes: Option<Takes>,
    pub is_stop: bool,
    pub lease_seconds: u64,
    pub timeout_seconds: u64,
    /// As under `COMPLETION=callback`: a 2xx means only that it has started.
    pub must_report: bool,
    /// To be sent if the app answers 404.
    pub handshake: Option<Handshake>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub for_rust: Option<ForRust>,
}

#[derive(Serialize, Deserialize)]
pub struct Handshake {
    pub request: SignedRequest,
    /// The app's answer holds this.
    pub challenge: String,
}

/// What a Rust handler's event has besides its body.
#[derive(Clone, Serialize, Deserialize)]
pub struct ForRust {
    pub summary: Summary,
    /// It is a notice that the bot has not asked for, and whose apology is to be posted for it.
    pub is_an_apology: bool,
    pub burst: Vec<(Summary, Base64)>,
    pub plan: Option<String>,
    pub checkpoint: Option<Value>,
    pub budget_left: Option<Money>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SignedRequest {
    pub headers: BTreeMap<String, String>,
    pub body: Base64,
}

impl SignedRequest {
    pub fn new(headers: &HeaderMap, body: Bytes) -> Self {
        let as_text = |(name, value): (&HeaderName, &HeaderValue)| {
            (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned())
        };
        Self { headers: headers.iter().map(as_text).collect(), body: Base64(body) }
    }

    pub fn header_map(&self) -> HeaderMap {
        let header = |(name, value): (&String, &String)| {
            name.parse::<HeaderName>().ok().zip(value.parse().ok())
        };
        self.headers.iter().filter_map(header).collect()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }
}

/// A signature covers bytes, and unlike a JSON string, these grow by the same third whatever they are.
#[derive(Clone)]
pub struct Base64(pub Bytes);

impl Serialize for Base64 {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Base64 {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = BASE64_STANDARD.decode(String::deserialize(deserializer)?);
        bytes.map(|it| Self(it.into())).map_err(de::Error::custom)
    }
}

pub fn elapsed_in(headers: &HeaderMap) -> Option<Duration> {
    number_in(headers, ELAPSED).map(Duration::from_millis)
}

pub fn number_in(headers: &HeaderMap, name: &str) -> Option<u64> {
    headers.get(name)?.to_str().ok()?.trim().parse().ok()
}
