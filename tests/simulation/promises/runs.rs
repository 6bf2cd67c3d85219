//! What must be true when a run starts.

use std::time::Duration;

use tidegate::Adapter;
use tidegate_runtime::model::{ConversationId, Envelope, Strategy, Summary, Ticket, Timestamp};
use tidegate_runtime::ports::{Item, Queue};
use tidegate_runtime::store::PoolState;

use super::allowances::{LOST_PLACE, UNRECORDED_SUCCESS, UNREPORTED_SUCCESS};
use super::{
    CLOCK_SKEW, Caller, Control, Costs, Promises, Queued, Reporting, Subject, is_mention, short,
    timestamp_in,
};

/// In place of a status, for a run that was handed back.
pub const HANDED_BACK: u16 = 499;

/// One call of the app's handler, as the app knows it.
pub struct Run {
    /// The admission that its worker was invoked for.
    pub ticket: Ticket,
    pub worker: Caller,
    pub started: Timestamp,
    /// When its work ends, whether or not anything still waits for it.
    pub until: Timestamp,
    /// For all that its worker can tell, its work lasts longer than the wait for it.
    pub may_go_on: bool,
    pub reporting: Option<Reporting>,
    /// The messages that it was given, if it is a burst's.
    pub burst: Vec<Summary>,
    /// Those that it has taken since.
    pub taken: Vec<Summary>,
    pub costs: Costs,
    /// What an app that answers last would say of it, and when. None if it was cut short.
    pub end: Option<(u16, Timestamp)>,
    /// The app is killed before it answers.
    pub is_cut_off: bool,
    /// What its worker has got stored since it succeeded.
    pub stored_since: Stored,
}

/// It goes by where a write landed, and not by what it said.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stored {
    Nothing,
    SomethingElse,
    TheEventsState,
}

/// A request that reached no handler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Miss {
    WrongPath,
    Unreachable,
    Throttled,
}

impl Run {
    pub fn status(&self) -> Option<u16> {
        self.end.map(|(status, _)| status)
    }

    /// None until it has ended.
    pub fn elapsed_ms(&self) -> Option<u64> {
        self.end.map(|(_, at)| at.0 - self.started.0)
    }

    /// A report that comes after the run's deadline is no success.
    fn succeeded_at(&self) -> Option<Timestamp> {
        let (_, at) = self.end.filter(|(status, _)| *status == 200)?;
        self.reporting.as_ref().is_none_or(|run| at + CLOCK_SKEW < run.deadline).then_some(at)
    }
}

impl Promises {
    /// Gives the run's number.
    pub fn run_started(&mut self, run: Run) -> usize {
        let (queued, number, now) = (&self.queued[&run.ticket], self.runs.len(), run.started);
        let envelope = &queued.envelope;
        self.does_not_overlap(&run, &envelope.event);
        self.is_not_a_repeat(&run, &envelope.event);
        self.was_not_refused(envelope);
        self.has_its_slots(envelope, now);
        self.has_time(envelope, now);
        self.is_in_order(&run, queued);
        self.was_not_withdrawn(&run, envelope);
        self.is_not_to_be_dropped(queued, now);
        self.burst_is_sound(&run, envelope);
        self.is_within_budgets(envelope, now);
        self.cost_is_bounded(envelope, now);
        self.has_funds(&run, &envelope.event);
        self.was_not_taken(envelope);
        if envelope.event.is_stop() {
            self.stop_is_prompt(envelope, now);
        } else {
            self.has_a_worker(&run, queued);
            self.is_not_paused_or_blocked(&run, &envelope.event);
        }

        self.related_runs.entry(relation(&envelope.event)).or_default().push(number);
        self.withdrawals.takes_effect(run.ticket, now);
        let is_recent = |number: &&usize| self.permit_lapses_at(&self.runs[**number]) > now;
        self.recent_runs =
            self.recent_runs.iter().filter(is_recent).copied().chain([number]).collect();
        self.tried(run.ticket, now);
        if run.may_go_on && run.reporting.is_none() {
            self.failed(run.ticket, self.permit_lapses_at(&run));
        }
        self.runs.push(run);
        number
    }

    pub fn run(&self, number: usize) -> &Run {
        &self.runs[number]
    }

    pub fn works_until(&mut self, number: usize, until: Timestamp) {
        self.runs[number].until = until;
    }

    /// Unlike a timeout, a stop or a budget ends a Rust handler's work.
    pub fn handler_dropped(&mut self, number: usize, now: Timestamp) {
        let run = &self.runs[number];
        let envelope = self.envelope(run.ticket);
        if self.may_be_stopped(envelope) || self.may_be_over_a_budget(&envelope.event) {
            self.works_until(number, run.until.min(now));
        }
    }

    pub fn run_ended(&mut self, number: usize, status: u16, now: Timestamp) {
        self.runs[number].end = Some((status, now));
        let run = &self.runs[number];
        let (ticket, event) = (run.ticket, self.envelope(run.ticket).event.clone());
        if status == 200 {
            let seen = run.burst.iter().chain(&run.taken).chain([&event]);
            self.answered.extend(seen.map(|message| message.message_id().clone()));
        } else {
            let asked_wait =
                if status == 503 { self.configured.asked_wait } else { Duration::ZERO };
            self.failed(ticket, self.permit_lapses_at(run) + asked_wait);
        }
        let history = self.history(&event.id);
        history.has_succeeded |= status == 200;
        history.has_no_listener |= status == 404;
    }

    pub fn missed(&mut self, ticket: Ticket, miss: Miss, by: Caller, now: Timestamp) {
        self.life(ticket).misses.push((miss, by, now));
        self.tried(ticket, now);
        self.failed(ticket, now);
    }

    /// A write that `by` sent at `sent` has been applied in good time.
    pub fn write_landed(&mut self, stored: Stored, by: Caller, sent: Timestamp) {
        let mut recent = self.recent_runs.iter().rev();
        if let Some(number) =
            recent.find(|number| self.runs[**number].worker.invocation == by.invocation)
        {
            let run = &mut self.runs[*number];
            if run.succeeded_at().is_some_and(|at| at <= sent) {
                run.stored_since = run.stored_since.max(stored);
            }
        }
    }

    /// `starter` is whoever wrote it, if the state is now that of a run.
    pub fn state_written(&mut self, ticket: Ticket, starter: Option<Caller>, now: Timestamp) {
        let life = self.life(ticket);
        life.taken_in_at.get_or_insert(now);
        life.starters.extend(starter.map(|it| it.invocation));
    }

    /// The limit is kept by a shard's count, so that must be true.
    pub fn permits_written(&self, shard: &Item) {
        let (count, held) = (shard.number("held"), PoolState::permits_in(shard).len() as u64);
        promise!(self, count == Some(held), "Permits: a shard has {held}, and counts {count:?}");
    }

    pub fn permit_taken(&mut self, ticket: Ticket, by: Caller, asked_at: Timestamp) {
        self.life(ticket).grants.push((by, asked_at));
    }

    pub fn polled(&mut self, ticket: Ticket, waited: Duration) {
        self.life(ticket).time_on_queues += waited;
    }

    pub fn connection_will_break(&mut self, number: usize) {
        self.runs[number].is_cut_off = true;
    }
    pub fn working(&self, now: Timestamp) -> impl Iterator<Item = &Run> {
        self.recent_runs.iter().map(|number| &self.runs[*number]).filter(move |run| run.until > now)
    }

    /// The latest that the gate may count a run as going on, if no fault touches it.
    pub(super) fn permit_lapses_at(&self, run: &Run) -> Timestamp {
        match &run.reporting {
            Some(reporting) => {
                run.until.max(run.started + Duration::from_secs(60)) + reporting.lease + CLOCK_SKEW
            }
            None if run.may_go_on || run.until > run.started + self.configured.handler_timeout => {
                run.worker.began + self.configured.worker_timeout + CLOCK_SKEW
            }
            None => run.until + CLOCK_SKEW,
        }
    }

    fn tried(&mut self, ticket: Ticket, now: Timestamp) {
        let life = self.life(ticket);
        life.first_tried.get_or_insert(now);
        (life.last_tried, life.ready_since) = (Some(now), None);
    }

    fn failed(&mut self, ticket: Ticket, known_by: Timestamp) {
        self.life(ticket).last_tried = Some(known_by);
        self.app_was_down(self.envelope(ticket).event.tenant.adapter(), known_by);
    }

    pub fn app_was_down(&mut self, target: Adapter, known_by: Timestamp) {
        let until = self.troubled_until.entry(target).or_default();
        *until = known_by.max(*until);
    }

    fn does_not_overlap(&self, run: &Run, event: &Summary) {
        let id = &event.id;
        for (earlier, other) in self.runs_related_to(event) {
            let other = &other.envelope.event;
            promise!(
                self,
                other.id != *id || earlier.until <= run.started,
                "Once: {id} runs twice at the same time"
            );
            // Merged twins are one piece of work, whatever comes before the `ts` in their ids.
            let are_twins = is_mention(event)
                && is_mention(other)
                && timestamp_in(&other.id) == timestamp_in(id);
            promise!(
                self,
                other.id == *id || !(self.configured.merges_twins && are_twins),
                "Once: {id} runs, and so did its twin"
            );
        }
    }

    fn is_not_a_repeat(&self, run: &Run, event: &Summary) {
        let (id, now) = (&event.id, run.started);
        if self.events.get(id).is_some_and(|history| history.success_is_confirmed) {
            return promise!(self, false, "Once: {id} runs after its success was confirmed");
        }
        let own = self.runs_related_to(event).filter(|(_, queued)| queued.envelope.event.id == *id);
        let Some((last, _)) = own.last() else { return };
        let Some(succeeded) = last.succeeded_at() else { return };
        let is_to_blame = match last.reporting {
            Some(_) => {
                self.excuses(UNREPORTED_SUCCESS, Subject::Ticket(last.ticket), last.started..=now)
            }
            None => self.excuses(
                UNRECORDED_SUCCESS,
                Subject::Invocation(last.worker.invocation),
                succeeded..=now,
            ),
        };
        promise!(self, is_to_blame, "Once: {id} runs after it succeeded, with no fault to blame");
        match last.stored_since {
            _ if !is_to_blame || last.reporting.is_some() => {}
            Stored::Nothing => {}
            Stored::SomethingElse => promise!(
                self,
                false,
                "Once: {id} runs after it succeeded, and its worker wrote something else first"
            ),
            Stored::TheEventsState => {
                promise!(self, false, "Once: {id} runs after its success was recorded")
            }
        }
    }

    fn was_not_refused(&self, envelope: &Envelope) {
        let mut tickets = envelope.replaces.iter().chain([&envelope.ticket]);
        promise!(
            self,
            !tickets.any(|ticket| self.tickets.get(ticket).is_some_and(|life| life.was_told_busy)),
            "Honest rejection: {} runs, though it was answered busy",
            short(envelope.ticket)
        );
    }

    fn has_time(&self, envelope: &Envelope, now: Timestamp) {
        promise!(
            self,
            now <= self.latest_start(envelope) + CLOCK_SKEW / 2,
            "Progress: {} starts with only {:?} left",
            short(envelope.ticket),
            self.expiry(envelope).since(now)
        );
    }

    fn is_in_order(&self, run: &Run, queued: &Queued) {
        let id = &queued.envelope.event.id;
        for (earlier, other) in self.runs_in_line_with(queued) {
            let other_id = &other.envelope.event.id;
            promise!(
                self,
                earlier.until <= run.started,
                "Order: {id} starts while {other_id} runs"
            );
            let lost_its_place = || {
                self.excuses(LOST_PLACE, Subject::Ticket(run.ticket), Timestamp(0)..=run.started)
            };
            promise!(
                self,
                other.place <= queued.place || lost_its_place(),
                "Order: {id} starts after {other_id}, which came later"
            );
        }
    }

    /// It counts work that its worker has given up on, and so checks how long permits are kept.
    fn has_a_worker(&self, run: &Run, queued: &Queued) {
        let (now, tenant) = (run.started, &queued.envelope.event.tenant);
        let in_pool =
            self.working(now).filter(|other| self.queued[&other.ticket].queue == queued.queue);
        let in_pool = Vec::from_iter(in_pool.chain([run]));
        let granted = |run: &Run| self.grants_of(run).next().unwrap_or((run.worker, run.started));
        let heeds = |control, count| {
            self.grants_of(run)
                .any(|(by, at)| self.heeds(control, by, at..=now, |most| count <= most).is_so())
        };
        let (running, grants) =
            (in_pool.len(), || in_pool.iter().map(|run| Some(granted(run))).collect());
        promise!(
            self,
            heeds(&Control::Workers, running) || self.is_draining(&Control::Workers, grants(), now),
            "Permits: {running} run at once, which is more than the workers"
        );
        let own =
            in_pool.iter().filter(|run| self.envelope(run.ticket).event.tenant == *tenant).count();
        let cap = self.controls.governing(Control::RunningCap, tenant);
        promise!(
            self,
            heeds(&cap, own),
            "Permits: {tenant} runs {own} at once, which is past its cap"
        );
        let is_the_persons = |other: &&&Run| {
            let (other, own) = (&self.envelope(other.ticket).event, &queued.envelope.event);
            (&other.tenant, &other.person) == (tenant, &own.person)
                && own.person.is_some()
                && !other.is_a_click()
        };
        let persons = in_pool.iter().filter(is_the_persons).count() as u32;
        promise!(
            self,
            self.configured.plan.person_running.is_none_or(|cap| persons <= cap),
            "Permits: one person runs {persons} at once, which is past their cap"
        );
    }

    /// The permits that were taken for it since its event's last run, any of which it may have.
    fn grants_of(&self, run: &Run) -> impl Iterator<Item = (Caller, Timestamp)> {
        let earlier = self
            .runs_of(self.envelope(run.ticket))
            .map(|it| it.started)
            .filter(|it| *it < run.started)
            .max();
        let grants = self.tickets[&run.ticket].grants.iter().copied();
        grants.filter(move |(_, at)| Some(*at) > earlier && *at <= run.started)
    }

    fn is_not_paused_or_blocked(&self, run: &Run, event: &Summary) {
        for whom in [None, Some(event.tenant.clone())] {
            let heeded = self.heeds_switch(&Control::Paused(whom), false, run.worker, run.started);
            promise!(self, heeded.is_so(), "Pause: {} starts during one{heeded}", event.id);
        }
        let blocked = Control::Blocked(event.tenant.clone());
        let heeded = self.heeds_switch(&blocked, false, run.worker, run.started);
        promise!(self, heeded.is_so(), "Cancel: {} starts during a block{heeded}", event.id);
    }

    /// The events with the same answer must keep their order. None if this one need not.
    pub(super) fn line_of<'a>(&self, queued: &'a Queued) -> Option<(&'a ConversationId, Queue)> {
        let event = &queued.envelope.event;
        // Every click in a scenario's thread is on one button.
        let is_ordered = (queued.queue == Queue::Main || event.kind == "block_actions")
            && self.configured.strategy != Strategy::Concurrent;
        event.conversation.as_ref().zip(is_ordered.then_some(queued.queue))
    }

    /// The runs so far of the events that must keep their order with this one.
    pub(super) fn runs_in_line_with<'a>(
        &'a self,
        queued: &'a Queued,
    ) -> impl Iterator<Item = (&'a Run, &'a Queued)> {
        let line = self.line_of(queued);
        let related = self.runs_related_to(&queued.envelope.event);
        related.filter(move |(_, other)| line.is_some() && self.line_of(other) == line)
    }

    /// The runs so far of this event, its twin and the rest of its conversation.
    pub(super) fn runs_related_to(
        &self,
        event: &Summary,
    ) -> impl Iterator<Item = (&Run, &Queued)> + use<'_> {
        let numbers = self.related_runs.get(&relation(event)).into_iter().flatten();
        numbers.map(|number| &self.runs[*number]).map(|run| (run, &self.queued[&run.ticket]))
    }

    pub(super) fn runs_of<'a>(&'a self, envelope: &'a Envelope) -> impl Iterator<Item = &'a Run> {
        let related = self.runs_related_to(&envelope.event).map(|(run, _)| run);
        related.filter(|run| run.ticket == envelope.ticket)
    }
}

fn relation(event: &Summary) -> String {
    event.conversation.as_ref().map_or(event.id.as_str(), ConversationId::as_str).to_owned()
}
