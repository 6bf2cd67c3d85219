//! For this workspace's CLI and tests, which pin the exact version. It is not public API: any
//! release may change it.

/// What an operator can ask or do, for the CLI to present.
pub mod ops {
    pub use crate::config::Dispatch;
    pub use crate::model::{Admission, Finding, Limits, Plan, PlanName, Rate, Refusal, Rule};
    pub use crate::ops::dead_letters::{
        Action, Letter, LetterSummary, Observer, Obstacle, PassReport, Progress, Selection,
    };
    pub use crate::ops::{
        Activity, Assigned, Assignments, Caveat, Changed, Check, Client, Deployment, EventFeed,
        EventFilter, EventHistory, EventList, EventQuery, EventRow, Explanation, Hosting,
        LimitsInForce, LogEntry, LogGroup, LogPage, MAX_LIST_BYTES, OperationError, Peaks,
        PlanInForce, Proposal, RateUse, Recent, RecentReader, Sizing, Status, Step, SweepSample,
        Tally, TenantRow, Traffic, Webhook, brief_duration, read_tenant_list,
    };
    pub use crate::ports::parse::parse_duration;
    pub use crate::ports::spelling::nearest;
    pub use crate::store::Change;
}

/// The parts from which the local stack is put together.
pub mod local {
    pub use crate::aws::{Aws, StoredSecrets};
    pub use crate::config::{Purpose, Settings, secret_variables};
    pub use crate::dispatch::Dispatcher;
    pub use crate::ingress::Ingress;
    pub use crate::model::Sweep;
    pub use crate::platform::{VariableNames, profiles};
    pub use crate::ports::{Transports, Variables};
    pub use crate::scheduler::Scheduler;
    pub use crate::sweeper::Sweeper;
    pub use crate::telemetry::{install_with, json_lines, step_failed};
    pub use crate::worker::{Disposition, Worker};
}

/// The ports that the simulation implements, and the values that it watches pass through them.
pub mod ports {
    pub use crate::model::{
        ConversationId, Death, DeathReason, Envelope, EventId, PlatformTime, Role, Shape, Strategy,
        Summary, Ticket, Timestamp,
    };
    pub use crate::ops::dead_letters::DeadLetters;
    pub use crate::platform::{Delivery, Secrets, verify};
    pub use crate::ports::{
        Backend, Batch, CallError, Clock, Consistency, Item, Outgoing, Page, PendingBody, Queue,
        Queues, Random, Received, SortedTable, Start, SystemClock, SystemRandom, Table, Transport,
        TransportError, Write, Written, causes,
    };
    pub use crate::store::{
        Counters, Ledger, Revocation, SHARD_SLOTS, Schedule, Scope, Shard, rules,
    };
}
