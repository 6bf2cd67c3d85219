//! A line that `telemetry` wrote, as read back. Only these fields are kept, so nothing that a
//! handler has logged beside them is ever shown.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde::{Deserialize, Deserializer};
use tidegate_runtime::model::{EventId, Shape, Tenant, Ticket, Timestamp};

use super::LogEntry;

pub const ADMISSIONS: &[&str] = &["admitted", "unparked"];
pub const RUN_ENDS: &[&str] = &["run_ended", "run_failed", "run_handed_back"];

#[derive(Clone, Debug, Default, Deserialize)]
pub struct LogLine {
    /// Tells it from every other line, when it is read twice.
    #[serde(skip)]
    pub id: u64,
    #[serde(rename = "timestamp", deserialize_with = "time")]
    pub at: Timestamp,
    pub message: String,
    pub tenant: Option<Tenant>,
    pub person: Option<String>,
    pub event: Option<EventId>,
    pub kind: Option<String>,
    pub shape: Option<Shape>,
    pub source_id: Option<String>,
    pub ticket: Option<Ticket>,
    pub outcome: Option<String>,
    pub reason: Option<String>,
    pub error: Option<String>,
    pub notice: Option<String>,
    pub budget: Option<String>,
    pub connector: Option<String>,
    pub retry: Option<u32>,
    pub attempt: Option<u32>,
    pub messages: Option<u32>,
    pub wait_ms: Option<u64>,
    pub run_ms: Option<u64>,
    pub answered_last: Option<bool>,
    /// The rest are a sweep's.
    pub in_flight: Option<u64>,
    pub excess: Option<u64>,
    pub limit: Option<u32>,
    #[serde(rename = "Running")]
    pub running: Option<u64>,
}

impl LogLine {
    /// None for Lambda's own lines, and any other that is not in Tidegate's form.
    pub(super) fn read(entry: &LogEntry) -> Option<Self> {
        let mut hasher = DefaultHasher::new();
        (&entry.id, &entry.text).hash(&mut hasher);
        Some(Self { id: hasher.finish(), ..serde_json::from_str(&entry.text).ok()? })
    }

    pub fn is_admission(&self) -> bool {
        ADMISSIONS.contains(&&*self.message)
    }

    pub fn is_rejection(&self) -> bool {
        self.message == "admission_rejected"
    }

    /// Whether its ticket has nothing more to do.
    pub fn is_end(&self) -> bool {
        matches!(&*self.message, "ended" | "revoked" | "redelivered")
    }
}

fn time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Timestamp, D::Error> {
    let time = humantime::parse_rfc3339(&String::deserialize(deserializer)?);
    time.map(Timestamp::from).map_err(serde::de::Error::custom)
}

#[cfg(test)]
impl LogLine {
    pub fn at(millis: u64, mut fields: serde_json::Value) -> Self {
        fields["timestamp"] = Timestamp(millis).to_string().into();
        serde_json::from_value(fields).unwrap()
    }
}
