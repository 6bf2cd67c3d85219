//! The only schedules that do not run what `tidegate deploy` installs: what `SCHEDULER=fifo` does
//! differently. The docs count none of them.

use tidegate_cli::internal::Sample;

use crate::controls::{a_long_pause_is_outlasted, paused_work_comes_back};
use crate::require;
use crate::scenario::ms;
use crate::scheduling::all_handled;
use crate::traffic::{Traffic, seconds};

#[test]
fn every_permit_is_used_and_events_start_in_the_order_admitted() {
    let traffic = Traffic::new(0).add("TFLOOD", 1, 40, seconds(0)..seconds(20), seconds(60)).add(
        "TQUIET",
        1,
        1,
        seconds(21)..seconds(21),
        seconds(60),
    );
    let mut scenario = traffic.through(10);
    scenario.set("SCHEDULER", "fifo");
    scenario.report_back("60s");
    let ending = all_handled(&scenario);
    let at_once = ending.successes().filter(|it| it.started < seconds(22)).count();
    let wait = ending.wait("TQUIET", 1.0);
    require(
        at_once == 10 && wait > 120.0,
        "Scheduler",
        format!("{at_once} ran, and the last waited {wait} s"),
    );
}

/// The commands take every invocation that their queue may have.
#[test]
fn a_stop_does_not_wait_for_commands() {
    let traffic = Traffic::new(0)
        .add("TSTOP", 1, 1, seconds(5)..seconds(5), ms(10))
        .add("T", 1, 5, ms(0)..ms(1), seconds(60))
        .of(6, Sample::SlackStop)
        .of(5, Sample::SlackCommand);
    let mut scenario = traffic.through(2);
    scenario.set("SCHEDULER", "fifo");
    let wait = all_handled(&scenario).wait("TSTOP", 1.0);
    require(wait < 1.0, "Conversations", format!("a stop waited {wait} s"));
}

#[test]
fn a_pause_holds_and_ends() {
    paused_work_comes_back("fifo");
    a_long_pause_is_outlasted("fifo");
}

#[test]
fn it_is_switched_on_and_off_under_a_backlog() {
    for order in [["fifo", "fair"], ["fair", "fifo"]] {
        let mut scenario =
            Traffic::new(0).add("T", 3, 100, seconds(0)..seconds(300), seconds(20)).through(5);
        scenario.set("SCHEDULER", order[0]);
        scenario.deploys = [1, 0, 1].map(|next| (seconds(40), "SCHEDULER", order[next])).into();
        assert!(all_handled(&scenario).count_of("schedule mark woken") > 5);
    }
}
