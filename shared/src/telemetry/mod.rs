//! Every line that Tidegate logs. None holds a secret, a `response_url` or a user's text.
//!
//! Each delivery has one line with an `outcome`. One that was `parked` or `unconfirmed` has another
//! when it later reaches an end.

mod json;
mod metrics;

use std::fmt::Display;
use std::time::Duration;

use http::StatusCode;
pub use json::{install, json_lines};
use metrics::{Metric, measured};
use tracing::{error, info, warn};

use crate::backend::CallError;
use crate::clock::{Timestamp, millis};
use crate::config::Doubt;
use crate::counters::Shard;
use crate::envelope::{Death, Envelope, Unreadable};
use crate::gate::Refusal;
use crate::handler::Event;
use crate::ingress::{BadRequest, Verdict};
use crate::ledger::{self, Outcome};
use crate::platform::{Shape, Summary};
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
        508 => "own-target",
        _ => "malformed",
    };
    let unverified = matches!(outcome, "bad-signature" | "platform-off");
    let metrics = unverified.then(|| Metric::count("BadSignatures", 1));
    measured(metrics.into_iter().chain([Metric::outcome(outcome)]), || {
        warn!(adapter = adapter.name(), outcome, reason = bad.why, "bad_request");
    });
}

pub(crate) fn answered(event: &Summary, verdict: &Verdict, status: StatusCode) {
    let (source_id, shape, status, outcome) =
        (event.source_id.as_deref(), <&str>::from(event.shape), status.as_u16(), verdict.outcome());
    let rejection =
        verdict.rejection().map(|it| Metric::count("Rejections", 1).by("reason", it.into()));
    // Only events count towards a platform's switching the app off. The average is the share.
    let failed = (event.shape == Shape::Event).then(|| {
        Metric::count("FailedAnswers", u64::from(status != 200))
            .by("adapter", event.tenant.adapter().name())
    });
    macro_rules! answer {
        ($level:ident!($($fields:tt)*)) => {
            about!(event, $level!(source_id, shape, status, outcome, $($fields)*))
        };
    }
    measured([rejection, outcome.map(Metric::outcome), failed].into_iter().flatten(), || {
        match verdict {
            Verdict::Admitted(ticket) => answer!(info!(%ticket, "admitted")),
            Verdict::Parked(reason) => answer!(warn!(%reason, "parked")),
            Verdict::Ignored(reason) => answer!(info!(reason, "ignored")),
            Verdict::Answered(_) => answer!(info!("passed_through")),
            Verdict::Unanswered(failure) => {
                let error = failure.to_string();
                answer!(warn!(error = ledger::shortened(&error), "unanswered"));
            }
            Verdict::Refused(Refusal::Blocked) => answer!(warn!("blocked")),
            Verdict::Refused(Refusal::Unconfirmed) => answer!(warn!("admission_unconfirmed")),
            Verdict::Refused(reason) => answer!(warn!(%reason, "admission_rejected")),
        }
    });
}

pub(crate) fn unparked(parked: &Envelope, ticket: Ticket, now: Timestamp) {
    about!(
        &parked.event,
        info!(%ticket, parked_ms = millis(now.since(parked.admitted_at)), "unparked")
    );
}

pub(crate) fn left_parking(parked: &Envelope, outcome: &'static str) {
    measured([Metric::outcome(outcome)], || about!(&parked.event, info!(outcome, "ended")));
}

/// SQS's own age metric can leave out a message that is received again and again.
pub(crate) fn oldest_parked(age: Duration) {
    let oldest_seconds = age.as_secs();
    measured([Metric::seconds("OldestParked", oldest_seconds)], || {
        info!(oldest_seconds, "still_parked")
    });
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
    let (wait, run) =
        ((attempt == 1).then(|| started.since(envelope.admitted_at)), ended.since(started));
    let (wait_ms, run_ms) = (wait.map(millis), millis(run));
    let waited = wait.map(|wait| Metric::milliseconds("WaitTime", wait));
    measured(waited.into_iter().chain([Metric::milliseconds("RunTime", run)]), || {
        match error.map(ledger::shortened) {
            None => about!(event, info!(%ticket, attempt, wait_ms, run_ms, "run_ended")),
            Some(error) => {
                about!(event, warn!(%ticket, attempt, wait_ms, run_ms, error, "run_failed"))
            }
        }
    });
}

pub(crate) fn put_off(envelope: &Envelope, error: &str) {
    let (ticket, error) = (envelope.ticket, ledger::shortened(error));
    about!(&envelope.event, warn!(%ticket, error, "put_off"));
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
    measured([Metric::outcome(name)], || {
        if outcome == Outcome::Unhandled {
            let hint = "the target answered 404: no listener acknowledged this";
            about!(event, warn!(%ticket, outcome = name, hint, "ended"));
        } else {
            about!(event, info!(%ticket, outcome = name, "ended"));
        }
    });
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
    let outcome = Outcome::DeadLettered.into();
    measured(
        [Metric::outcome(outcome)],
        || error!(message_id, %error, outcome, "unreadable_message"),
    );
}

pub(crate) fn call_failed(step: &str, envelope: &Envelope, error: &CallError) {
    about!(&envelope.event, warn!(ticket = %envelope.ticket, step, %error, "call_failed"));
}

/// The ticket may keep its slots until it expires.
pub(crate) fn undo_failed(envelope: &Envelope, error: &CallError) {
    about!(&envelope.event, error!(ticket = %envelope.ticket, %error, "undo_failed"));
}

pub fn upkeep_failed(step: &str, error: &CallError) {
    warn!(step, %error, "call_failed");
}

pub(crate) fn swept(shard: &Shard, ticket: Ticket) {
    measured(
        [Metric::count("SweptTickets", 1)],
        || warn!(counter = shard.key, %ticket, "ticket_swept"),
    );
}

pub(crate) fn stray_freed(shard: &Shard, ticket: Ticket) {
    info!(counter = shard.key, %ticket, "stray_freed");
}

pub fn sweep_ended(sweep: &Sweep) {
    let Sweep { swept, unparked, in_flight, limit, oldest_seconds } = sweep;
    let metrics = [
        Metric::count("InFlight", *in_flight),
        Metric::count("Limit", (*limit).into()),
        Metric::seconds("OldestTicket", *oldest_seconds),
    ];
    measured(metrics, || info!(swept, unparked, in_flight, limit, oldest_seconds, "sweep"));
}

pub fn doubtful_setting(Doubt { setting, why }: &Doubt) {
    warn!(setting, reason = why, "doubtful_setting");
}

pub(crate) fn fatal(error: &dyn Display) {
    error!(%error, "fatal");
}
