//! Every line that Tidegate logs. None holds a secret, a `response_url` or a user's text.
//!
//! Each delivery has one line with an `outcome`. One that was `parked` or `unconfirmed` has another
//! when it later reaches an end.

mod json;
mod metrics;

use std::fmt::Display;

use http::StatusCode;
pub use json::{install, json_lines};
use tracing::{error, info, warn};

use crate::backend::CallError;
use crate::clock::{Timestamp, millis};
use crate::counters::Shard;
use crate::envelope::{Death, Envelope, Unreadable};
use crate::gate::Refusal;
use crate::handler::Event;
use crate::ingress::{BadRequest, Verdict};
use crate::ledger::{self, Outcome};
use crate::platform::Summary;
use crate::sweeper::Sweep;
use crate::tenant::Adapter;
use crate::ticket::Ticket;

/// Logs with the fields that say which event a line is about.
macro_rules! about {
    ($event:expr, $level:ident!($($fields:tt)*)) => {{
        let event: &Summary = $event;
        $level!(
            adapter = event.tenant.adapter().name(),
            tenant = %event.tenant,
            event = event.id,
            kind = event.kind,
            $($fields)*
        )
    }};
}

pub(crate) fn bad_request(adapter: Adapter, bad: &BadRequest) {
    let outcome = match bad.status.as_u16() {
        401 => "bad-signature",
        404 => "platform-off",
        413 => "too-large",
        _ => "malformed",
    };
    warn!(adapter = adapter.name(), outcome, reason = bad.why, "bad_request");
}

pub(crate) fn answered(event: &Summary, verdict: &Verdict, status: StatusCode) {
    let (source_id, shape, status) =
        (event.source_id.as_deref(), <&str>::from(event.shape), status.as_u16());
    macro_rules! answer {
        ($level:ident!($($fields:tt)*)) => { about!(event, $level!(source_id, shape, status, $($fields)*)) };
    }
    match verdict {
        Verdict::Admitted(ticket) => answer!(info!(%ticket, "admitted")),
        Verdict::Parked(reason) => answer!(warn!(%reason, outcome = "parked", "parked")),
        Verdict::Ignored(reason) => answer!(info!(reason, outcome = "ignored", "ignored")),
        Verdict::Answered(_) => answer!(info!(outcome = "passed-through", "passed_through")),
        Verdict::Unanswered(failure) => {
            let error = failure.to_string();
            answer!(warn!(error = ledger::shortened(&error), outcome = "unanswered", "unanswered"));
        }
        Verdict::Refused(Refusal::Blocked) => answer!(warn!(outcome = "blocked", "blocked")),
        Verdict::Refused(Refusal::Unconfirmed) => {
            answer!(warn!(outcome = "unconfirmed", "admission_unconfirmed"))
        }
        Verdict::Refused(reason) => {
            answer!(warn!(%reason, outcome = "admission-rejected", "admission_rejected"))
        }
    }
}

pub(crate) fn unparked(parked: &Envelope, ticket: Ticket, now: Timestamp) {
    about!(
        &parked.event,
        info!(%ticket, parked_ms = millis(now.since(parked.admitted_at)), "unparked")
    );
}

pub(crate) fn left_parking(parked: &Envelope, outcome: &str) {
    about!(&parked.event, info!(outcome, "ended"));
}

pub(crate) fn event_seen(event: &Event) {
    let detail = event.summary.detail.as_deref();
    let conversation = event.summary.conversation.as_deref();
    about!(&event.summary, info!(detail, conversation, bytes = event.body.len(), "event_seen"));
}

pub(crate) fn ran(
    envelope: &Envelope,
    attempt: u32,
    started: Timestamp,
    ended: Timestamp,
    error: Option<&str>,
) {
    let (event, ticket) = (&envelope.event, envelope.ticket);
    let wait_ms = (attempt == 1).then(|| millis(started.since(envelope.admitted_at)));
    let run_ms = millis(ended.since(started));
    match error.map(ledger::shortened) {
        None => about!(event, info!(%ticket, attempt, wait_ms, run_ms, "run_ended")),
        Some(error) => about!(event, warn!(%ticket, attempt, wait_ms, run_ms, error, "run_failed")),
    }
}

pub(crate) fn answer_lost(event: &Summary, error: &dyn Display) {
    about!(event, warn!(%error, "answer_lost"));
}

pub(crate) fn notice_failed(event: &Summary, error: &dyn Display) {
    about!(event, warn!(%error, "notice_failed"));
}

pub(crate) fn buried(envelope: &Envelope, death: &Death) {
    let (reason, error) = (<&str>::from(death.reason), death.error.as_deref());
    let ticket = envelope.ticket;
    about!(
        &envelope.event,
        error!(%ticket, reason, error, attempts = death.attempts, "dead_letter")
    );
}

pub(crate) fn ended(envelope: &Envelope, outcome: Outcome) {
    let (event, ticket, name) = (&envelope.event, envelope.ticket, <&str>::from(outcome));
    if outcome == Outcome::Unhandled {
        let hint = "the target answered 404: it has no listener for this, or its path is wrong";
        about!(event, warn!(%ticket, outcome = name, hint, "ended"));
    } else {
        about!(event, info!(%ticket, outcome = name, "ended"));
    }
}

pub(crate) fn ended_earlier(envelope: &Envelope, outcome: Outcome, unlogged: bool) {
    if unlogged {
        return ended(envelope, outcome);
    }
    let (ticket, recorded) = (envelope.ticket, <&str>::from(outcome));
    about!(&envelope.event, info!(%ticket, recorded, "redelivered"));
}

/// Its outcome was the ingress's rejection.
pub(crate) fn revoked(envelope: &Envelope) {
    about!(&envelope.event, info!(ticket = %envelope.ticket, "revoked"));
}

pub(crate) fn unreadable(message_id: &str, error: &Unreadable) {
    error!(message_id, %error, outcome = "dead-lettered", "unreadable_message");
}

pub(crate) fn call_failed(step: &str, envelope: &Envelope, error: &CallError) {
    about!(&envelope.event, warn!(ticket = %envelope.ticket, step, %error, "call_failed"));
}

pub fn upkeep_failed(step: &str, error: &CallError) {
    warn!(step, %error, "call_failed");
}

pub(crate) fn swept(shard: &Shard, ticket: Ticket) {
    warn!(counter = shard.key, %ticket, "ticket_swept");
}

pub fn sweep_ended(sweep: &Sweep) {
    let Sweep { swept, unparked, in_flight, limit, oldest_seconds } = sweep;
    info!(swept, unparked, in_flight, limit, oldest_seconds, "sweep");
}

pub(crate) fn fatal(error: &dyn Display) {
    error!(%error, "fatal");
}
