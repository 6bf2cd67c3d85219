//! Each dead letter has a cause. Without this, dead-lettering everything would keep every other promise.

use std::time::Duration;

use tidegate_runtime::model::{Envelope, EventId, Shape, Ticket, Timestamp};

use super::{CLOCK_SKEW, Configured, Promises, is_notice};

const LAST_ATTEMPT_KEPT: Duration = Duration::from_secs(15 * 60);
const LONGEST_AFTER_AN_INTERRUPTION: Duration = Duration::from_secs(300);
const LONGEST_AFTER_A_REFUSAL: Duration = Duration::from_secs(30);
/// An event with less than this left gets no permit.
const TIME_TO_BE_STARTED: Duration = Duration::from_secs(5);
/// Each wait is spread by up to a fifth.
const SPREAD: f64 = 1.2;

impl Configured {
    /// After AWS has failed a call.
    pub(super) fn longest_wait_for_aws(&self) -> Duration {
        (self.detach_timeout / 250).max(Duration::from_secs(60)).mul_f64(SPREAD)
    }
}

impl Promises {
    pub(super) fn dead_lettered(
        &mut self,
        id: &EventId,
        ticket: Ticket,
        reason: &str,
        now: Timestamp,
    ) {
        promise!(self, !is_notice(id.as_str()), "Notices: {id} is dead-lettered");
        let has_a_cause = match reason {
            "permanent_failure" => {
                self.runs_of(self.envelope(ticket)).any(|run| run.status() == Some(400))
            }
            "attempts_spent" => self.has_spent_its_attempts(self.envelope(ticket)),
            "timed_out" => self
                .runs_of(self.envelope(ticket))
                .last()
                .and_then(|run| run.reporting.as_ref())
                .is_some_and(|run| now + CLOCK_SKEW >= run.deadline),
            "expired" => {
                let dead = self.envelope(ticket);
                let cannot_be_parked = dead.is_replay() || dead.event.shape != Shape::Event;
                self.is_too_late_for(dead, now)
                    || (cannot_be_parked && self.may_be_forfeit(ticket, now))
            }
            "over_rate" => self.is_blameless(self.envelope(ticket), now),
            "over_budget" => self.may_be_over_a_budget(&self.envelope(ticket).event),
            "parked_too_long" => self.events[id]
                .first_parked
                .is_some_and(|time| time + self.configured.park_timeout <= now + CLOCK_SKEW),
            _ => false,
        };
        promise!(self, has_a_cause, "Progress: {id} is dead-lettered as {reason} for no reason");
        let was_told = self.told_of_a_budget.contains(&ticket);
        promise!(
            self,
            !was_told || reason == "over_budget",
            "Budgets: {id} ran out of one, and is dead-lettered as {reason}"
        );
        if matches!(reason, "permanent_failure" | "attempts_spent" | "timed_out") {
            self.life(ticket).failed_for_good = Some(now);
        }
        self.history(id).was_dead_lettered |= !reason.starts_with("over_");
    }

    /// An event is given up as soon as it is known that its next try would come too late.
    fn is_too_late_for(&self, dead: &Envelope, now: Timestamp) -> bool {
        let margin = TIME_TO_BE_STARTED.min(self.latest_start(dead).since(dead.admitted_at) / 5);
        now + self.longest_wait_after_a_try(dead) + CLOCK_SKEW + margin >= self.latest_start(dead)
    }
    /// Zero for an event that has not been tried.
    pub(super) fn longest_wait_after_a_try(&self, envelope: &Envelope) -> Duration {
        let (cost, configured) = (self.most_spent_by(envelope), &self.configured);
        let grown = |first: Duration, factor: u32, times: usize| {
            times.checked_sub(1).map_or(Duration::ZERO, |it| first * factor.pow(it.min(10) as u32))
        };
        let waits = [
            grown(Duration::from_secs(1), 2, cost.refusals).min(LONGEST_AFTER_A_REFUSAL),
            grown(Duration::from_secs(5), 3, cost.interruptions).min(LONGEST_AFTER_AN_INTERRUPTION),
            grown(configured.retry_backoff, 2, cost.attempts.min(configured.max_attempts))
                .mul_f64(SPREAD),
            if self.runs_of(envelope).any(|run| run.status() == Some(503)) {
                configured.asked_wait
            } else {
                Duration::ZERO
            },
        ];
        waits.into_iter().max().unwrap()
    }

    /// An event keeps its last attempt in an outage, and for that, three must have had trouble.
    pub(super) fn longest_hold(&self, envelope: &Envelope) -> Duration {
        let troubled = self.admissions().filter(|other| {
            other.event.tenant.adapter() == envelope.event.tenant.adapter()
                && self.has_had_trouble(other)
        });
        let is_on_its_last =
            self.most_spent_by(envelope).attempts + 1 >= self.configured.max_attempts.max(2);
        if is_on_its_last && troubled.take(3).count() == 3 {
            LAST_ATTEMPT_KEPT
        } else {
            Duration::ZERO
        }
    }

    fn has_had_trouble(&self, envelope: &Envelope) -> bool {
        !self.tickets[&envelope.ticket].misses.is_empty()
            || self.runs_of(envelope).any(|run| run.may_go_on || run.status() != Some(200))
    }
    /// SQS moves a message to the dead-letter queue: as a fault, or because its receives ran out.
    pub fn redriven(&mut self, ticket: Ticket, is_a_fault: bool, now: Timestamp) {
        let envelope = self.envelope(ticket);
        promise!(
            self,
            is_a_fault
                || (now > self.latest_start(envelope)
                    && self.working(now).all(|run| run.ticket != ticket)),
            "Progress: {} used up its receives while it could still run",
            envelope.event.id
        );
        self.life(ticket).was_redriven = true;
    }
}
