//! The stored state of one admitted event. Only [`step`](crate::step()) changes it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    DeathReason, EndKind, Money, Outcome, Overrun, Permit, Run, RunId, Sign, Ticket, Timestamp,
    is_default,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// It waits for the events before it in its conversation to end.
    Queued,
    Deferred {
        until: Timestamp,
        why: Deferral,
    },
    /// It waits in its tenant's line for a permit.
    Ready(PlaceInLine),
    /// It has its permit, and waits for a worker or a connector to take the run.
    Starting,
    /// This is stored before the request is sent, and no other run starts until its lease lapses.
    Running(Run),
    /// Its end is decided, and what it holds is being given back.
    Ending(End),
    Ended(Outcome),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Deferral {
    /// Its person may still be typing.
    Quiet,
    /// Its last run spent an attempt.
    BackOff,
    /// Its last run was refused or interrupted.
    AppInTrouble,
    /// Its last run was handed back. It waits only for its permit to be returned.
    HandedBack,
    /// A pause began after it was given its permit, which goes back before it waits in line again.
    Paused,
    /// The connector that it was meant for never confirmed it. As after a pause, it goes back in line.
    Untaken,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum End {
    /// There is nothing to tell, and no dead letter to keep.
    As(Outcome),
    /// The app has no listener for it, and its person may be waiting for an answer.
    NoListener,
    /// With the id of the event whose run answered it.
    Batched(String),
    OverRate {
        renews_at: Timestamp,
        /// The rate is its person's own.
        #[serde(default, skip_serializing_if = "is_default")]
        is_personal: bool,
    },
    OverBudget(Overrun),
    Dead(DeathReason),
}

impl End {
    pub fn outcome(&self) -> Outcome {
        match self {
            Self::As(outcome) => *outcome,
            Self::NoListener => Outcome::Unhandled,
            Self::Batched(_) => Outcome::Batched,
            Self::OverRate { .. } => Outcome::OverRate,
            Self::OverBudget(_) => Outcome::OverBudget,
            Self::Dead(_) => Outcome::DeadLettered,
        }
    }

    /// Why it is kept as a dead letter, if it is.
    pub fn death(&self) -> Option<DeathReason> {
        match self {
            Self::Dead(reason) => Some(*reason),
            Self::OverRate { .. } => Some(DeathReason::OverRate),
            Self::OverBudget(_) => Some(DeathReason::OverBudget),
            Self::As(_) | Self::NoListener | Self::Batched(_) => None,
        }
    }
}

/// Where an event stands in its tenant's line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PlaceInLine {
    pub rank: Rank,
    /// When it was admitted, or when its last run ended.
    pub since: Timestamp,
    /// How often the event has been in line. A write that lands late then cannot remove its next place.
    pub visit: u32,
    /// It has gone silent twice, so it may be what kills the app's process.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_suspect: bool,
    /// In an outage, it keeps its last attempt until then.
    #[serde(default, skip_serializing_if = "is_default")]
    pub held_until: Option<Timestamp>,
}

/// A line is served in this order, and during an outage in the opposite one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rank {
    LastAttempt,
    Tried,
    Untried,
}

/// What an event's runs have come to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tries {
    /// Every run that has begun, however it ended.
    #[serde(skip_serializing_if = "is_default")]
    pub runs: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub attempts: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub interruptions: u32,
    /// Since the last run that was not refused.
    #[serde(skip_serializing_if = "is_default")]
    pub refusals: u32,
    /// The runs that ended with no word from the app.
    #[serde(skip_serializing_if = "is_default")]
    pub silences: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub last_ended_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub handed_back_at: Option<Timestamp>,
}

/// A permit that is to go back, and what its run showed of the app.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settlement {
    pub permit: Permit,
    pub sign: Option<Sign>,
}

/// What the last run has used, until that is written down.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bill {
    pub started_at: Timestamp,
    #[serde(default, skip_serializing_if = "is_default")]
    pub customer: Option<String>,
    /// How long it took. None if it does not count as a run, and only its cost does.
    pub ms: Option<u64>,
    /// As its end gave it. A heartbeat may have reported more.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cost: Money,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Life {
    pub state: State,
    /// When it entered that state.
    pub since: Timestamp,
    /// When the timer that it relies on is due. Only a look at or after that time sets the next, so
    /// a timer that comes twice does not begin a second chain of them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub timer: Option<Timestamp>,
    /// While it is starting or running. A stop or a notice has none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub permit: Option<Permit>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub settlement: Option<Settlement>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub bill: Option<Bill>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tries: Tries,
    #[serde(default, skip_serializing_if = "is_default")]
    pub visits_to_line: u32,
    /// So that a callback which is repeated gets the same answer, until the next run begins.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_run: Option<(RunId, EndKind)>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_error: Option<String>,
    /// The other messages that its last run was given as a burst, and once that has succeeded, those
    /// that it took as it went.
    #[serde(default, skip_serializing_if = "is_default")]
    pub members: Vec<Ticket>,
    /// The bursts that held it and were dead-lettered, by the tickets that led them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed_bursts: Vec<Ticket>,
    /// It has been counted against its tenant's rate, and its conversation's turns for bots.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_counted: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub was_told_of_wait: bool,
    /// An earlier run has shown its person an acknowledgement.
    #[serde(default, skip_serializing_if = "is_default")]
    pub was_acknowledged: bool,
}

impl Life {
    /// The first message of a burst may be what made it fail, so the rest get one more. With a try
    /// for each, twenty messages would cost sixty runs.
    const BURSTS_TRIED: usize = 2;
    /// What a healthy stack takes at most to act on a state, with a cold start and a slow queue.
    const PATIENCE: Duration = Duration::from_secs(30);

    pub fn new(state: State, now: Timestamp) -> Self {
        Self {
            state,
            since: now,
            timer: None,
            permit: None,
            settlement: None,
            bill: None,
            tries: Tries::default(),
            visits_to_line: 0,
            last_run: None,
            last_error: None,
            members: Vec::new(),
            failed_bursts: Vec::new(),
            is_counted: false,
            was_told_of_wait: false,
            was_acknowledged: false,
        }
    }

    /// Whether it may yet start a run.
    pub fn is_waiting(&self) -> bool {
        matches!(
            self.state,
            State::Queued | State::Deferred { .. } | State::Ready(_) | State::Starting
        )
    }

    /// Whether its end is decided.
    pub fn is_over(&self) -> bool {
        matches!(self.state, State::Ending(_) | State::Ended(_))
    }

    /// Its conversation has let it go ahead, and it is not over yet.
    pub fn has_its_turn(&self) -> bool {
        self.state != State::Queued && !self.is_over()
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.state, State::Ended(_))
    }

    pub fn outcome(&self) -> Option<Outcome> {
        match &self.state {
            State::Ending(end) => Some(end.outcome()),
            State::Ended(outcome) => Some(*outcome),
            _ => None,
        }
    }

    pub fn run(&self) -> Option<&Run> {
        if let State::Running(run) = &self.state { Some(run) } else { None }
    }

    pub fn place(&self) -> Option<PlaceInLine> {
        if let State::Ready(place) = self.state { Some(place) } else { None }
    }

    /// The number that its next run, or the one under way, is given. Above 1, it tells the app that
    /// some of the work may have been done, so an interruption counts and a refusal does not.
    pub fn attempt(&self) -> u32 {
        self.tries.attempts + self.tries.interruptions + 1
    }

    pub fn holds(&self, permit: Permit) -> bool {
        self.permit == Some(permit) || self.settlement.is_some_and(|it| it.permit == permit)
    }

    pub fn has_failed_in_its_bursts(&self) -> bool {
        self.failed_bursts.len() >= Self::BURSTS_TRIED
    }

    /// Whether it has been in its state for longer than a worker needs to act on that.
    pub fn has_lingered(&self, now: Timestamp) -> bool {
        now > self.since + Self::PATIENCE
    }

    pub fn unrecorded_usage(&self) -> Option<(RunId, &Bill)> {
        self.last_run.map(|(run, _)| run).zip(self.bill.as_ref())
    }

    /// Whether it has a permit to return, or a bill to write down. Until then it goes no further.
    pub fn is_unsettled(&self) -> bool {
        self.settlement.is_some() || self.bill.is_some()
    }

    /// Whether it has something to give back.
    pub fn has_work_left(&self) -> bool {
        self.is_unsettled() || matches!(self.state, State::Ending(_))
    }

    /// Whether the message that should have moved it on must have been lost.
    pub fn is_overdue(&self, now: Timestamp) -> bool {
        let due = match self.state {
            State::Deferred { until, .. } => self.timer.or(Some(until)),
            _ => self.timer,
        };
        (self.has_work_left() && self.has_lingered(now))
            || due.is_some_and(|due| now > due + Self::PATIENCE)
    }
}
