//! Turns, wakes and pauses, with a healthy app and no faults, where every delay has to be explained.

use std::time::Duration;

use tidegate_cli::internal::Sample;

use crate::scenario::{Behaviour, Scenario, ms};
use crate::traffic::{Traffic, seconds};
use crate::world::Ending;
use crate::{check, require};

/// For a wake, and a look or two.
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
        let mut scenario =
            Scenario { seed, poll_delay: ms(seed % 3 * 20), ..traffic.through(workers) };
        scenario.set("MAX_RUNNING_PER_TENANT", cap);
        if seed % 4 == 1 {
            // A message that is woken then stays on the queue until an invocation is free.
            scenario.set("WORKER_INVOCATIONS", 2);
        }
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

#[test]
fn a_command_does_not_wait_for_the_main_pool() {
    let traffic = Traffic::new(0).add("T", 1, 5, ms(0)..ms(1), seconds(60)).add(
        "TCOMMAND",
        1,
        1,
        seconds(5)..seconds(5),
        ms(10),
    );
    let wait = all_handled(&traffic.of(1, Sample::SlackCommand).through(1)).wait("TCOMMAND", 1.0);
    require(wait < 1.0, "Scheduler", format!("a command waited {wait} s"));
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

#[test]
fn losing_every_wake_only_makes_it_slower() {
    let scenario =
        Traffic::new(0).add("T", 3, 40, seconds(0)..seconds(30), seconds(20)).through(10);
    let [woken, unwoken] = [false, true].map(|loses_wakes| {
        all_handled(&Scenario { loses_wakes, ..scenario.clone() }).wait("T", 1.0)
    });
    println!("the longest wait is {woken:.0} s, or {unwoken:.0} s with every wake lost");
    assert!(unwoken > woken);
}

#[test]
fn a_waiter_that_does_not_answer_its_wake_is_passed_over() {
    let traffic = Traffic::new(0).add("T", 1, 2, ms(0)..ms(500), seconds(4)).add(
        "TLATER",
        1,
        1,
        seconds(20)..seconds(20),
        ms(10),
    );
    let wait =
        all_handled(&Scenario { loses_wakes: true, ..traffic.through(1) }).wait("TLATER", 1.0);
    require(wait < 1.0, "Progress", format!("an event waited {wait} s behind a lost wake"));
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
