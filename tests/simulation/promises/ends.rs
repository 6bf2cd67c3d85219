//! Every accepted event reaches an end, and each end but a success has a reason.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tidegate::Adapter;
use tidegate::internal::ports::{
    Death, DeathReason, Envelope, EventId, Item, Role, Strategy, Summary, Ticket, Timestamp,
};

use super::{Answer, CLOCK_SKEW, Check, OVERRIDES_ARRIVE, Promises, is_mention, is_notice, short};

/// The longest waits that the scenarios' settings allow.
const AFTER_A_FAILURE: Duration = Duration::from_secs(5);
const AFTER_A_FALSE_START: Duration = Duration::from_secs(72);
const AFTER_A_PROBE: Duration = Duration::from_secs(32);

impl Promises {
    pub fn record_written(&mut self, item: &Item, now: Timestamp) -> Check {
        if let Some((name, time)) =
            item.key().strip_prefix("conversation#").zip(item.platform_time("stopped_at"))
        {
            self.stops.push((name.to_owned(), time, now));
        }
        for message in item.0.keys().filter_map(|it| it.strip_prefix("deleted#")) {
            let conversation = item.key().trim_start_matches("conversation#");
            self.deletions.entry((conversation.into(), message.into())).or_insert(now);
        }
        let Some(event) = &item.key().strip_prefix("event#").map(EventId::existing) else {
            return Ok(());
        };
        item.tickets("revoked").into_iter().for_each(|it| self.life(it).is_revoked = true);
        if let Some((owner, _)) = item.ticket("ticket").zip(item.ticket("reporting_run")) {
            self.life(owner).was_claimed_to_report_back = true;
        }
        if is_notice(event.as_str()) {
            return Ok(());
        }
        let outcome = item.text("outcome").map(str::to_owned);
        if outcome.is_some() && outcome != self.history(event).outcome {
            self.first_ended(event, item, now)?;
        }
        let history = self.history(event);
        history.outcome = outcome.or(history.outcome.take());
        if item.text("outcome") == Some("handled") {
            promise!(
                history.has_succeeded,
                "No silent loss: {event} is recorded as handled, and was not"
            );
            history.success_is_recorded = true;
        }
        if let Some(
            skip @ ("superseded" | "dropped" | "cancelled" | "unhandled" | "batched" | "over-rate"
            | "bot-loop"),
        ) = item.text("outcome")
        {
            history.skipped = Some((skip.to_owned(), item.ticket("ticket").unwrap()));
        }
        if item.text("outcome") == Some("cancelled")
            && self.settings.platform(Adapter::Slack).target.is_none()
        {
            // Unlike a timeout, a stop ends a Rust handler's work.
            let runs = self
                .runs
                .iter_mut()
                .filter(|run| self.queued[&run.ticket].envelope.event.id == *event);
            runs.for_each(|run| run.until = run.until.min(now));
        }
        Ok(())
    }

    /// The checks that depend on when the end was recorded.
    fn first_ended(&self, event: &EventId, record: &Item, now: Timestamp) -> Check {
        let ended = self.envelope(record.ticket("ticket").unwrap());
        match record.text("outcome") {
            Some("batched") => self.was_answered(&ended.event),
            Some("superseded") if self.faults == 0 => {
                let is_rival = |it: &Envelope| {
                    it.event.conversation == ended.event.conversation
                        && it.skippable_time() > ended.skippable_time()
                        && !self.was_deleted(&it.event, now - Duration::from_secs(1))
                };
                let has_rival = self.queued.values().any(|it| is_rival(&it.envelope));
                promise!(
                    has_rival,
                    "No silent loss: {event} gave way to a message that was deleted"
                );
                Ok(())
            }
            _ => Ok(()),
        }
    }

    pub fn delivered(&mut self, event: &Summary) {
        self.history(&event.id).event = Some(event.clone());
    }

    pub fn answered(
        &mut self,
        event: &Summary,
        ticket: Option<Ticket>,
        answer: Answer,
        now: Timestamp,
    ) -> Check {
        let history = self.history(&event.id);
        history.was_accepted |= answer == Answer::Accepted;
        history.was_accepted_as_mention |= answer == Answer::Accepted && is_mention(event);
        let (Answer::Busy, Some(ticket)) = (answer, ticket) else { return Ok(()) };
        self.life(ticket).was_told_busy = true;
        let has_run = self
            .runs_related_to(event)
            .any(|(run, it)| run.ticket == ticket || it.envelope.replaces.contains(&ticket));
        promise!(!has_run, "Honest rejection: {} ran, and was then answered busy", short(ticket));
        self.work_ended(ticket, now)
    }

    pub fn logged_as_blocked(&mut self, event: &str, now: Timestamp) -> Check {
        let is_blocked = self.shut.as_ref().is_some_and(|(tenant, during)| {
            let is_known = self.faults > 0 || now < during.end + OVERRIDES_ARRIVE * 2;
            is_known && tenant.as_ref().is_some_and(|it| event.starts_with(&format!("{it}/")))
        });
        let history = self.history(&EventId::existing(event));
        promise!(
            is_blocked && !history.is_stop(),
            "No silent loss: {event} was discarded as blocked"
        );
        history.was_blocked = true;
        Ok(())
    }

    pub fn logged_as_closed(&mut self, event: &str) -> Check {
        promise!(
            !self.history(&EventId::existing(event)).is_stop(),
            "Conversations: the closed gate refused the stop {event}"
        );
        Ok(())
    }

    /// Without this, dead-lettering everything would keep every other promise.
    pub(super) fn death_is_justified(
        &self,
        dead: &Envelope,
        death: &Death,
        now: Timestamp,
    ) -> Check {
        let mut runs = self.runs.iter().filter(|run| run.ticket == dead.ticket);
        let life = &self.tickets[&dead.ticket];
        let attempts = runs.clone().count() as u32 + life.misses;
        let is_justified = match death.reason {
            DeathReason::PermanentFailure => runs.any(|run| run.fails_for_good),
            // A fault can spend an attempt on which nothing ran.
            DeathReason::AttemptsSpent => {
                let excused = runs.filter(|run| run.is_apps_trouble && run.is_judged_fairly);
                let excused = excused.count() as u32 + life.excused_misses;
                let excused = excused.saturating_sub(life.judged_after_a_switch);
                let tenant = format!("{}/", dead.event.tenant);
                let others_succeed = self.events.iter().any(|(id, it)| {
                    id.as_str().starts_with(&tenant) && (it.has_succeeded || it.has_no_listener)
                });
                // A fault can also lose the window that says that nothing has succeeded.
                let excused = if others_succeed || self.faults > 0 { 0 } else { excused };
                attempts - excused + life.faults >= self.settings.max_attempts
                    || self.bursts_have_died(dead)
            }
            DeathReason::Expired => {
                // A run is also put off if its stop, its count or its burst cannot be recorded.
                let writes_first = dead.event.is_stop()
                    || self.has_budgets()
                    || self.settings.strategy == Strategy::Burst;
                let wait = match (
                    life.false_starts + life.faults * u32::from(writes_first),
                    attempts + u32::from(life.may_have_an_unseen_run()),
                ) {
                    (1.., _) => AFTER_A_FALSE_START,
                    (0, 1..) if self.may_be_fair => AFTER_A_PROBE,
                    (0, 1..) => AFTER_A_FAILURE,
                    (0, 0) => Duration::ZERO,
                };
                now + wait + CLOCK_SKEW >= self.latest_start(dead)
            }
            DeathReason::ParkedTooLong => {
                now.since(dead.admitted_at) + CLOCK_SKEW >= self.settings.park_timeout
            }
        };
        promise!(
            is_justified,
            "Progress: {} is dead-lettered as {:?} for no reason",
            dead.event.id,
            death.reason
        );
        Ok(())
    }

    /// A report is judged by the worker that reads it, so each ticket's last run may be affected.
    pub fn switched_to_fifo(&mut self) {
        let last_runs = BTreeMap::from_iter(self.runs.iter().map(|run| (run.ticket, run)));
        for (ticket, run) in last_runs {
            let is_affected = run.reporting.is_some() && run.is_judged_fairly;
            self.tickets.get_mut(&ticket).unwrap().judged_after_a_switch += u32::from(is_affected);
        }
    }

    pub fn redriven(&mut self, envelope: &Envelope) {
        self.life(envelope.ticket).was_redriven = true;
    }

    pub fn receives_ran_out(&self, envelope: &Envelope, now: Timestamp) -> Check {
        promise!(
            now > self.latest_start(envelope)
                && self.working(now).all(|run| run.ticket != envelope.ticket),
            "Progress: {} used up its receives while it could still run",
            envelope.event.id
        );
        Ok(())
    }

    pub fn events_at_rest(&self, dead_lettered: &[EventId]) -> Check {
        let ran = self
            .runs
            .iter()
            .flat_map(|run| run.burst.iter().chain([&self.envelope(run.ticket).event]));
        let ran_as_mentions = BTreeSet::from_iter(ran.filter(|it| is_mention(it)).map(|it| &it.id));
        for (event, history) in self.events.iter().filter(|(_, history)| history.was_accepted) {
            let was_set_aside =
                history.skipped.is_some() || history.was_blocked || dead_lettered.contains(event);
            promise!(
                history.has_succeeded || was_set_aside,
                "No silent loss: {event} was accepted, and reached no end"
            );
            promise!(
                !history.was_accepted_as_mention
                    || was_set_aside
                    || ran_as_mentions.contains(event),
                "No silent loss: {event} was accepted as a mention, and never ran as one"
            );
        }
        let mut skips = self.events.values().filter_map(|history| history.skipped.as_ref());
        skips.try_for_each(|(outcome, ticket)| {
            self.skip_is_justified(outcome, &self.queued[ticket].envelope)
        })
    }

    /// Only a queued delivery that was not answered busy can be the cause of a skip. So the
    /// newest accepted message of a conversation is never superseded.
    fn skip_is_justified(&self, outcome: &str, skipped: &Envelope) -> Check {
        let (id, time) = (&skipped.event.id, skipped.event.role.message_time());
        let is_cause = |other: &Envelope| match (outcome, other.event.role) {
            ("superseded", Role::Message(newer)) => {
                let outranks = is_mention(&other.event) || !is_mention(&skipped.event);
                Some(newer) > time && outranks && !skipped.is_replay()
            }
            ("dropped", Role::Message(its) | Role::Opening(its)) => {
                // From the other's admission to the end of its last try, give or take the clocks.
                let mut runs = self.runs.iter().filter(|run| run.ticket == other.ticket);
                let (earliest, latest) =
                    (skipped.admitted_at - CLOCK_SKEW, skipped.admitted_at + CLOCK_SKEW);
                let life = &self.tickets[&other.ticket];
                let overlaps = life.misses > 0
                    || life.may_have_an_unseen_run()
                    || runs.any(|run| {
                        run.until >= earliest || (run.reporting.is_some() && self.faults > 0)
                    });
                Some(its) != time && !skipped.is_replay() && other.admitted_at <= latest && overlaps
            }
            ("cancelled", Role::Stop(stop)) => {
                Some(stop.min((other.admitted_at + CLOCK_SKEW).into())) >= time
            }
            _ => false,
        };
        let mut queued =
            self.queued.values().map(|it| &it.envelope).filter(|it| !self.was_told_busy(it.ticket));
        let has_cause = match outcome {
            "unhandled" => self.events[id].has_no_listener,
            "batched" => return self.was_answered(&skipped.event),
            "over-rate" => self.is_over_rate(skipped),
            "bot-loop" => self.is_in_a_bot_loop(skipped),
            "cancelled" if self.was_deleted(&skipped.event, Timestamp(u64::MAX)) => true,
            _ => {
                time.is_some()
                    && queued.any(|it| {
                        it.event.conversation == skipped.event.conversation && is_cause(it)
                    })
            }
        };
        promise!(has_cause, "No silent loss: {id} was {outcome} for no reason");
        Ok(())
    }
}
