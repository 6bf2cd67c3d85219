//! Every item that Tidegate keeps in DynamoDB, with the condition expressions that guard it, and
//! the messages that are not events: steps, bells and probes.

mod bells;
mod bodies;
mod checkpoints;
mod connectors;
mod conversation_lists;
mod conversations;
mod counters;
pub mod dead_letters;
mod errands;
mod events;
pub mod inherited;
mod ledger;
mod notices;
mod overrides;
mod parked_numbers;
mod probe;
pub mod rates;
mod record;
pub mod rules;
mod schedule;
mod shelves;
mod steps;
pub mod totals;
mod usage;

pub use bells::{Bell, Need};
pub use bodies::{Bodies, BodySize};
pub use checkpoints::Checkpoints;
pub use connectors::{Connectors, SeenConnector};
pub use conversation_lists::{ConversationList, ListEntry};
pub use conversations::{ConversationRecord, Conversations};
pub use counters::{Counters, NoSlot, SHARD_SLOTS, Scope, Shard, Tombstone};
pub use errands::{Answered, Errand, Errands};
pub use events::{Events, STATE_LIFE, StoredEvent};
pub use ledger::{Claim, Ledger, RECORD_LIFE, Revocation};
pub use notices::{NoticeMark, take_quota};
pub use overrides::{Change, Overrides, Writes};
pub use parked_numbers::number_a_parked_event;
pub use probe::{PROBE_MEMBER, Probe, TargetFindings};
pub use rates::{RateOwner, Rates, Spending, Window};
pub use record::Record;
pub use schedule::{PoolState, Schedule, Standing, StoredBrake, Waiter};
pub use shelves::{Content, Entries, Entry, OpenShelf, SHELF_LIFE, Shelf};
pub use steps::{ErasurePart, Step, StepMessage};
pub use totals::{Total, Totals};
pub use usage::{RunUsage, USAGE_DAYS, Usage, UsagePage};
