//! Replays letters as the gate has room for them.

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tidegate_runtime::admission::Gate;
use tidegate_runtime::model::{Refusal, Summary, Ticket};
use tidegate_runtime::store::{Entry, Scope};
use tokio::time::Instant;

use super::{Observer, Obstacle, readmit};

const PAUSE: Duration = Duration::from_millis(200);

pub struct Replayer<'a> {
    gate: Gate,
    observer: &'a dyn Observer,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    last_admission: Option<Instant>,
    /// Counters that stayed full, so that the pass need not wait again for each of their letters.
    given_up_on: HashSet<Scope>,
    /// The tickets of this pass's replays. One that dies again is not replayed again.
    issued: HashSet<Ticket>,
}

impl<'a> Replayer<'a> {
    pub fn new(gate: Gate, observer: &'a dyn Observer) -> Self {
        Self { gate, observer, state: Mutex::default() }
    }

    pub fn has_replayed(&self, letter: &Entry) -> bool {
        letter.envelope().is_some_and(|it| self.state().issued.contains(&it.ticket))
    }

    pub async fn replay(&self, letter: &Entry, wait: Duration) -> Result<(), Obstacle> {
        let started = Instant::now();
        loop {
            let result = readmit(&self.gate, letter, |ticket| self.note_admission(ticket)).await;
            let full = match (&result, letter.envelope()) {
                (Err(Obstacle::Refused(refusal)), Some(dead)) => frees_up(*refusal, &dead.event),
                _ => None,
            };
            let Some(full) = full else { return result };
            if self.gives_up_on(full, started, wait) {
                return result;
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    fn note_admission(&self, ticket: Ticket) {
        let mut state = self.state();
        state.issued.insert(ticket);
        state.last_admission = Some(Instant::now());
    }

    fn gives_up_on(&self, full: Scope, started: Instant, wait: Duration) -> bool {
        let mut state = self.state();
        let last_progress = state.last_admission.map_or(started, |time| time.max(started));
        if last_progress.elapsed() >= wait || self.observer.should_stop() {
            state.given_up_on.insert(full.clone());
        }
        state.given_up_on.contains(&full)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The counter that is full, if waiting for it will help.
fn frees_up(refusal: Refusal, event: &Summary) -> Option<Scope> {
    use Refusal::*;
    match refusal {
        GlobalLimit => Some(Scope::Global),
        TenantLimit | FairShare | PersonShare => Some(Scope::Tenant(event.tenant.clone())),
        StopLimit | NoticeLimit | ParkingLimit | Closed | Blocked | ShuttingDown
        | StoreUnavailable | QueueUnavailable | Unconfirmed => None,
    }
}
