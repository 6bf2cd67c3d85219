//! A platform that never retries, and whose pushes to a pull request outdate each other.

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

#[test]
fn of_the_pushes_that_wait_only_the_newest_runs() {
    for (strategy, expected) in [
        ("queue", &[0, 4][..]),
        ("debounce", &[4]),
        ("serial", &[0, 1, 2, 4, 3]),
        ("drop", &[0, 1, 2, 4, 3]),
        ("burst", &[0, 1, 2, 4, 3]),
    ] {
        let push = |number: u64| {
            let mut push = event(GithubSynchronize, 1, ms(600 * number), seconds(8));
            push.draft = push.draft.in_conversation(1).sent_by(&number.to_string());
            // GitHub keeps no order.
            push.deliveries[0] += if number == 3 { seconds(3) } else { ms(0) };
            push
        };
        let mut scenario = turned_on(Scenario::new(50, 0, (0..5).map(push).collect()));
        scenario.set("STRATEGY", strategy);
        scenario.set("DEBOUNCE_INTERVAL", "3s");
        let ending = check(&scenario, strategy);
        let ran =
            Vec::from_iter(ending.calls_to_app.iter().map(|it| it.person.parse::<u64>().unwrap()));
        require(ran == expected, "Conversations", format!("under {strategy}, {ran:?} ran"));
    }
}

/// The newer is parked, or has run before the older comes.
#[test]
fn a_push_that_has_been_overtaken_does_not_run() {
    for (limit, delay) in [(50, seconds(30)), (1, ms(0))] {
        let mut pushes = [1, 2].map(|at| event(GithubSynchronize, 1, seconds(at), seconds(1)));
        pushes.iter_mut().for_each(|it| it.draft.conversation = Some(1));
        pushes[0].deliveries[0] += delay;
        let events = [&pushes[..], &[event(GithubIssue, 2, ms(0), seconds(5))]].concat();
        let mut scenario = turned_on(Scenario::new(limit, 0, events));
        scenario.set("STRATEGY", "queue");
        let superseded = check(&scenario, "the pushes").count_of("outcome superseded");
        require(superseded == 1, "Conversations", "a push runs though a newer was accepted");
    }
}

fn stop(conversation: u64, at: Duration, run: Duration) -> Planned {
    let mut stop = event(GithubComment, 1, at, run);
    (stop.draft.text, stop.draft.conversation) = ("stop".into(), Some(conversation));
    stop
}

fn mention_in_the_first_conversation(run: Duration) -> Planned {
    let mut mention = event(GithubMention, 1, seconds(6), run);
    mention.draft.conversation = Some(1);
    mention
}

/// Twelve others hold its tenant's slots for stops, and an event that finds no room is parked before it.
#[test]
fn a_stop_that_is_parked_takes_effect_at_once() {
    let others = (2..14).map(|number| stop(number, seconds(7) + ms(number), seconds(200)));
    let own = [
        mention_in_the_first_conversation(seconds(200)),
        event(GithubIssue, 1, seconds(8), ms(10)),
        stop(1, seconds(10), ms(10)),
    ];
    let mut scenario = turned_on(Scenario::new(1, 0, others.chain(own).collect()));
    scenario.allow_five_minute_runs();
    let ending = check(&scenario, "the parked stop");
    let seen = (ending.count_of("unparked"), ending.count_of("outcome cancelled"));
    require(seen == (2, 1), "Conversations", format!("{seen:?} were unparked and cancelled"));
}

#[test]
fn what_was_stopped_while_it_was_parked_is_no_dead_letter() {
    let events = vec![
        mention_in_the_first_conversation(ms(10)),
        stop(1, seconds(8), ms(10)),
        event(GithubIssue, 1, seconds(9), ms(10)),
    ];
    let mut scenario = turned_on(Scenario {
        shut: Some((None, ms(0)..seconds(200))),
        ..Scenario::new(2, 0, events)
    });
    scenario.set("PARK_TIMEOUT", "30s");
    let ending = check(&scenario, "the closed gate");
    let seen = (ending.count_of("outcome cancelled"), ending.dead_letters());
    require(seen == (1, 1), "Conversations", format!("{seen:?} were cancelled and dead"));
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
