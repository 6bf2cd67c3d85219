//! Everything that the checker lets pass, each with the limit in `docs/promises.md` that justifies it.
//!
//! A fault touches the invocation that met it, and the event which that was serving. It excuses only
//! what it touched, only under an allowance that names its cause, and only for as long as that lasts.
//! The one call that serves several events is a read which an instance shares between the requests
//! that it has in hand: a fault there touches each of them.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::time::Duration;

use Cause::{App, Connector, Crash, FailedCall, Listener, Poller, Redrive};
use tidegate_runtime::model::{EventId, Ticket, Timestamp};

use super::{Caller, Configured, Promises};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Crash,
    /// A call to AWS was lost, throttled or late, or its reply was lost.
    FailedCall,
    /// Lambda's poller gave a message twice, held it back, or failed to delete it.
    Poller,
    /// SQS moved a message to the dead-letter queue.
    Redrive,
    /// The app was killed, or kept its report back.
    App,
    /// A connector vanished, stalled, or lost the answer that held its run.
    Connector,
    /// Whoever gets a notice did not take it.
    Listener,
}

pub struct Allowance {
    pub name: &'static str,
    /// How its limit begins, under "Their limits".
    pub limit: &'static str,
    causes: &'static [Cause],
    /// From the fault, or from when its late write landed.
    lasts: fn(&Configured) -> Duration,
}

/// For a fault whose effect is there to stay. It must come within the step that it spoils.
const WITHIN_THE_STEP: fn(&Configured) -> Duration = |_| Duration::ZERO;
const IN_A_FUNCTION: &[Cause] = &[Crash, FailedCall];

macro_rules! allowances {
    ($($(#[$meaning:meta])* $name:ident: $limit:literal, $causes:expr, $lasts:expr;)*) => {
        $(
            $(#[$meaning])*
            pub(super) const $name: &Allowance =
                &Allowance { name: stringify!($name), limit: $limit, causes: $causes, lasts: $lasts };
        )*
        pub const ALL: &[&Allowance] = &[$($name),*];
    };
}

allowances! {
    /// A run that answered last succeeded, and its worker got no write through afterwards.
    UNRECORDED_SUCCESS: "Delivery is at least once.", IN_A_FUNCTION, WITHIN_THE_STEP;
    /// A run that reports back succeeded, and its `done` never got 200.
    UNREPORTED_SUCCESS: "Delivery is at least once.", &[App, Crash, FailedCall], WITHIN_THE_STEP;
    /// A delivery or a callback is answered neither yes nor no.
    UNCONFIRMED: "Some answers are neither yes nor no.", IN_A_FUNCTION, WITHIN_THE_STEP;
    /// A refusal counts as a failed run.
    SPENT_ATTEMPT: "A fault can spend an attempt.", &[App, Crash, FailedCall], WITHIN_THE_STEP;
    /// A run was stored as begun, and its worker could neither send its request nor take that back.
 NEVER_SENT: "A fault can spend an attempt.", &[Crash, FailedCall, Poller], WITHIN_THE_STEP;
/// A stop's refusals always count. No fault is needed.
    REFUSED_STOP: "A stop's refusal spends an attempt,", &[], WITHIN_THE_STEP;
/// Any fault can leave any event with nothing to move it on, since each worker serves the whole pool.
RESCUE: "A fault can strand an event", &[Crash, FailedCall, Poller, Redrive], |_| Duration::from_secs(120);
/// It was stored, and SQS took its message away before it had joined its conversation.
LOST_PLACE: "The order admitted", &[Redrive], WITHIN_THE_STEP;
    /// The event waits, and so does its conversation. A permit stays taken, and the next try can be too late.
    DELAY: "A fault delays its event.", &[Connector, Crash, FailedCall, Poller], Configured::longest_delay;
    /// A bell was lost, or rang for a connector that had gone. The rest look when their polls end.
    LOST_BELL: "A fault can delay a connector", &[Connector, Crash, FailedCall], |_| Duration::from_secs(35);
    /// A slot is left for the sweeper.
    SLOT_LEFT: "A fault can leave a slot to the sweeper", IN_A_FUNCTION, WITHIN_THE_STEP;
    /// A sweep that meets several faults is given up, and the next does its work.
    FAILED_SWEEP: "A fault can leave a slot to the sweeper", &[FailedCall], WITHIN_THE_STEP;
    /// The sweeper could not be told of it either.
    UNDO_FAILED: "A slot can be held for 15 minutes", IN_A_FUNCTION, WITHIN_THE_STEP;
    /// Whoever took it died before the event was queued.
    ISSUER_DIED: "A slot can be held for 15 minutes", &[Crash], WITHIN_THE_STEP;
    /// No worker will get its message again.
    MESSAGE_TAKEN: "A slot can be held for 15 minutes", &[Redrive], WITHIN_THE_STEP;
    /// An instance has failed to read the overrides, and tries again after a second.
    STALE_OVERRIDES: "A change can arrive late.", &[FailedCall], |_| Duration::from_secs(5);
    /// An invocation read the overrides in time, and was then held up.
    SLOW_INVOCATION: "A change can arrive late.", &[FailedCall], WITHIN_THE_STEP;
    /// A limit of several shards has been lowered, and what it took before has not drained. No fault is needed.
    LARGER_LIMIT: "While a limit changes, the larger value holds.", &[], WITHIN_THE_STEP;
    /// The ingress could not tell a conversation of a stop or a deletion, or a callback could not read one.
    MISSED_WITHDRAWAL: "A fault can let a message run", IN_A_FUNCTION, WITHIN_THE_STEP;
    /// Under `drop`, a message was taken in so late that its conversation was no longer busy.
    NOT_DROPPED: "A fault can let a message run", &[Crash, FailedCall, Poller, Redrive], WITHIN_THE_STEP;
    /// An event is counted against a rate twice, or long before it runs, or though it never runs.
    MISCOUNTED: "A fault can miscount.", &[Connector, Crash, FailedCall], WITHIN_THE_STEP;
    /// In a trial, an event past the limits keeps a real slot, or is counted in the excess late or twice.
    UNCOUNTED_EXCESS: "A fault can miscount.", IN_A_FUNCTION, WITHIN_THE_STEP;
    /// A worker died with a cost that only it knew, or a write for a cost did not get through.
    LOST_COST: "A fault can lose a cost", IN_A_FUNCTION, WITHIN_THE_STEP;
    /// A heartbeat could not charge its cost, and left that to the run's next report.
    UNCHARGED_HEARTBEAT: "A fault can lose a cost", &[FailedCall], WITHIN_THE_STEP;
    /// A heartbeat could not read the budgets.
    UNSEEN_BUDGET: "A fault can let a message run", &[FailedCall], |_| Duration::from_secs(5);
    /// Whoever is owed an answer is told without a mark, and so can be told again.
    TOLD_TWICE: "Notices are best effort.", IN_A_FUNCTION, WITHIN_THE_STEP;
    HOURGLASS_LEFT: "Notices are best effort.", &[Listener, Crash, FailedCall, Redrive], WITHIN_THE_STEP;
    /// A body, or an entry in a line or a list, stays until it expires.
 ITEM_LEFT: "A fault can leave a copy of a message", &[Crash, FailedCall, Poller, Redrive], WITHIN_THE_STEP;
/// Its worker died between storing its last state and logging that.
 UNLOGGED_END: "An end can go unlogged.", &[Crash], WITHIN_THE_STEP;
}

impl Configured {
    /// A dead worker's lease runs out, or the back-off from a failed call does.
    fn longest_delay(&self) -> Duration {
        let first_lease = self.worker_timeout.max(Duration::from_secs(60) + self.lease);
        first_lease + self.longest_wait_for_aws()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Event(EventId),
    /// What touches its event touches it too.
    Ticket(Ticket),
    Invocation(usize),
    /// Only a failed read of the overrides touches one.
    Instance(usize),
    /// Every fault touches it.
    Stack,
}

#[derive(Clone, Copy)]
struct Touch {
    cause: Cause,
    invocation: usize,
    at: Timestamp,
    landed: Timestamp,
    /// For how long sweeps that might have mended it have been given up.
    unswept: Duration,
}

#[derive(Default)]
pub(super) struct Faults {
    touches: BTreeMap<Subject, Vec<Touch>>,
    used: RefCell<BTreeSet<&'static str>>,
}

impl Promises {
    /// `effect` is from the fault to when its write lands, if that is late.
    pub fn met_fault(
        &mut self,
        cause: Cause,
        by: Caller,
        touched: impl IntoIterator<Item = Subject>,
        effect: RangeInclusive<Timestamp>,
    ) {
        let (invocation, (at, landed)) = (by.invocation, effect.into_inner());
        for subject in touched.into_iter().chain([Subject::Invocation(invocation), Subject::Stack])
        {
            self.faults.touches.entry(subject).or_default().push(Touch {
                cause,
                invocation,
                at,
                landed,
                unswept: Duration::ZERO,
            });
        }
    }

    /// A sweep met faults, and was killed or given up. What waits for the sweeper waits a minute more.
    pub fn sweep_was_lost(&mut self, began: Timestamp) {
        let longest = self.configured.longest_delay();
        for touch in self.faults.touches.values_mut().flatten() {
            if touch.landed + longest + touch.unswept >= began {
                touch.unswept += Duration::from_secs(60);
            }
        }
    }

    pub fn allowances_used(&self) -> BTreeSet<&'static str> {
        self.faults.used.borrow().clone()
    }

    /// Whether a fault touched `subject`, and may have had the allowance's effect within `span`.
    pub(super) fn excuses(
        &self,
        allowance: &Allowance,
        subject: Subject,
        span: RangeInclusive<Timestamp>,
    ) -> bool {
        !self.excusing(allowance, subject, span).is_empty()
    }

    /// The same, for a fault that the invocation itself has met so far.
    pub(super) fn excuses_caller(
        &self,
        allowance: &Allowance,
        caller: Caller,
        now: Timestamp,
    ) -> bool {
        self.excuses(allowance, Subject::Invocation(caller.invocation), caller.began..=now)
    }

    /// The invocations that met such faults.
    pub(super) fn faulty_invocations(
        &self,
        allowance: &Allowance,
        subject: Subject,
        span: RangeInclusive<Timestamp>,
    ) -> BTreeSet<usize> {
        self.excusing(allowance, subject, span).into_iter().collect()
    }

    /// The invocation of each such fault.
    pub(super) fn excusing(
        &self,
        allowance: &Allowance,
        subject: Subject,
        span: RangeInclusive<Timestamp>,
    ) -> Vec<usize> {
        let event = match &subject {
            Subject::Ticket(ticket) => self.event_of(*ticket).cloned().map(Subject::Event),
            _ => None,
        };
        let lasts = (allowance.lasts)(&self.configured);
        let waits_for_a_sweep = [DELAY.name, RESCUE.name].contains(&allowance.name);
        let subjects = [subject].into_iter().chain(event);
        let touches = subjects.filter_map(|subject| self.faults.touches.get(&subject)).flatten();
        let excusing = touches.filter(|touch| {
            allowance.causes.contains(&touch.cause)
                && touch.at <= *span.end()
                && touch.landed + lasts + touch.unswept * u32::from(waits_for_a_sweep)
                    >= *span.start()
        });
        let invocations = Vec::from_iter(excusing.map(|touch| touch.invocation));
        if !invocations.is_empty() {
            self.allow(allowance);
        }
        invocations
    }

    /// Every event that any fault has touched.
    pub(super) fn touched_events(&self) -> impl Iterator<Item = &EventId> {
        self.faults.touches.keys().filter_map(|subject| match subject {
            Subject::Event(event) => Some(event),
            _ => None,
        })
    }

    /// Notes that an allowance was called on, so that one which never is can be taken away.
    pub(super) fn allow(&self, allowance: &Allowance) -> bool {
        self.faults.used.borrow_mut().insert(allowance.name);
        true
    }

    pub fn event_of(&self, ticket: Ticket) -> Option<&EventId> {
        let queued = self.queued.get(&ticket).map(|queued| &queued.envelope.event.id);
        queued
            .or(self.parked.get(&ticket).map(|it| &it.event.id))
            .or_else(|| self.tickets.get(&ticket)?.issued_for.as_ref())
    }
}
