//! What an operator can ask of a running stack, or do to it. Each operation is a method of
//! [`Deployment`] that gives a typed value and prints nothing, so the CLI only presents them.

mod change;
mod client;
pub mod dead_letters;
mod deployment;
mod doctor;
mod explain;
mod limits;
mod plans;
mod rates;
mod status;
mod tenant_list;

use std::time::Duration;

pub use change::{Caveat, Changed};
pub use client::{Client, Webhook};
pub use deployment::{Deployment, Hosting};
pub use doctor::Check;
pub use explain::{EventHistory, EventQuery, EventState};
pub use limits::LimitsInForce;
pub use plans::{Assigned, PlanInForce};
pub use rates::RateUse;
pub use status::{Activity, Status};
pub use tenant_list::{MAX_LIST_BYTES, read_tenant_list};

use crate::model::millis;
use crate::ports::CallError;

#[derive(Debug, thiserror::Error)]
pub enum OperationError {
    /// What was asked cannot be done, and nothing was changed.
    #[error("{0}")]
    Invalid(String),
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
    Vec::from_iter(exact.split(' ').take(2)).join(" ")
}

/// A console will run operations on a threaded server. This only has to compile.
#[cfg(test)]
#[expect(dead_code)]
fn every_operation_can_move_between_threads(
    it: &mut Deployment,
    query: &EventQuery,
    observer: &dyn dead_letters::Observer,
) {
    fn is_send(_: impl Send) {}
    is_send((it.status(), it.limits(), it.open(), it.explain(query, drop)));
    is_send((it.plans(), it.assign(Default::default(), &[], || {})));
    is_send(it.visit_dead_letters(&Default::default(), dead_letters::Action::List, observer));
    is_send(it.doctor(&Default::default(), None));
}
