//! The messages that move stored events on. One only says where to look, so it may come twice, late,
//! or for an event that has long since ended.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidegate_core::{LONGEST_TIMER, RunId, RunNews};

use crate::model::{Summary, Tenant, Ticket, Timestamp};
use crate::ports::{Backend, CallError, Queue};

const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// Start this event's run.
    Start(Ticket),
    Look(Ticket),
    /// Hand out this pool's free permits.
    Pool(Queue),
    /// What a worker learnt of a run, and could not store.
    Run(Ticket, RunId, RunNews),
    /// Take back this event's notice of a wait, which the platform would not let go sooner. Its body
    /// may be deleted by then, so `place` is as much of that as says where the notice is.
    TakeBack {
        event: Box<Summary>,
        place: String,
        tries: u32,
    },
    /// Go over an erased tenant's items again, from this part on, for what a late write put back.
    Erase(Tenant, ErasurePart),
}

/// How far an erasure has come. A scan goes on after the key that it names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErasurePart {
    Shelves,
    Bodies(Option<String>),
    Records(Option<String>),
    People,
    Usage { days_ago: u32, after: Option<String> },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepMessage {
    v: u32,
    /// When it should arrive, by its sender's clock.
    pub due: Timestamp,
    /// What its worker is to wait out, of a delay that SQS was not given in full.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rest: Option<Duration>,
    pub step: Step,
}

impl StepMessage {
    pub fn decode(body: &str) -> Option<Self> {
        serde_json::from_str(body).ok().filter(|it: &Self| it.v == FORMAT_VERSION)
    }
}

impl Step {
    pub fn ticket(&self) -> Option<Ticket> {
        match self {
            Self::Start(ticket) | Self::Look(ticket) | Self::Run(ticket, ..) => Some(*ticket),
            Self::Pool(_) | Self::TakeBack { .. } | Self::Erase(..) => None,
        }
    }

    pub async fn send(self, backend: &Backend, deadline: Timestamp) -> Result<(), CallError> {
        self.send_after(backend, backend.now(), Duration::ZERO, deadline).await
    }

    /// `delay` counts from `now`, and is cut to the longest that SQS allows. SQS rounds it up to whole
    /// seconds, which is too coarse for a brake's steps, so a pool's is rounded down.
    pub async fn send_after(
        self,
        backend: &Backend,
        now: Timestamp,
        delay: Duration,
        deadline: Timestamp,
    ) -> Result<(), CallError> {
        let queue = if matches!(self, Self::Start(_)) { Queue::Runs } else { Queue::Steps };
        let whole = delay.min(LONGEST_TIMER);
        let rest = Duration::from_millis(whole.subsec_millis().into());
        let rest = Some(rest).filter(|it| !it.is_zero() && matches!(self, Self::Pool(_)));
        let delay = whole - rest.unwrap_or_default();
        let message = StepMessage { v: FORMAT_VERSION, due: now + delay, rest, step: self };
        let body = serde_json::to_string(&message).expect("a step is plain data");
        backend.send_after(queue, &body, delay, deadline).await
    }
}
