//! That bursts, notices and budgets do some good, which no promise says.

use std::collections::BTreeMap;

use tidegate_runtime::ports::Queue;
use tidegate_tests::samples::Sample::{
    self, LinearSession, SlackBotMention, SlackClick, SlackCommand, SlackMention, SlackMessage,
    SlackStop, SlackUninstall,
};

use crate::faults::{CallKind, Fault, Plan};
use crate::scenario::{Behaviour, Downtime, Place, Planned, Reception, Scenario, ms};
use crate::world::Ending;
use crate::{check, require};

pub fn in_the_thread(sample: Sample, at: u64) -> Planned {
    let mut event = Planned::new(sample, "T1", ms(at), 0);
    event.draft.conversation = Some(1);
    event
}

pub fn burst_of(times: impl IntoIterator<Item = u64>) -> Scenario {
    let events = times.into_iter().map(|at| in_the_thread(SlackMessage, at));
    let mut scenario = Scenario::new(200, 0, events.collect());
    scenario.set("STRATEGY", "burst");
    scenario
}

pub fn late_twin() -> Scenario {
    let mention = in_the_thread(SlackMention, 0);
    let mut twin = Planned { sample: SlackMessage, deliveries: vec![ms(9000)], ..mention.clone() };
    twin.draft.text = "<@U0TIDEGATE> hello".into();
    Scenario { events: vec![mention, twin], ..burst_of([]) }
}

pub fn failure_under(notices: &str) -> Scenario {
    let event = Planned { runs: vec![Behaviour::FailForGood], ..in_the_thread(SlackMention, 0) };
    let mut scenario = Scenario { replays_at_last: false, ..Scenario::new(1, 0, vec![event]) };
    scenario.give_notices(notices);
    scenario
}

fn runs(ending: &Ending) -> usize {
    ending.calls_to_app.len()
}

#[test]
fn lines_that_each_come_within_the_quiet_time_get_one_answer() {
    for reports_back in [false, true] {
        let mut scenario = burst_of([0, 1400, 2800, 4200, 30_000]);
        if reports_back {
            scenario.report_back("9s");
        }
        let ending = check(&scenario, "the burst");
        let counts = (runs(&ending), ending.count_of("outcome batched"));
        require(counts == (2, 3), "Bursts", format!("{counts:?} ran and were batched"));
    }
}

#[test]
fn someone_who_never_stops_typing_is_answered_within_ten_quiet_intervals() {
    for seed in 0..5 {
        let typist = Scenario { seed, ..burst_of((0..120).map(|line| line * 1000)) };
        let ending = check(&typist, "the typist");
        let waits = ending.successes().map(|run| run.started - run.admitted);
        let longest = waits.max().unwrap_or_default();
        // The rest is for the run's way through the queues.
        let is_answered = (7..=9).contains(&runs(&ending)) && longest < ms(16_200);
        require(is_answered, "Bursts", format!("{} runs, after up to {longest:?}", runs(&ending)));
    }
}

#[test]
fn a_paste_of_fifty_lines_runs_as_three_bursts() {
    let ending = check(&burst_of((0..50).map(|line| line * 20)), "the paste");
    require(runs(&ending) == 3, "Bursts", format!("{} runs", runs(&ending)));
}

#[test]
fn a_burst_that_always_fails_is_tried_twice_and_then_dead_lettered_whole() {
    let mut scenario = burst_of((0..10).map(|line| line * 20));
    scenario.events.iter_mut().for_each(|it| it.runs = vec![Behaviour::FailForGood]);
    let ending = check(&Scenario { replays_at_last: false, ..scenario.clone() }, "the bad burst");
    let counts = (runs(&ending), ending.count_of("dead letters at rest"));
    require(counts == (2, 10), "Bursts", format!("{counts:?} ran and were dead-lettered"));
    check(&scenario, "the bad burst, replayed");
}

#[test]
fn the_rest_of_a_burst_does_not_wait_for_a_worker_only_to_end() {
    let mut scenario = burst_of([0, 100, 200]);

    scenario.set("WORKER_CONCURRENCY", 1);
    let ending = check(&scenario, "the burst");
    let permits = ending.count_of("schedule take permit");
    require(permits == 1, "Bursts", format!("it took {permits} permits"));
}

fn deleted_at(message: &Planned, at: u64) -> Planned {
    Planned { deliveries: vec![ms(at)], is_deletion: true, ..message.clone() }
}

/// It is then still in the list when the message before it has its turn.
#[test]
fn a_message_that_is_deleted_at_the_last_moment_supersedes_no_other() {
    for at in (100..3000).step_by(20) {
        let mut scenario = burst_of([0, 100]);
        scenario.events.push(deleted_at(&scenario.events[1], at));
        scenario.set("STRATEGY", "debounce");
        check(&scenario, &format!("a deletion at {at} ms"));
    }
}

/// Orders of events that the seeded schedules are slow to find.
#[test]
fn awkward_conversations_keep_the_promises() {
    let mut plain_line_follows = burst_of([100]);
    plain_line_follows.events.push(in_the_thread(SlackMention, 0));
    plain_line_follows.set("STRATEGY", "debounce");

    let mut retry_is_late = burst_of([0, 9000]);
    retry_is_late.events[0].deliveries.push(ms(9100));

    let click =
        |at| Planned { runs: vec![Behaviour::Succeed(ms(2000))], ..in_the_thread(SlackClick, at) };
    let double_click = Scenario::new(5, 0, vec![click(0), click(100)]);

    let mut run_starts_while_told = two_in_line(4500);
    run_starts_while_told.receptions = vec![Reception::IsTakenSlowly];

    for scenario in
        [plain_line_follows, late_twin(), retry_is_late, double_click, run_starts_while_told]
    {
        check(&scenario, "an awkward conversation");
    }
}

#[test]
fn two_bots_stop_and_go_on_when_a_person_writes() {
    let turns =
        |from: u64| (0..10).map(move |turn| in_the_thread(SlackBotMention, from + turn * 1000));
    let events = turns(0).chain([in_the_thread(SlackMention, 15_000)]).chain(turns(20_000));
    let mut scenario = Scenario::new(50, 0, events.collect());
    scenario.set("MAX_BOT_TURNS", 3);
    let ending = check(&scenario, "the bots");
    require(runs(&ending) == 7, "Budgets", format!("{} runs", runs(&ending)));
}

#[test]
fn what_nothing_listens_for_and_twins_and_clicks_leave_the_rate_to_questions() {
    let unheard = |at| Planned {
        runs: vec![Behaviour::NoListener],
        ..Planned::new(SlackMessage, "T1", ms(at), 0)
    };
    let mut events = Vec::from_iter([0, 2000, 4000].map(unheard));
    let mention = in_the_thread(SlackMention, 8000);
    let mut twin = Planned { sample: SlackMessage, deliveries: vec![ms(6000)], ..mention.clone() };
    twin.draft.text = "<@U0TIDEGATE> hello".into();
    events.extend([twin, mention, in_the_thread(SlackClick, 10_000)]);
    events.extend([12_000, 14_000].map(|at| in_the_thread(SlackMention, at)));
    let mut scenario = Scenario { replays_at_last: false, ..Scenario::new(20, 0, events) };
    scenario.place_app(Place::Url);
    scenario.set("TENANT_RATE", "2/d");
    let ending = check(&scenario, "the rate");
    let counts = ["outcome handled", "outcome over-rate", "dead letters at rest"]
        .map(|it| ending.count_of(it));
    require(
        counts == [4, 1, 1],
        "Budgets",
        format!("{counts:?} were handled, over the rate and kept"),
    );
}

/// Either twin can be the one that is counted, and the one that has no listener.
#[test]
fn twins_that_run_together_keep_their_count_if_either_is_handled() {
    for (gap, is_heard) in
        [(0, [false, true]), (0, [true, false]), (0, [false, false]), (1, [false, true])]
    {
        let mention = Planned::new(SlackMention, "T1", ms(1000), 0);
        let mut twin = Planned {
            sample: SlackMessage,
            deliveries: vec![ms(1000 - gap * 50)],
            ..mention.clone()
        };
        twin.draft.text = "<@U0TIDEGATE> hello".into();
        let mut events = vec![twin, mention, Planned::new(SlackMention, "T1", ms(20_000), 0)];
        for (event, is_heard) in events.iter_mut().zip(is_heard) {
            event.runs =
                vec![if is_heard { Behaviour::Succeed(ms(1000)) } else { Behaviour::NoListener }];
        }
        let mut scenario = Scenario { replays_at_last: false, ..Scenario::new(20, 0, events) };
        scenario.place_app(Place::Url);
        scenario.set("STRATEGY", "concurrent");
        scenario.set("TENANT_RATE", "1/d");
        let over = check(&scenario, "the twins").count_of("outcome over-rate");
        let is_right = over == u64::from(is_heard.contains(&true));
        require(is_right, "Budgets", format!("with {is_heard:?}, {over} were over the rate"));
    }
}

#[test]
fn with_no_token_an_apology_outlasts_an_app_that_fails_for_an_hour() {
    let failing = Planned {
        runs: vec![Behaviour::Fail(ms(100)); 3],
        ..Planned::new(SlackMention, "T1", ms(0), 0)
    };
    let mut scenario = Scenario {
        replays_at_last: false,
        receptions: vec![Reception::Fails; 10],
        ..Scenario::new(50, 0, vec![failing])
    };
    scenario.report_back("6s");
    scenario.set("DETACH_TIMEOUT", "6h");
    let told = check(&scenario, "the failures").count_of("forwarded notice IsTaken");
    require(told == 1, "Notices", format!("its person was told {told} times"));
}

#[test]
fn a_colleagues_message_parts_a_burst_and_is_not_passed_over() {
    for strategy in ["burst", "debounce"] {
        let mut scenario = burst_of([0, 100, 200, 300]);
        scenario.events[2].person = Some("UCOLLEAGUE".into());
        scenario.set("STRATEGY", strategy);
        let ending = check(&scenario, strategy);
        let skipped = ending.count_of("outcome batched") + ending.count_of("outcome superseded");
        let seen = [runs(&ending) as u64, skipped];
        require(seen == [3, 1], "Bursts", format!("under {strategy}, {seen:?} ran and did not"));
    }
}

#[test]
fn with_no_token_an_apology_waits_out_the_outage_that_it_is_about() {
    let events = (0..12).map(|at| Planned::new(SlackMention, "T1", ms(at * 10), 0));
    let mut scenario =
        Scenario { replays_at_last: false, ..Scenario::new(50, 0, events.collect()) };
    scenario.report_back("6s");
    scenario.downtimes.push(Downtime::outage(ms(0)..ms(120_000), Behaviour::Refuse));
    let ending = check(&scenario, "the outage");
    let counts = [ending.dead_letters(), ending.count_of("forwarded notice IsTaken")];
    require(counts == [12, 12], "Notices", format!("{counts:?} were given up and told"));
}

#[test]
fn a_flood_gets_its_whole_rate_in_each_window_and_no_more() {
    let events = (0..300).map(|at| Planned::new(SlackMention, "T1", ms(at / 30 * 13_000), at % 30));
    let mut scenario = Scenario::new(400, 0, events.collect());
    scenario.set("TENANT_RATE", "40/m");
    scenario.replays_at_last = false;
    let ending = check(&scenario, "the flood");
    require(runs(&ending) == 80, "Budgets", format!("{} runs", runs(&ending)));
}

/// One worker, and events that each wait and then succeed or fail.
fn waiting_and_failing(count: u64, mode: &str) -> Scenario {
    let event = |at: u64| {
        let sample = if at == 0 {
            LinearSession
        } else {
            [SlackMention, SlackMention, SlackCommand][at as usize % 3]
        };
        let behaviour = [Behaviour::FailForGood, Behaviour::Succeed(ms(4000))][at as usize % 2];
        Planned { runs: vec![behaviour], ..Planned::new(sample, "T1", ms(at * 10), 0) }
    };
    let mut scenario = Scenario {
        replays_at_last: false,
        ..Scenario::new(500, 0, (0..count).map(event).collect())
    };

    scenario.set("WORKER_CONCURRENCY", 1);
    scenario.set("DETACH_TIMEOUT", "30m");
    scenario.give_notices(mode);
    scenario
}

#[test]
fn no_notice_changes_an_outcome_whatever_becomes_of_it() {
    let outcomes = |ending: &Ending| {
        let counts = ending.tally.iter().filter(|(what, _)| {
            ["outcome", "run ", "answer", "dead", "killed"].iter().any(|it| what.starts_with(it))
        });
        BTreeMap::from_iter(counts.map(|(what, times)| (what.clone(), *times)))
    };
    let untold = outcomes(&check(&waiting_and_failing(12, "off"), "no notices"));
    for mode in ["owed", "all", "forward"] {
        for reception in [Reception::IsTaken, Reception::Fails, Reception::Hangs] {
            let scenario =
                Scenario { receptions: vec![reception; 200], ..waiting_and_failing(12, mode) };
            let ending = check(&scenario, mode);
            let was_tried = ending.tally.keys().any(|it| it.ends_with(&format!(" {reception:?}")));
            require(
                was_tried && outcomes(&ending) == untold,
                "Notices",
                format!("{mode}, {reception:?}: {:?}", outcomes(&ending)),
            );
        }
    }
}

#[test]
fn a_flood_is_told_that_it_waits_ten_at_a_time() {
    let ending = check(&waiting_and_failing(200, "all"), "the flood");
    let minutes = ending.calls_to_app.last().unwrap().ended.as_secs() / 60 + 2;
    let told = ending.count_of("notice waiting");
    println!("{told} of 200 were told that they waited, over {minutes} minutes");
    require((10..=10 * minutes).contains(&told), "Notices", format!("{told} were told"));
}

/// The second waits while the first runs for this long.
fn two_in_line(first_run: u64) -> Scenario {
    let event = |at| Planned::new(SlackMention, "T1", ms(at), 0);
    let events =
        vec![Planned { runs: vec![Behaviour::Succeed(ms(first_run))], ..event(0) }, event(100)];
    Scenario { events, ..waiting_and_failing(0, "all") }
}

#[test]
fn a_wait_is_told_of_on_time() {
    let told =
        [2000, 5000].map(|run| check(&two_in_line(run), "the wait").count_of("notice waiting"));
    require(told == [0, 1], "Notices", format!("{told:?} were told"));
}

#[test]
fn a_wait_after_a_run_is_told_of_whether_or_not_a_callback_ended_it() {
    for reports_back in [false, true] {
        let runs = vec![Behaviour::RetryLater(ms(8000)), Behaviour::Succeed(ms(100))];
        let events = vec![Planned { runs, ..Planned::new(SlackMention, "T1", ms(0), 0) }];
        let mut scenario = Scenario { events, ..waiting_and_failing(0, "all") };
        scenario.allow_turns_of_fourteen_minutes();
        if reports_back {
            scenario.report_back("60s");
        }
        let told = check(&scenario, "the wait").count_of("notice waiting");
        require(told == 1, "Notices", format!("it was told {told} times"));
    }
}

#[test]
fn a_notice_that_sqs_dead_lettered_is_not_given_by_a_replay() {
    let mut scenario = failure_under("forward");
    let calls = check(&scenario, "the failure").calls;
    let call = calls.iter().rposition(|it| *it == CallKind::Poll(Queue::Stops)).unwrap();
    scenario.faults = Plan::Single { call, fault: Fault::Redrive };
    scenario.replays_at_last = true;
    let ending = check(&scenario, "the redriven notice");
    let counts = (ending.count_of("replayed"), ending.count_of("forwarded notice IsTaken"));
    require(counts == (2, 0), "Notices", format!("{counts:?} were replayed and told"));
}

#[test]
fn a_stop_ends_at_once_what_backs_off_or_waits() {
    let mut backing_off = Scenario::new(5, 0, vec![in_the_thread(SlackMention, 0)]);
    (backing_off.events[0].runs, backing_off.asked_wait) = (vec![Behaviour::AskToWait], ms(40_000));

    let other = Planned {
        runs: vec![Behaviour::Succeed(ms(9000))],
        ..Planned::new(SlackMention, "T2", ms(0), 1)
    };
    let waiting = [1000, 1100, 1200].map(|at| in_the_thread(SlackMention, at));
    let mut waiting = Scenario::new(20, 3, [other].into_iter().chain(waiting).collect());
    waiting.set("WORKER_CONCURRENCY", 1);

    for (mut scenario, cancelled, wait) in [(backing_off, 1, 1500), (waiting, 3, 5000)] {
        scenario.place_app(Place::Url);
        scenario.events.extend([in_the_thread(SlackStop, 3000), in_the_thread(SlackMention, 6000)]);
        let ending = check(&scenario, "the stop");
        let last = ending.calls_to_app.last().unwrap();
        let seen = (
            ending.count_of("outcome cancelled"),
            ending.rejected("T"),
            last.started - last.admitted,
        );
        require(
            seen.0 == cancelled && seen.1 == 0 && seen.2 < ms(wait),
            "Conversations",
            format!("{seen:?} were cancelled, rejected and waited"),
        );
    }
}

/// None of them is in the stop's own conversation's list. Each would otherwise wait for minutes, and
/// keep its slot from the message that comes after the stop.
#[test]
fn an_uninstall_or_a_stop_with_no_thread_ends_at_once_what_it_covers() {
    for (stop, shares) in [(SlackUninstall, "on"), (SlackUninstall, "off"), (SlackStop, "on")] {
        let waiting = |(sample, at)| Planned {
            runs: vec![Behaviour::AskToWait],
            ..Planned::new(sample, "T1", ms(at), 0)
        };
        let mut events = Vec::from_iter([(SlackMention, 0), (SlackClick, 100)].map(waiting));
        events.push(Planned { names_no_thread: true, ..Planned::new(stop, "T1", ms(3000), 0) });
        events.extend([6000, 6001].map(|at| Planned::new(SlackMention, "T1", ms(at), 0)));
        let mut scenario = Scenario { asked_wait: ms(60_000), ..Scenario::new(20, 2, events) };
        scenario.place_app(Place::Url);
        scenario.set("BACKLOG_SHARES", shares);
        let ending = check(&scenario, "the stop");
        let seen = (ending.count_of("outcome cancelled"), ending.rejected("T"));
        require(seen == (2, 0), "Conversations", format!("{seen:?} were cancelled and rejected"));
    }
}

#[test]
fn an_uninstall_waits_out_an_outage() {
    let mut scenario = Scenario::new(5, 0, vec![Planned::new(SlackUninstall, "T1", ms(0), 0)]);
    scenario.place_app(Place::Url);
    scenario.downtimes.push(Downtime::outage(ms(0)..ms(40_000), Behaviour::Unreachable));
    require(check(&scenario, "the outage").dead_letters() == 0, "Progress", "it was dead-lettered");
}
