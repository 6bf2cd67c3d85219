//! Plain values that every other layer shares. Nothing here does any I/O.

#[warn(missing_docs)]
mod adapter;
mod body;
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
mod report;
mod strategy;
mod summary;
mod tag;
#[warn(missing_docs)]
mod tenant;
#[cfg(test)]
mod tests;
mod ticket;
mod time;
mod window;

pub use adapter::Adapter;
pub use body::{MAX_BODY_BYTES, PackedBody};
pub use envelope::{Applicant, Death, DeathReason, Envelope, Unreadable};
pub use finding::{Finding, SettingWarning};
pub use ids::{ConversationId, EventId};
pub use limits::{Admission, Limits};
pub use notice::{Audience, Delay, NoticeMode, Occasion};
pub use outcome::{
    BadRequestKind, Decision, Outcome, Refusal, ScheduleSweep, Sweep, truncate_error,
};
pub use payload::{Invalid, MAX_VALUES, Payload};
pub use plan::{Plan, PlanName, Rule, Terms};
pub use rate::Rate;
pub use release::{RELEASE, RELEASE_HEADER};
pub use report::{Report, ReportKind};
pub use strategy::Strategy;
pub use summary::{Role, Shape, Summary};
pub use tag::Tag;
pub use tenant::{ParseTenantError, Tenant};
pub use ticket::Ticket;
pub use time::{CLOCK_SKEW, PlatformTime, Timestamp, millis};
pub use window::{Hold, Trouble, Window};
