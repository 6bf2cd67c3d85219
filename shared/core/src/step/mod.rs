//! The one function that moves an event on.

mod effects;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub use effects::Effect;
use serde::{Deserialize, Serialize};

use crate::{
    DeathReason, Deferral, End, EndKind, LONGEST_TIMER, Life, Outcome, Overrun, Permit,
    PlaceInLine, Rank, Run, RunEnd, RunId, Runner, Settlement, State, Ticket, Timestamp, retry,
};

/// For how long an event keeps its last attempt in an outage, if its ticket allows.
const LAST_ATTEMPT_KEPT: Duration = Duration::from_secs(15 * 60);
/// That hold ends so long before the event's latest start.
const TIME_TO_GET_A_PERMIT: Duration = Duration::from_secs(60);
/// Under a full backlog, whoever is first in line is about to expire. With no margin, it would do so
/// between its permit and its start, and so would each one after it.
const TIME_TO_BE_STARTED: Duration = Duration::from_secs(5);
const SILENCES_OF_A_SUSPECT: u32 = 2;
/// A wait that is no longer than this is not worth a notice.
const SHORTEST_WAIT_TOLD: Duration = Duration::from_secs(1);

/// What the settings and the event's envelope say of one event.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub class: Class,
    pub admitted_at: Timestamp,
    /// Under a full backlog the oldest event is always near its ticket's deadline. If those were
    /// started, every run would be cut short and none would finish.
    pub latest_start: Timestamp,
    pub max_attempts: u32,
    pub retry_backoff: Duration,
    /// When its person is told that it waits, if they ever are.
    pub wait_notice_at: Option<Timestamp>,
    /// That notice is taken back before each run, so a wait after the run needs another.
    pub takes_wait_notice_back: bool,
    /// Its run starts only when a connector asks for it.
    pub is_for_a_connector: bool,
}

impl Policy {
    /// An apology is about a request that failed, so its app is likely to be failing too. With
    /// back-offs that go on doubling, its attempts last about three hours.
    #[must_use]
    pub fn for_an_apology(self) -> Self {
        Self { max_attempts: 12, retry_backoff: Duration::from_secs(5), ..self }
    }

    /// A connector may be hours away, and a notice of a wait would by then be false.
    #[must_use]
    pub fn for_a_passing_notice(self) -> Self {
        let latest_start = self.latest_start.min(self.admitted_at + Duration::from_secs(30));
        Self { latest_start, ..self }
    }

    fn latest_permit(&self) -> Timestamp {
        self.latest_start - TIME_TO_BE_STARTED.min(self.latest_start.since(self.admitted_at) / 5)
    }
}

/// Only work needs a permit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Work,
    Stop,
    Uninstall,
    /// A notice of a wait or a refusal, which is soon out of date. It gets one run.
    Notice,
    /// A notice that an event was given up, which its person is still owed hours later.
    Apology,
}

impl Class {
    /// These are never dead-lettered.
    pub fn is_a_notice(self) -> bool {
        matches!(self, Self::Notice | Self::Apology)
    }

    /// A stop that outlasted an outage would keep its slot from the stops that came after it.
    pub(crate) fn waits_out_outages(self) -> bool {
        !matches!(self, Self::Stop | Self::Notice)
    }
}

/// An input that does not fit the event's state changes nothing, so any may come late or twice.
#[derive(Clone, Debug)]
pub enum Input {
    /// A timer is due, or something else that the event waits for may have happened.
    Look,
    /// Its conversation lets it go on.
    Turn,
    WaitForQuiet(Timestamp),
    /// It is not to run, or not to run again.
    Skip(End),
    /// No worker took it in for so long that the sweeper gave its slots back.
    Forfeited {
        can_be_parked: bool,
    },
    /// A burst that held it was dead-lettered. Each ticket counts as one such burst.
    BurstFailed(Vec<Ticket>),
    Permitted(Permit),
    Paused,
    /// It has its permit, and the connector that this was taken for has not been given the run.
    Untaken,
    /// A worker is about to send the request, with these other messages as its burst.
    Start(Run, Vec<Ticket>),
    Run(RunId, RunNews),
    /// The run is about to be given these messages, which begin with those that it has had.
    Give(RunId, Vec<Vec<Ticket>>),
    /// The run's lease has run out.
    Lapsed {
        is_stopped: bool,
    },
    /// Its permit is back, and its bill is written down.
    Settled,
    GaveEverythingBack,
}

/// What a worker or a callback has learnt of a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunNews {
    /// Its worker or its connector could not tell whether its start was stored, and so sent no request.
    Unsent,
    /// No request can be made of it for a connector, and that would be so each time.
    Unsendable(RunEnd),
    /// An app that reports back has the request, or may have. It counts its lease from before this.
    Delivered {
        at: Timestamp,
        was_answered: bool,
    },
    /// The answer of an app that was offered a callback, or an error from one that must report back.
    /// It ends the run, unless a heartbeat has come first.
    Answered(RunEnd),
    /// An app that was offered a callback has not answered. Unless a heartbeat has come, it is abandoned.
    Unanswered(RunEnd, Timestamp),
    Ended(RunEnd),
    /// It is about to be told that a budget is gone.
    OverBudget(Overrun),
    /// Nothing waits for the work any longer, and it may go on until this time.
    Abandoned(RunEnd, Timestamp),
}

impl Input {
    /// If so, what follows from it must not be stored once another heartbeat has come.
    pub fn goes_by_heartbeats(&self) -> bool {
        !matches!(self, Self::Run(_, RunNews::Ended(_)))
    }
}

pub struct Transition {
    pub life: Life,
    /// What to do once `life` is stored, in order.
    pub effects: Vec<Effect>,
    /// For the log.
    pub ended_run: Option<EndedRun>,
}

pub struct EndedRun {
    pub attempt: u32,
    pub is_first: bool,
    /// A target's answer ended it.
    pub answered_last: bool,
    pub started_at: Timestamp,
    pub end: RunEnd,
}

pub fn step(life: &Life, input: Input, policy: &Policy, now: Timestamp) -> Transition {
    let is_up_to_date = match input {
        Input::Turn | Input::Permitted(_) => true,
        // If the quiet time has ended meanwhile, no timer is set for it.
        Input::WaitForQuiet(until) => now < until,
        _ => false,
    };
    let mut step = Stepping { life: life.clone(), policy, now, ended_run: None };
    step.apply(input);
    step.set_timer();
    let Stepping { life: next, ended_run, .. } = step;
    let effects = effects::after(life, &next, is_up_to_date, now);
    Transition { life: next, effects, ended_run }
}

impl Life {
    /// Whether [`Input::Turn`] would move it on.
    pub fn is_due(&self, policy: &Policy, now: Timestamp) -> bool {
        match self.state {
            State::Queued => true,
            State::Deferred { until, .. } => until <= now && !self.is_unsettled(),
            State::Ready(_) => now > policy.latest_permit(),
            State::Starting => now > policy.latest_start,
            State::Running(_) | State::Ending(_) | State::Ended(_) => false,
        }
    }
}

struct Stepping<'a> {
    life: Life,
    policy: &'a Policy,
    now: Timestamp,
    ended_run: Option<EndedRun>,
}

impl Stepping<'_> {
    fn apply(&mut self, input: Input) {
        let (is_due, now) = (self.life.is_due(self.policy, self.now), self.now);
        match (self.life.state.clone(), input) {
            (_, Input::Look) => self.note_a_long_wait(),
            (_, Input::Turn) if is_due => self.take_turn(),
            (_, Input::WaitForQuiet(until)) if is_due => {
                self.enter(State::Deferred { until, why: Deferral::Quiet });
            }
            (_, Input::Skip(end)) if self.life.is_waiting() => self.enter(State::Ending(end)),
            (_, Input::Forfeited { can_be_parked }) if self.life.is_waiting() => {
                self.enter(State::Ending(match self.policy.class {
                    class if class.is_a_notice() => End::As(Outcome::Dropped),
                    _ if can_be_parked && now <= self.policy.latest_start => {
                        End::As(Outcome::Parked)
                    }
                    _ => End::Dead(DeathReason::Expired),
                }));
            }
            (State::Queued, Input::BurstFailed(leaders)) => self.count_failed_bursts(leaders),
            (State::Ready(_), Input::Permitted(permit)) => {
                self.enter(State::Starting);
                self.life.permit = Some(permit);
            }
            (State::Starting, Input::Paused) => {
                self.enter(State::Deferred { until: now, why: Deferral::Paused });
            }
            (State::Starting, Input::Untaken) => {
                self.enter(State::Deferred { until: now, why: Deferral::Untaken });
            }
            (State::Starting, Input::Start(..)) if is_due => self.take_turn(),
            (State::Starting, Input::Start(run, members)) => {
                self.life.tries.runs += 1;
                self.life.was_told_of_wait &= !self.policy.takes_wait_notice_back;
                (self.life.members, self.life.is_counted, self.life.last_run) =
                    (members, true, None);
                self.enter(State::Running(Run { permitted_at: self.life.since, ..run }));
            }
            // A change of any kind keeps the start from being stored late.
            (State::Starting, Input::Run(_, RunNews::Unsent)) => {
                self.life.since = now.max(self.life.since + Duration::from_millis(1));
            }
            (State::Running(run), Input::Run(id, news)) if run.id == id => self.hear(run, news),
            (State::Running(run), Input::Give(id, given)) if run.id == id => {
                self.life.state = State::Running(Run { given, ..run });
            }
            (State::Running(run), Input::Lapsed { is_stopped }) if run.lapses_at() <= now => {
                let end = run.pending_end.as_deref().cloned().unwrap_or(run.lapse());
                let is_overruled = is_stopped && end.kind != EndKind::Done;
                self.end_run(
                    &run,
                    if is_overruled { end.overruled(EndKind::Stopped) } else { end },
                );
            }
            (_, Input::Settled) => {
                (self.life.settlement, self.life.bill) = (None, None);
                self.note_a_long_wait();
            }
            (State::Ending(end), Input::GaveEverythingBack) => {
                (self.life.settlement, self.life.bill) = (None, None);
                self.enter(State::Ended(end.outcome()));
            }
            _ => {}
        }
    }

    fn take_turn(&mut self) {
        let (policy, tries) = (self.policy, self.life.tries);
        let latest =
            if policy.class == Class::Work { policy.latest_permit() } else { policy.latest_start };
        let is_late = self.now > latest;
        let state = match policy.class {
            _ if is_late => State::Ending(End::Dead(DeathReason::Expired)),
            _ if tries.attempts >= policy.max_attempts => {
                State::Ending(End::Dead(DeathReason::AttemptsSpent))
            }
            Class::Stop | Class::Uninstall | Class::Notice | Class::Apology => State::Starting,
            Class::Work => {
                self.life.visits_to_line += 1;
                State::Ready(self.place_in_line())
            }
        };
        self.enter(state);
    }

    fn place_in_line(&self) -> PlaceInLine {
        let (policy, tries) = (self.policy, self.life.tries);
        let since = tries.last_ended_at.unwrap_or(policy.admitted_at);
        // With one attempt in all, every event is on its last, and none would be left to end an outage.
        let is_last = tries.attempts > 0 && tries.attempts + 1 >= policy.max_attempts;
        let rank = match tries.runs {
            0 => Rank::Untried,
            _ if is_last => Rank::LastAttempt,
            _ => Rank::Tried,
        };
        PlaceInLine {
            rank,
            since,
            visit: self.life.visits_to_line,
            is_suspect: tries.silences >= SILENCES_OF_A_SUSPECT,
            held_until: is_last.then(|| {
                (since + LAST_ATTEMPT_KEPT).min(policy.latest_start - TIME_TO_GET_A_PERMIT)
            }),
        }
    }

    fn count_failed_bursts(&mut self, leaders: Vec<Ticket>) {
        let failed = &mut self.life.failed_bursts;
        failed.extend(leaders);
        failed.sort();
        failed.dedup();
        if self.life.has_failed_in_its_bursts() {
            self.life.last_error = Some("the bursts that held it were dead-lettered".into());
            self.enter(State::Ending(End::Dead(DeathReason::AttemptsSpent)));
        }
    }

    fn hear(&mut self, mut run: Run, news: RunNews) {
        match news {
            RunNews::Unsent => {
                self.life.tries.runs -= 1;
                self.enter(State::Starting);
            }
            RunNews::Unsendable(end) => {
                self.life.last_error = end.error;
                self.enter(State::Ending(End::Dead(DeathReason::PermanentFailure)));
            }
            RunNews::Delivered { at, was_answered } => {
                if let Runner::ReportsBack(lease) = run.runner {
                    (run.lease_until, run.was_answered) =
                        (at + Duration::from_secs(lease), was_answered);
                    self.life.state = State::Running(run);
                }
            }
            RunNews::Answered(_) | RunNews::Unanswered(..) if run.is_reported_on() => {}
            RunNews::Answered(end) => {
                self.end_run(&run, end);
                self.ended_run.iter_mut().for_each(|it| it.answered_last = true);
            }
            RunNews::Ended(end) => self.end_run(&run, end),
            RunNews::OverBudget(overrun) => {
                run.overrun.get_or_insert(overrun);
                self.life.state = State::Running(run);
            }
            RunNews::Abandoned(end, _) | RunNews::Unanswered(end, _)
                if self.policy.class == Class::Notice =>
            {
                self.end_run(&run, end)
            }
            RunNews::Abandoned(end, until) | RunNews::Unanswered(end, until) => {
                self.note_for_the_log(&run, &end);
                self.life.last_error.clone_from(&end.error);
                (run.lease_until, run.pending_end) = (until, Some(end.into()));
                self.life.state = State::Running(run);
            }
        }
    }

    fn end_run(&mut self, run: &Run, mut end: RunEnd) {
        if run.is_unconfirmed() {
            self.life.tries.runs -= 1;
            return self.enter(State::Deferred { until: self.now, why: Deferral::Untaken });
        }
        let is_cut_short =
            !matches!(end.kind, EndKind::Done | EndKind::Unhandled | EndKind::Stopped);
        if is_cut_short && run.overrun.is_some() {
            end = end.overruled(EndKind::OverBudget);
        }
        if end.kind == EndKind::Done {
            self.life.members.extend(run.given.iter().take(end.messages).flatten());
        }
        self.note_for_the_log(run, &end);
        self.life.bill = retry::bill_of(run, &end, self.policy.class);
        let state = retry::after(run, &end, &mut self.life.tries, self.policy, self.now);
        self.enter(state);
        if let Some(settlement) = &mut self.life.settlement {
            settlement.sign = retry::sign_of(run, &end, &self.life.tries);
        }
        self.life.was_acknowledged |= end.was_acknowledged;
        self.life.last_run = Some((run.id, end.kind));
        self.life.last_error = end.error.or(self.life.last_error.take());
    }

    fn note_for_the_log(&mut self, run: &Run, end: &RunEnd) {
        self.ended_run = (run.pending_end.is_none() && !run.is_unconfirmed()).then(|| EndedRun {
            attempt: self.life.attempt(),
            is_first: self.life.tries.runs == 1,
            answered_last: run.runner == Runner::AnswersLast,
            started_at: run.started_at,
            end: end.clone(),
        });
    }

    /// Only `Starting` and `Running` keep a permit.
    fn enter(&mut self, mut state: State) {
        if self.policy.class.is_a_notice() && matches!(state, State::Ending(End::Dead(_))) {
            state = State::Ending(End::As(Outcome::Dropped));
        }
        let keeps_permit = matches!(state, State::Starting | State::Running(_));
        if let Some(permit) = self.life.permit.take_if(|_| !keeps_permit) {
            self.life.settlement = Some(Settlement { permit, sign: None });
        }
        // Nothing reads these again. Without them there is room for the bill, in as many write units.
        if matches!(state, State::Ending(_)) {
            (self.life.timer, self.life.visits_to_line, self.life.is_counted) = (None, 0, false);
        }
        (self.life.state, self.life.since) = (state, self.now);
    }

    fn note_a_long_wait(&mut self) {
        self.life.was_told_of_wait |= self.wait_notice_at().is_some_and(|time| time <= self.now);
    }

    fn wait_notice_at(&self) -> Option<Timestamp> {
        let due = self.policy.wait_notice_at.filter(|_| !self.life.was_told_of_wait)?;
        let worth_telling_at = self.life.since + SHORTEST_WAIT_TOLD;
        match self.life.state {
            // No notice is given until it has settled, and one that was noted now would be passed over.
            _ if self.life.is_unsettled() => None,
            State::Ready(_) => Some(due.max(worth_telling_at)),
            // During a deploy it is tried each second, and a reaction would come and go as often.
            State::Deferred { until, .. }
                if self.policy.takes_wait_notice_back && until <= worth_telling_at =>
            {
                None
            }
            State::Deferred { why: Deferral::AppInTrouble, .. } => Some(due),
            _ => None,
        }
    }

    /// A timer is sent before the state that names it is stored. A run's end must be stored before
    /// anything else is done, so it sets none, and the step after it does.
    fn set_timer(&mut self) {
        if self.ended_run.is_some() || self.life.is_unsettled() {
            return;
        }
        let due = match &self.life.state {
            State::Deferred { until, .. } => *until,
            State::Ready(_) => self.policy.latest_permit() + Duration::from_millis(1),
            State::Running(run) => run.next_look(self.now),
            // What needs no permit waits here for a connector, and none may come.
            State::Starting if self.policy.is_for_a_connector && self.life.permit.is_none() => {
                self.policy.latest_start + Duration::from_millis(1)
            }
            // Another event's end moves these on, or a message that is on its way does.
            State::Queued | State::Starting | State::Ending(_) | State::Ended(_) => {
                return self.life.timer = None;
            }
        };
        let notice = self.wait_notice_at().filter(|time| *time > self.now);
        let due = notice.map_or(due, |time| time.min(due));
        let is_set = self.life.timer.is_some_and(|timer| self.now < timer && timer <= due);
        if self.now < due && !is_set {
            self.life.timer = Some(due.min(self.now + LONGEST_TIMER));
        }
    }
}
