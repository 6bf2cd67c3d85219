//! Each dead letter has a cause. Without this, dead-lettering everything would keep every other promise.

use std::time::Duration;

use tidegate_runtime::model::{Envelope, EventId, Ticket, Timestamp};

use super::allowances::DELAY;
use super::{CLOCK_SKEW, Configured, Miss, Promises, Subject, is_notice};

/// The longest that an app in trouble is left alone, unless it asks for more.
const LONGEST_HOLD: Duration = Duration::from_secs(30);
/// Each wait is spread by up to a fifth.
const SPREAD: f64 = 1.2;

impl Configured {
    /// After AWS has failed a call, or has not started a function.
    pub(super) fn longest_wait_for_aws(&self) -> Duration {
        (self.detach_timeout / 50).max(Duration::from_secs(60)).mul_f64(SPREAD)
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
            "attempts_spent" => self.has_spent_its_attempts(self.envelope(ticket), now),
            "expired" => self.is_too_late_for(self.envelope(ticket), now),
            "parked_too_long" => self.events[id]
                .first_parked
                .is_some_and(|time| time + self.configured.park_timeout <= now + CLOCK_SKEW),
            _ => false,
        };
        promise!(self, has_a_cause, "Progress: {id} is dead-lettered as {reason} for no reason");
        if matches!(reason, "permanent_failure" | "attempts_spent") {
            self.life(ticket).failed_for_good = Some(now);
        }
        self.history(id).was_dead_lettered = true;
    }

    /// An event is given up as soon as it is known that its next try would come too late.
    fn is_too_late_for(&self, dead: &Envelope, now: Timestamp) -> bool {
        let is_too_late = |wait| now + wait + CLOCK_SKEW >= self.latest_start(dead);
        is_too_late(self.longest_wait_after_a_try(dead))
            || (is_too_late(self.configured.longest_wait_for_aws())
                && self.excuses(DELAY, Subject::Ticket(dead.ticket), now..=now))
    }

    /// Zero for an event that has not been tried.
    pub(super) fn longest_wait_after_a_try(&self, envelope: &Envelope) -> Duration {
        let (life, configured) = (&self.tickets[&envelope.ticket], &self.configured);
        let backoff =
            (configured.retry_backoff * (1 << configured.max_attempts.max(3))).mul_f64(SPREAD) / 2;
        match life.first_tried {
            None => Duration::ZERO,
            Some(_) if life.misses.iter().any(|(miss, ..)| *miss == Miss::Throttled) => {
                configured.longest_wait_for_aws()
            }
            Some(_) => backoff.max(LONGEST_HOLD + CLOCK_SKEW),
        }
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
