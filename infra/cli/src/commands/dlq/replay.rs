//! Replays letters as the gate has room for them.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::time::Duration;

use tidegate::Tenant;
use tidegate::internal::{DeadLetters, Letter, NotReplayed, Refusal, Ticket};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

const PAUSE: Duration = Duration::from_millis(200);

pub struct Replayer<'a> {
    dead_letters: &'a DeadLetters,
    wait: Duration,
    interrupted: CancellationToken,
    last_admission: Cell<Instant>,
    /// Tenants that stayed full, so that the others need not wait for each of their letters.
    given_up_on: RefCell<HashSet<Option<Tenant>>>,
    /// The tickets of this command's replays. One that dies again is not replayed again.
    issued: RefCell<HashSet<Ticket>>,
}

impl<'a> Replayer<'a> {
    pub fn new(
        dead_letters: &'a DeadLetters,
        wait: Duration,
        interrupted: CancellationToken,
    ) -> Self {
        let (given_up_on, issued) = Default::default();
        Self {
            dead_letters,
            wait,
            interrupted,
            last_admission: Instant::now().into(),
            given_up_on,
            issued,
        }
    }

    pub fn has_replayed(&self, letter: &Letter) -> bool {
        letter.envelope.as_ref().is_ok_and(|it| self.issued.borrow().contains(&it.ticket))
    }

    pub async fn replay(&self, letter: &Letter) -> Result<(), NotReplayed> {
        let started = Instant::now();
        loop {
            let result = self.dead_letters.replay(letter).await;
            // None stands for the whole fleet.
            let full = match &result {
                Ok(ticket) | Err(NotReplayed::NotRemoved(ticket, _)) => {
                    self.issued.borrow_mut().insert(*ticket);
                    self.last_admission.set(Instant::now());
                    return result.map(drop);
                }
                Err(NotReplayed::Refused(Refusal::GlobalLimit)) => None,
                Err(NotReplayed::Refused(Refusal::TenantLimit)) => {
                    letter.envelope.as_ref().ok().map(|it| it.event.tenant.clone())
                }
                Err(_) => return result.map(drop),
            };
            let has_waited = started.max(self.last_admission.get()).elapsed() >= self.wait;
            if has_waited
                || self.interrupted.is_cancelled()
                || self.given_up_on.borrow().contains(&full)
            {
                self.given_up_on.borrow_mut().insert(full);
                return result.map(drop);
            }
            tokio::time::sleep(PAUSE).await;
        }
    }
}

/// What the operator can do about it.
pub fn mend(error: &NotReplayed) -> &'static str {
    match error {
        NotReplayed::Refused(Refusal::GlobalLimit | Refusal::TenantLimit | Refusal::StopLimit) => {
            "give a longer --wait, or raise the limit with `tidegate limit set`"
        }
        NotReplayed::Refused(Refusal::Closed) => "run `tidegate open` first",
        NotReplayed::Refused(Refusal::Blocked) => "run `tidegate unblock` first",
        NotReplayed::Unreadable => {
            "use the release that wrote it, or `tidegate dlq show --body` and `drop`"
        }
        NotReplayed::TooOften => "mend the handler, and send its body again with `tidegate send`",
        NotReplayed::Refused(_) | NotReplayed::NotRemoved(..) => {
            "run this again, which doubles nothing"
        }
    }
}
