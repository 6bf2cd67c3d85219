//! Small cases, in which every fault is tried at every call.

use tidegate::Adapter::Slack;
use tidegate_tests::samples::Sample::SlackMention;

use crate::check;
use crate::conversations::{burst_of, failure_under, in_the_thread, late_twin};
use crate::faults::{Fault, Plan};
use crate::orphans::with_one_slot;
use crate::scenario::{Behaviour, Habit, Place, Planned, PlannedConnector, Scenario, ms};
use crate::search::{check_all, replayed_seed};

/// Each of a case's schedules that has one fault.
pub fn with_each_fault(case: &Scenario) -> Vec<Scenario> {
    let calls = check(case, "no faults").calls.into_iter().enumerate();
    let faults = calls.flat_map(|(call, kind)| {
        Fault::possible_at(kind).into_iter().map(move |fault| (call, fault))
    });
    let schedule =
        |(call, fault)| Scenario { faults: Plan::Single { call, fault }, ..case.clone() };
    faults.map(schedule).collect()
}

fn check_every_single_fault(cases: impl IntoIterator<Item = Scenario>) {
    let schedules = Vec::from_iter(cases.into_iter().flat_map(|case| with_each_fault(&case)));
    let totals = check_all(schedules.len() as u64, |number| schedules[number as usize].clone());
    let injected: u64 =
        totals.iter().filter(|(what, _)| what.starts_with("fault")).map(|(_, times)| times).sum();
    assert_eq!(injected, replayed_seed().map_or(schedules.len() as u64, |_| 1));
    println!("{injected} schedules, each with one fault");
}

pub fn mention_at(millis: u64, runs: &[Behaviour]) -> Planned {
    Planned { runs: runs.into(), ..Planned::new(SlackMention, "T1", ms(millis), 0) }
}

/// At a limit of 1, the second comes with the first, during its run, or after it. Any dead letter
/// is then replayed.
#[test]
fn two_deliveries_of_one_event() {
    let behaviours = [
        Behaviour::Succeed(ms(3000)),
        Behaviour::Fail(ms(3000)),
        Behaviour::FailForGood,
        Behaviour::Hang,
    ];
    let case = |behaviour, second| {
        let mut event = mention_at(0, &[behaviour]);
        event.deliveries.push(ms(second));
        Scenario { replays: vec![ms(40_000)], ..Scenario::new(1, 1, vec![event]) }
    };
    check_every_single_fault(
        behaviours.into_iter().flat_map(|it| [0, 1000, 30_000].map(|second| case(it, second))),
    );
}

/// The event fails and is replayed while its ingress may still be retrying the send.
#[test]
fn a_hasty_replay() {
    let events = vec![mention_at(0, &[Behaviour::FailForGood])];
    check_every_single_fault([Scenario {
        replays: vec![ms(350), ms(500)],
        longest_trip: ms(5),
        ..Scenario::new(5, 0, events)
    }]);
}

/// The letter is replayed while the event's first run may be going on, or its delivery was answered busy.
#[test]
fn a_redrive_after_any_other() {
    let mut case = Scenario::new(5, 0, vec![mention_at(0, &[Behaviour::Hang])]);
    case.place_app(Place::Url);
    (case.replays, case.platforms_retry) = (vec![ms(6000)], false);
    let schedules = with_each_fault(&case);
    let totals = check_all(schedules.len() as u64, |number| {
        let scenario = schedules[number as usize].clone();
        let Plan::Single { call, fault } = scenario.faults else { unreachable!("each has one") };
        Scenario { faults: Plan::BeforeARedrive { call, fault }, ..scenario }
    });
    assert!(totals.contains_key("replayed") || replayed_seed().is_some());
    println!("{} schedules, each with one fault and a redrive", schedules.len());
}

/// The app has done the work. If SQS takes the message away before that is recorded, it is replayed.
#[test]
fn a_success_whose_answer_stalls() {
    let mut scenario = Scenario::new(2, 0, vec![mention_at(0, &[Behaviour::Stall])]);
    scenario.place_app(Place::Url);
    check_every_single_fault([scenario]);
}

/// The permit is the fleet's or their tenant's. The second has to wait.
#[test]
fn two_events_that_share_a_permit() {
    let case = |(behaviour, workers, cap): (Behaviour, u32, u32)| {
        let mut scenario =
            Scenario::new(3, 0, vec![mention_at(0, &[behaviour]), mention_at(400, &[])]);
        scenario.place_app(Place::Url);
        scenario.set("WORKER_CONCURRENCY", workers);
        scenario.set("MAX_RUNNING_PER_TENANT", cap);
        if cap > 0 {
            // Long enough that a permit which a fault has left could use up a waiter's receives.
            scenario.set("WORKER_TIMEOUT", "330");
            scenario.set("DETACH_TIMEOUT", "30m");
        }
        scenario
    };
    let succeed = Behaviour::Succeed(ms(3000));
    check_every_single_fault(
        [(succeed, 1, 0), (succeed, 2, 1), (Behaviour::Refuse, 1, 0), (Behaviour::Hang, 1, 0)]
            .map(case),
    );
}

/// Two wait, so a permit that was passed on twice would start them both.
#[test]
fn a_permit_is_passed_on_whatever_fails() {
    let events = [0, 400, 800].map(|at| mention_at(at, &[Behaviour::Succeed(ms(3000))]));
    let mut scenario = Scenario::new(3, 0, events.into());
    scenario.set("WORKER_CONCURRENCY", 1);
    check_every_single_fault([scenario]);
}

/// They share one permit. A run can outlast its worker and its first lease, and a write about a run
/// that failed can land during the next.
#[test]
fn two_runs_that_report_back() {
    let case = |runs: &[Behaviour], completion| {
        let mut scenario = Scenario::new(3, 0, vec![mention_at(0, runs), mention_at(400, &[])]);
        scenario.report_back("9s");
        scenario.set("COMPLETION", completion);
        scenario.set("WORKER_CONCURRENCY", 1);
        scenario.set("WORKER_TIMEOUT", "5s");
        scenario
    };
    let (succeed, fail) = (Behaviour::Succeed(ms(7000)), Behaviour::Fail(ms(10)));
    let cases = |completion| [case(&[succeed], completion), case(&[fail, succeed], completion)];
    check_every_single_fault(["callback", "auto"].into_iter().flat_map(cases));
}

/// It has room for one, so the second waits for the first one's end.
#[test]
fn two_runs_at_a_connector() {
    let runs = [Behaviour::Fail(ms(10)), Behaviour::Succeed(ms(4000))];
    let mut scenario = Scenario::new(3, 0, vec![mention_at(0, &runs), mention_at(400, &[])]);
    scenario.report_back("9s");
    scenario.connect(vec![PlannedConnector::new(&[Slack], 1)]);
    check_every_single_fault([scenario]);
}

/// Its first run saves twice and is handed back. Its second saves, and fails for good, and is replayed.
#[test]
fn a_run_that_goes_on_from_its_checkpoints() {
    let runs =
        [Behaviour::Succeed(ms(10_000)), Behaviour::Fail(ms(3000)), Behaviour::Succeed(ms(3000))];
    let mut scenario = Scenario::new(3, 0, vec![mention_at(0, &runs)]);
    scenario.report_back("6s");
    scenario.set("MAX_ATTEMPTS", 1);
    scenario.set("NOTICES", "off");
    (scenario.saves_checkpoints, scenario.habits) = (true, vec![Habit::HandsBack]);
    check_every_single_fault([scenario]);
}

/// A run that succeeds, one that fails first, and one that reports back, each under a rate.
#[test]
fn a_burst_of_two() {
    let case = |(behaviour, reports_back)| {
        let mut scenario = burst_of([0, 400]);
        scenario.events[0].runs.push(behaviour);
        scenario.set("TENANT_RATE", "2/d");
        if reports_back {
            scenario.report_back("9s");
        }
        scenario
    };
    let (succeed, fail) = (Behaviour::Succeed(ms(10)), Behaviour::Fail(ms(10)));
    check_every_single_fault([(succeed, false), (fail, false), (succeed, true)].map(case));
}

/// Its first message can be given to two workers at once, one of which gathers the burst while the
/// other ends its run.
#[test]
fn a_burst_of_three_that_reports_back() {
    let mut scenario = burst_of([0, 200, 400]);
    scenario.report_back("9s");
    check_every_single_fault([scenario]);
}

#[test]
fn a_late_twin() {
    check_every_single_fault([late_twin()]);
}

/// A mention fails for good, and its author or the app is told.
#[test]
fn a_failure_that_is_told() {
    check_every_single_fault(["all", "forward"].map(failure_under));
}

#[test]
fn two_events_in_a_trial() {
    let event = |tenant| Planned::new(SlackMention, tenant, ms(0), 0);
    let mut scenario = Scenario::new(1, 1, vec![event("T1"), event("T2")]);
    scenario.set("ADMISSION", "observe");
    check_every_single_fault([scenario]);
}

#[test]
fn an_event_that_has_only_one_attempt() {
    let mut scenario = Scenario::new(2, 0, vec![mention_at(0, &[])]);
    scenario.report_back("9s");
    scenario.set("MAX_ATTEMPTS", 1);
    check_every_single_fault([scenario]);
}

/// A write for one run can land during a later one.
#[test]
fn an_event_that_needs_all_three_attempts() {
    check_every_single_fault([Scenario::new(
        2,
        0,
        vec![mention_at(0, &[Behaviour::Fail(ms(10)); 2])],
    )]);
}

#[test]
fn two_messages_of_one_conversation() {
    let first =
        Planned { runs: vec![Behaviour::Succeed(ms(9000))], ..in_the_thread(SlackMention, 0) };
    let mut scenario = Scenario::new(5, 0, vec![first, in_the_thread(SlackMention, 500)]);
    scenario.report_back("6s");
    check_every_single_fault([scenario]);
}

#[test]
fn a_burst_whose_answer_stalls() {
    let mut scenario = burst_of([0, 200]);
    scenario.place_app(Place::Url);
    scenario.events[0].runs.push(Behaviour::Stall);
    check_every_single_fault([scenario]);
}

#[test]
fn an_ingress_that_is_thawed_after_a_close_or_a_block() {
    check_every_single_fault([None, Some("slack:T1".parse().unwrap())].map(|whom| Scenario {
        shut: Some((whom, ms(10_000)..ms(200_000))),
        ingress_instances: 1,
        platforms_retry: false,
        ..Scenario::new(2, 0, vec![mention_at(0, &[]), mention_at(150_000, &[])])
    }));
}

/// Its slots go back, and it is parked. The platform's own retry may come meanwhile.
#[test]
fn an_event_that_is_held_back_on_its_queue() {
    let mut event = mention_at(0, &[]);
    event.deliveries.push(ms(1_030_000));
    let case =
        |event| Scenario { held_back: 1, replays_at_last: true, ..with_one_slot(vec![event]) };
    check_every_single_fault([case(mention_at(0, &[])), case(event)]);
}

#[test]
fn a_parked_event() {
    let case = |timeout| {
        let mut scenario = Scenario {
            shut: Some((None, ms(0)..ms(50_000))),
            ..Scenario::new(2, 0, vec![mention_at(6000, &[])])
        };
        scenario.set("PARK_AT_RETRY", 1);
        scenario.set("PARK_TIMEOUT", timeout);
        scenario
    };
    check_every_single_fault(["5m", "10s"].map(case));
}

#[test]
fn a_parked_event_of_githubs() {
    check_every_single_fault([crate::github::one_parked_event()]);
}
