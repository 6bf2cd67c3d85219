//! The trials of connectors in `docs/performance.md`, with no faults but the connectors' own. Each
//! test prints its row.

use std::ops::Range;
use std::time::Duration;

use tidegate::Adapter::{Linear, Slack};
use tidegate_tests::samples::Sample;

use crate::scenario::{Mishap, PlannedConnector, Scenario, ms};
use crate::traffic::{Traffic, seconds};
use crate::{check, require};

fn behind(connectors: Vec<PlannedConnector>, traffic: Traffic, workers: u32) -> Scenario {
    let mut scenario = traffic.through(workers);
    scenario.allow_turns_of_an_hour();
    scenario.connect(connectors);
    scenario
}

fn away(during: Range<Duration>, connector: PlannedConnector) -> PlannedConnector {
    PlannedConnector { absences: vec![during], ..connector }
}

#[test]
fn an_idle_connector_is_woken_at_once_beside_those_that_cannot_help() {
    let traffic = Traffic::new(0)
        .each(seconds(1), 1, seconds(1)..seconds(4), seconds(900))
        .add("Q", 5, 30, seconds(20)..seconds(620), ms(200))
        .add("S", 5, 5, seconds(20)..seconds(620), ms(200))
        .of(5, Sample::SlackStop);
    let mut connectors = vec![PlannedConnector::new(&[Slack], 1); 3];
    connectors.push(PlannedConnector::new(&[Linear], 5));
    connectors.push(away(seconds(0)..seconds(10), PlannedConnector::new(&[Slack], 5)));
    let ending = check(&behind(connectors, traffic, 50), "one idle among five");
    let (median, longest, stop) =
        (ending.wait("Q", 0.5), ending.wait("Q", 1.0), ending.wait("S", 1.0));
    let row = format!(
        "an event waits {median:.2} s at the median and {longest:.2} s at most, a stop {stop:.2} s"
    );
    println!("{row}");
    require(median <= 1.0 && longest.max(stop) <= 2.5, "Connectors", row);
}

#[test]
fn a_poll_that_has_outlived_its_connector_keeps_work_waiting_for_a_second() {
    let traffic = Traffic::new(0).each(seconds(30), 1, seconds(33)..seconds(933), ms(200));
    let restarts = (1..=30).map(|it| seconds(30 * it)..seconds(30 * it + 1)).collect();
    let connector = PlannedConnector { absences: restarts, ..PlannedConnector::new(&[Slack], 5) };
    let ending = check(&behind(vec![connector], traffic, 50), "thirty kills");
    let (longest, swallowed) =
        (ending.wait("T", 1.0), ending.count_of("bell for a connector that has gone"));
    let row = format!(
        "{swallowed} bells went to a connector that had gone, and an event waits {longest:.2} s at most"
    );
    println!("{row}");
    require(longest <= 3.0, "Connectors", row);
    assert!(swallowed >= 3);
}

#[test]
fn twenty_with_uneven_room_all_stay_busy_and_a_quiet_person_goes_first() {
    let connectors = Vec::from_iter((0..20).map(|it| PlannedConnector::new(&[Slack], 1 + it % 5)));
    let room: u32 = connectors.iter().map(|it| it.concurrency).sum();
    let traffic = Traffic::new(0)
        .add("T", 1, 600, seconds(0)..seconds(30), seconds(30))
        .by(600, "UFLOOD")
        .each(seconds(10), 1, seconds(40)..seconds(240), seconds(2))
        .by(20, "UQUIET");
    let ending = check(&behind(connectors, traffic, 100), "twenty connectors");
    let busy = ending.workers("T", seconds(30)..seconds(240)) / f64::from(room);
    let passed_over = |quiet: &&crate::world::AppCall| {
        // It must first reach its line, and those that were being chosen by then may start.
        let meanwhile = quiet.admitted + seconds(1)..quiet.started - ms(200);
        ending.successes().any(|it| it.person == "UFLOOD" && meanwhile.contains(&it.started))
    };
    let passed_over =
        ending.successes().filter(|it| it.person == "UQUIET").filter(passed_over).count();
    let (wait, bells) = (ending.wait("UQUIET", 1.0), ending.count_of("bell"));
    let row = format!(
        "{:.1}% of {room} places are in use; the quiet person waits {wait:.2} s at most, and is passed over {passed_over} times of 20; {bells} bells",
        busy * 100.0
    );
    println!("{row}");
    require(busy >= 0.95 && passed_over == 0 && bells < 620, "Connectors", row);
}

#[test]
fn a_connector_with_room_for_one_is_given_the_quiet_tenants_event_next() {
    let traffic = Traffic::new(0).add("T", 8, 200, seconds(0)..seconds(5), seconds(20)).each(
        seconds(60),
        1,
        seconds(30)..seconds(400),
        seconds(1),
    );
    let mut scenario = behind(vec![PlannedConnector::new(&[Slack], 10)], traffic, 50);
    scenario.events.iter_mut().skip(200).for_each(|it| it.draft.tenant = "QUIET".into());
    let ending = check(&scenario, "eight floods");
    for quiet in ending.successes().filter(|it| it.tenant == "QUIET") {
        let meanwhile = quiet.admitted + seconds(1)..quiet.started;
        let ahead = ending.successes().filter(|it| meanwhile.contains(&it.started)).count();
        require(ahead == 0, "Connectors", format!("{ahead} of the floods' events went first"));
    }
}

#[test]
fn an_hour_with_no_connector_loses_nothing_and_spends_nothing() {
    let hour = seconds(3600);
    let traffic = Traffic::new(0)
        .add("T", 5, 200, seconds(0)..hour, seconds(5))
        .add("S", 2, 2, seconds(0)..seconds(60), ms(200))
        .of(2, Sample::SlackStop);
    let mut scenario =
        behind(vec![away(seconds(0)..hour, PlannedConnector::new(&[Slack], 10))], traffic, 50);
    scenario.set("MAX_ATTEMPTS", 1);
    let ending = check(&scenario, "an hour with no connector");
    let (handled, runs) =
        (ending.count_of("outcome handled"), ending.count_of("logged run_started"));
    let caught_up = ending.successes().map(|it| it.started - hour).max().unwrap().as_secs();
    let row = format!(
        "{handled} of 202 are handled, in {runs} runs; the last starts {caught_up} s after the connector"
    );
    println!("{row}");
    require((handled, runs, ending.count_of("logged rescued")) == (202, 202, 0), "Connectors", row);
    require(caught_up <= 120, "Connectors", "it is slow to catch up");
}

#[test]
fn runs_that_are_lost_on_their_way_spend_nothing() {
    let traffic = Traffic::new(0).each(seconds(1), 1, seconds(1)..seconds(2), seconds(1));
    let mut scenario = behind(vec![PlannedConnector::new(&[Slack], 2)], traffic, 50);
    scenario.set("MAX_ATTEMPTS", 1);
    scenario.mishaps = [Mishap::LosesTheReply, Mishap::LosesTheConfirmation].repeat(8);
    let ending = check(&scenario, "sixteen lost answers");
    let wait = ending.wait("T", 1.0);
    require(
        ending.dead_letters() == 0 && wait < 8.0 * 35.0,
        "Connectors",
        format!("it waited {wait} s"),
    );
}

#[test]
fn a_flood_at_a_url_leaves_connectors_their_share_until_they_vanish() {
    let traffic = Traffic::new(0)
        .add("L", 1, 400, seconds(0)..seconds(5), seconds(20))
        .of(400, Sample::LinearPrompt)
        .add("T", 1, 200, seconds(10)..seconds(15), seconds(20));
    let connector = away(seconds(200)..seconds(420), PlannedConnector::new(&[Slack], 30));
    let ending = check(&behind(vec![connector], traffic, 20), "two targets");
    let shared = ["L", "T"].map(|it| ending.workers(it, seconds(60)..seconds(200)));
    let alone = ending.workers("L", seconds(300)..seconds(400));
    let row = format!(
        "the URL holds {:.1} workers and the connector {:.1}; without it, the URL holds {alone:.1}",
        shared[0], shared[1]
    );
    println!("{row}");
    require(shared.iter().all(|it| *it >= 8.0) && alone >= 17.0, "Connectors", row);
}

#[test]
fn a_url_is_not_kept_waiting_for_long_by_a_permit_that_was_left_to_a_connector() {
    let traffic = Traffic::new(0)
        .each(seconds(1), 1, seconds(6)..seconds(7), seconds(1))
        .add("L", 1, 1, seconds(8)..seconds(8), seconds(1))
        .of(1, Sample::LinearPrompt);
    let connector = away(seconds(5)..seconds(600), PlannedConnector::new(&[Slack], 1));
    let wait = check(&behind(vec![connector], traffic, 1), "one worker").wait("L", 1.0);
    require((20.0..40.0).contains(&wait), "Connectors", format!("it waited {wait} s"));
}

#[test]
fn a_notice_of_a_wait_is_not_kept_for_a_connector_that_comes_much_later() {
    let traffic = Traffic::new(0).each(seconds(1), 1, seconds(1)..seconds(2), seconds(1));
    let mut scenario = behind(
        vec![away(seconds(0)..seconds(600), PlannedConnector::new(&[Slack], 1))],
        traffic,
        50,
    );
    scenario.give_notices("forward");
    let ending = check(&scenario, "a notice with no connector");
    let counts = ["notice waiting", "forwarded notice IsTaken"].map(|it| ending.count_of(it));
    require(counts == [1, 0], "Connectors", format!("given and taken: {counts:?}"));
}
