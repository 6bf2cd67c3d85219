//! Runs that report back, with no faults but the one that each trial is about.

use std::time::Duration;

use tidegate_runtime::ports::Queue;
use tidegate_tests::samples::Sample;

use crate::faults::{CallKind, Fault, Plan};
use crate::scenario::{Behaviour, Downtime, Habit, Place, Planned, Scenario, ms};
use crate::scheduling::{MOMENT, all_handled};
use crate::traffic::{Traffic, seconds};
use crate::world::Ending;
use crate::{check, require};

const HOUR: Duration = Duration::from_secs(3600);

/// A message at this second, in the one thread that all of them are in.
fn in_the_thread(sample: Sample, at: u64, runs: &[Behaviour]) -> Planned {
    let mut event = Planned::new(sample, "T1", seconds(at), 0);
    event.draft.conversation = Some(1);
    Planned { runs: runs.into(), ..event }
}

/// A run, and a message that waits for it, at the template's defaults but for the timeouts.
fn one_run_and_the_next(run: Behaviour) -> Scenario {
    let events = vec![
        in_the_thread(Sample::SlackMention, 0, &[run]),
        in_the_thread(Sample::SlackMention, 1, &[]),
    ];
    let mut scenario = Scenario::new(20, 0, events);

    scenario.report_back("60s");
    scenario.set("WORKER_TIMEOUT", "330");
    scenario.set("HANDLER_TIMEOUT", "4h");
    scenario.set("DETACH_TIMEOUT", "12h");
    scenario
}

/// From the end of the first run to the start of the second.
fn gap(ending: &Ending) -> Duration {
    ending.calls_to_app[1].started.saturating_sub(ending.calls_to_app[0].ended)
}

#[test]
fn a_run_of_three_hours_takes_a_worker_only_for_moments_and_the_next_follows_at_once() {
    let ending = all_handled(&Scenario {
        duplicates_one_in: None,
        ..one_run_and_the_next(Behaviour::Succeed(3 * HOUR))
    });
    let (run, gap) = (&ending.calls_to_app[0], gap(&ending));
    let [heartbeats, receives, billed] =
        ["callback alive Some(Wanted)", "received", "worker milliseconds"]
            .map(|it| ending.count_of(it));
    println!(
        "A run of {:?} sent {heartbeats} heartbeats, and the next began {gap:?} after it. The two took {receives} invocations and {billed} ms of the worker.",
        run.ended - run.started
    );
    require(
        ending.calls_to_app.len() == 2 && gap < MOMENT,
        "Progress",
        format!("the next waited {gap:?}"),
    );
    // Its lease is looked at once in each HEARTBEAT_TIMEOUT, less the time between heartbeats.
    require(
        receives <= 10 + 3 * 3600 / 40 && billed < 30_000,
        "Progress",
        format!("it took {receives} receives and {billed} ms"),
    );
}

#[test]
fn a_long_run_keeps_its_permits() {
    for (workers, cap) in [(1, 0), (50, 1)] {
        let mut scenario = one_run_and_the_next(Behaviour::Succeed(HOUR / 4));
        scenario.events[1].draft.conversation = None;
        scenario.set("WORKER_CONCURRENCY", workers);
        scenario.set("MAX_RUNNING_PER_TENANT", cap);
        let gap = gap(&all_handled(&scenario));
        require(gap < MOMENT, "Progress", format!("the permit was free for {gap:?}"));
    }
}

#[test]
fn a_run_may_take_twelve_hours() {
    let mut scenario = one_run_and_the_next(Behaviour::Succeed(12 * HOUR - seconds(10)));
    scenario.events.pop();
    scenario.set("HANDLER_TIMEOUT", "12h");
    scenario.set("HEARTBEAT_TIMEOUT", "10m");
    let ending = all_handled(&scenario);
    assert_eq!(ending.calls_to_app.len(), 1);
}

#[test]
fn a_run_that_is_alive_past_its_deadline_is_not_paid_for_again() {
    for habit in [Habit::IsPrompt, Habit::LosesItsReport] {
        let mut scenario = one_run_and_the_next(Behaviour::Succeed(HOUR));
        scenario.set("HANDLER_TIMEOUT", "10m");
        let ending = check(
            &Scenario { habits: vec![habit], replays_at_last: false, ..scenario },
            "the long run",
        );
        let seen = (ending.calls_to_app.len(), ending.count_of("logged dead_letter timed_out"));
        require(seen == (2, 1), "Bounded cost", format!("the runs and the timeouts were {seen:?}"));
    }
}

#[test]
fn a_run_keeps_its_slots_when_a_deploy_turns_callbacks_off_or_a_worker_outlasts_its_ticket() {
    let mut deployed = one_run_and_the_next(Behaviour::Hang);
    deployed.deploys = vec![(seconds(10), "COMPLETION", "response")];
    deployed.set("HEARTBEAT_TIMEOUT", "9m");
    ["HANDLER_TIMEOUT", "DETACH_TIMEOUT", "WORKER_TIMEOUT"]
        .into_iter()
        .for_each(|name| deployed.set(name, "10m"));
    let mut outlasted =
        Scenario::new(2, 0, vec![in_the_thread(Sample::SlackMention, 0, &[Behaviour::Hang])]);
    outlasted.place_app(Place::Url);
    outlasted.set("WORKER_TIMEOUT", "5m");
    for scenario in [deployed, outlasted] {
        require(
            check(&scenario, "the late run").count_of("swept") == 0,
            "Bound",
            "a slot was swept",
        );
    }
}
#[test]
fn a_killed_apps_run_is_retried_when_its_lease_lapses() {
    // One dies before its first heartbeat.
    for (length, completion) in [(1, "auto"), (100, "auto"), (1, "callback"), (100, "callback")] {
        let mut scenario = one_run_and_the_next(Behaviour::Succeed(seconds(length)));
        scenario.set("COMPLETION", completion);
        let gap = gap(&all_handled(&Scenario { habits: vec![Habit::IsKilled], ..scenario }));
        require(gap < seconds(70), "Progress", format!("it was retried after {gap:?}"));
    }
}

#[test]
fn a_report_from_a_run_that_was_taken_over_does_not_end_the_next() {
    let mut scenario = one_run_and_the_next(Behaviour::Succeed(seconds(1)));
    scenario.events[0].runs.push(Behaviour::Succeed(seconds(60)));
    let ending =
        all_handled(&Scenario { habits: vec![Habit::ReportsLate(seconds(80))], ..scenario });
    require(ending.successes().count() == 3, "Progress", "the retry was cut short");
    assert_eq!(ending.count_of("callback done Some(Unwanted)"), 1);
}

#[test]
fn a_report_that_comes_before_the_answer_ends_the_run_at_once() {
    let scenario = one_run_and_the_next(Behaviour::Succeed(seconds(2)));
    let gap = gap(&all_handled(&Scenario { habits: vec![Habit::ReportsEarly], ..scenario }));
    require(gap < MOMENT, "Progress", format!("the next waited {gap:?}"));
}

#[test]
fn a_quick_run_that_repeats_its_report_ends_its_event_once() {
    for seed in 0..20 {
        let mut scenario = one_run_and_the_next(Behaviour::Succeed(ms(1)));
        scenario.events.pop();
        let ending = check(
            &Scenario { seed, habits: vec![Habit::Repeats(ms(20))], ..scenario },
            "the repeat",
        );
        let ends = ending.count_of("outcome handled");
        require(ends == 1, "Once", format!("it ended {ends} times"));
    }
}

#[test]
fn a_stop_ends_a_run_at_its_next_heartbeat_and_it_keeps_its_place_until_it_has() {
    for (habit, ends_by) in
        [(Habit::IsPrompt, 34), (Habit::IsSlowToStop, 49), (Habit::LosesItsReport, 34)]
    {
        let mut scenario = one_run_and_the_next(Behaviour::Succeed(HOUR));
        scenario.events[1] = in_the_thread(Sample::SlackMention, 31, &[]);
        scenario.events.push(in_the_thread(Sample::SlackStop, 30, &[]));
        scenario.set("HEARTBEAT_TIMEOUT", "6s");
        scenario.set("MAX_ATTEMPTS", 1);
        let ending = check(&Scenario { habits: vec![habit], ..scenario }, "the stop");
        let ended = ending.calls_to_app.iter().find(|it| it.status != 200).map(|it| it.ended);
        let outcomes = ["outcome cancelled", "outcome handled"].map(|it| ending.count_of(it));
        let is_right = outcomes == [1, 2] && ended.is_some_and(|it| it < seconds(ends_by));
        require(is_right, "Conversations", format!("it ended at {ended:?}, with {outcomes:?}"));
    }
}

#[test]
fn a_run_keeps_its_slots_until_it_learns_that_its_ticket_has_expired() {
    let mut scenario = one_run_and_the_next(Behaviour::Hang);
    scenario.set("HEARTBEAT_TIMEOUT", "9m");
    scenario.set("HANDLER_TIMEOUT", "10m");
    scenario.set("DETACH_TIMEOUT", "10m");
    let ended = check(&scenario, "the timeout").calls_to_app[0].ended;
    assert!((seconds(11 * 60)..seconds(13 * 60)).contains(&ended), "{ended:?}");
}

#[test]
fn an_outage_that_the_app_reports_spends_no_attempt() {
    let mut scenario = Traffic::new(0).add("T", 3, 5, ms(0)..seconds(30), seconds(5)).through(10);
    scenario.report_back("60s");
    scenario.downtimes.push(Downtime::outage(ms(0)..seconds(120), Behaviour::AskToWait));
    all_handled(&scenario);
}

/// The seeds vary which of the two workers gets where first.
#[test]
fn a_run_that_is_offered_to_two_workers_at_once_is_sent_once() {
    for seed in 0..100 {
        let mut scenario = Scenario { seed, ..one_run_and_the_next(Behaviour::Unreachable) };
        scenario.events.pop();
        scenario.set("MAX_ATTEMPTS", 1);
        let calls = check(&scenario, "one receipt").calls;
        let call = calls.iter().position(|kind| *kind == CallKind::Poll(Queue::Runs)).unwrap();
        scenario.faults = Plan::Single { call, fault: Fault::Redeliver(Duration::ZERO) };
        let refusals = all_handled(&scenario).count_of("miss Unreachable");
        assert_eq!(refusals, 1);
    }
}

#[test]
fn a_crash_just_before_the_deadline_is_retried() {
    let mut scenario = Scenario::new(
        2,
        0,
        vec![in_the_thread(Sample::SlackMention, 0, &[Behaviour::Succeed(ms(20_000))])],
    );
    scenario.report_back("20s");
    scenario.set("HANDLER_TIMEOUT", "25s");
    scenario.habits = vec![Habit::IsKilled];
    let ending = check(&Scenario { replays_at_last: false, ..scenario }, "the crash");
    require(ending.dead_letters() == 0, "Progress", "it was taken to have timed out");
}

/// Its worker gives up on the answer after ten seconds.
#[test]
fn a_run_that_takes_its_offer_and_holds_its_answer_goes_on() {
    let mut scenario = one_run_and_the_next(Behaviour::Succeed(seconds(100)));
    scenario.set("WORKER_TIMEOUT", "12s");
    scenario.habits = vec![Habit::ReportsEarly];
    let failed = all_handled(&scenario).count_of("logged run_failed");
    require(failed == 0, "Progress", "it was logged as failed");
}

#[test]
fn with_no_timeout_set_a_start_reserves_an_hour() {
    let mut scenario = one_run_and_the_next(Behaviour::Succeed(seconds(1)));
    scenario.variables.retain(|name, _| !["HANDLER_TIMEOUT", "DETACH_TIMEOUT"].contains(name));
    scenario.pause = Some((None, seconds(0)..seconds(11 * 1800)));
    scenario.events.iter_mut().for_each(|event| event.deliveries[0] += seconds(10));
    require(check(&scenario, "the pause").dead_letters() == 2, "Progress", "they did not expire");
}

fn saving(runs: &[Behaviour]) -> Scenario {
    let mut scenario = Scenario::new(5, 0, vec![in_the_thread(Sample::SlackMention, 0, runs)]);
    scenario.report_back("3s");
    scenario.set("DETACH_TIMEOUT", "1h");
    scenario.saves_checkpoints = true;
    scenario
}

/// Each run saves after a second, and asks for the event again half a second later.
#[test]
fn a_run_that_has_saved_was_not_refused() {
    let mut scenario = saving(&[Behaviour::RetryLater(ms(1300)); 12]);
    scenario.replays_at_last = false;
    let runs = check(&scenario, "the runs").calls_to_app.len();
    require(runs == 8, "Bounded cost", format!("it had {runs} runs"));
}

#[test]
fn a_replay_saves_over_its_letters_checkpoint() {
    let mut scenario = saving(&[8000, 2000, 10].map(|length| Behaviour::Fail(ms(length))));
    scenario.set("MAX_ATTEMPTS", 1);
    scenario.replays = vec![seconds(30), seconds(60)];
    let given = check(&scenario, "the replays").count_of("run given a checkpoint");
    require(given == 3, "Checkpoints", format!("{given} runs were given one"));
}

/// The first run wakes while the second is backing off, and posts a checkpoint.
#[test]
fn a_run_that_was_taken_over_cannot_save_over_its_successor() {
    let mut scenario = saving(&[Behaviour::Succeed(ms(10)), Behaviour::Fail(ms(1500))]);
    scenario.set("RETRY_BACKOFF", "20s");
    scenario.habits = vec![Habit::ReportsLate(seconds(45))];
    let ending = check(&scenario, "the late run");
    let counts = ["callback checkpoint Some(Unwanted)", "run given a checkpoint"]
        .map(|it| ending.count_of(it));
    require(counts == [1, 1], "Checkpoints", format!("{counts:?} were refused and given"));
}
