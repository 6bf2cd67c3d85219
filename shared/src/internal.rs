//! For this workspace's CLI and tests, which pin the exact version. It is not public API: any
//! release may change it.

pub use crate::aws::{Aws, SECRET_VARIABLES, add_stored_secrets, behavior_version, http_client};
pub use crate::backend::{ATTEMPT_TIMEOUT, Backend, CallError};
pub use crate::budget::Budget;
pub use crate::clock::{Clock, SystemClock, Timestamp, millis};
pub use crate::config::{
    Admission, Dispatch, Doubt, LARGEST_LIMIT, MOST_ATTEMPTS, Purpose, Resources, Settings, Target,
    Variables, api_url_variable, doubts, load, load_leniently, misspelt_variables, nearest,
    parse_duration, secret_variable, token_variable, variables_read,
};
pub use crate::control::{Change, Overrides};
pub use crate::counters::{Counters, SHARD_SLOTS, Scope, Shard};
pub use crate::dead_letters::recovery::{DeadLetters, Letter, NotReplayed};
pub use crate::envelope::{
    Applicant, Death, DeathReason, Envelope, LARGEST_BODY, PackedBody, Unreadable,
};
pub use crate::finding::Finding;
pub use crate::gate::{Gate, Refusal, STOP_SLOTS};
pub use crate::handler::Dispatcher;
pub use crate::ingress::{Ingress, TIME_TO_ANSWER};
pub use crate::lambda::answer_gateway;
pub use crate::ledger::{Outcome, RECORD_LIFE, Record};
pub use crate::platform::{Delivery, Role, Secrets, Shape, Summary, sign, verify};
pub use crate::probe::{PROBE_MEMBER, PROBES_HEADER, Probe, TargetFindings};
pub use crate::queue::{BATCH, MAX_RECEIVES, Outgoing, Queue, Queues, RECEIVE_WAIT, Received};
pub use crate::random::{Random, SystemRandom};
pub use crate::strategy::Strategy;
pub use crate::sweeper::{Sweep, Sweeper};
pub use crate::table::{Batch, Item, KEY, Page, Table, Write, Written};
pub use crate::telemetry::{doubtful_setting, install, json_lines, sweep_ended, upkeep_failed};
pub use crate::ticket::Ticket;
pub use crate::transport::{PendingBody, Transport, TransportError, Transports};
pub use crate::worker::Worker;
