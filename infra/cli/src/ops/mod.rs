//! What an operator can ask of a running stack, or do to it. Each operation is a method of
//! [`Deployment`] that gives a typed value and prints nothing, so the CLI and its console
//! only present them. Any release may change them.

mod brakes;
mod budgets;
mod cancel;
mod change;
mod client;
mod connectors;
pub mod dead_letters;
mod decimal;
mod deployment;
mod doctor;
mod erase;
mod events;
mod explain;
mod limits;
mod logs;
mod people;
mod plan_changes;
pub mod plan_file;
mod plans;
mod query;
mod rates;
mod recent;
pub mod redelivery;
mod release;
mod shelves;
mod size;
mod spend;
mod status;
mod strangers;
mod tenants;
mod transaction;
mod uncounted;
mod usage;
mod work;

use std::time::Duration;

pub use brakes::{BrakeState, BrakeUse};
pub use budgets::{BudgetState, BudgetUse};
pub use cancel::{CancelledWork, Target};
pub use change::{Caveat, Changed, UNANNOUNCED};
pub use client::Client;
pub use connectors::{Connections, ConnectorState, ConnectorUse};
pub use decimal::Decimal;
pub use deployment::{Deployment, Hosting};
pub use doctor::Check;
pub use erase::Erasure;
pub use events::{EventFeed, EventFilter, EventList, EventRow};
pub use explain::{EventHistory, EventProgress, Explanation, Step, TurnedAway};
pub use limits::LimitsInForce;
pub use logs::{LogEntry, LogGroup, LogPage};
pub use people::PersonUse;
pub use plan_changes::{Placing, PlanChange, PlanChanges, TenantChange};
pub use plans::{Assigned, Membership, PlanInForce};
pub use query::EventQuery;
pub use rates::RateUse;
pub use recent::{Recent, RecentReader, SweepSample, Tally, Traffic};
pub use shelves::Shelved;
pub use size::{Peaks, Proposal, Sizing};
pub use spend::{FleetSpend, TenantSpend};
pub use status::{Activity, Status};
pub use tenants::{Assignments, TenantRow, tenant_with_whole_id};
use tidegate_runtime::model::millis;
pub use tidegate_runtime::platform::Webhook;
use tidegate_runtime::ports::CallError;
pub use uncounted::Uncounted;
pub use usage::{Grouping, UsageRow, Used};
pub use work::{Work, WorkRow};

#[derive(Debug, thiserror::Error)]
pub enum OperationError {
    /// What was asked cannot be done, and nothing was changed.
    #[error("{0}")]
    Invalid(String),
    #[error("someone else has changed this meanwhile, so nothing was saved")]
    Overtaken,
    #[error("{what}")]
    Call { what: String, source: CallError },
}

/// For `map_err`: says what a failed call was for.
fn failed(what: impl Into<String>) -> impl FnOnce(CallError) -> OperationError {
    |source| OperationError::Call { what: what.into(), source }
}

/// To the millisecond if it is under a minute, and otherwise in its two largest units.
pub fn brief_duration(duration: Duration) -> String {
    let rounded = match duration.as_secs() {
        ..60 => Duration::from_millis(millis(duration)),
        seconds => Duration::from_secs(seconds),
    };
    let exact = humantime::format_duration(rounded).to_string();
    Vec::from_iter(exact.split(' ').take(2)).join(" ").replace("days", "d").replace("day", "d")
}
