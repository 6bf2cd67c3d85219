use super::*;
use crate::EndKind::*;
use crate::Tag;

const POLICY: Policy = Policy {
    class: Class::Work,
    admitted_at: Timestamp(0),
    latest_start: Timestamp(6 * 3_600_000),
    max_attempts: 3,
    retry_backoff: Duration::from_secs(5),
    wait_notice_at: None,
    is_for_a_connector: false,
    takes_wait_notice_back: false,
};
const RUN: RunId = RunId(1000);

/// An event, and a clock that moves only when it is told to.
struct Case {
    life: Life,
    now: Timestamp,
}

impl Case {
    fn new() -> Self {
        Self { life: Life::new(State::Queued, Timestamp(0)), now: Timestamp(0) }
    }

    fn give(&mut self, input: Input) -> Vec<Effect> {
        let transition = step(&self.life, input, &POLICY, self.now);
        self.life = transition.life;
        transition.effects
    }

    fn start(&mut self, runner: Runner) {
        let permit = Permit {
            ticket: Ticket::new(self.now, 0),
            tenant: Tag::of("tenant"),
            target: 1,
            is_suspect: true,
            shard: 7,
            granted_second: 9,
            nonce: [1, 2, 3],
        };
        assert_eq!(Permit::from_bytes(&permit.to_bytes()), Some(permit));
        let (deadline, lease) = (self.now + seconds(600), self.now + seconds(120));
        self.give(Input::Turn);
        self.give(Input::Permitted(permit));
        self.give(Input::Start(Run::new(RUN, runner, self.now, deadline, lease), Vec::new()));
    }

    /// Gives the seconds until the next run, if there is to be one.
    fn run(&mut self, kind: EndKind, lasts: u64, asks_for: Option<u64>) -> Option<u64> {
        self.start(Runner::AnswersLast);
        self.now = self.now + seconds(lasts);
        let end = RunEnd { retry_after: asks_for.map(seconds), ..RunEnd::new(kind, self.now) };
        self.give(Input::Run(RUN, RunNews::Ended(end)));
        self.give(Input::Settled);
        let State::Deferred { until, .. } = self.life.state else { return None };
        Some(until.since(std::mem::replace(&mut self.now, until)).as_secs())
    }
}

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn waits(kind: EndKind, lasts: u64) -> Vec<u64> {
    let mut case = Case::new();
    std::iter::from_fn(|| case.run(kind, lasts, None)).take(9).collect()
}

#[test]
fn refusals_are_free_and_interruptions_and_failures_are_counted() {
    assert_eq!(waits(RetryLater, 2), [1, 2, 4, 8, 16, 30, 30, 30, 30]);
    assert_eq!(waits(Unreachable, 9), waits(RetryLater, 2));
    assert_eq!(waits(RetryLater, 3), [5, 15, 45, 135, 300, 5, 10]);
    assert_eq!(waits(NoAnswer, 0), waits(RetryLater, 3));
    assert_eq!(waits(HandedBack, 0), [0; 7]);
    assert_eq!([waits(Failed, 0), waits(Silent, 0)], [[5, 10]; 2]);
    assert_eq!([waits(TimedOut, 0), waits(FailedForGood, 0)], [[]; 2]);
}

#[test]
fn refusals_back_off_only_from_a_minute_after_a_hand_back() {
    let mut case = Case::new();
    case.run(HandedBack, 10, None);
    let waits = Vec::from_iter(std::iter::from_fn(|| case.run(Unreachable, 0, None)).take(64));
    assert_eq!(waits, [&[1; 61][..], &[2, 4, 8]].concat());
}

#[test]
fn retry_after_lengthens_a_wait_and_is_cut_short_if_a_free_one_would_outlast_the_ticket() {
    let wait = |kind, asked| Case::new().run(kind, 0, Some(asked));
    assert_eq!(
        [wait(RetryLater, 1500), wait(Failed, 40), wait(Failed, 1)],
        [1500, 40, 5].map(Some)
    );
    assert_eq!([wait(RetryLater, 99_999), wait(Failed, 99_999)], [Some(300), None]);
}

#[test]
fn a_lapse_is_judged_by_what_was_heard() {
    let judged = |was_answered, renewed_for: Option<u64>| {
        let mut case = Case::new();
        case.start(Runner::ReportsBack(60));
        case.give(Input::Run(RUN, RunNews::Delivered { at: case.now, was_answered }));
        let State::Running(run) = &mut case.life.state else { panic!("it has ended") };
        run.renewed_until = renewed_for.map(|it| case.now + seconds(it));
        case.now = run.lapses_at() - Duration::from_millis(1);
        case.give(Input::Lapsed { is_stopped: false });
        assert!(case.life.run().is_some());
        case.now = case.now + Duration::from_millis(1);
        case.give(Input::Lapsed { is_stopped: false });
        case.life.last_run.unwrap().1
    };
    let seen =
        [judged(false, None), judged(true, None), judged(false, Some(80)), judged(true, Some(601))];
    assert_eq!(seen, [NoAnswer, Silent, Silent, Silent]);
}

#[test]
fn an_offered_run_ends_at_its_answer_unless_a_heartbeat_came_first() {
    let answered = |has_had_a_heartbeat: bool| {
        let mut case = Case::new();
        case.start(Runner::Offered(60));
        let State::Running(run) = &mut case.life.state else { panic!("it has ended") };
        run.renewed_until = has_had_a_heartbeat.then(|| case.now + seconds(60));
        case.give(Input::Run(RUN, RunNews::Answered(RunEnd::new(Done, case.now))));
        case.life.outcome()
    };
    assert_eq!([answered(false), answered(true)], [Some(Outcome::Handled), None]);
}

#[test]
fn a_second_start_and_another_runs_end_change_nothing() {
    let mut case = Case::new();
    case.start(Runner::InProcess);
    let (before, other) = (case.life.clone(), RunId(2));
    case.give(Input::Start(Run { id: other, ..before.run().unwrap().clone() }, Vec::new()));
    case.give(Input::Run(other, RunNews::Ended(RunEnd::new(Done, case.now))));
    case.give(Input::Skip(End::As(Outcome::Cancelled)));
    assert_eq!(case.life, before);
}

#[test]
fn a_wait_in_line_sets_one_timer_in_a_quarter_of_an_hour() {
    let mut case = Case::new();
    case.give(Input::Turn);
    let timers = [0, 899, 900, 901].map(|second| {
        case.now = Timestamp(second * 1000);
        case.give(Input::Look);
        case.life.timer.unwrap().seconds()
    });
    assert_eq!(timers, [900, 900, 1800, 1800]);
}

#[test]
fn a_look_gives_again_whatever_an_end_has_left_to_do() {
    let mut case = Case::new();
    case.start(Runner::InProcess);
    let effects = case.give(Input::Run(RUN, RunNews::Ended(RunEnd::new(FailedForGood, case.now))));
    assert!(effects.contains(&Effect::KeepDeadLetter(DeathReason::PermanentFailure)));
    assert_eq!(case.give(Input::Look), effects);
    assert_eq!(case.give(Input::GaveEverythingBack), []);
}
