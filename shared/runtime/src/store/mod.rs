//! Every item that Tidegate keeps in DynamoDB, with the condition expressions that guard it, and
//! the messages that are not work: dead letters and probes.

mod bursts;
mod conversations;
mod counters;
pub mod dead_letters;
mod ledger;
mod notices;
mod overrides;
mod probe;
mod rates;
mod record;
mod reports;
pub mod rules;
mod schedule;

pub use bursts::{Bursts, MAX_BURST_BYTES};
pub use conversations::{Busy, Conversation, Conversations};
pub use counters::{Counters, NoSlot, SHARD_SLOTS, Scope, Shard, Tombstone};
pub use ledger::{Claim, Ledger, RECORD_LIFE, Revocation};
pub use notices::{NoticeMark, take_quota};
pub use overrides::{Change, Overrides};
pub use probe::{PROBE_MEMBER, Probe, TargetFindings};
pub use rates::{Rates, Spending, Usage};
pub use record::{Lease, Record, Setback};
pub use reports::{ReportingRun, Reports, RunState};
pub use schedule::{Fleet, Permit, Place, Schedule, Standing, Waiter};
