//! Particular orders of events, which the seeded schedules are slow to find.

use tidegate_runtime::ports::Queue;
use tidegate_tests::samples::Sample::SlackMention;

use crate::conversations::in_the_thread;
use crate::engine::{self, BODIES};
use crate::faults::{CallKind, Fault, Plan};
use crate::scenario::{Behaviour, Habit, Planned, Scenario, ms};
use crate::scheduling::all_handled;
use crate::single_faults::mention_at;
use crate::traffic::seconds;
use crate::world::Ending;
use crate::{check, require};

/// The case with `fault` at each of its writes in turn.
pub fn at_each_write(case: &Scenario, fault: Fault) -> Vec<Ending> {
    at_each_write_among(usize::MAX, case, |call| Plan::Single { call, fault })
}

/// The case with the faults that `plan` gives for each write among its first calls.
fn at_each_write_among(first: usize, case: &Scenario, plan: impl Fn(usize) -> Plan) -> Vec<Ending> {
    let calls = check(case, "no faults").calls.into_iter().enumerate().take(first);
    let writes = calls.filter(|(_, kind)| *kind == CallKind::Write);
    let cases = writes.map(|(call, _)| Scenario { faults: plan(call), ..case.clone() });
    cases.map(|it| check(&it, "a fault at a write")).collect()
}

#[test]
fn a_run_that_was_stored_and_never_sent_spends_no_attempt() {
    let mut scenario =
        Scenario { replays_at_last: false, ..Scenario::new(2, 0, vec![mention_at(0, &[])]) };
    scenario.set("MAX_ATTEMPTS", 1);
    let dead = at_each_write(&scenario, Fault::ReplyLost { lasting: true })
        .iter()
        .map(Ending::dead_letters)
        .sum::<u64>();
    require(dead == 0, "Progress", format!("{dead} were dead-lettered"));
}

/// DynamoDB is out of reach for four seconds, from each moment of the event's way to its run.
#[test]
fn a_slow_start_is_not_sent_after_the_latest_time() {
    let expired = (0..800).step_by(10).map(|from| {
        let mut scenario = Scenario::new(5, 0, vec![mention_at(0, &[])]);
        (scenario.outage, scenario.replays_at_last) = (ms(from)..ms(from + 4000), false);
        scenario.set("HANDLER_TIMEOUT", "6s");
        scenario.set("DETACH_TIMEOUT", "6s");
        check(&scenario, "the outage").count_of("logged dead_letter expired")
    });
    assert!(expired.sum::<u64>() > 0);
}

#[test]
fn a_copy_of_a_message_that_comes_after_its_end_leaves_no_text() {
    let case = Scenario::new(2, 0, vec![mention_at(0, &[])]);
    let calls = check(&case, "no faults").calls;
    let call = calls.iter().position(|it| *it == CallKind::Poll(Queue::Main)).unwrap();
    let faults = Plan::Single { call, fault: Fault::Copy(seconds(30)) };
    check(&Scenario { faults, replays_at_last: false, ..case }, "the copy");
    require(engine::items(BODIES).is_empty(), "No leak", "its body is kept");
}

/// Every message comes twice, and it waits for four timers in a row.
#[test]
fn timers_that_come_twice_do_not_multiply() {
    let mut scenario = Scenario {
        pause: Some((None, ms(0)..seconds(3600))),
        duplicates_one_in: Some(1),
        ..Scenario::new(2, 0, vec![mention_at(10_000, &[])])
    };
    scenario.set("DETACH_TIMEOUT", "6h");
    let invocations = all_handled(&scenario).count_of("received");
    require(invocations < 60, "Scheduler", format!("it took {invocations} invocations"));
}

/// The write that joins it to its conversation lands after it has ended, and before the next message.
#[test]
fn a_late_entry_in_a_conversation_holds_up_no_message() {
    let scenario = Scenario::new(
        2,
        0,
        vec![in_the_thread(SlackMention, 0), in_the_thread(SlackMention, 25_000)],
    );
    let endings = at_each_write(&scenario, Fault::Late { by: seconds(18), lasting: false });
    let longest = endings.iter().map(|it| it.wait("T", 1.0)).fold(0.0, f64::max);
    require(longest < 5.0, "Progress", format!("a message waited {longest} s"));
}

#[test]
fn a_worker_with_a_slow_clock_puts_its_message_behind_the_others() {
    let first =
        Planned { runs: vec![Behaviour::Succeed(ms(3000))], ..in_the_thread(SlackMention, 0) };
    let events = Vec::from_iter(
        [first].into_iter().chain([600, 700, 800, 900].map(|at| in_the_thread(SlackMention, at))),
    );
    for seed in 0..20 {
        all_handled(&Scenario { seed, skew_ms: 950, ..Scenario::new(20, 0, events.clone()) });
    }
}

/// The worker read its run as unheard, and the proxy's error reaches it after the first heartbeat.
#[test]
fn a_heartbeat_that_races_a_proxys_error_keeps_its_run() {
    let mut scenario = Scenario::new(2, 0, vec![mention_at(0, &[Behaviour::Succeed(ms(8000))])]);
    scenario.report_back("6s");
    let runs =
        all_handled(&Scenario { habits: vec![Habit::ProxyGivesUp], ..scenario }).calls_to_app.len();
    require(runs == 1, "Once", format!("it ran {runs} times"));
}

/// The write is sent again, and is refused because its first copy has landed.
#[test]
fn a_lost_reply_leaves_no_permit_unused() {
    let mut scenario = Scenario::new(2, 0, vec![mention_at(0, &[])]);
    scenario.set("WORKER_CONCURRENCY", 1);
    let endings = at_each_write(&scenario, Fault::ReplyLost { lasting: false });
    let longest = endings.iter().map(|it| it.wait("T", 1.0)).fold(0.0, f64::max);
    require(longest < 5.0, "Progress", format!("the event waited {longest} s"));
}

/// Two messages of a thread, of which the one at `long` runs for 12 minutes. A worker dies at each
/// write of the first seconds in turn, and SQS then dead-letters the next message that is polled.
fn with_an_intake_cut_short(strategy: &str, long: usize) -> Vec<Ending> {
    let mut events = vec![in_the_thread(SlackMention, 0), in_the_thread(SlackMention, 2000)];
    events[long].runs = vec![Behaviour::Succeed(seconds(720))];
    let mut case = Scenario { replays_at_last: false, ..Scenario::new(5, 0, events) };
    case.report_back("60s");
    case.set("HANDLER_TIMEOUT", "1h");
    case.set("DETACH_TIMEOUT", "6h");
    case.set("STRATEGY", strategy);
    let fault = Fault::Crash { sent: true };
    at_each_write_among(120, &case, |call| Plan::BeforeARedrive { call, fault })
}

/// It rejoins at its old place, ahead of the run that has begun meanwhile, and waits for that one.
#[test]
fn an_event_that_was_overtaken_is_rescued_once() {
    let endings = with_an_intake_cut_short("serial", 1);
    let most = endings.iter().map(|it| it.count_of("logged rescued")).max().unwrap();
    require((1..=2).contains(&most), "Never stranded", format!("there were {most} rescues"));
}

#[test]
fn a_concurrent_event_is_rescued_while_its_thread_is_busy() {
    let endings = with_an_intake_cut_short("concurrent", 0);
    assert!(endings.iter().any(|it| it.count_of("logged rescued") > 0));
    let longest = endings.iter().map(|it| it.wait("T", 1.0)).fold(0.0, f64::max);
    require(longest < 200.0, "Never stranded", format!("a message waited {longest} s"));
}
