//! How the app begins a run that outlives its request, for a worker or a connector. `reporter.rs` takes it from there.

use std::time::Duration;

use futures::channel::oneshot;
use tidegate_runtime::model::{Summary, Ticket, Timestamp};

use super::{App, course_of};
use crate::actors::connected_run::Departure;
use crate::actors::reporter::{Grant, RemoteRun};
use crate::promises::{Caller, Cause, HANDED_BACK, Run, Subject};
use crate::scenario::{Behaviour, Habit, ms, name_of};

impl App {
    /// Gives the status of its answer, or none if the connection breaks.
    pub(super) async fn run_and_report(
        &self,
        event: &str,
        burst: Vec<Summary>,
        behaviour: Behaviour,
        grant: Grant,
    ) -> Option<u16> {
        let habit = self.habits.lock().unwrap().pop_front().unwrap_or(Habit::IsPrompt);
        let hangs_up = behaviour == Behaviour::HangUp;
        if grant.is_an_offer && (hangs_up || !self.has_helper || habit == Habit::IgnoresAnOffer) {
            self.world.lock().count("offer ignored");
            return self.run(event, burst, behaviour, None).await;
        }
        let is_graceful = !hangs_up && self.next_restart(event).is_some_and(|it| it.is_graceful);
        let cut = self.killed_after(event, behaviour).map(|after| (after, is_graceful));
        let (behaviour, habit) = cut_short(behaviour, habit, cut);
        let number = self.begin(event, burst, behaviour, Some(&grant), self.current_worker());
        let (run, may_answer) = self.remote_run(number, grant, behaviour, habit);
        let works_for = run.works_for;
        self.world.lock().remote_runs += 1;
        self.reporter.unbounded_send(run).unwrap();
        if habit == Habit::RacesItsAnswer {
            let delay = ms(self.world.lock().random.u64(..20));
            self.world.lock().promises.answer_will_be_lost(number);
            self.world.sleep(delay).await;
            return None;
        }
        if let Ok(refusal) = may_answer.await {
            return Some(refusal);
        }
        let is_late = behaviour == Behaviour::AcknowledgeLate;
        self.world.sleep(ms(if is_late { 3001 } else { 10 })).await;
        match habit {
            _ if hangs_up => None,
            Habit::ConnectionBreaks => None,
            Habit::ProxyGivesUp if works_for > ms(5000) => Some(504),
            _ => Some(if is_late { 404 } else { 200 }),
        }
    }

    /// No work is done until the connector has had it confirmed.
    pub fn begin_for_a_connector(
        &self,
        event: &str,
        body: &[u8],
        grant: Grant,
        (by, ticket): (Caller, Ticket),
        departure: Option<Departure>,
    ) -> RemoteRun {
        use Behaviour::{Fail, NoListener, Refuse, Succeed, Unauthorized, Unreachable};
        let behaviour = Some(self.next(event)).filter(|it| *it != Unreachable).unwrap_or(Refuse);
        let answers_last =
            !self.has_helper || matches!(behaviour, Unauthorized | NoListener | Refuse);
        let grant = Grant { is_connected: true, is_an_offer: true, answers_last, ..grant };
        let is_graceful = self.next_restart(event).is_some_and(|it| it.is_graceful);
        let restart = self.killed_after(event, behaviour).map(|after| (after, is_graceful));
        let departure = departure.map(|it| (it.at.since(self.world.now()), it.is_in_order));
        let departure = departure.filter(
            |(after, _)| matches!(behaviour, Succeed(length) | Fail(length) if *after < length),
        );
        let habit = self.habits.lock().unwrap().pop_front().unwrap_or(Habit::IsPrompt);
        let (behaviour, habit) =
            cut_short(behaviour, habit, restart.into_iter().chain(departure).min());
        let burst = self.burst_in(event, body);
        let number =
            self.begin(event, burst, behaviour, Some(&grant), (by, ticket, Timestamp(u64::MAX)));
        self.remote_run(number, grant, behaviour, habit).0
    }

    /// Gives too what says when its request may be answered.
    fn remote_run(
        &self,
        number: usize,
        grant: Grant,
        behaviour: Behaviour,
        habit: Habit,
    ) -> (RemoteRun, oneshot::Receiver<u16>) {
        let (status, works_for) = match (behaviour, course_of(behaviour)) {
            (Behaviour::Fail(length), _) if habit == Habit::HandsBack => (HANDED_BACK, length),
            (Behaviour::AcknowledgeLate | Behaviour::Stall, _) => (200, ms(8000)),
            (Behaviour::Hang, (status, ..)) => (status, 100 * grant.lease),
            (_, (status, _, works_for)) => (status, works_for),
        };
        let world = &mut *self.world.lock();
        if let Behaviour::KillTheApp(after) = behaviour {
            world.app_is_killed_at.push(world.now + after);
        }
        world.count(format!("app {}", name_of(habit)));
        world.note(world.promises.run(number).worker.invocation, || format!("{habit:?}"));
        if matches!(habit, Habit::IsKilled | Habit::LosesItsReport | Habit::ReportsLate(_)) {
            let Run { ticket, worker, .. } = *world.promises.run(number);
            let event = world.promises.event_of(ticket).cloned().map(Subject::Event);
            world.promises.met_fault(Cause::App, worker, event, world.now..=world.now);
        }
        let (answer, may_answer) = oneshot::channel();
        (RemoteRun { number, grant, habit, works_for, status, answer }, may_answer)
    }
}

/// `cut` says after how long its app or its connector stops, and whether it is then handed back.
fn cut_short(
    behaviour: Behaviour,
    habit: Habit,
    cut: Option<(Duration, bool)>,
) -> (Behaviour, Habit) {
    match (cut, behaviour) {
        (Some((length, true)), _) => (Behaviour::Fail(length), Habit::HandsBack),
        (Some((length, false)), _) => (Behaviour::Fail(length), Habit::IsKilled),
        (None, Behaviour::Succeed(length)) if habit == Habit::HandsBack => {
            (Behaviour::Fail(length / 2), habit)
        }
        (None, _) => (behaviour, habit),
    }
}
