//! Plain values that every other layer shares. Nothing here does any I/O.

#[warn(missing_docs)]
mod adapter;
mod body;
mod budget;
mod checkpoint;
pub mod connect;
mod customer;
mod envelope;
mod finding;
mod ids;
mod limits;
pub mod members;
pub mod name;
mod notice;
mod outcome;
mod payload;
mod plan;
mod rate;
mod release;
mod summary;
#[warn(missing_docs)]
mod tenant;
#[cfg(test)]
mod tests;

pub use adapter::Adapter;
pub(crate) use adapter::with_every_platform;
pub use body::{MAX_BODY_BYTES, PackedBody, compress, decompress};
pub use budget::{Budget, Day, Period};
pub use checkpoint::{BadCheckpoint, Checkpoint};
pub use customer::{Account, Customer};
pub use envelope::{Applicant, Death, Envelope, Unreadable};
pub use finding::{Finding, SettingWarning};
pub use ids::{ConversationId, EventId};
pub use limits::{Admission, Limits};
pub use notice::{Audience, Delay, NoticeMode, Occasion};
pub use outcome::{BadRequestKind, Decision, Refusal, ScheduleSweep, Sweep};
pub use payload::{Invalid, MAX_VALUES, Payload, id_in};
pub use plan::{Plan, PlanName, Rule, Terms};
pub use rate::Rate;
pub use release::{RELEASE, RELEASE_HEADER};
pub use summary::{Role, Shape, Summary};
pub use tenant::{ParseTenantError, Tenant, how_to_write_a_tenant};
pub use tidegate_core::{
    CLOCK_SKEW, DeathReason, Money, Outcome, PersonTag, PlatformTime, Strategy, Tag, Ticket,
    Timestamp, millis, truncate_error,
};
