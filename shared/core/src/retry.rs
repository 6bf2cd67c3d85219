//! What a run's end costs its event, and when the next run may start.
//!
//! No event has more than `MAX_ATTEMPTS` failed runs, nor more than five interrupted ones. Only a
//! refusal is free, and in a refusal the app has done no work.

use std::time::Duration;

use crate::{
    Bill, Class, DeathReason, Deferral, End, EndKind, Money, Outcome, Policy, Run, RunEnd, Sign,
    State, Timestamp, Tries,
};

/// An app that says "retry later" this soon has not begun the work.
const TIME_TO_REFUSE: Duration = Duration::from_secs(2);
const INTERRUPTIONS: u32 = 5;
/// From a hand-back until the app that replaces the old one should be ready.
const TIME_TO_DEPLOY: Duration = Duration::from_secs(60);

const AFTER_A_REFUSAL: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(30));
const FIRST_AFTER_AN_INTERRUPTION: Duration = Duration::from_secs(5);
const LONGEST_WAIT: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Cost {
    Nothing,
    Interruption,
    Attempt,
}

fn is_refusal(run: &Run, end: &RunEnd) -> bool {
    match end.kind {
        EndKind::Unreachable => true,
        EndKind::RetryLater => is_at_once(run, end) && !has_shown_work(run, end),
        _ => false,
    }
}

fn is_at_once(run: &Run, end: &RunEnd) -> bool {
    end.elapsed.unwrap_or(run.request_ended_at(end).since(run.started_at)) <= TIME_TO_REFUSE
}

fn has_shown_work(run: &Run, end: &RunEnd) -> bool {
    run.has_shown_work || end.cost > Money::ZERO
}

/// Only work that the app took on counts as a run. Anything else has a bill only if it may have a cost.
pub fn bill_of(run: &Run, end: &RunEnd, class: Class) -> Option<Bill> {
    let counts = class == Class::Work && !is_refusal(run, end) && end.kind != EndKind::Unhandled;
    (counts || has_shown_work(run, end)).then(|| Bill {
        started_at: run.started_at,
        customer: run.customer.clone(),
        ms: counts.then(|| crate::millis(end.at.since(run.started_at))),
        cost: end.cost,
    })
}

/// A refusal is to be expected then. If such refusals backed off and applied the brakes, a deploy's
/// long turns would go on one by one, long after the new replica was ready.
fn is_refused_in_a_deploy(run: &Run, end: &RunEnd, tries: &Tries) -> bool {
    is_refusal(run, end) && tries.handed_back_at.is_some_and(|at| end.at < at + TIME_TO_DEPLOY)
}

/// When the connection broke, if that was at once, as it is at a proxy with no app behind it.
fn hung_up_at(run: &Run, end: &RunEnd) -> Option<Timestamp> {
    (end.kind == EndKind::NoAnswer && is_at_once(run, end)).then(|| run.request_ended_at(end))
}

/// Those that went silent start one by one, so a redeploy behind such a proxy must not count. An
/// event that kills the app at once looks the same, so a hang-up does count once it spends an attempt.
fn is_silence(run: &Run, end: &RunEnd, cost: Cost) -> bool {
    let is_excused = hung_up_at(run, end).is_some() && cost != Cost::Attempt;
    matches!(end.kind, EndKind::Silent | EndKind::NoAnswer) && !is_excused
}

fn cost(run: &Run, end: &RunEnd, tries: &Tries, class: Class) -> Cost {
    if !class.waits_out_outages() {
        Cost::Attempt
    } else if is_refusal(run, end) {
        Cost::Nothing
    } else if matches!(end.kind, EndKind::RetryLater | EndKind::HandedBack | EndKind::NoAnswer)
        && tries.interruptions < INTERRUPTIONS
    {
        Cost::Interruption
    } else {
        Cost::Attempt
    }
}

/// Neither silence nor a hand-back is a sign of trouble. If the app is really down, the next try will
/// be refused, or a proxy in front of it will hang up at once.
pub fn sign_of(run: &Run, end: &RunEnd, tries: &Tries) -> Option<Sign> {
    let started = run.permitted_at;
    if is_refused_in_a_deploy(run, end, tries) {
        return None;
    } else if let Some(ended) = hung_up_at(run, end) {
        return Some(Sign::Trouble { started, ended, is_refusal: true });
    }
    match end.kind {
        EndKind::Done | EndKind::Unhandled => Some(Sign::Success { started }),
        EndKind::Unreachable | EndKind::RetryLater | EndKind::Failed => {
            Some(Sign::Trouble { started, ended: end.at, is_refusal: is_refusal(run, end) })
        }
        EndKind::Stopped
        | EndKind::OverBudget
        | EndKind::HandedBack
        | EndKind::NoAnswer
        | EndKind::FailedForGood
        | EndKind::Silent
        | EndKind::TimedOut => None,
    }
}

/// Counts the run in `tries`, and gives the event's next state.
pub fn after(run: &Run, end: &RunEnd, tries: &mut Tries, policy: &Policy, now: Timestamp) -> State {
    let cost = cost(run, end, tries, policy.class);
    tries.attempts += u32::from(cost == Cost::Attempt);
    tries.interruptions += u32::from(cost == Cost::Interruption);
    let backs_off = cost == Cost::Nothing && !is_refused_in_a_deploy(run, end, tries);
    tries.refusals = if backs_off { tries.refusals + 1 } else { 0 };
    tries.silences += u32::from(is_silence(run, end, cost));
    tries.last_ended_at = Some(end.at);
    if end.kind == EndKind::HandedBack {
        tries.handed_back_at = Some(end.at);
    }

    State::Ending(match end.kind {
        EndKind::Done => End::As(Outcome::Handled),
        // After a late 404 the listener may have run, and to say otherwise would have it run again.
        EndKind::Unhandled if run.pending_end.is_some() => End::As(Outcome::Unhandled),
        EndKind::Unhandled => End::NoListener,
        EndKind::Stopped => End::As(Outcome::Cancelled),
        EndKind::OverBudget => End::OverBudget(run.overrun.expect("that is how it came to end so")),
        _ if policy.class == Class::Notice => End::As(Outcome::Dropped),
        EndKind::FailedForGood => End::Dead(DeathReason::PermanentFailure),
        EndKind::TimedOut => End::Dead(DeathReason::TimedOut),
        _ if tries.attempts >= policy.max_attempts => End::Dead(DeathReason::AttemptsSpent),
        // Another replica may be ready for it.
        EndKind::HandedBack => return State::Deferred { until: now, why: Deferral::HandedBack },
        _ => {
            let until = now + wait(cost, run, end, tries, policy, now);
            let why =
                if cost == Cost::Attempt { Deferral::BackOff } else { Deferral::AppInTrouble };
            if until <= policy.latest_start {
                return State::Deferred { until, why };
            }
            End::Dead(DeathReason::Expired)
        }
    })
}

fn wait(
    cost: Cost,
    run: &Run,
    end: &RunEnd,
    tries: &Tries,
    policy: &Policy,
    now: Timestamp,
) -> Duration {
    let usual = match cost {
        Cost::Nothing => grown(AFTER_A_REFUSAL.0, 2, tries.refusals).min(AFTER_A_REFUSAL.1),
        Cost::Interruption => {
            grown(FIRST_AFTER_AN_INTERRUPTION, 3, tries.interruptions).min(LONGEST_WAIT)
        }
        Cost::Attempt if policy.class == Class::Apology => {
            grown(policy.retry_backoff, 2, tries.attempts)
        }
        // Spread out, so that events which failed together do not return together.
        Cost::Attempt => grown(policy.retry_backoff, 2, tries.attempts)
            .min(LONGEST_WAIT.max(policy.retry_backoff))
            .mul_f64(1.0 + run.jitter() / 5.0),
    };
    let asked = end.retry_after.unwrap_or_default();
    // The app may be back sooner than it says, so a wait that would outlast the ticket is cut short.
    let is_cut_short = cost != Cost::Attempt && now + asked > policy.latest_start;
    usual.max(if is_cut_short { asked.min(LONGEST_WAIT) } else { asked })
}

/// `first` for the first time, and `factor` times as much for each time after that.
fn grown(first: Duration, factor: u32, times: u32) -> Duration {
    first.saturating_mul(factor.saturating_pow(times.saturating_sub(1)))
}
