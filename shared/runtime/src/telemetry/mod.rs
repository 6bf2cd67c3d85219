//! Every line that Tidegate logs. None holds a secret, a `response_url` or a user's text.
//!
//! Each delivery has one line with an `outcome`. One that was `parked` or `unconfirmed` has another
//! when it later reaches an end.

mod json;
mod metrics;

use std::fmt::Display;
use std::time::Duration;

use http::StatusCode;
pub use json::{install, install_with, json_lines};
use metrics::{Metric, measured};
use tidegate_core::{Balance, EndKind, EndedRun};
use tracing::{error, info, warn};

use crate::model::{
    Account, Adapter, BadRequestKind, ConversationId, Death, Decision, Envelope, EventId, Money,
    Occasion, Outcome, RELEASE, Refusal, ScheduleSweep, SettingWarning, Shape, Summary, Sweep,
    Tenant, Ticket, Timestamp, Unreadable, millis, truncate_error,
};
use crate::ports::Queue;

/// Logs with the fields that say which event a line is about.
macro_rules! about {
    ($event:expr, $level:ident!($($fields:tt)*)) => {{
        let event: &Summary = $event;
        $level!(
            adapter = event.tenant.adapter().name(),
            tenant = %event.tenant,
            person = event.person.as_deref(),
            event = event.id.as_str(),
            kind = event.kind,
            $($fields)*
        )
    }};
}

pub fn bad_request(adapter: Adapter, source_id: Option<&str>, kind: BadRequestKind, reason: &str) {
    let outcome = kind.into();
    let is_unverified = matches!(kind, BadRequestKind::BadSignature | BadRequestKind::PlatformOff);
    let metrics = is_unverified.then(|| Metric::count("BadSignatures", 1));
    measured(metrics.into_iter().chain([Metric::outcome(outcome)]), || {
        warn!(adapter = adapter.name(), source_id, outcome, reason, "bad_request");
    });
}

/// `retry` is the platform's number for the delivery, which is 0 for the first.
pub fn answered(event: &Summary, decision: &Decision, status: StatusCode, retry: u32) {
    let retry = (retry > 0).then_some(retry);
    let conversation = event.conversation.as_ref().map(ConversationId::as_str);
    let (source_id, shape, status, outcome) = (
        event.source_id.as_deref(),
        <&str>::from(event.shape),
        status.as_u16(),
        decision.outcome(),
    );
    let rejection =
        decision.rejection().map(|it| Metric::count("Rejections", 1).by("reason", it.into()));
    // Only events count towards a platform's switching the app off. The average is the share.
    let failed = (event.shape == Shape::Event).then(|| {
        Metric::count("FailedAnswers", u64::from(!(200..300).contains(&status)))
            .by("adapter", event.tenant.adapter().name())
    });
    macro_rules! answer {
        ($level:ident!($($fields:tt)*)) => {
            about!(event, $level!(source_id, shape, status, retry, outcome, $($fields)*))
        };
    }
    measured([rejection, outcome.map(Metric::outcome), failed].into_iter().flatten(), || {
        match decision {
            Decision::Admitted(ticket) => answer!(info!(%ticket, conversation, "admitted")),
            Decision::Parked(reason) => answer!(warn!(%reason, "parked")),
            Decision::Ignored(reason) => answer!(info!(reason, "ignored")),
            Decision::PassedThrough => answer!(info!("passed_through")),
            Decision::Unanswered(error) => {
                answer!(warn!(error = truncate_error(error), "unanswered"))
            }
            Decision::Refused(Refusal::Blocked) => answer!(warn!("blocked")),
            Decision::Refused(Refusal::Unconfirmed) => answer!(warn!("admission_unconfirmed")),
            Decision::Refused(reason) => answer!(warn!(%reason, "admission_rejected")),
        }
    });
}

/// It has no `outcome`, since the event is admitted and will reach one.
pub fn would_reject(envelope: &Envelope, reason: Refusal) {
    measured([Metric::count("WouldReject", 1).by("reason", reason.into())], || {
        about!(&envelope.event, warn!(ticket = %envelope.ticket, %reason, "would_reject"))
    });
}

pub fn unparked(parked: &Envelope<()>, ticket: Ticket, now: Timestamp) {
    // A notice is no delivery, so it must not be counted as an admission.
    if parked.event.is_notice {
        return;
    }
    let conversation = parked.event.conversation.as_ref().map(ConversationId::as_str);
    let parked_ms = millis(now.since(parked.admitted_at));
    about!(&parked.event, info!(%ticket, conversation, parked_ms, "unparked"));
}

pub fn ended_while_parked(parked: &Envelope<()>, outcome: Outcome) {
    left_parking(parked, outcome.into());
}

pub fn parked_and_blocked(parked: &Envelope<()>) {
    left_parking(parked, Refusal::Blocked.into());
}

fn left_parking(parked: &Envelope<()>, outcome: &'static str) {
    measured([Metric::outcome(outcome)], || about!(&parked.event, info!(outcome, "ended")));
}

pub fn oldest_parked(age: Duration) {
    let oldest_seconds = age.as_secs();
    measured([Metric::seconds("OldestParked", oldest_seconds)], || {
        info!(oldest_seconds, "still_parked")
    });
}

pub fn event_seen(event: &Summary, bytes: usize) {
    let detail = event.detail.as_deref();
    let conversation = event.conversation.as_ref().map(ConversationId::as_str);
    about!(event, info!(detail, conversation, bytes, "event_seen"));
}

pub fn ran<Body>(envelope: &Envelope<Body>, ended: &EndedRun) {
    let EndedRun { attempt, is_first, started_at, end, .. } = ended;
    let (error, answered_last) = (end.error.as_deref(), ended.answered_last.then_some(true));
    let (event, ticket) = (&envelope.event, envelope.ticket);
    let (wait, run) =
        (is_first.then(|| started_at.since(envelope.admitted_at)), end.at.since(*started_at));
    let (wait_ms, run_ms) = (wait.map(millis), millis(run));
    let waited = wait.map(|wait| Metric::milliseconds("WaitTime", wait));
    measured(waited.into_iter().chain([Metric::milliseconds("RunTime", run)]), || match error {
        None => about!(event, info!(%ticket, attempt, wait_ms, run_ms, answered_last, "run_ended")),
        Some(_) if end.kind == EndKind::HandedBack => {
            about!(event, info!(%ticket, attempt, wait_ms, run_ms, "run_handed_back"))
        }
        Some(error) => {
            about!(event, warn!(%ticket, attempt, wait_ms, run_ms, error, "run_failed"))
        }
    });
}

pub fn burst_gathered<Body>(first: &Envelope<Body>, messages: usize) {
    about!(&first.event, info!(ticket = %first.ticket, messages, "burst"));
}

/// `doubt` is why the app's answer left it open whether the run had started.
pub fn handed_over<Body>(envelope: &Envelope<Body>, attempt: u32, doubt: Option<&str>) {
    let (ticket, error) = (envelope.ticket, doubt.map(truncate_error));
    about!(&envelope.event, info!(%ticket, attempt, error, "run_started"));
}

pub fn given_to_a_connector<Body>(envelope: &Envelope<Body>, attempt: u32, connector: &str) {
    about!(&envelope.event, info!(ticket = %envelope.ticket, attempt, connector, "run_started"));
}

/// Once for each budget in each period.
pub fn budget_warning(event: &Summary, account: &Account, balance: Balance) {
    let (budget, customer) =
        (<&str>::from(balance.spender), account.customer.as_ref().map(|it| it.as_str()));
    let renews_at = balance.renews_at.map(tracing::field::display);
    measured([Metric::count("BudgetWarnings", 1).by("budget", budget)], || {
        about!(
            event,
            warn!(customer, budget, spent = %balance.spent, allowed = %balance.limit, renews_at, "budget_warning")
        )
    });
}

/// What came with it was taken all the same.
pub fn cost_ignored(event: &EventId, reason: &str) {
    warn!(event = event.as_str(), reason, "cost_ignored");
}

pub fn cost_lost(event: &Summary, cost: Money, error: &dyn Display) {
    about!(event, error!(%cost, %error, "cost_lost"));
}

pub fn bad_callback(reason: &str) {
    warn!(reason, "bad_callback");
}

pub fn bad_connector(reason: &str) {
    warn!(reason = truncate_error(reason), "bad_connector");
}

/// What a Rust bot's own connector has to say.
pub fn connector(news: &dyn Display, is_trouble: bool) {
    if is_trouble { warn!(%news, "connector") } else { info!(%news, "connector") }
}

pub fn callback_unwanted(event: &EventId, reason: &str) {
    info!(event = event.as_str(), reason, "run_unwanted");
}

pub fn put_off<Body>(envelope: &Envelope<Body>, error: &str) {
    let (ticket, error) = (envelope.ticket, truncate_error(error));
    measured([Metric::count("PutOff", 1)], || {
        about!(&envelope.event, warn!(%ticket, error, "put_off"))
    });
}

/// With no tenant, it is the whole of the target's.
pub fn hold_changed(pool: Queue, adapter: Adapter, tenant: Option<&Tenant>, is_held: bool) {
    let (adapter, tenant) = (adapter.name(), tenant.map(tracing::field::display));
    if is_held {
        warn!(%pool, adapter, tenant, "held")
    } else {
        info!(%pool, adapter, tenant, "recovered")
    }
}

pub fn answer_lost(event: &Summary, error: &dyn Display) {
    about!(event, warn!(%error, "answer_lost"));
}

pub fn notice_given(event: &Summary, occasion: Occasion<'_>, forwarded: bool) {
    let (notice, reason) = (occasion.name(), occasion.reason());
    measured([Metric::count("Notices", 1).by("notice", notice)], || {
        about!(event, info!(notice, reason, forwarded, "notice"));
    });
}

pub fn notice_left_out(event: &Summary, occasion: Occasion<'_>, reason: &str) {
    about!(event, info!(notice = occasion.name(), reason, "notice_left_out"));
}

pub fn notice_failed(event: &Summary, error: &dyn Display) {
    about!(event, warn!(%error, "notice_failed"));
}

/// Someone's request was given up, and they have not heard of it.
pub fn not_told(event: &Summary, error: &dyn Display) {
    about!(event, warn!(%error, "not_told"));
}

pub fn dead_lettered<Body>(envelope: &Envelope<Body>, death: &Death) {
    let (reason, error) = (<&str>::from(death.reason), death.error.as_deref());
    let (event, ticket, attempts) = (&envelope.event, envelope.ticket, death.attempts);
    if !death.reason.is_a_fault() {
        about!(event, info!(%ticket, reason, attempts, "dead_letter"));
    } else {
        about!(event, error!(%ticket, reason, error, attempts, "dead_letter"));
    }
}

pub fn ended<Body>(envelope: &Envelope<Body>, outcome: Outcome) {
    let (event, ticket, name) = (&envelope.event, envelope.ticket, <&str>::from(outcome));
    // It is no delivery, so it has no outcome to count.
    if event.is_notice {
        return about!(event, info!(%ticket, result = name, "notice_ended"));
    }
    let hint = match outcome {
        Outcome::Unhandled => Some("the app has no listener for it"),
        Outcome::OverRate => Some("its customer or its person has used up a rate"),
        Outcome::OverBudget => Some("a budget is gone"),
        Outcome::BotLoop => Some("bots have had MAX_BOT_TURNS in a row in its conversation"),
        _ => None,
    };
    measured([Metric::outcome(name)], || match hint {
        Some(hint) => about!(event, warn!(%ticket, outcome = name, hint, "ended")),
        None => about!(event, info!(%ticket, outcome = name, "ended")),
    });
}

/// Its message came again after its end.
pub fn redelivered(envelope: &Envelope, outcome: Outcome) {
    let (ticket, recorded) = (envelope.ticket, <&str>::from(outcome));
    about!(&envelope.event, info!(%ticket, recorded, "redelivered"));
}
/// Its outcome was the ingress's rejection.
pub fn revoked(envelope: &Envelope) {
    about!(&envelope.event, info!(ticket = %envelope.ticket, "revoked"));
}

pub fn unreadable(message_id: &str, error: &Unreadable) {
    let outcome = Outcome::DeadLettered.into();
    measured(
        [Metric::outcome(outcome)],
        || error!(message_id, %error, outcome, "unreadable_message"),
    );
}

pub fn call_failed<Body>(step: &str, envelope: &Envelope<Body>, error: &dyn Display) {
    about!(&envelope.event, warn!(ticket = %envelope.ticket, step, %error, "call_failed"));
}

/// The ticket may keep its slots until the sweeper finds it.
pub fn undo_failed<Body>(envelope: &Envelope<Body>, error: &dyn Display) {
    about!(&envelope.event, error!(ticket = %envelope.ticket, %error, "undo_failed"));
}

pub fn step_failed(step: &str, error: &dyn Display) {
    warn!(step, %error, "call_failed");
}

/// Its message comes back, and the step is taken again.
pub fn work_failed(ticket: Option<Ticket>, error: &dyn Display) {
    warn!(ticket = ticket.map(tracing::field::display), step = "work", %error, "call_failed");
}

pub fn swept(counter: &str, ticket: Ticket) {
    measured([Metric::count("SweptTickets", 1)], || warn!(counter, %ticket, "ticket_swept"));
}

pub fn stray_freed(counter: &str, ticket: Ticket) {
    info!(counter, %ticket, "stray_freed");
}

/// A fault had left the event with nothing to move it on, or had left one of its permits taken.
pub fn rescued(ticket: Ticket, what: &str) {
    measured([Metric::count("Rescues", 1)], || warn!(%ticket, what, "rescued"));
}

pub fn sweep_ended(sweep: &Sweep) {
    let Sweep {
        swept,
        unparked,
        in_flight,
        excess,
        limit,
        oldest_seconds,
        longest_in_line_seconds,
        without_a_connector,
        rescued,
        dead_letters,
        schedule,
    } = sweep;
    let ScheduleSweep { running, held_tenants, held_seconds } = *schedule;
    let metrics = [
        Metric::count("InFlight", *in_flight),
        Metric::count("Limit", (*limit).into()),
        Metric::seconds("OldestTicket", *oldest_seconds),
        Metric::seconds("OldestWait", *longest_in_line_seconds),
        Metric::count("WithoutConnector", *without_a_connector),
        Metric::count("DeadLetters", *dead_letters),
        Metric::count("Running", running),
        Metric::count("Waiting", (in_flight + excess).saturating_sub(running)),
        Metric::count("HeldTenants", held_tenants),
        Metric::seconds("LongestHold", held_seconds),
    ];
    measured(metrics, || {
        info!(swept, rescued, unparked, in_flight, excess, limit, oldest_seconds, "sweep")
    });
}

pub fn started(function: &str) {
    info!(function, release = RELEASE, "started");
}

pub fn setting_warning(SettingWarning { setting, why }: &SettingWarning) {
    warn!(setting, reason = why, "doubtful_setting");
}

pub fn fatal(error: &dyn Display) {
    error!(%error, "fatal");
}
