//! A platform that never retries.

mod pushes;
mod stops;

use std::time::Duration;

use fastrand::Rng;
use tidegate_tests::samples::Sample::{
    self, GithubComment, GithubIssue, GithubMention, GithubSynchronize, GithubUninstall,
};

use crate::faults::{Fault, Plan};
use crate::random::{self, pick};
use crate::scenario::{API_URL, Behaviour, Downtime, Place, Planned, Scenario, ms};
use crate::single_faults::with_each_fault;
use crate::traffic::seconds;
use crate::world::Ending;
use crate::{check, require};

const HOUR: Duration = Duration::from_secs(3600);

pub fn turned_on(mut scenario: Scenario) -> Scenario {
    scenario.set("GITHUB_WEBHOOK_SECRET", "secret");
    scenario.set("GITHUB_APP_SLUG", "my-app");
    scenario.set("STOP_WORDS", "stop");
    if let Some(target) = scenario.variables.get("SLACK_TARGET").cloned() {
        scenario.set("GITHUB_TARGET", target);
    }
    scenario
}

/// A plain schedule or one with callbacks, in which GitHub sends what Slack would have.
pub fn seeded_scenario(seed: u64) -> Scenario {
    let random = &mut Rng::with_seed(seed ^ (1 << 44));
    let mut scenario =
        turned_on(pick(random, [random::scenario, random::reporting_scenario])(seed));
    scenario.set("MOST_PARKED", pick(random, [1, 2, 100]));
    scenario.events.retain(|it| it.sample != Sample::SlackMessage);
    for event in &mut scenario.events {
        event.sample = match event.sample {
            Sample::SlackMention => {
                pick(random, [GithubMention, GithubSynchronize, GithubSynchronize])
            }
            Sample::SlackCommand => GithubIssue,
            Sample::SlackStop => GithubComment,
            Sample::SlackUninstall => GithubUninstall,
            _ => continue,
        };
        event.draft.text = if event.sample == GithubComment { "stop" } else { "hello" }.into();
        event.draft.person = event.person.take();
    }
    let on_github = |tenant: &mut tidegate::Tenant| {
        *tenant = tenant.to_string().replace("slack", "github").parse().unwrap()
    };
    let controls = [&mut scenario.shut, &mut scenario.pause].into_iter().flatten();
    controls.filter_map(|(tenant, _)| tenant.as_mut()).for_each(on_github);
    scenario
}

fn event(sample: Sample, tenant: u64, at: Duration, run: Duration) -> Planned {
    Planned {
        runs: vec![Behaviour::Succeed(run)],
        ..Planned::new(sample, &tenant.to_string(), at, 0)
    }
}

/// It is parked by a gate that is closed for the first 50 s.
pub fn one_parked_event() -> Scenario {
    let events = vec![event(GithubIssue, 1, seconds(6), ms(10))];
    turned_on(Scenario { shut: Some((None, ms(0)..seconds(50))), ..Scenario::new(2, 0, events) })
}

fn refusals(ending: &Ending) -> usize {
    ending.answers.iter().filter(|(_, _, is_accepted)| !is_accepted).count()
}

/// Ten turns of an hour fill the gate, and an event then comes every ten seconds. The app is deployed
/// as those are let in.
#[test]
fn a_gate_that_is_full_for_an_hour_loses_nothing() {
    for tenants in [1, 12] {
        let filling =
            (0..10).map(|number| event(GithubMention, number % tenants, ms(number), HOUR));
        let later = (1..360)
            .map(|number| event(GithubIssue, number % tenants, seconds(10 * number), seconds(20)));
        let mut scenario = Scenario {
            replays_at_last: false,
            ..Scenario::new(10, 0, filling.chain(later).collect())
        };
        scenario.allow_turns_of_an_hour();
        scenario.set("HANDLER_TIMEOUT", "90m");
        scenario.set("BACKLOG_SHARES", "off");
        scenario.downtimes.push(Downtime::deploy(HOUR + seconds(200), seconds(5)));
        let ending = check(&turned_on(scenario), "an hour at a full gate");

        let seen = (
            refusals(&ending),
            ending.count_of("unparked"),
            ending.count_of("outcome handled"),
            ending.dead_letters(),
        );
        require(
            seen == (0, 359, 369, 0),
            "No silent loss",
            format!("{seen:?} were refused, unparked, handled and dead"),
        );
        let drained = ending.calls_to_app.iter().map(|it| it.ended).max().unwrap() - HOUR;
        println!("{tenants} tenants: all had run {drained:?} after there was room");
        // Ten at a time need 718 s.
        require(drained < seconds(1000), "Parking", format!("the last ran after {drained:?}"));
    }
}

#[test]
fn no_fault_but_the_ingresss_death_keeps_an_event_from_being_parked() {
    let has_to_live =
        |it: &Scenario| !matches!(it.faults, Plan::Single { fault: Fault::Crash { .. }, .. });
    for scenario in with_each_fault(&one_parked_event()).into_iter().filter(has_to_live) {
        let ending = check(&scenario, "one fault");
        require(
            refusals(&ending) == 0,
            "No silent loss",
            format!("it is refused after {:?}", scenario.faults),
        );
    }
}

#[test]
fn an_outage_of_dynamodb_loses_nothing() {
    let events = (0..30).map(|number| event(GithubIssue, 1, seconds(10 * number), seconds(1)));
    let scenario =
        Scenario { outage: seconds(25)..seconds(250), ..Scenario::new(100, 0, events.collect()) };
    let ending = check(&turned_on(scenario), "the outage");
    let seen = (refusals(&ending), ending.count_of("outcome handled"));
    require(seen == (0, 30), "No silent loss", format!("{seen:?} were refused and handled"));
}

/// Its second flood comes once the first has run, and the gate has filled again.
#[test]
fn a_tenant_parks_no_more_than_it_may_and_leaves_others_their_own() {
    let flood =
        |at| (0..60).map(move |number| event(GithubIssue, 1, at + ms(100 * number), ms(10)));
    let filler = |at| event(GithubIssue, 3, at, seconds(9));
    let others = [ms(1500), seconds(9)].map(|at| event(GithubIssue, 2, at, ms(10)));
    let others = others.into_iter().chain([1, 301].map(seconds).map(filler));
    let events = flood(seconds(2)).chain(flood(seconds(302))).chain(others).collect();
    let mut scenario =
        turned_on(Scenario { replays_at_last: false, ..Scenario::new(1, 0, events) });
    scenario.set("MOST_PARKED", 40);
    let ending = check(&scenario, "the floods");
    let seen = (refusals(&ending), ending.count_of("unparked"));
    require(seen == (2 * 20, 2 * 40 + 2), "Parking", format!("{seen:?} were refused and unparked"));
}

fn mention_in_the_first_conversation(run: Duration) -> Planned {
    let mut mention = event(GithubMention, 1, seconds(6), run);
    mention.draft.conversation = Some(1);
    mention
}

/// The gate is closed from 10 s until after all that it parks has been given up.
fn closed_for_too_long(events: Vec<Planned>) -> Scenario {
    let shut = Some((None, seconds(10)..seconds(200)));
    let mut scenario = turned_on(Scenario { shut, ..Scenario::new(2, 0, events) });
    scenario.set("PARK_TIMEOUT", "30s");
    scenario
}

fn parked_too_long(events: Vec<Planned>, strategy: &str) -> Ending {
    let mut scenario = closed_for_too_long(events);
    scenario.set("STRATEGY", strategy);
    check(&scenario, "the closed gate")
}

#[test]
fn a_parked_copy_of_what_has_run_is_no_dead_letter() {
    let mut mention = mention_in_the_first_conversation(ms(10));
    mention.deliveries.push(seconds(20));
    let ending =
        parked_too_long(vec![mention, event(GithubIssue, 1, seconds(21), ms(10))], "serial");
    let seen = (ending.count_of("outcome duplicate"), ending.dead_letters());
    require(seen == (1, 1), "Progress", format!("{seen:?} were duplicates and dead"));
}

/// The command can die after it has cancelled the event, and before it has taken it off the shelf.
#[test]
fn a_parked_event_that_is_half_cancelled_leaves_no_letter_that_cannot_be_replayed() {
    let mut case = closed_for_too_long(vec![event(GithubIssue, 1, seconds(20), ms(10))]);
    case.cancel = Some((seconds(58), "github:1".parse().unwrap()));
    let is_a_crash =
        |it: &Scenario| matches!(it.faults, Plan::Single { fault: Fault::Crash { .. }, .. });
    let mut ended_by_the_sweeper = 0;
    for scenario in with_each_fault(&case).into_iter().filter(is_a_crash) {
        let ending = check(&scenario, "the crash");
        let is_sound = ending.dead_letters() == 0 || ending.count_of("outcome handled") > 0;
        require(is_sound, "Progress", "a cancelled event leaves a letter");
        ended_by_the_sweeper += ending.count_of("outcome cancelled");
    }
    assert!(ended_by_the_sweeper > 0);
}

#[test]
fn notices_leave_the_app_most_of_what_github_allows() {
    // The schedule begins within an hour and a minute of the clock's, and each can have its allowance.
    for (apart, most) in [(ms(100), 2 * 15), (seconds(10), 2 * 75)] {
        let mention = |number: u32| Planned {
            runs: vec![Behaviour::FailForGood],
            ..event(GithubMention, 1, apart * number, ms(0))
        };
        let mut scenario = turned_on(Scenario {
            replays_at_last: false,
            ..Scenario::new(1024, 0, (0..200).map(mention).collect())
        });
        scenario.place_app(Place::Rust);
        scenario.set("GITHUB_API_URL", API_URL);
        scenario.set("GITHUB_BOT_TOKEN", "token");
        let told = check(&scenario, "the failures").count_of("notice failed");
        require(
            (most / 2..=most).contains(&told),
            "Notices",
            format!("{told} comments are posted, {apart:?} apart"),
        );
    }
}

#[test]
fn what_was_admitted_still_runs_once_its_platform_is_turned_off() {
    let events = (0..6).map(|number| event(GithubIssue, 1, ms(100 * number), seconds(5)));
    let mut scenario = turned_on(Scenario::new(50, 0, events.collect()));
    scenario.set("WORKER_CONCURRENCY", 1);
    scenario.deploys.push((seconds(3), "GITHUB_WEBHOOK_SECRET", ""));
    let ending = check(&scenario, "the deploy");
    let seen = (ending.count_of("outcome handled"), ending.dead_letters());
    require(seen == (6, 0), "Progress", format!("{seen:?} were handled and dead"));
}
