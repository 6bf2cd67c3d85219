//! One run of an event, and the ways in which it can end.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{CLOCK_SKEW, Money, Overrun, Ticket, Timestamp, is_default, truncate_error};

/// Random. Whoever takes a run names it, and so can tell its own write from a rival's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RunId(pub u64);

/// Where a run is, and so how its end becomes known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Runner {
    /// A Rust handler, in the worker's own process.
    InProcess,
    /// A target, whose answer the worker waits for.
    AnswersLast,
    /// A target that answers first, and then sends callbacks. They renew a lease of so many seconds.
    ReportsBack(u64),
    /// A target that may do either. It reports back if a callback comes before its answer does.
    Offered(u64),
    /// A connector, which has asked for it. The run has not begun until its first heartbeat.
    Connector(u64),
}

impl Runner {
    /// None if it sends no heartbeats.
    pub fn lease(self) -> Option<Duration> {
        match self {
            Self::ReportsBack(seconds) | Self::Offered(seconds) | Self::Connector(seconds) => {
                Some(Duration::from_secs(seconds))
            }
            Self::InProcess | Self::AnswersLast => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    pub id: RunId,
    pub runner: Runner,
    /// When it was let start. A brake goes by this, since it could not have stopped the run after that.
    pub permitted_at: Timestamp,
    pub started_at: Timestamp,
    /// By when the app must have ended it.
    pub deadline: Timestamp,
    /// As it stood before any heartbeat.
    pub lease_until: Timestamp,
    /// Heartbeats write this beside the rest of the state, so they never race with the run's end.
    #[serde(skip)]
    pub renewed_until: Option<Timestamp>,
    /// It has saved a checkpoint or reported a cost, which is noted beside the state as a heartbeat is.
    #[serde(skip)]
    pub has_shown_work: bool,
    /// The app's answer said that it had begun.
    #[serde(default, skip_serializing_if = "is_default")]
    pub was_answered: bool,
    /// Its end is known, and takes effect when the lease lapses, since the work may go on until then.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pending_end: Option<Box<RunEnd>>,
    /// Its tenant's as it began, if that had one. It pays, whatever is assigned meanwhile.
    #[serde(default, skip_serializing_if = "is_default")]
    pub customer: Option<String>,
    /// It has been told that this budget is gone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub overrun: Option<Overrun>,
    /// The waiting messages that it has been given, in order, each with its twin. This only grows,
    /// so a count from the app always means the same ones.
    #[serde(default, skip_serializing_if = "is_default")]
    pub given: Vec<Vec<Ticket>>,
}

impl Run {
    pub fn new(
        id: RunId,
        runner: Runner,
        started_at: Timestamp,
        deadline: Timestamp,
        lease_until: Timestamp,
    ) -> Self {
        Self {
            id,
            runner,
            permitted_at: started_at,
            started_at,
            deadline,
            lease_until,
            renewed_until: None,
            has_shown_work: false,
            was_answered: false,
            pending_end: None,
            customer: None,
            overrun: None,
            given: Vec::new(),
        }
    }

    pub fn lease_ends(&self) -> Timestamp {
        self.renewed_until.unwrap_or(self.lease_until)
    }

    pub fn has_had_a_heartbeat(&self) -> bool {
        self.renewed_until.is_some()
    }

    /// A connector calls the app only once a heartbeat has got 200, so the app has seen nothing of it.
    pub(crate) fn is_unconfirmed(&self) -> bool {
        matches!(self.runner, Runner::Connector(_)) && !self.has_had_a_heartbeat()
    }

    /// Whether the app has taken it over, so that its answer no longer ends it. A connector's own
    /// heartbeats say nothing of that, and it passes on only an answer that does end the run.
    pub(crate) fn is_reported_on(&self) -> bool {
        self.has_had_a_heartbeat() && !matches!(self.runner, Runner::Connector(_))
    }

    /// From then, by any machine's clock, the run is over and another may start.
    pub fn lapses_at(&self) -> Timestamp {
        self.lease_ends() + CLOCK_SKEW
    }

    /// The first moment at which it could turn out to have lapsed. Its answer shortens its lease,
    /// and a timer that is set for this need not be replaced then.
    pub(crate) fn next_look(&self, now: Timestamp) -> Timestamp {
        let Some(lease) = self.runner.lease() else { return self.lapses_at() };
        let earliest = self.started_at + lease + CLOCK_SKEW;
        if now < earliest { earliest.min(self.lapses_at()) } else { self.lapses_at() }
    }

    /// What it means that its lease has lapsed, with no end known.
    pub(crate) fn lapse(&self) -> RunEnd {
        let (kind, error) = match self.runner {
            Runner::InProcess => (EndKind::Silent, "its worker died"),
            _ if self.has_had_a_heartbeat() => (EndKind::Silent, FELL_SILENT),
            Runner::AnswersLast | Runner::Offered(_) => {
                (EndKind::NoAnswer, "its worker died, or never got an answer")
            }
            _ if self.was_answered => (EndKind::Silent, NEVER_HEARD),
            _ => (EndKind::NoAnswer, NEVER_HEARD),
        };
        RunEnd::new(kind, self.lease_ends()).because(error)
    }

    /// One that reports back and got no answer is waited for, for a lease after that.
    pub(crate) fn request_ended_at(&self, end: &RunEnd) -> Timestamp {
        match (self.runner, end.kind) {
            (Runner::ReportsBack(lease), EndKind::NoAnswer) => end.at - Duration::from_secs(lease),
            _ => end.at,
        }
    }

    pub(crate) fn jitter(&self) -> f64 {
        (self.id.0 % 1000) as f64 / 1000.0
    }
}

const NEVER_HEARD: &str = "the app sent no callback within HEARTBEAT_TIMEOUT: it may have crashed, \
    lack Tidegate's helper, or be unable to reach CALLBACK_URL";
const FELL_SILENT: &str =
    "the app's heartbeats stopped for HEARTBEAT_TIMEOUT, so it may have crashed";

/// What was seen of a run's end. `retry.rs` says what each costs the event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EndKind {
    Done,
    /// The app has no listener for the event.
    Unhandled,
    /// A stop ended it.
    Stopped,
    /// It was told that a budget was gone, and did not finish.
    OverBudget,
    /// None of the app's code ran: there was no connection, or its function was throttled.
    Unreachable,
    /// A 429, a 502 or a 503, or a handler that asked for the event again later.
    RetryLater,
    /// Its app is shutting down, and has stopped the work.
    HandedBack,
    /// The request may have arrived, and neither an answer nor a callback ever came.
    NoAnswer,
    /// Any other failure that is worth retrying.
    Failed,
    FailedForGood,
    /// It had begun, and its lease lapsed.
    Silent,
    /// It reports back, and was alive past its deadline.
    TimedOut,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunEnd {
    pub kind: EndKind,
    pub at: Timestamp,
    #[serde(default, skip_serializing_if = "is_default")]
    pub error: Option<String>,
    /// The wait that the app asked for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retry_after: Option<Duration>,
    /// The app says that it has shown the person an acknowledgement, which no later run should repeat.
    #[serde(default, skip_serializing_if = "is_default")]
    pub was_acknowledged: bool,
    /// All that the run cost, if its end says.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cost: Money,
    /// How many of the messages that it was given reached the app.
    #[serde(default, skip_serializing_if = "is_default")]
    pub messages: usize,
    /// How long the app had it, by one clock. Two machines' clocks can differ by as much as a refusal takes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub elapsed: Option<Duration>,
}

impl RunEnd {
    pub const TIMED_OUT: &str = "the handler timed out";

    pub fn new(kind: EndKind, at: Timestamp) -> Self {
        let (error, retry_after, was_acknowledged, cost, messages, elapsed) = Default::default();
        Self { kind, at, error, retry_after, was_acknowledged, cost, messages, elapsed }
    }

    /// The end that it counts as, whatever the app said. What it cost stands.
    #[must_use]
    pub fn overruled(&self, kind: EndKind) -> Self {
        Self { cost: self.cost, ..Self::new(kind, self.at) }
    }

    #[must_use]
    pub fn because(self, error: &str) -> Self {
        Self { error: Some(truncate_error(error).to_owned()), ..self }
    }
}
