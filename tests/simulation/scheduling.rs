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
fn a_stop_does_not_wait_for_commands() {
    let traffic = Traffic::new(0)
        .add("TSTOP", 1, 1, seconds(5)..seconds(5), ms(10))
        .add("T", 1, 5, ms(0)..ms(1), seconds(60))
        .of(6, Sample::SlackStop)
        .of(5, Sample::SlackCommand);
    let mut scenario = traffic.through(2);
    scenario.schedule_by("fifo");
    let wait = all_handled(&scenario).wait("TSTOP", 1.0);
    require(wait < 1.0, "Conversations", format!("a stop waited {wait} s"));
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
fn the_scheduler_is_switched_on_and_off_under_a_backlog() {
    for scheduler in ["fifo", "fair"] {
        let mut scenario =
            Traffic::new(0).add("T", 3, 100, seconds(0)..seconds(300), seconds(20)).through(5);
        (scenario.switches, scenario.ingress_instances) = (vec![seconds(60); 3], 2);
        scenario.schedule_by(scheduler);
        assert!(all_handled(&scenario).count_of("schedule mark woken") > 5);
    }
}

#[test]
fn paused_work_is_back_within_thirty_seconds_and_other_tenants_go_on() {
    for (scheduler, whom) in
        ["fifo", "fair"].into_iter().flat_map(|it| [(it, None), (it, Some("slack:TA0"))])
    {
        for end in [45, 50, 55, 60, 600].map(seconds) {
            let traffic = Traffic::new(0)
                .add("TA", 1, 10, seconds(0)..seconds(5), seconds(20))
                .add("TB", 1, 1, seconds(41)..seconds(41), ms(10));
            let mut scenario = traffic.through(2);
            scenario.pause = Some((whom.map(|it| it.parse().unwrap()), seconds(5)..end));
            scenario.schedule_by(scheduler);
            let ending = all_handled(&scenario);
            let back = ending
                .successes()
                .filter(|it| it.tenant == "TA0" && it.started > end)
                .map(|it| it.started - end)
                .min();
            require(
                back.is_some_and(|it| it < seconds(30)),
                "Pause",
                format!("work was back after {back:?}, under {scheduler}"),
            );
            require(
                (ending.wait("TB", 1.0) < 1.0) == whom.is_some(),
                "Pause",
                "the wrong tenant was held",
            );
        }
    }
}

#[test]
fn a_pause_of_eleven_hours_does_not_use_up_the_receives() {
    for scheduler in ["fifo", "fair"] {
        let mut scenario =
            Traffic::new(0).add("T", 1, 1, seconds(10)..seconds(10), ms(10)).through(2);
        scenario.pause = Some((None, seconds(0)..seconds(11 * 3600)));
        scenario.schedule_by(scheduler);
        scenario.set("DETACH_TIMEOUT", "12h");
        all_handled(&scenario);
    }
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
