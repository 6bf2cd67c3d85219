//! The time that one admission may take, and how its steps share it.

use std::time::Duration;

use crate::model::Timestamp;

/// Each step has a share of what was left at the start, so that a stall in one leaves time to
/// undo it, however much a cold start has used.
#[derive(Clone, Copy, Debug)]
pub struct Timetable {
    start: Timestamp,
    length: Duration,
}

impl Timetable {
    pub fn between(start: Timestamp, end: Timestamp) -> Self {
        Self { start, length: end.since(start) }
    }

    /// For a read that the delivery can do without.
    pub fn optional_read_by(self) -> Timestamp {
        self.percent(12)
    }

    pub fn acquire_by(self) -> Timestamp {
        self.percent(50)
    }

    pub fn send_by(self) -> Timestamp {
        self.percent(70)
    }

    pub fn revoke_by(self) -> Timestamp {
        self.percent(82)
    }

    pub fn release_by(self) -> Timestamp {
        self.percent(90)
    }

    pub fn end(self) -> Timestamp {
        self.percent(100)
    }

    fn percent(self, share: u32) -> Timestamp {
        self.start + self.length * share / 100
    }
}
