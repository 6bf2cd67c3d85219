//! Turns and permits, with a healthy app and no faults, where every delay has to be explained.

use std::time::Duration;

use tidegate_tests::samples::Sample;

use crate::scenario::{Behaviour, Scenario, ms};
use crate::traffic::{Traffic, seconds};
use crate::world::Ending;
use crate::{actors, check, require};

/// For a few steps, each with its time on a queue.
pub const MOMENT: Duration = Duration::from_millis(1500);

pub fn all_handled(scenario: &Scenario) -> Ending {
    let ending = check(scenario, "the trial");
    let (handled, sent) = (ending.count_of("outcome handled"), scenario.events.len() as u64);
    require(handled == sent, "Progress", format!("{handled} of {sent} were handled"));
    ending
}

/// Runs are as short as a look, so that ends and arrivals race.
#[test]
fn no_permit_stays_free_while_work_waits() {
    for seed in 0..150 {
        let (workers, cap) = [(1, 0), (1, 0), (2, 0), (3, 1)][seed as usize % 4];
        let traffic = Traffic::new(seed).add("T", 2, 2 + seed as u32 % 5, ms(0)..ms(600), ms(150));
        let mut scenario = Scenario { seed, ..traffic.through(workers) };
        scenario.set("MAX_RUNNING_PER_TENANT", cap);
        let ending = all_handled(&scenario);
        for call in ending.successes() {
            let ends = ending.successes().map(|it| it.ended).filter(|it| *it <= call.started);
            let idle = call.started - ends.chain([call.admitted]).max().unwrap();
            require(
                idle < MOMENT,
                "Progress",
                format!("a permit was free for {idle:?}, at seed {seed}"),
            );
        }
    }
}

#[test]
fn a_tenants_events_start_oldest_first_and_within_its_cap() {
    let mut scenario =
        Traffic::new(0).add("T", 1, 12, seconds(0)..seconds(60), seconds(30)).through(50);
    scenario.set("MAX_RUNNING_PER_TENANT", 1);
    let admitted = Vec::from_iter(all_handled(&scenario).successes().map(|it| it.admitted));
    require(admitted.is_sorted(), "Scheduler", format!("they ran in the order {admitted:?}"));
}

#[test]
fn bursts_leave_headroom_for_quiet_tenants_in_each_pool() {
    for sample in [Sample::SlackMention, Sample::SlackCommand] {
        let traffic = Traffic::new(0)
            .add("TFLOOD", 1, 60, ms(0)..ms(1), seconds(60))
            .add("TBURST", 1, 10, seconds(5)..seconds(5), seconds(60))
            .add("TQUIET", 1, 1, seconds(10)..seconds(10), seconds(60));
        let wait = all_handled(&traffic.of(71, sample).through(20)).wait("TQUIET", 1.0);
        require(wait < 1.0, "Scheduler", format!("a quiet tenant waited {wait} s"));
    }
}

/// One message in a hundred spends most of a second with Lambda's poller.
#[test]
fn a_command_does_not_wait_for_the_main_pool() {
    let traffic = Traffic::new(0).add("T", 1, 5, ms(0)..ms(1), seconds(120));
    let traffic = traffic.add("TCOMMAND", 20, 20, seconds(5)..seconds(55), ms(10));
    let ending = all_handled(&traffic.of(20, Sample::SlackCommand).through(1));
    let [usual, longest] = [0.9, 1.0].map(|share| ending.wait("TCOMMAND", share));
    let is_prompt = usual < 1.0 && longest < MOMENT.as_secs_f64();
    require(is_prompt, "Scheduler", format!("commands waited {usual} s, and up to {longest} s"));
}

#[test]
fn a_click_that_is_held_for_twenty_seconds_keeps_its_permit_no_longer() {
    let traffic = Traffic::new(0).add("TNEXT", 1, 1, seconds(1)..seconds(1), ms(10)).add(
        "T",
        1,
        1,
        ms(0)..ms(0),
        ms(0),
    );
    let scenario =
        traffic.always(1, Behaviour::AcknowledgeLate).of(2, Sample::SlackClick).through(1);
    let wait = check(&scenario, "the late click").wait("TNEXT", 1.0);
    require((20.0..30.0).contains(&wait), "Progress", format!("the next click waited {wait} s"));
}

/// Only the sweeper's own steps arrive, and those that intake sends.
#[test]
fn losing_every_step_only_makes_it_slower() {
    let mut scenario = Traffic::new(0)
        .add("T", 3, 12, seconds(0)..seconds(30), seconds(20))
        .first(4, Behaviour::Fail(ms(10)))
        .through(4);
    scenario.events.iter_mut().take(4).for_each(|it| it.draft.conversation = Some(1));
    let ending = all_handled(&Scenario { loses_steps: true, ..scenario });
    assert!(ending.count_of("step lost") > 8 && ending.count_of("logged rescued") > 2);
}

#[test]
fn the_template_lets_a_backlog_pass_lambdas_guard_against_recursion() {
    let scenario = Traffic::new(0).add("T", 1, 40, ms(0)..seconds(2), seconds(3)).through(1);
    let stopped = |scenario: Scenario| {
        actors::run(&scenario, false).count_of("stopped by the recursion guard")
    };
    assert!(stopped(Scenario { allows_recursion: false, ..scenario.clone() }) > 0);
    require(stopped(scenario) == 0, "Never stranded", "Lambda stopped a chain of invocations");
}

#[test]
fn an_event_that_only_waits_takes_one_invocation_and_one_write_in_a_quarter_of_an_hour() {
    let cost = |hours: u64| {
        let mut scenario =
            Traffic::new(0).add("T", 2, 10, seconds(10)..seconds(20), ms(10)).through(2);
        (scenario.pause, scenario.duplicates_one_in) =
            (Some((None, ms(0)..seconds(hours * 3600))), None);
        scenario.set("DETACH_TIMEOUT", "12h");
        let ending = all_handled(&scenario);
        ["received", "write"].map(|it| ending.count_of(it) as f64)
    };
    let (shorter, longer) = (cost(1), cost(11));
    let each = [0, 1].map(|at| (longer[at] - shorter[at]) / 400.0);
    require(
        each.iter().all(|it| (it * 10.0).round() <= 10.0),
        "Scheduler",
        format!("it took {each:?}"),
    );
}

#[test]
fn two_thousand_runs_report_back_at_once() {
    let mut scenario = Traffic::new(0)
        .add("T", 2000, 2000, ms(0)..seconds(100), ms(0))
        .always(2000, Behaviour::Succeed(seconds(150)))
        .through(2000);
    scenario.events.iter_mut().for_each(|it| it.runs.truncate(1));
    scenario.report_back("10m");
    scenario.set("MAX_DETACHED", 4000);
    let busy = all_handled(&scenario).workers("T", seconds(140)..seconds(141));
    require(busy > 1999.0, "Scheduler", format!("{busy} ran at once"));
}

/// The commands take every permit of their pool.
#[test]
fn a_stop_does_not_wait_for_commands() {
    let traffic = Traffic::new(0).add("TSTOP", 1, 1, seconds(5)..seconds(5), ms(10)).add(
        "T",
        1,
        5,
        ms(0)..ms(1),
        seconds(60),
    );
    let wait =
        all_handled(&traffic.of(6, Sample::SlackStop).of(5, Sample::SlackCommand).through(2))
            .wait("TSTOP", 1.0);
    require(wait < 1.0, "Conversations", format!("a stop waited {wait} s"));
}

#[test]
fn tenants_with_nothing_running_take_turns() {
    let scenario = Traffic::new(0).add("T", 3, 15, ms(0)..ms(1000), seconds(4)).through(1);
    let order = Vec::from_iter(all_handled(&scenario).successes().map(|it| it.tenant.clone()));
    let is_in_turn = order[1..12].windows(3).all(|it| it[0] != it[1] && it[0] != it[2]);
    require(is_in_turn, "Scheduler", format!("they ran in the order {order:?}"));
}

#[test]
fn a_permit_on_which_nothing_runs_goes_to_the_next_event() {
    let traffic = Traffic::new(0).add("TOVER", 1, 2, ms(0)..seconds(2), ms(10)).add(
        "TNEXT",
        1,
        1,
        seconds(5)..seconds(5),
        ms(10),
    );
    let mut scenario = traffic.through(1);
    scenario.set("TENANT_RATE", "1/d");
    let wait = check(&scenario, "the unused permit").wait("TNEXT", 1.0);
    require(wait < 1.0, "Progress", format!("the next event waited {wait} s"));
}

#[test]
fn a_burst_from_ten_tenants_leaves_room_in_the_backlog() {
    let traffic = Traffic::new(0).add("TFLOOD", 10, 300, seconds(0)..seconds(10), seconds(30)).add(
        "TQUIET",
        2,
        2,
        seconds(11)..seconds(12),
        ms(10),
    );
    let mut scenario = traffic.through(20);
    scenario.set("MAX_DETACHED", 200);
    let ending = check(&scenario, "the burst");
    let (quiet, flood) = (ending.rejected("TQUIET"), ending.rejected("TFLOOD"));
    require(
        quiet == 0 && flood < 130,
        "Scheduler",
        format!("{quiet} quiet and {flood} other events were rejected"),
    );
}

/// More tenants wait than one look reads, and all but one are at their caps.
#[test]
fn one_who_can_start_is_found_among_many_that_cannot() {
    let traffic = Traffic::new(0)
        .add("TCAPPED", 200, 400, ms(0)..seconds(20), ms(0))
        .always(400, Behaviour::Succeed(seconds(100)));
    let mut scenario =
        traffic.add("TQUIET", 5, 5, seconds(30)..seconds(50), seconds(1)).through(300);
    scenario.report_back("10m");
    scenario.set("MAX_RUNNING_PER_TENANT", 1);
    let wait = all_handled(&scenario).wait("TQUIET", 1.0);
    require(wait < 2.0, "Scheduler", format!("a quiet tenant waited {wait} s"));
}

/// Each arrives just as a run ends. In a pool that is not full, its permit is then free for a moment.
#[test]
fn a_newcomer_does_not_pass_those_in_line() {
    for workers in [1, 50] {
        let traffic = Traffic::new(0).each(ms(310), 1, ms(0)..seconds(30), ms(200));
        let mut scenario = traffic.through(workers);
        scenario.set("MAX_RUNNING_PER_TENANT", 1);
        let admitted = Vec::from_iter(all_handled(&scenario).successes().map(|it| it.admitted));
        let passed = admitted.windows(2).filter(|pair| pair[0] > pair[1] + seconds(2)).count();
        require(
            passed == 0,
            "Scheduler",
            format!("{passed} passed others that had waited for seconds"),
        );
    }
}

/// A pool's items share a partition, which takes 1,000 writes a second. With fewer tenants than
/// workers there are few ties to break, so more workers go for the same event.
#[test]
fn a_busy_pool_is_written_only_a_few_times_for_each_start() {
    for (tenants, bound) in [(500, 2.0), (100, 2.0), (30, 8.0)] {
        let traffic = Traffic::new(0).add("T", tenants, 1000, ms(0)..seconds(10), ms(500));
        let writes = all_handled(&traffic.through(50)).count_of("write to a pool") as f64 / 1000.0;
        println!("With {tenants} tenants, a start took {writes} writes to its pool.");
        require(writes < bound, "Scheduler", format!("a start took {writes} writes"));
    }
}

/// Runs end together, so their workers choose among the same few events.
#[test]
fn permits_that_are_passed_on_at_once_keep_to_each_tenants_cap() {
    for seed in 0..20 {
        let traffic = Traffic::new(seed).add("T", 5, 30, ms(0)..seconds(1), ms(0));
        let traffic = traffic.always(30, Behaviour::Succeed(seconds(1)));
        let mut scenario = Scenario { seed, ..traffic.through(3) };
        scenario.set("MAX_RUNNING_PER_TENANT", 1);
        let rescues = all_handled(&scenario).count_of("logged rescued");
        require(rescues == 0, "Never stranded", format!("the sweeper made {rescues} rescues"));
    }
}

/// The third failure applies the brake, while three more wait for the only permit.
#[test]
fn trouble_starts_nothing_until_the_brake_has_heard() {
    let traffic = Traffic::new(0).add("T", 1, 6, ms(0)..ms(100), ms(10));
    let ending = all_handled(&traffic.first(6, Behaviour::Fail(ms(500))).through(1));
    let gap = ending.calls_to_app[3].started - ending.calls_to_app[2].ended;
    require(gap >= seconds(1), "Brakes", format!("the next run began after {gap:?}"));
}

/// Both workers go for the first in line, and one must settle for the second.
#[test]
fn two_runs_that_end_together_start_the_next_two_in_line() {
    for seed in 0..5 {
        let traffic = Traffic::new(seed).add("T", 1, 2, ms(0)..ms(0), ms(0));
        let traffic = traffic.always(2, Behaviour::Succeed(seconds(60)));
        let traffic = traffic.each(seconds(3), 1, seconds(5)..seconds(50), seconds(60));
        let ending = all_handled(&Scenario { seed, ..traffic.through(2) });
        let latest = ending.calls_to_app[2..4].iter().map(|it| it.admitted).max().unwrap();
        let failure = format!("one that came at {latest:?} was among the next two, at seed {seed}");
        require(latest < seconds(10), "Scheduler", failure);
    }
}

/// Quiet tenants overfill the last shard, so the first has more room than the busy may take.
#[test]
fn a_busy_tenants_burst_takes_no_headroom_that_quiet_tenants_have_left() {
    for seed in 0..5 {
        let long = Behaviour::Succeed(seconds(200));
        let traffic = Traffic::new(seed)
            .add("TBUSY", 1, 39, ms(0)..seconds(20), ms(0))
            .always(39, long)
            .add("TBUSY", 1, 6, ms(0)..seconds(20), ms(0))
            .always(6, Behaviour::Succeed(seconds(50)))
            .add("TQUIET", 5, 5, seconds(30)..seconds(40), ms(0))
            .add("TBUSY", 1, 10, seconds(90)..seconds(90), ms(0))
            .always(15, long);
        let mut scenario = Scenario { seed, ..traffic.through(50) };
        scenario.report_back("10m");
        let busy = all_handled(&scenario).workers("T", seconds(100)..seconds(101)).round();
        require(busy == 45.0, "Scheduler", format!("{busy} were running, at seed {seed}"));
    }
}

/// What is read is what a start's CPU goes on. The backlog builds up under a pause.
#[test]
fn a_start_reads_no_more_for_the_tenants_that_wait() {
    let [few, many] = [(100, 300), (1500, 1500)].map(|(tenants, events)| {
        let traffic = Traffic::new(0).add("T", tenants, events, seconds(5)..seconds(20), ms(100));
        let mut scenario =
            Scenario { pause: Some((None, ms(0)..seconds(30))), ..traffic.through(50) };
        scenario.set("MAX_DETACHED", 4000);
        all_handled(&scenario).count_of("item queried") / u64::from(events)
    });
    println!("A start read {few} items among 100 tenants, and {many} among 1,500.");
    require(many <= 2 * few, "Scheduler", format!("a start read {many} items, against {few}"));
}
