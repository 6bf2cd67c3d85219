//! The checker. It judges the promises by what can be seen from outside: the answers that the
//! platforms and the app get, the app's runs, the log, the counters, and the envelopes that the gate
//! queues. Only `stranded.rs` reads an event's stored state, so how that is stored can change under the
//! rest. The times and rules that it holds the product to are those in the docs.
//!
//! A fault excuses nothing unless `allowances.rs` says so.

/// Notes a broken promise, unless the second argument holds. The text begins with the promise's name.
macro_rules! promise {
    ($promises:expr, $holds:expr, $($violation:tt)*) => {
        if !$holds {
            $promises.broken.borrow_mut().push(format!($($violation)*));
        }
    };
}

pub mod allowances;
mod answers;
mod attempts;
mod budgets;
mod bursts;
mod callbacks;
mod cancels;
mod checkpoints;
mod connectors;
mod controls;
mod dead_letters;
mod ends;

mod leftovers;
mod log;
mod messages;
mod notices;
mod progress;
mod runs;
mod slots;
mod spend;
mod stranded;
mod withdrawals;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

pub use allowances::{Cause, Subject};
pub use answers::Answer;
pub use callbacks::{Heard, Reporting};
pub use checkpoints::Save;
pub use controls::Control;
pub use leftovers::Leftover;
pub use runs::{HANDED_BACK, Miss, Run, Stored};
pub use spend::Costs;
pub use stranded::StoredWork;
use tidegate::{Adapter, Tenant};
use tidegate_runtime::model::{
    Envelope, EventId, Plan, Shape, Strategy, Summary, Ticket, Timestamp,
};
use tidegate_runtime::ports::Queue;

/// As the docs state it. Taken from the library, it would change with a mutant.
const CLOCK_SKEW: Duration = Duration::from_secs(2);

/// The settings that stay the same throughout a schedule. Those that can change are [`Control`]s.
pub struct Configured {
    pub detach_timeout: Duration,
    pub handler_timeout: Duration,
    pub worker_timeout: Duration,
    /// `HEARTBEAT_TIMEOUT`, or zero if no run ever reports back.
    pub lease: Duration,
    pub retry_backoff: Duration,
    /// The `Retry-After` that the app gives with a 503.
    pub asked_wait: Duration,
    pub park_timeout: Duration,
    pub wait_notice_after: Duration,
    pub max_attempts: usize,
    pub strategy: Strategy,
    pub merges_twins: bool,
    /// The plan `default`.
    pub plan: Plan,
    /// Those that are one customer's.
    pub customers_tenants: Vec<Tenant>,
    /// How many events each customer may run in how long, or each person if the plan says so.
    pub rate: Option<(usize, Duration)>,
    pub max_bot_turns: usize,
    /// Whether the app is a Rust handler, which runs in the worker.
    pub is_local: bool,
    /// The platforms whose target is `connect`.
    pub connected: Vec<tidegate::Adapter>,
}

/// One invocation of a function, or one command of the CLI.
#[derive(Clone, Copy)]
pub struct Caller {
    pub invocation: usize,
    /// The warm instance that serves it, and that remembers what earlier invocations read.
    pub instance: usize,
    pub began: Timestamp,
}

pub struct Promises {
    configured: Configured,
    controls: controls::Controls,
    faults: allowances::Faults,
    broken: RefCell<Vec<String>>,
    /// Each counter item's holders, and when each took its slot.
    counters: BTreeMap<String, BTreeMap<Ticket, Timestamp>>,
    tickets: BTreeMap<Ticket, Life>,
    queued: BTreeMap<Ticket, Queued>,
    /// The events that have been parked, by the tickets that name them there.
    parked: BTreeMap<Ticket, Envelope>,
    /// The queued tickets that have not ended, by their places.
    unfinished: BTreeMap<usize, Ticket>,
    /// The tickets that each live invocation has issued, or has said are over.
    in_hand: BTreeMap<usize, Vec<Ticket>>,
    events: BTreeMap<EventId, History>,
    runs: Vec<Run>,
    /// Places in `runs`: those that may still hold a permit, and those of each conversation or lone event.
    recent_runs: Vec<usize>,
    related_runs: BTreeMap<String, Vec<usize>>,
    /// The messages that a successful run has seen.
    answered: BTreeSet<EventId>,
    withdrawals: withdrawals::Withdrawals,
    checkpoints: checkpoints::Checkpoints,
    connectors: connectors::Connectors,
    cancels: Vec<cancels::Cancel>,
    /// When the deleting began.
    erasures: BTreeMap<Tenant, Timestamp>,
    are_budgets_lifted: bool,
    /// Those with a run that has had a 410 for that.
    told_of_a_budget: BTreeSet<Ticket>,
    /// The last moment at which the gate may learn of a failure at each platform's target.
    troubled_until: BTreeMap<Adapter, Timestamp>,

    told: notices::Told,
}

/// An admitted event, as it arrived on a work queue.
struct Queued {
    envelope: Envelope,
    queue: Queue,
    /// Its place in the order of arrival.
    place: usize,
}

/// What has become of one ticket.
struct Life {
    issuer: Caller,
    issued_at: Timestamp,
    /// The event that its issuer was serving. The sweeper serves many, and so names none.
    issued_for: Option<EventId>,
    is_for_a_notice: bool,
    may_be_queued: bool,
    was_admitted: bool,
    /// A trial admitted it past the limits.
    is_excess: bool,
    was_told_busy: bool,
    undo_failed: bool,
    /// SQS took its message away, perhaps while it ran.
    was_redriven: bool,
    /// SQS lost a message that was to start its run or to look at it.
    has_lost_a_step: bool,
    /// When it was refused, or its end was logged.
    ended: Option<Timestamp>,
    /// When it was dead-lettered for its failures.
    failed_for_good: Option<Timestamp>,
    /// One of its slots was held for as long as one with no event may be, and no end had been logged.
    was_held_to_expiry: bool,
    /// Each with its worker and its time.
    misses: Vec<(Miss, Caller, Timestamp)>,
    /// When a worker first stored its state.
    taken_in_at: Option<Timestamp>,
    /// Its state has an outcome that ends the event, as being parked or dead-lettered does not.
    has_a_stored_end: bool,
    /// The invocations that have stored it as running.
    starters: BTreeSet<usize>,
    /// Who asked for each permit that was taken for it, and when.
    grants: Vec<(Caller, Timestamp)>,
    /// What its messages have waited for Lambda's poller, in all.
    time_on_queues: Duration,
    /// When the first request for it was made, and when the last was over.
    first_tried: Option<Timestamp>,
    last_tried: Option<Timestamp>,
    /// Since when nothing that can be seen has kept it from starting.
    ready_since: Option<Timestamp>,
}

/// What has become of one event, over all its deliveries.
#[derive(Default)]
struct History {
    /// As it was last delivered.
    event: Option<Summary>,
    was_accepted: bool,
    was_accepted_as_mention: bool,
    first_parked: Option<Timestamp>,
    has_succeeded: bool,
    /// The gate has said so, in the log or to the app.
    success_is_confirmed: bool,
    has_no_listener: bool,
    was_blocked: bool,
    was_skipped_while_parked: bool,
    was_dead_lettered: bool,
    ends: Vec<ends::End>,
}

impl Promises {
    pub fn new(configured: Configured) -> Self {
        Self {
            configured,
            controls: Default::default(),
            faults: Default::default(),
            broken: Default::default(),
            counters: Default::default(),
            tickets: Default::default(),
            queued: Default::default(),
            parked: Default::default(),
            unfinished: Default::default(),
            in_hand: Default::default(),
            events: Default::default(),
            runs: Default::default(),
            recent_runs: Default::default(),
            related_runs: Default::default(),
            answered: Default::default(),
            withdrawals: Default::default(),
            checkpoints: Default::default(),
            connectors: Default::default(),
            cancels: Vec::new(),
            erasures: BTreeMap::new(),
            are_budgets_lifted: false,
            told_of_a_budget: BTreeSet::new(),
            troubled_until: Default::default(),

            told: Default::default(),
        }
    }

    /// The promises that have been broken since this was last asked.
    pub fn take_violations(&mut self) -> Vec<String> {
        self.broken.take()
    }

    pub fn envelope(&self, ticket: Ticket) -> &Envelope {
        &self.queued[&ticket].envelope
    }

    fn expiry(&self, envelope: &Envelope) -> Timestamp {
        envelope.admitted_at + self.configured.detach_timeout
    }

    fn latest_start(&self, envelope: &Envelope) -> Timestamp {
        let Configured { handler_timeout, detach_timeout, .. } = self.configured;
        let life = match envelope.event.shape {
            Shape::Command => detach_timeout.min(Duration::from_secs(30 * 60)),
            _ => detach_timeout,
        };
        envelope.admitted_at + life - handler_timeout.min(life / 2)
    }

    /// Every delivery that has been queued, and was not answered busy.
    fn admissions(&self) -> impl Iterator<Item = &Envelope> + Clone {
        let envelopes = self.queued.values().map(|queued| &queued.envelope);
        envelopes.filter(|envelope| !self.tickets[&envelope.ticket].was_told_busy)
    }

    fn admissions_of<'a>(&'a self, tenant: &'a Tenant) -> impl Iterator<Item = &'a Envelope> {
        self.admissions().filter(move |envelope| envelope.event.tenant == *tenant)
    }

    fn in_conversation<'a>(&'a self, with: &'a Envelope) -> impl Iterator<Item = &'a Envelope> {
        self.admissions().filter(|other| other.event.conversation == with.event.conversation)
    }

    fn history(&mut self, event: &EventId) -> &mut History {
        self.events.entry(event.to_owned()).or_default()
    }

    fn life(&mut self, ticket: Ticket) -> &mut Life {
        self.tickets.get_mut(&ticket).expect("a ticket is first seen as it asks for a slot")
    }
}

pub fn short(ticket: Ticket) -> String {
    format!("#{}", &ticket.to_string()[16..20])
}

pub fn is_notice(event: &str) -> bool {
    event.contains("/tidegate_notice/") || event.contains("/TidegateNotice/")
}

fn is_mention(event: &Summary) -> bool {
    event.kind == "app_mention" || event.stands_for_mention
}

/// Slack's `ts` for a message, which its twin shares.
fn timestamp_in(event: &EventId) -> &str {
    event.as_str().rsplit('/').next().unwrap()
}
